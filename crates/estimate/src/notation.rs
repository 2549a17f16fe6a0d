//! Writes tools and their calls out as a model is shown them.

mod bare;
mod python;
mod schema;
mod typescript;

use serde_json::{Map, Value, json};

use crate::json::{self, entries, items, text};
use crate::profile::Notation;

/// Stands for a special token, or for the gap between two texts that are counted apart.
pub(crate) const BREAK: char = '\u{fdd0}';

/// A function that the model may call.
pub(crate) struct Function<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: &'a Value,
    /// Gemini alone takes a schema for what the function returns.
    pub response: &'a Value,
}

impl Notation {
    /// The tokens that each [`BREAK`] stands for.
    pub(crate) fn break_tokens(self) -> u64 {
        (self == Self::Bare).into()
    }

    pub(crate) fn function(self, function: &Function<'_>) -> String {
        let Function { name, description, parameters, response } = *function;
        let as_json = || {
            let mut fields = Map::new();
            fields.extend(
                (!description.is_empty()).then(|| ("description".into(), description.into())),
            );
            fields
                .extend([("name".into(), name.into()), ("parameters".into(), parameters.clone())]);
            Value::Object(fields)
        };
        let wrapped = || json!({ "type": "function", "function": as_json() });
        let inlined = || schema::inlined(parameters);
        match self {
            Self::TypeScript => typescript::function(name, description, &inlined()),
            Self::Tagged => json::inline(&as_json(), " ", &[]),
            Self::Python => python::function(name, description, &inlined()),
            Self::Bare => bare::function(name, description, &inlined(), &schema::inlined(response)),
            Self::Json => json::inline(&wrapped(), " ", &[]),
            Self::IndentedJson => format!("{:#}", wrapped()),
            Self::Words => {
                let mut out = format!("{name}{BREAK}{description}");
                schema_words(&inlined(), &mut out);
                schema_words(response, &mut out);
                out
            }
        }
    }

    /// The arguments of a call, or a result that is not plain text.
    pub(crate) fn value(self, value: &Value) -> String {
        let mut out = String::new();
        match self {
            Self::Bare => bare::write(value, &mut out),
            Self::Words => words(value, &mut out),
            Self::Tagged if value.is_object() => {
                for (key, value) in entries(value) {
                    let value =
                        value.as_str().map_or_else(|| json::inline(value, " ", &[]), Into::into);
                    out += &format!("{key}{BREAK}{value}{BREAK}");
                }
            }
            _ => out = json::inline(value, " ", &[]),
        }
        out
    }

    /// A schema for the reply. Some providers enforce it while decoding and never show it.
    pub(crate) fn output_schema(self, schema: &Value) -> String {
        let mut out = String::new();
        match self {
            Self::TypeScript => {
                out = json::inline(schema, "", &["$schema", "additionalProperties", "required"])
            }
            Self::Words => schema_words(schema, &mut out),
            Self::Python | Self::Bare => {}
            _ => out = json::inline(schema, " ", &["$schema"]),
        }
        out
    }
}

fn words(value: &Value, out: &mut String) {
    match value {
        Value::Object(_) => entries(value).for_each(|(key, value)| {
            out.extend([BREAK].into_iter().chain(key.chars()));
            words(value, out);
        }),
        Value::Array(items) => items.iter().for_each(|item| words(item, out)),
        _ => out.extend([BREAK].into_iter().chain(text(value).chars())),
    }
}

fn schema_words(schema: &Value, out: &mut String) {
    for (keyword, value) in entries(schema) {
        match keyword {
            "description" | "format" | "enum" | "required" => words(value, out),
            "properties" => entries(value).for_each(|(name, property)| {
                words(&name.into(), out);
                schema_words(property, out);
            }),
            // Any type's name is one token.
            "type" => words(&"type".into(), out),
            _ => items(value).iter().for_each(|inner| schema_words(inner, out)),
        }
    }
}
