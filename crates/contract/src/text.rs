//! Putting values and paths into sentences.

use sekisho_protocol::{Json, Value};

/// At most `limit` characters, on one line.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut clipped: String = characters.by_ref().take(limit).collect();
    clipped.extend(characters.next().map(|_| '…'));
    clipped
}

/// A scalar as its text, a file as its name and anything else as JSON.
pub(crate) fn written(value: &Value) -> String {
    match value.to_json_with(&mut |file| file.name.as_str().into()) {
        Json::String(text) => text,
        other => other.to_string(),
    }
}

pub(crate) fn excerpt(json: &Json) -> String {
    clip(&json.to_string(), 60)
}

/// Spells out combining marks and invisible characters, by which strings that look alike differ.
pub(crate) fn reveal(text: &str) -> String {
    let spelt = text.chars().map(|c| match c {
        _ if c.is_ascii() || c.escape_debug().len() == 1 => c.to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    });
    spelt.collect()
}

/// The first few, separated by commas.
pub(crate) fn listing<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(12).map(|item| clip(item.as_ref(), 60)).collect();
    shown.extend(items.next().map(|_| "…".into()));
    shown.join(", ")
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(name, "true" | "false" | "null" | "in")
}

/// The path of a field, as an expression would write it. The value itself has the empty path.
pub(crate) fn field_path(parent: &str, name: &str) -> String {
    match (is_identifier(name), parent) {
        (true, "") => name.into(),
        (true, _) => format!("{parent}.{name}"),
        (false, _) => format!("{parent}[{}]", Json::from(name)),
    }
}
