//! The settings under which every schema is read, the same for validating and for comparing.

use std::{borrow::Cow, convert::Infallible, sync::LazyLock};

use jsonschema::{
    Draft, ValidationOptions, Validator, ValidatorMap,
    canonical::{CanonicalSchema, CanonicalizationError},
    error::ValidationErrorKind,
};
use sekisho_protocol::Json;
use serde_json::json;

use super::{SchemaError, violation, walk};
use crate::text::clip;

/// JSON Schema leaves it to the validator whether `format` rejects anything. Sekisho's does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Formats {
    Enforced,
    Ignored,
}

pub(crate) fn draft(schema: &Json) -> Draft {
    match Draft::default().detect(schema) {
        Draft::Unknown => Draft::default(),
        known => known,
    }
}

/// From before 2019-09, which changed `$ref` and where definitions are kept.
pub(crate) fn is_old(draft: Draft) -> bool {
    matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
}

pub(super) fn options(schema: &Json, formats: Formats) -> ValidationOptions<'static> {
    static DATE_TIME: LazyLock<Validator> = LazyLock::new(|| format("date-time"));
    static TIME: LazyLock<Validator> = LazyLock::new(|| format("time"));

    jsonschema::options()
        .offline()
        .with_draft(draft(schema))
        .should_validate_formats(formats == Formats::Enforced)
        .with_format("date-time", |text: &str| offset_optional(&DATE_TIME, text))
        .with_format("time", |text: &str| offset_optional(&TIME, text))
}

/// A validator for each subschema.
pub(crate) fn compile_parts(schema: &Json) -> Option<ValidatorMap> {
    options(schema, Formats::Enforced).build_map(&with_plain_patterns(schema)).ok()
}

pub(crate) fn compile(schema: &Json, formats: Formats) -> Result<Validator, SchemaError> {
    options(schema, formats).build(&with_plain_patterns(schema)).map_err(|error| {
        let path: Vec<_> =
            error.instance_path().segments().map(|segment| segment.to_string()).collect();
        let message = match error.kind() {
            ValidationErrorKind::Referencing(cause) => {
                format!(
                    "a `$ref` may name only a part of this schema or one in the registry: {}",
                    clip(&cause.to_string(), 200)
                )
            }
            _ => violation::describe_mistake(&error),
        };
        SchemaError { path, message }
    })
}

pub(crate) fn canonicalize(
    schema: &Json,
    formats: Formats,
) -> Result<CanonicalSchema, CanonicalizationError> {
    jsonschema::canonical::options()
        .offline()
        .with_draft(draft(schema))
        .should_validate_formats(formats == Formats::Enforced)
        .should_ignore_unknown_formats(true)
        .with_custom_format("date-time")
        .with_custom_format("time")
        .canonicalize(&with_plain_patterns(schema))
}

pub(super) fn with_plain_patterns(schema: &Json) -> Cow<'_, Json> {
    if !walk::mentions(schema, "pattern") {
        return Cow::Borrowed(schema);
    }
    let mut schema = schema.clone();
    let Ok(()) = walk::edit::<Infallible>(&mut schema, |_, keywords| {
        if let Some(Json::String(pattern)) = keywords.get_mut("pattern") {
            *pattern = plain_pattern(pattern);
        }
        Ok(())
    });
    Cow::Owned(schema)
}

/// Zod 3 escapes all but letters and digits. JavaScript lets those escapes be, but to Rust `\<` and
/// `\>` are word boundaries, and `\é` is an error.
pub(crate) fn plain_pattern(pattern: &str) -> String {
    let (mut plain, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        if !escaped.is_some_and(|escaped| matches!(escaped, '<' | '>') || !escaped.is_ascii()) {
            plain.push(character);
        }
        plain.extend(escaped);
    }
    plain
}

fn format(name: &str) -> Validator {
    let options = jsonschema::options().offline().should_validate_formats(true);
    options.build(&json!({ "format": name })).expect("the format is built in")
}

/// Pydantic gives these formats to local times too, and writes those without an offset.
fn offset_optional(format: &Validator, text: &str) -> bool {
    format.is_valid(&text.into()) || format.is_valid(&format!("{text}Z").into())
}
