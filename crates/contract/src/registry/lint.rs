//! JSON Schema ignores a keyword that it does not know, so a misspelt one switches a rule off.

use sekisho_protocol::Json;

use crate::{SchemaError, schema::walk};

/// The keywords that reject something.
const RULES: [&str; 40] = [
    "$ref",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "const",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maxContains",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minContains",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "oneOf",
    "pattern",
    "patternProperties",
    "prefixItems",
    "properties",
    "propertyNames",
    "required",
    "then",
    "type",
    "unevaluatedItems",
    "unevaluatedProperties",
    "uniqueItems",
    "x-checks",
];

pub(super) fn check_spelling(schema: &Json) -> Result<(), SchemaError> {
    for (path, keywords) in walk::subschemas(schema) {
        for written in keywords.keys().filter(|written| !is_rule(written)) {
            if let Some(rule) = RULES.iter().find(|rule| resembles(written, rule)) {
                let path = [path, vec![written.clone()]].concat();
                return Err(SchemaError::at(
                    &path,
                    format!("`{written}` is not a keyword, and would be ignored; write `{rule}`"),
                ));
            }
        }
    }
    Ok(())
}

fn resembles(written: &str, rule: &str) -> bool {
    let letters = |word: &str| word.to_lowercase().replace(['-', '_', '$'], "");
    if written.len().abs_diff(rule.len()) > 3
        || (written.starts_with("x-") && !rule.starts_with("x-"))
    {
        return false;
    }
    let (written, rule) = (letters(written), letters(rule));
    let is_other_word =
        matches!(written.as_str(), "when" | "cost" | "href" | "rel" | "refs" | "defs");
    !is_other_word && strsim::osa_distance(&written, &rule) <= 1
}

pub(super) fn is_rule(keyword: &str) -> bool {
    RULES.contains(&keyword)
}
