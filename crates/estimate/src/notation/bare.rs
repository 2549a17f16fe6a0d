//! Gemini 3 shows functions and values as JSON with bare keys and a special token for quotes.

use serde_json::{Value, json};

use super::BREAK;
use crate::json::entries;

pub(super) fn function(
    name: &str,
    description: &str,
    parameters: &Value,
    response: &Value,
) -> String {
    let mut out = format!("{name}{{description:{BREAK}{description}{BREAK}");
    for (key, schema) in [(",parameters:", parameters), (",response:", response)] {
        if schema["properties"] == json!({}) {
            out.extend([key, "{}"]);
        } else if !schema.is_null() {
            out.push_str(key);
            write_kept(schema, &is_shown, &mut out);
        }
    }
    out + "}"
}

pub(super) fn write(value: &Value, out: &mut String) {
    write_kept(value, &|_, _| true, out);
}

fn is_shown(keyword: &str, value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) => keyword != "additionalProperties",
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    }
}

fn write_kept(value: &Value, keep: &impl Fn(&str, &Value) -> bool, out: &mut String) {
    match value {
        Value::String(text) => out.push_str(&format!("{BREAK}{text}{BREAK}")),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_kept(item, keep, out);
            }
            out.push(']');
        }
        Value::Object(_) => {
            out.push('{');
            for (index, (key, value)) in
                entries(value).filter(|(key, value)| keep(key, value)).enumerate()
            {
                out.extend([if index > 0 { "," } else { "" }, key, ":"]);
                write_kept(value, keep, out);
            }
            out.push('}');
        }
        scalar => out.push_str(&scalar.to_string()),
    }
}
