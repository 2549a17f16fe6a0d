//! Forgiving access to JSON of any shape, and the ways in which providers write it out.

use serde_json::Value;

use crate::request::{same_name, string_length};

/// A field under either of Gemini's spellings; `null` if there is none.
pub(crate) fn either<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut set = entries(object).filter(|(_, value)| !value.is_null());
    set.find(|(key, _)| same_name(key, name)).map_or(&Value::Null, |(_, value)| value)
}

/// The items of a list. Any other value is a list of one, and `null` of none.
pub(crate) fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub(crate) fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// A string's text; empty for any other value.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a value that nothing knows is more than a number, a name or an id.
pub(crate) fn holds_text(json: &str) -> bool {
    const LONGEST_ID: usize = 200;
    json.len() > LONGEST_ID || json.contains(|c: char| c == ' ' || !c.is_ascii())
}

/// JSON on one line, with `space` after commas and colons, and without the keys in `omit`.
pub(crate) fn inline(value: &Value, space: &str, omit: &[&str]) -> String {
    let mut out = String::new();
    write(value, space, omit, &mut out);
    out
}

fn write(value: &Value, space: &str, omit: &[&str], out: &mut String) {
    let separate = |index: usize, out: &mut String| {
        if index > 0 {
            out.extend([",", space]);
        }
    };
    match value {
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                separate(index, out);
                write(item, space, omit, out);
            }
            out.push(']');
        }
        Value::Object(_) => {
            out.push('{');
            // Under such a key, an object is a property of that name and not the keyword.
            let kept =
                entries(value).filter(|(key, value)| value.is_object() || !omit.contains(key));
            for (index, (key, value)) in kept.enumerate() {
                separate(index, out);
                out.extend([&Value::from(key).to_string(), ":", space]);
                write(value, space, omit, out);
            }
            out.push('}');
        }
        scalar => out.push_str(&scalar.to_string()),
    }
}

/// A parsed value takes up to 40 times the memory of its text, so their number is limited.
const MAX_VALUES: usize = 500_000;

pub(crate) fn parse(json: &str) -> Option<Value> {
    let mut values = memchr::memchr3_iter(b',', b'[', b'{', json.as_bytes());
    if json.len() > MAX_VALUES && values.nth(MAX_VALUES).is_some() {
        return None;
    }
    // Half a surrogate pair is left when a client cuts a string. It is valid JSON, but no `str`
    // can hold it, so such escapes are turned into other characters of three bytes.
    let mended = || json.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    let value = serde_json::from_str(json).or_else(|_| serde_json::from_str(&mended())).ok()?;
    // Of a repeated key, this keeps the last value, and a provider may read the first.
    (keys_in(&value) == keys_written(json.as_bytes())).then_some(value)
}

fn keys_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(keys_in).sum(),
        _ => entries(value).map(|(_, value)| 1 + keys_in(value)).sum(),
    }
}

/// Valid JSON has one colon outside its strings for each key.
fn keys_written(mut json: &[u8]) -> usize {
    let mut keys = 0;
    while let Some(at) = memchr::memchr2(b':', b'"', json) {
        let (is_colon, rest) = (json[at] == b':', &json[at + 1..]);
        keys += usize::from(is_colon);
        json = if is_colon { rest } else { &rest[string_length(rest)..] };
    }
    keys
}
