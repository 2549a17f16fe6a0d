//! OpenAI shows a function as a TypeScript type, with its descriptions as comments.

use serde_json::Value;

use super::schema::{branches, properties};
use crate::json::{entries, items, text};

/// Keywords that have a place in the type. Any other, such as `minimum`, becomes a comment.
const SHOWN: [&str; 14] = [
    "type",
    "title",
    "description",
    "default",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "allOf",
    "nullable",
];

pub(super) fn function(name: &str, description: &str, parameters: &Value) -> String {
    let mut out = String::new();
    comment(description, &mut out);
    comment(text(&parameters["title"]), &mut out);
    comment(text(&parameters["description"]), &mut out);
    out.extend(["type ", name, " = ("]);
    if properties(parameters).next().is_some() || branches(parameters).is_some() {
        out.push_str("_: ");
        write_type(parameters, &mut out);
    }
    out + ") => any;\n\n"
}

fn comment(text: &str, out: &mut String) {
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        out.extend(["// ", line, "\n"]);
    }
}

fn write_type(schema: &Value, out: &mut String) {
    if let Some(branches) = branches(schema) {
        union(branches, out, |branch, out| {
            comment(text(&branch["description"]), out);
            write_type(branch, out);
        });
    } else if let Some(values) = schema.get("enum").or(schema.get("const")) {
        union(items(values), out, |value, out| out.push_str(&value.to_string()));
    } else if properties(schema).next().is_some() {
        write_object(schema, out);
    } else if schema["type"].is_null() {
        out.push_str("any");
    } else {
        let mut element = schema.get("items");
        union(items(&schema["type"]), out, |kind, out| match text(kind) {
            "integer" => out.push_str("number"),
            "array" => {
                write_type(element.take().unwrap_or(&Value::Null), out);
                out.push_str("[]");
            }
            kind => out.push_str(kind),
        });
    }
}

fn write_object(schema: &Value, out: &mut String) {
    out.push_str("{\n");
    for (name, property, required) in properties(schema) {
        let (title, description) = (text(&property["title"]), text(&property["description"]));
        comment(title, out);
        if !title.is_empty() && !description.is_empty() {
            out.push_str("//\n");
        }
        comment(description, out);
        out.extend([name, if required { ": " } else { "?: " }]);
        let mut kind = String::new();
        write_type(property, &mut kind);
        // A run of spaces is one token however long, so one level of indent stands for all.
        out.push_str(&kind.replace("\n  ", "\n").replace('\n', "\n  "));
        out.push(',');
        for (keyword, value) in entries(property) {
            if keyword == "default" || !SHOWN.contains(&keyword) {
                out.push_str(&format!(" // {keyword}: {value}"));
            }
        }
        out.push('\n');
    }
    out.push('}');
}

fn union(members: &[Value], out: &mut String, mut write: impl FnMut(&Value, &mut String)) {
    for (index, member) in members.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { " | " });
        write(member, out);
    }
}
