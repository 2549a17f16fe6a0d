//! What is wrong with a value, in words that let a person or a model mend it.

use std::fmt;

use indexmap::IndexSet;
use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use sekisho_protocol::Json;
use serde::{Deserialize, Serialize};

use super::unions::{self, ShallowValidator};
use crate::{
    Shape,
    text::{clip, excerpt, field_path, listing, reveal},
};

const MAX_VIOLATIONS: usize = 20;
const MAX_LENGTH: usize = 300;
/// How many unions are looked into, for one value.
const MAX_UNIONS: usize = 200;
const NO_FORM: &str = "fits none of the allowed forms";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Violation {
    /// Such as `lines[2].amount`. Empty for the value as a whole.
    pub path: String,
    /// What follows the path in a sentence: `must be a number, but is "12"`.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => write!(f, "the value {}", self.message),
            path => write!(f, "`{path}` {}", self.message),
        }
    }
}

/// For a value that is known to be invalid, so the list is never empty.
pub(super) fn explain(
    validator: Option<&ShallowValidator>,
    schema: &Json,
    value: &Json,
) -> Vec<Violation> {
    let mut found = IndexSet::new();
    if let Some(validator) = validator {
        let mut report = Report { validator, schema, found: &mut found, unions_left: MAX_UNIONS };
        report.add_all(&report.errors("", value), "", value);
    }
    if found.is_empty() {
        found.insert(Violation { path: String::new(), message: NO_FORM.into() });
    }
    let mut found: Vec<_> = found.into_iter().collect();
    if found.len() > MAX_VIOLATIONS {
        found.truncate(MAX_VIOLATIONS - 1);
        found.push(Violation {
            path: String::new(),
            message: "has more violations than these".into(),
        });
    }
    found
}

/// For a schema that breaks the rules of JSON Schema itself.
pub(super) fn describe_mistake(error: &ValidationError<'_>) -> String {
    let is_type = error.instance_path().as_str().ends_with("/type");
    match error.kind() {
        Kind::AnyOf { .. } if is_type => {
            format!(
                "{} is not a type; there is {}",
                excerpt(error.instance()),
                listing(super::outline::TYPES)
            )
        }
        _ => format!("this {}", describe(error)),
    }
}

struct Report<'a> {
    validator: &'a ShallowValidator,
    schema: &'a Json,
    found: &'a mut IndexSet<Violation>,
    unions_left: usize,
}

impl<'a> Report<'a> {
    fn errors(&self, pointer: &str, value: &'a Json) -> Vec<ValidationError<'a>> {
        self.validator.errors(pointer, value).take(10 * MAX_VIOLATIONS).collect()
    }

    /// `errors` are those of `value`, which lies at `path`.
    fn add_all(&mut self, errors: &[ValidationError<'_>], path: &str, value: &'a Json) {
        for error in errors {
            let (path, value) = locate(error, path, value);
            match unions::alternatives_of(error, self.schema) {
                _ if self.found.len() > MAX_VIOLATIONS => return,
                Some(alternatives) => self.add_union(&alternatives, &path, value),
                None => self.add(error, path),
            }
        }
    }

    fn add_union(&mut self, alternatives: &[String], path: &str, value: &'a Json) {
        let Some(left) = self.unions_left.checked_sub(1) else { return self.push(path, NO_FORM) };
        self.unions_left = left;
        let errors: Vec<_> =
            alternatives.iter().map(|pointer| self.errors(pointer, value)).collect();
        match closest(&errors) {
            Some([]) => {
                self.push(path, "fits more than one of the `oneOf` forms, and must fit exactly one")
            }
            Some(errors) => self.add_all(errors, path, value),
            None => self.push(path, &describe_union(&errors, value)),
        }
    }

    fn add(&mut self, error: &ValidationError<'_>, path: String) {
        match error.kind() {
            Kind::Required { property } => {
                self.push(
                    &field_path(&path, property.as_str().unwrap_or_default()),
                    "is required, but is missing",
                );
            }
            Kind::AdditionalProperties { unexpected }
            | Kind::UnevaluatedProperties { unexpected } => {
                let message = match self.declared_fields(error) {
                    Some(names) => format!("is not allowed; the fields are {names}"),
                    None => "is not allowed".into(),
                };
                for name in unexpected.iter().take(MAX_VIOLATIONS + 1) {
                    self.push(&field_path(&path, &clip(name, 60)), &message);
                }
            }
            _ => self.push(&path, &describe(error)),
        }
    }

    fn push(&mut self, path: &str, message: &str) {
        self.found
            .insert(Violation { path: clip(path, MAX_LENGTH), message: clip(message, MAX_LENGTH) });
    }

    fn declared_fields(&self, error: &ValidationError<'_>) -> Option<String> {
        let (object, _) = error.schema_path().as_str().rsplit_once('/')?;
        Some(listing(self.schema.pointer(object)?.get("properties")?.as_object()?.keys()))
    }
}

/// The path and the part of `value` that an error is about. A pointer does not tell the key "0"
/// from the position 0, but the value does.
fn locate<'a>(error: &ValidationError<'_>, path: &str, value: &'a Json) -> (String, &'a Json) {
    let keys = error.instance_path().as_str().split('/').skip(1);
    keys.map(|key| key.replace("~1", "/").replace("~0", "~")).fold(
        (path.into(), value),
        |(path, value), key| match key.parse::<usize>() {
            Ok(position) if value.is_array() => (format!("{path}[{position}]"), &value[position]),
            _ => (field_path(&path, &key), &value[&key]),
        },
    )
}

/// The errors of the alternative that the value was evidently meant for.
fn closest<'a, 'e>(
    alternatives: &'a [Vec<ValidationError<'e>>],
) -> Option<&'a [ValidationError<'e>]> {
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let is_other_kind =
        |error: &ValidationError<'_>| depth(error) == 0 && expected(error).is_some();
    let has_other_tag = |error: &ValidationError<'_>| {
        depth(error) == 1 && matches!(error.kind(), Kind::Constant { .. } | Kind::Enum { .. })
    };
    let of_this_kind = alternatives.iter().filter(|errors| !errors.iter().any(is_other_kind));
    of_this_kind
        .min_by_key(|errors| (errors.iter().any(has_other_tag), errors.len()))
        .map(Vec::as_slice)
}

fn describe_union(alternatives: &[Vec<ValidationError<'_>>], value: &Json) -> String {
    let options: Option<Vec<_>> =
        alternatives.iter().map(|errors| errors.iter().find_map(expected)).collect();
    options.map_or_else(|| NO_FORM.into(), |options| must_be_one_of(options.concat(), value))
}

fn must_be_one_of(options: Vec<String>, value: &Json) -> String {
    let rule = match options.as_slice() {
        [] | [_] | [_, _] => format!("be {}", options.join(" or ")),
        _ => format!("be one of {}", listing(options)),
    };
    reveal(&must(&rule, value))
}

fn must(rule: &str, value: &Json) -> String {
    match value {
        Json::Array(_) | Json::Object(_) => {
            format!("must {rule}, but is {}", Shape::like(value).kind())
        }
        _ => format!("must {rule}, but is {}", excerpt(value)),
    }
}

/// What a keyword that names kinds or values asks for.
fn expected(error: &ValidationError<'_>) -> Option<Vec<String>> {
    let named = |name: jsonschema::JsonType| match name.to_string().as_str() {
        "null" => "null".into(),
        "array" => "a list".into(),
        name @ ("integer" | "object") => format!("an {name}"),
        name => format!("a {name}"),
    };
    match error.kind() {
        Kind::Type { kind: TypeKind::Single(name) } => Some(vec![named(*name)]),
        Kind::Type { kind: TypeKind::Multiple(names) } => Some(names.iter().map(named).collect()),
        Kind::Constant { expected_value } => Some(vec![excerpt(expected_value)]),
        Kind::Enum { options } => Some(options.as_array()?.iter().map(excerpt).collect()),
        _ => None,
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let value: &Json = error.instance();
    let size = match value {
        Json::String(text) => text.chars().count(),
        Json::Array(items) => items.len(),
        Json::Object(fields) => fields.len(),
        _ => 0,
    };
    let sized = |bound: &str, limit: &u64, unit: &str| {
        format!(
            "must have {bound} {limit} {unit}{}, but has {size}",
            if *limit == 1 { "" } else { "s" }
        )
    };
    let must = |rule: String| must(&rule, value);
    if let Some(options) = expected(error) {
        return must_be_one_of(options, value);
    }
    match error.kind() {
        Kind::AnyOf { context } => describe_union(context, value),
        Kind::Custom { .. } => NO_FORM.into(),
        Kind::Minimum { limit } => must(format!("be at least {limit}")),
        Kind::Maximum { limit } => must(format!("be at most {limit}")),
        Kind::ExclusiveMinimum { limit } => must(format!("be more than {limit}")),
        Kind::ExclusiveMaximum { limit } => must(format!("be less than {limit}")),
        Kind::MultipleOf { multiple_of } => must(format!("be a multiple of {multiple_of}")),
        Kind::MinLength { limit } => sized("at least", limit, "character"),
        Kind::MaxLength { limit } => sized("at most", limit, "character"),
        Kind::MinItems { limit } => sized("at least", limit, "item"),
        Kind::MaxItems { limit } => sized("at most", limit, "item"),
        Kind::AdditionalItems { limit } => sized("at most", &(*limit as u64), "item"),
        Kind::MinProperties { limit } => sized("at least", limit, "field"),
        Kind::MaxProperties { limit } => sized("at most", limit, "field"),
        Kind::Pattern { pattern } => must(format!("match the pattern {}", clip(pattern, 160))),
        Kind::Format { format } => match crate::compat::format_example(format) {
            Some(example) => must(format!("be in the format `{format}`, such as {example:?}")),
            None => must(format!("be in the format `{format}`")),
        },
        Kind::UniqueItems => "must not hold the same item twice".into(),
        Kind::Contains => "must hold an item of the kind that `contains` describes".into(),
        Kind::FalseSchema => "is not allowed".into(),
        Kind::Not { schema } => format!("must not match {}", excerpt(schema)),
        Kind::PropertyNames { error } => format!("has a field whose name {}", describe(error)),
        _ => format!("is not valid: {}", error.masked_with("it")),
    }
}
