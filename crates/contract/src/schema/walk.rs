//! Visiting the subschemas of a document, and nothing that only looks like one.

use sekisho_protocol::Json;

pub(crate) type Keywords = serde_json::Map<String, Json>;

/// Keywords that hold a schema or a list of them.
pub(super) const DIRECT: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold schemas by name.
pub(super) const NAMED: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// The subschemas directly under `keywords`, each after its keyword and any name or position.
pub(crate) fn children(keywords: &Keywords) -> Vec<(&str, Option<String>, &Json)> {
    let mut children = Vec::new();
    for (keyword, value) in keywords {
        let keyword = keyword.as_str();
        match value {
            Json::Object(named) if NAMED.contains(&keyword) => {
                children
                    .extend(named.iter().map(|(name, child)| (keyword, Some(name.clone()), child)));
            }
            Json::Array(list) if DIRECT.contains(&keyword) => {
                children.extend(
                    list.iter()
                        .enumerate()
                        .map(|(at, child)| (keyword, Some(at.to_string()), child)),
                );
            }
            _ if DIRECT.contains(&keyword) => children.push((keyword, None, value)),
            _ => {}
        }
    }
    children
}

/// The document and every subschema of it that is an object, each after its path.
pub(crate) fn subschemas(document: &Json) -> Vec<(Vec<String>, &Keywords)> {
    let mut found: Vec<(Vec<String>, _)> =
        document.as_object().map(|root| (Vec::new(), root)).into_iter().collect();
    let mut next = 0;
    while let Some((path, keywords)) = found.get(next).cloned() {
        found.extend(children(keywords).into_iter().filter_map(|(keyword, name, child)| {
            Some((
                path.iter().cloned().chain([keyword.into()]).chain(name).collect(),
                child.as_object()?,
            ))
        }));
        next += 1;
    }
    found
}

/// Edits the document and every subschema of it.
pub(crate) fn edit<E>(
    document: &mut Json,
    mut change: impl FnMut(&[String], &mut Keywords) -> Result<(), E>,
) -> Result<(), E> {
    let paths: Vec<_> = subschemas(document).into_iter().map(|(path, _)| path).collect();
    for path in paths {
        if let Some(Json::Object(keywords)) = document.pointer_mut(&pointer(&path)) {
            change(&path, keywords)?;
        }
    }
    Ok(())
}

pub(crate) fn pointer(path: &[String]) -> String {
    path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Whether any object at any depth has this key. It is much quicker than visiting the subschemas.
pub(super) fn mentions(document: &Json, key: &str) -> bool {
    match document {
        Json::Object(entries) => entries.iter().any(|(name, it)| name == key || mentions(it, key)),
        Json::Array(items) => items.iter().any(|item| mentions(item, key)),
        _ => false,
    }
}
