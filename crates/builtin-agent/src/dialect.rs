//! Each provider enforces its own part of JSON Schema, and rejects a request that uses more.
//!
//! A keyword that is left out here is still in the prompt, and still checked by the Runner.

use sekisho_protocol::{Api, Brief, Json};
use serde_json::{Map, json};

const MAX_DEPTH: usize = 64;
/// llama-server unrolls a length into its grammar, and fails on a long one.
const MAX_ENFORCED_LENGTH: u64 = 1_000;
const COMMON_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    /// Strict mode: every object is closed, and every property required.
    OpenAi,
    /// Every object is closed, and nothing is recursive.
    Anthropic,
    Gemini,
    /// Servers that compile the schema to a grammar: `local`, llama-server, Ollama, vLLM.
    Grammar,
}

impl Dialect {
    pub(crate) fn of(brief: &Brief) -> Self {
        match brief.api {
            Api::Anthropic => Self::Anthropic,
            Api::Gemini => Self::Gemini,
            Api::OpenAi if brief.provider == "openrouter" || is_openai_model(&brief.model) => {
                Self::OpenAi
            }
            Api::OpenAi => Self::Grammar,
        }
    }

    /// For some, a schema and tools rule each other out.
    pub(crate) fn can_be_enforced(self, brief: &Brief) -> bool {
        !brief.has_tools()
            || match self {
                Self::OpenAi => is_openai_model(&brief.model),
                Self::Anthropic => true,
                Self::Gemini => !brief.model.contains("gemini-2"),
                Self::Grammar => false,
            }
    }

    /// `wrapper` in this dialect, or `None` if it has no way to allow what is asked for.
    /// References lead into `root`.
    pub(crate) fn adapt(self, wrapper: &Json, root: &Json) -> Option<Json> {
        let mut adapter = Adapter { dialect: self, root, definitions: Vec::new() };
        let mut wrapper = adapter.adapt(wrapper, 0)?;
        for (index, (_, definition)) in adapter.definitions.into_iter().enumerate() {
            wrapper["$defs"][format!("d{index}")] = definition?;
        }
        Some(wrapper)
    }

    /// Takes out the nulls with which strict mode says that a property is absent.
    pub(crate) fn undo(self, mut result: Json, schema: &Json) -> Json {
        if self == Self::OpenAi {
            drop_absent(&mut result, schema, schema);
        }
        result
    }

    fn needs_closed_types(self) -> bool {
        matches!(self, Self::OpenAi | Self::Anthropic)
    }

    /// What becomes of a keyword that holds no schema.
    fn constraint(self, keyword: &str, value: &Json) -> Option<Json> {
        use Dialect::{Anthropic, Gemini, Grammar, OpenAi};
        let short = value.as_u64().filter(|length| *length <= MAX_ENFORCED_LENGTH);
        let kept = match (keyword, self) {
            ("type" | "enum" | "description", _) => true,
            ("format", _) => COMMON_FORMATS.iter().any(|format| value == format),
            ("pattern", OpenAi) => true,
            ("pattern", Grammar) => {
                value.as_str().is_some_and(|it| it.starts_with('^') && it.ends_with('$'))
            }
            ("minimum" | "maximum", OpenAi | Gemini | Grammar) => true,
            ("exclusiveMinimum" | "exclusiveMaximum", OpenAi | Grammar) => value.is_number(),
            ("multipleOf", OpenAi) => true,
            ("minItems", Anthropic) => short.is_some_and(|count| count <= 1),
            ("minItems" | "maxItems", OpenAi | Gemini | Grammar) | ("minLength", Grammar) => {
                short.is_some()
            }
            // A grammar ends a text at its limit, in mid-word. One more, and such a text is rejected.
            ("maxLength", Grammar) => return short.map(|length| (length + 1).into()),
            _ => false,
        };
        kept.then(|| value.clone())
    }
}

/// Only the name tells: Azure serves OpenAI's models, and `OPENAI_BASE_URL` may lead to llama-server.
pub(crate) fn is_openai_model(model: &str) -> bool {
    let model = model.trim_start_matches("openai/").trim_start_matches("ft:");
    let is_numbered = |family| {
        model
            .strip_prefix(family)
            .is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    is_numbered("gpt-")
        || is_numbered("o")
        || ["chatgpt-", "codex-"].iter().any(|it| model.starts_with(it))
}

struct Adapter<'a> {
    dialect: Dialect,
    root: &'a Json,
    /// Each reference that was met, and its target once that has been adapted.
    definitions: Vec<(String, Option<Json>)>,
}

impl Adapter<'_> {
    fn adapt(&mut self, schema: &Json, depth: usize) -> Option<Json> {
        let has = |keyword| schema.get(keyword).is_some();
        let depth = Some(depth + 1).filter(|depth| *depth < MAX_DEPTH)?;
        if ["$ref", "anyOf", "oneOf", "allOf"].into_iter().any(has) {
            // No dialect can join two descriptions of one object.
            return if has("properties") { None } else { self.combination(schema, depth) };
        }

        let keywords = schema.as_object().into_iter().flatten();
        let mut adapted: Json = keywords
            .filter_map(|(keyword, value)| {
                Some((keyword, self.dialect.constraint(keyword, value)?))
            })
            .collect();
        if let Some(value) = schema.get("const") {
            adapted["enum"] = json!([value]);
        }
        if adapted["enum"].as_array().is_some_and(|values| values.iter().all(Json::is_string)) {
            adapted["type"] = "string".into();
        }
        if has("properties") && !has("type") {
            adapted["type"] = "object".into();
        }
        if allows(&adapted, "object") {
            self.object(schema, &mut adapted, depth)?;
        }
        if allows(&adapted, "array") {
            self.array(schema, &mut adapted, depth)?;
        }
        let is_typed = adapted.get("type").or(adapted.get("enum")).is_some();
        (is_typed || !self.dialect.needs_closed_types()).then_some(adapted)
    }

    fn combination(&mut self, schema: &Json, depth: usize) -> Option<Json> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.reference(reference, depth);
        }
        match (schema.get("anyOf").or(schema.get("oneOf")), items(&schema["allOf"])) {
            (Some(options), []) => Some(json!({ "anyOf": self.each(options, depth)? })),
            (None, [only]) => self.adapt(only, depth),
            _ => None,
        }
    }

    /// Wherever the target was, it moves to the wrapper's `$defs`.
    fn reference(&mut self, reference: &str, depth: usize) -> Option<Json> {
        let known = self.definitions.iter().position(|(known, _)| known == reference);
        let index = known.unwrap_or(self.definitions.len());
        if known.is_none() {
            self.definitions.push((reference.to_owned(), None));
            self.definitions[index].1 = Some(self.adapt(target(reference, self.root)?, depth)?);
        }
        let is_recursive = self.definitions[index].1.is_none();
        let allowed = !is_recursive || matches!(self.dialect, Dialect::OpenAi | Dialect::Grammar);
        allowed.then(|| json!({ "$ref": format!("#/$defs/d{index}") }))
    }

    fn object(&mut self, schema: &Json, adapted: &mut Json, depth: usize) -> Option<()> {
        let mut properties = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let mut property_schema = self.adapt(property, depth)?;
            if self.dialect == Dialect::OpenAi && is_null_when_absent(name, schema, self.root) {
                property_schema = json!({ "anyOf": [property_schema, { "type": "null" }] });
            }
            properties.insert(name.clone(), property_schema);
        }
        let required = items(&schema["required"]);
        let listed = |name: &Json| name.as_str().is_some_and(|name| properties.contains_key(name));
        if schema.get("patternProperties").is_some() || !required.iter().all(listed) {
            return None;
        }
        // An object that lists its fields and is silent on others loses nothing by being closed.
        let others =
            schema.get("additionalProperties").cloned().unwrap_or(properties.is_empty().into());
        adapted["additionalProperties"] = match others {
            Json::Bool(false) => others,
            _ if self.dialect.needs_closed_types() => return None,
            _ => self.adapt(&others, depth)?,
        };
        adapted["required"] = match self.dialect {
            Dialect::OpenAi => properties.keys().cloned().collect(),
            _ => required.into(),
        };
        adapted["properties"] = properties.into();
        Some(())
    }

    fn array(&mut self, schema: &Json, adapted: &mut Json, depth: usize) -> Option<()> {
        match schema.get("prefixItems").or(schema.get("items").filter(|items| items.is_array())) {
            Some(_) if self.dialect.needs_closed_types() => return None,
            Some(tuple) => adapted["prefixItems"] = self.each(tuple, depth)?,
            None => adapted["items"] = self.adapt(&schema["items"], depth)?,
        }
        Some(())
    }

    fn each(&mut self, schemas: &Json, depth: usize) -> Option<Json> {
        items(schemas).iter().map(|schema| self.adapt(schema, depth)).collect()
    }
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn allows(schema: &Json, kind: &str) -> bool {
    schema["type"] == kind || items(&schema["type"]).iter().any(|listed| listed == kind)
}

fn target<'a>(reference: &str, root: &'a Json) -> Option<&'a Json> {
    root.pointer(reference.strip_prefix('#')?)
}

/// `schema`, and all that it leads to through references and combinations.
fn alternatives<'a>(schema: &'a Json, root: &'a Json) -> Vec<&'a Json> {
    let mut found = vec![schema];
    let mut next = 0;
    while let Some(schema) = found.get(next).copied() {
        let referred = schema["$ref"].as_str().and_then(|reference| target(reference, root));
        let combined = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
        for other in referred.into_iter().chain(combined) {
            if !found.iter().any(|seen| std::ptr::eq(*seen, other)) {
                found.push(other);
            }
        }
        next += 1;
    }
    found
}

pub(crate) fn top_level_fields(schema: &Json) -> Vec<&str> {
    let objects =
        alternatives(schema, schema).into_iter().filter_map(|it| it["properties"].as_object());
    objects.flat_map(Map::keys).map(String::as_str).collect()
}

/// Whether the property is optional, and null is not one of its own values.
fn is_null_when_absent(name: &str, object: &Json, root: &Json) -> bool {
    let is_nullable = |schema: &&Json| match schema.get("enum") {
        Some(values) => items(values).contains(&Json::Null),
        None => allows(schema, "null"),
    };
    !items(&object["required"]).iter().any(|required| required == name)
        && !alternatives(&object["properties"][name], root).iter().any(is_nullable)
}

fn drop_absent(value: &mut Json, schema: &Json, root: &Json) {
    let mut alternatives = alternatives(schema, root).into_iter();
    match value {
        Json::Array(values) => {
            if let Some(schema) = alternatives.find_map(|schema| schema.get("items")) {
                values.iter_mut().for_each(|value| drop_absent(value, schema, root));
            }
        }
        Json::Object(fields) => {
            let Some(object) = alternatives.find(|object| describes(object, fields)) else {
                return;
            };
            fields.retain(|name, value| {
                !(value.is_null() && is_null_when_absent(name, object, root))
            });
            for (name, value) in fields {
                drop_absent(value, &object["properties"][name], root);
            }
        }
        _ => {}
    }
}

/// Tells the members of a union apart, by their fields' names and fixed values.
fn describes(object: &Json, fields: &Map<String, Json>) -> bool {
    let fits = |property: &Json, value: &Json| {
        value.is_null()
            || property.get("const").is_none_or(|fixed| fixed == value)
                && property.get("enum").is_none_or(|listed| items(listed).contains(value))
    };
    let is_given = |name: &Json| name.as_str().is_some_and(|name| fields.contains_key(name));
    items(&object["required"]).iter().all(is_given)
        && fields
            .iter()
            .all(|(name, value)| object["properties"].get(name).is_some_and(|it| fits(it, value)))
}

#[cfg(test)]
mod tests;
