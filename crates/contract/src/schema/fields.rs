//! The `fields` shorthand, which expands to a strict schema.

use sekisho_protocol::Json;

use super::{SchemaError, walk::Keywords};
use crate::text::excerpt;

const SCALARS: [&str; 4] = ["string", "integer", "number", "boolean"];

pub(super) fn expand(fields: &Json) -> Result<Json, SchemaError> {
    match fields {
        Json::Object(fields) => object(fields, &[]),
        _ => Err(SchemaError::at(
            &[],
            "`fields` maps each name to its type, as in `{ title: string }`",
        )),
    }
}

fn object(fields: &Keywords, path: &[String]) -> Result<Json, SchemaError> {
    let (mut properties, mut required) = (Keywords::with_capacity(fields.len()), Vec::new());
    for (key, kind) in fields {
        let path = [path, std::slice::from_ref(key)].concat();
        let name = key.strip_suffix('?').unwrap_or_else(|| {
            required.push(Json::from(key.as_str()));
            key
        });
        if name.is_empty() || properties.insert(name.into(), field(kind, &path)?).is_some() {
            return Err(SchemaError::at(&path, "each field needs a name of its own"));
        }
    }
    Ok(schema([
        ("type", "object".into()),
        ("properties", properties.into()),
        ("required", required.into()),
        ("additionalProperties", false.into()),
    ]))
}

/// `json!` would copy every part again at each level.
fn schema<const N: usize>(keywords: [(&str, Json); N]) -> Json {
    keywords.into_iter().collect()
}

fn field(kind: &Json, path: &[String]) -> Result<Json, SchemaError> {
    let mistake = |message: &str| Err(SchemaError::at(path, message));
    match kind {
        Json::String(name) if SCALARS.contains(&name.as_str()) => {
            Ok(schema([("type", kind.clone())]))
        }
        Json::String(name) if name.ends_with('?') => {
            mistake("put the `?` after the field's name, as in `note?: string`")
        }
        Json::Array(items) => match items.as_slice() {
            [item] => {
                let items = field(item, &[path, &["0".into()]].concat())?;
                Ok(schema([("type", "array".into()), ("items", items)]))
            }
            _ => mistake(
                "a list names one type, as in `[string]`; for a choice, write `{ enum: [a, b] }`",
            ),
        },
        Json::Object(fields) => match fields.get("enum") {
            Some(Json::Array(options)) if fields.len() == 1 && !options.is_empty() => {
                Ok(choice(options))
            }
            Some(Json::Array(_)) => mistake("`enum` stands alone, and lists at least one value"),
            _ if fields.is_empty() => {
                mistake("an object needs at least one field; for an open one, write a `schema`")
            }
            _ => object(fields, path),
        },
        _ => mistake(&format!(
            "{} is not a type; write {}, `[type]`, `{{ name: type }}` or `{{ enum: […] }}`",
            excerpt(kind),
            SCALARS.map(|name| format!("`{name}`")).join(", ")
        )),
    }
}

/// Some providers want a `type` beside `enum`.
fn choice(options: &[Json]) -> Json {
    let all = |is: fn(&Json) -> bool| options.iter().all(is);
    match () {
        () if all(Json::is_string) => schema([("type", "string".into()), ("enum", options.into())]),
        () if all(Json::is_i64) => schema([("type", "integer".into()), ("enum", options.into())]),
        () => schema([("enum", options.into())]),
    }
}
