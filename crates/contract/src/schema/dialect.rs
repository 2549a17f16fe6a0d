//! The settings under which every schema is read, the same for validating and for comparing.

use std::sync::LazyLock;

use jsonschema::{
    Draft, Validator,
    canonical::{CanonicalSchema, CanonicalizationError},
    error::ValidationErrorKind,
};
use sekisho_protocol::Json;
use serde_json::json;

use super::{SchemaError, violation};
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

pub(crate) fn compile(schema: &Json, formats: Formats) -> Result<Validator, SchemaError> {
    static DATE_TIME: LazyLock<Validator> = LazyLock::new(|| format("date-time"));
    static TIME: LazyLock<Validator> = LazyLock::new(|| format("time"));

    let options = jsonschema::options()
        .offline()
        .with_draft(draft(schema))
        .should_validate_formats(formats == Formats::Enforced)
        .with_format("date-time", |text: &str| offset_optional(&DATE_TIME, text))
        .with_format("time", |text: &str| offset_optional(&TIME, text));
    options.build(schema).map_err(|error| {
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
        .canonicalize(schema)
}

fn format(name: &str) -> Validator {
    let options = jsonschema::options().offline().should_validate_formats(true);
    options.build(&json!({ "format": name })).expect("the format is built in")
}

/// Pydantic gives these formats to local times too, and writes those without an offset.
fn offset_optional(format: &Validator, text: &str) -> bool {
    format.is_valid(&text.into()) || format.is_valid(&format!("{text}Z").into())
}
