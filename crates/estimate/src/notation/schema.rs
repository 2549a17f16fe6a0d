//! Replaces the references in a schema by what they name, as providers do before showing it.

use serde_json::{Map, Value};

use crate::json::{entries, items, text};

/// How often a type that holds itself is unfolded (recorded on Gemini).
const RECURSIONS: usize = 5;
const MAX_DEPTH: usize = 64;
/// References can multiply a schema. Past this factor, or this many bytes, they are not followed.
const MAX_GROWTH: usize = 20;
const MAX_BYTES: usize = 1 << 20;

pub(super) fn inlined(schema: &Value) -> Value {
    let json = schema.to_string();
    let room = (json.len() * MAX_GROWTH).min(MAX_BYTES);
    let mut inliner = Inliner { root: schema, open: Vec::new(), room, gave_up: false };
    let mut inlined = inliner.inline(schema, 0);
    if inliner.gave_up && inlined.is_object() {
        // Whatever was not reached is still counted once.
        inlined["description"] = json.into();
    }
    inlined
}

/// The branches of a union or an intersection.
pub(super) fn branches(schema: &Value) -> Option<&[Value]> {
    let mut lists =
        ["anyOf", "any_of", "oneOf", "allOf"].into_iter().map(|key| items(&schema[key]));
    lists.find(|branches| !branches.is_empty())
}

/// Each property, and whether it is required.
pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value, bool)> {
    let required: std::collections::HashSet<_> =
        items(&schema["required"]).iter().map(text).collect();
    entries(&schema["properties"])
        .map(move |(name, property)| (name, property, required.contains(name)))
}

struct Inliner<'a> {
    root: &'a Value,
    open: Vec<&'a str>,
    room: usize,
    gave_up: bool,
}

impl<'a> Inliner<'a> {
    fn inline(&mut self, value: &'a Value, depth: usize) -> Value {
        let Value::Object(object) = value else {
            return match value {
                Value::Array(items) => {
                    items.iter().map(|item| self.inline(item, depth + 1)).collect()
                }
                scalar => scalar.clone(),
            };
        };
        let mut inlined = self.follow(text(&value["$ref"]), depth).unwrap_or_default();
        for (key, value) in object {
            if !matches!(key.as_str(), "$ref" | "$defs" | "$schema")
                && (depth > 0 || key != "definitions")
            {
                inlined.insert(key.clone(), self.inline(value, depth + 1));
            }
        }
        inlined.into()
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Option<Map<String, Value>> {
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        if self.gave_up || self.open.iter().filter(|open| **open == reference).count() > RECURSIONS
        {
            return None;
        }
        let room = self.room.checked_sub(target.to_string().len()).filter(|_| depth < MAX_DEPTH);
        self.gave_up = room.is_none();
        self.room = room?;
        self.open.push(reference);
        let inlined = self.inline(target, depth + 1);
        self.open.pop();
        match inlined {
            Value::Object(object) => Some(object),
            _ => None,
        }
    }
}
