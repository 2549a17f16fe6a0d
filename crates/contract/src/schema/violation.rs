//! What is wrong with a value, in words that let a person or a model mend it.

use std::fmt;

use indexmap::IndexSet;
use jsonschema::{
    ValidationError, Validator,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use sekisho_protocol::Json;
use serde::{Deserialize, Serialize};

use crate::{
    Shape,
    text::{clip, excerpt, field_path, listing},
};

const MAX_VIOLATIONS: usize = 20;
const MAX_LENGTH: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Violation {
    /// Such as `lines[2].amount`. Empty for the value as a whole.
    pub path: String,
    /// What follows the path in a sentence: "must be a number, but is a string ("12")".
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

pub(super) fn find(validator: &Validator, schema: &Json, value: &Json) -> Vec<Violation> {
    if validator.is_valid(value) {
        return Vec::new();
    }
    let mut report = Report { schema, value, found: IndexSet::new() };
    for error in validator.iter_errors(value).take(10 * MAX_VIOLATIONS) {
        report.add(&error);
    }
    let mut found: Vec<_> = report.found.into_iter().collect();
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
    schema: &'a Json,
    value: &'a Json,
    found: IndexSet<Violation>,
}

impl Report<'_> {
    fn add(&mut self, error: &ValidationError<'_>) {
        let path = self.path(error);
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
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                match closest(error, context) {
                    Some(errors) => {
                        errors.iter().take(MAX_VIOLATIONS + 1).for_each(|error| self.add(error))
                    }
                    None => self.push(&path, &describe(error)),
                }
            }
            _ => self.push(&path, &describe(error)),
        }
    }

    fn push(&mut self, path: &str, message: &str) {
        self.found
            .insert(Violation { path: clip(path, MAX_LENGTH), message: clip(message, MAX_LENGTH) });
    }

    /// A pointer does not tell the key "0" from the position 0, but the value does.
    fn path(&self, error: &ValidationError<'_>) -> String {
        let (mut path, mut value) = (String::new(), self.value);
        for key in error.instance_path().as_str().split('/').skip(1) {
            let key = key.replace("~1", "/").replace("~0", "~");
            (path, value) = match key.parse::<usize>() {
                Ok(position) if value.is_array() => {
                    (format!("{path}[{position}]"), &value[position])
                }
                _ => (field_path(&path, &key), &value[&key]),
            };
        }
        path
    }

    fn declared_fields(&self, error: &ValidationError<'_>) -> Option<String> {
        let (object, _) = error.schema_path().as_str().rsplit_once('/')?;
        Some(listing(self.schema.pointer(object)?.get("properties")?.as_object()?.keys()))
    }
}

/// The errors of the alternative that the value was evidently meant for.
fn closest<'a>(
    union: &ValidationError<'_>,
    alternatives: &'a [Vec<ValidationError<'static>>],
) -> Option<&'a [ValidationError<'static>]> {
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let is_other_kind =
        |error: &ValidationError<'_>| depth(error) == depth(union) && expected(error).is_some();
    let has_other_tag = |error: &ValidationError<'_>| {
        depth(error) == depth(union) + 1
            && matches!(error.kind(), Kind::Constant { .. } | Kind::Enum { .. })
    };
    let of_this_kind = alternatives.iter().filter(|errors| !errors.iter().any(is_other_kind));
    of_this_kind
        .min_by_key(|errors| (errors.iter().any(has_other_tag), errors.len()))
        .map(Vec::as_slice)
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
    let found = if value.is_array() || value.is_object() {
        Shape::like(value).kind().into()
    } else {
        excerpt(value)
    };
    let must = |rule: String| format!("must {rule}, but is {found}");
    let one_of = |options: Vec<String>| match options.as_slice() {
        [] | [_] | [_, _] => must(format!("be {}", options.join(" or "))),
        _ => must(format!("be one of {}", listing(options))),
    };
    if let Some(options) = expected(error) {
        return one_of(options);
    }
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let options: Option<Vec<_>> =
                context.iter().map(|errors| errors.iter().find_map(expected)).collect();
            options.map_or_else(
                || "fits none of the allowed forms".into(),
                |options| one_of(options.concat()),
            )
        }
        Kind::OneOfMultipleValid { .. } => {
            "fits more than one of the `oneOf` forms, and must fit exactly one".into()
        }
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
