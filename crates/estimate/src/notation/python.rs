//! Gemini 2.5 shows a function as Python, with a data class for each nested object.

use serde_json::Value;

use super::schema::{branches, properties};
use crate::json::{items, text};

/// A class is named after the path to it, which would make the text grow with the square of it.
const MAX_CLASS_NAME: usize = 100;

pub(super) fn function(name: &str, description: &str, parameters: &Value) -> String {
    let mut classes = String::new();
    let (arguments, notes) =
        fields(parameters, &class_name("", name), ["    ", ",\n"], &mut classes);
    let about = text(&parameters["description"]);
    let description = if description.is_empty() { about } else { description };
    format!(
        "{classes}def {name}(\n{arguments}) -> dict:\n  \"\"\"{description}\n\n  Args:\n{notes}  \"\"\"\n"
    )
}

fn class_name(owner: &str, field: &str) -> String {
    let capitalised = field.split('_').flat_map(|word| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters)
    });
    owner.chars().chain(capitalised).take(MAX_CLASS_NAME).collect()
}

/// The declarations, and their lines in the docstring.
fn fields(
    schema: &Value,
    owner: &str,
    [indent, end]: [&str; 2],
    classes: &mut String,
) -> (String, String) {
    let (mut declarations, mut notes) = (String::new(), String::new());
    for (name, property, required) in properties(schema) {
        let kind = type_of(property, &class_name(owner, name), classes);
        let default = match (required, kind.ends_with("| None")) {
            (true, _) => "",
            (false, true) => " = None",
            (false, false) => " | None = None",
        };
        declarations.extend([indent, name, ": ", &kind, default, end]);
        notes.extend(["    ", name, ": ", text(&property["description"]), "\n"]);
    }
    (declarations, notes)
}

fn type_of(schema: &Value, class: &str, classes: &mut String) -> String {
    if let Some(branches) = branches(schema) {
        return branches
            .iter()
            .map(|branch| type_of(branch, class, classes))
            .collect::<Vec<_>>()
            .join(" | ");
    }
    if let Some(values) = schema.get("enum") {
        let quoted = items(values).iter().map(|value| value.to_string().replace('"', "'"));
        return format!("Literal[{}]", quoted.collect::<Vec<_>>().join(", "));
    }
    if properties(schema).next().is_some() {
        let (attributes, notes) = fields(schema, class, ["  ", "\n"], classes);
        let about = text(&schema["description"]);
        *classes += &format!(
            "@dataclasses.dataclass(kw_only=True)\nclass {class}:\n  \"\"\"{about}\n\n  Attributes:\n{notes}  \"\"\"\n{attributes}\n\n"
        );
        return class.to_owned();
    }
    if let Some(element) = schema.get("items") {
        return format!("list[{}]", type_of(element, class, classes));
    }
    // Every plain type is one token, whichever it is.
    vec!["str"; items(&schema["type"]).len().max(1)].join(" | ")
}
