//! A schema seen through its `$ref`, `allOf`, `anyOf` and `oneOf`: a list of cases, each a set of
//! keywords that hold together. Conditions and negations are left out, so a case may allow more than
//! the schema does, and never less.

use indexmap::IndexSet;
use sekisho_protocol::Json;

use super::{
    dialect,
    walk::{self, Keywords},
};

const MAX_CASES: usize = 256;
const MAX_STEPS: usize = 2_000;
pub(super) const MAX_HOPS: usize = 32;

const IN_PLACE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];

pub(crate) const TYPES: [&str; 7] =
    ["string", "integer", "number", "boolean", "null", "object", "array"];

#[derive(Clone, Copy)]
pub(crate) struct Outline<'a> {
    pub root: &'a Json,
    /// Up to draft 7, a `$ref` hides the keywords beside it.
    reference_hides_siblings: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Case<'a> {
    pub parts: Vec<&'a Keywords>,
}

/// Tells one set of subschemas from another, so that recursion ends and shared parts are seen once.
pub(crate) fn identity(nodes: &[&Json]) -> Vec<*const Json> {
    let mut addresses: Vec<_> = nodes.iter().map(|node| std::ptr::from_ref(*node)).collect();
    addresses.sort();
    addresses.dedup();
    addresses
}

impl<'a> Outline<'a> {
    pub(crate) fn of(root: &'a Json) -> Self {
        Self { root, reference_hides_siblings: dialect::is_old(dialect::draft(root)) }
    }

    pub(crate) fn target(self, keywords: &Keywords) -> Option<&'a Json> {
        let pointer = keywords.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy())
    }

    /// The subschemas that apply to the same value as their parent, whether it must fit them or not.
    pub(crate) fn in_place(self, keywords: &'a Keywords) -> impl Iterator<Item = &'a Json> {
        let parts =
            walk::children(keywords).into_iter().filter(|(keyword, ..)| IN_PLACE.contains(keyword));
        parts.map(|(.., part)| part).chain(self.target(keywords))
    }

    /// The cases of a value that must satisfy all of `nodes`. Past a limit, the one case that allows
    /// anything.
    pub(crate) fn cases(self, nodes: &[&'a Json]) -> Vec<Case<'a>> {
        let mut steps = MAX_STEPS;
        let cases = nodes
            .iter()
            .try_fold(vec![Case::default()], |cases, node| self.narrow(cases, node, 0, &mut steps));
        cases.unwrap_or_else(|| vec![Case::default()])
    }

    fn narrow(
        self,
        mut cases: Vec<Case<'a>>,
        node: &'a Json,
        hops: usize,
        steps: &mut usize,
    ) -> Option<Vec<Case<'a>>> {
        *steps = steps.checked_sub(1).filter(|_| hops <= MAX_HOPS)?;
        let Json::Object(keywords) = node else {
            return Some(if node == false { Vec::new() } else { cases });
        };
        if let Some(target) = self.target(keywords) {
            cases = self.narrow(cases, target, hops + 1, steps)?;
        }
        if self.reference_hides_siblings && keywords.contains_key("$ref") {
            return Some(cases);
        }
        cases.iter_mut().for_each(|case| case.parts.push(keywords));
        let list = |keyword| keywords.get(keyword).and_then(Json::as_array);
        for part in list("allOf").into_iter().flatten() {
            cases = self.narrow(cases, part, hops + 1, steps)?;
        }
        for options in ["anyOf", "oneOf"].into_iter().filter_map(list) {
            let mut split = Vec::new();
            for option in options {
                split.extend(self.narrow(cases.clone(), option, hops + 1, steps)?);
                (split.len() <= MAX_CASES).then_some(())?;
            }
            cases = split;
        }
        Some(cases)
    }
}

impl<'a> Case<'a> {
    pub(crate) fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Json> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    /// The only values allowed, if they are listed.
    pub(crate) fn values(&self) -> Option<&'a [Json]> {
        let listed = self.all("enum").find_map(Json::as_array).map(Vec::as_slice);
        self.all("const").next().map(std::slice::from_ref).or(listed)
    }

    pub(crate) fn is_typed(&self) -> bool {
        self.all("type").next().is_some()
    }

    /// Those of [`TYPES`] that a value may have.
    pub(crate) fn types(&self) -> impl Iterator<Item = &'static str> {
        let declared: Vec<_> = self.all("type").collect();
        TYPES.into_iter().filter(move |&wanted| {
            let allows = |name: &Json| name == wanted || (name == "number" && wanted == "integer");
            declared.iter().all(|&names| {
                names.as_array().map_or(allows(names), |names| names.iter().any(allows))
            })
        })
    }

    pub(crate) fn field_names(&self) -> IndexSet<&'a str> {
        let declared = self.all("properties").filter_map(Json::as_object).flat_map(Keywords::keys);
        declared.map(String::as_str).chain(self.required()).collect()
    }

    pub(crate) fn required(&self) -> IndexSet<&'a str> {
        self.all("required").filter_map(Json::as_array).flatten().filter_map(Json::as_str).collect()
    }

    /// The subschemas that certainly apply to a field.
    pub(crate) fn field(&self, name: &str) -> Vec<&'a Json> {
        let of_part = |part: &&'a Keywords| {
            part.get("properties").and_then(|fields| fields.get(name)).or(rest(part))
        };
        self.parts.iter().filter_map(of_part).collect()
    }

    /// The subschemas that certainly apply to a field that has no entry of its own.
    pub(crate) fn other_fields(&self) -> Vec<&'a Json> {
        self.parts.iter().filter_map(|part| rest(part)).collect()
    }

    pub(crate) fn patterned_fields(&self) -> impl Iterator<Item = (&'a String, &'a Json)> {
        self.all("patternProperties").filter_map(Json::as_object).flatten()
    }

    /// Whether every field must be named, or match a pattern.
    pub(crate) fn is_closed(&self) -> bool {
        let forbids = |keyword| self.all(keyword).any(|rest| rest == false);
        forbids("additionalProperties")
            || (forbids("unevaluatedProperties")
                && self.all("additionalProperties").next().is_none())
    }

    /// Whether a keyword that the outline leaves out may declare more fields.
    pub(crate) fn has_hidden_fields(&self) -> bool {
        let hiding = [
            "patternProperties",
            "if",
            "dependentSchemas",
            "dependencies",
            "$dynamicRef",
            "anyOf",
            "$ref",
        ];
        let evaluates_elsewhere = !self.all("additionalProperties").any(|rest| rest == false);
        hiding[..if evaluates_elsewhere { hiding.len() } else { 1 }]
            .iter()
            .any(|keyword| self.all(keyword).next().is_some())
    }

    /// How many leading items of a list have a subschema of their own.
    pub(crate) fn tuple_length(&self) -> usize {
        self.parts.iter().map(|part| tuple(part).len()).max().unwrap_or(0)
    }

    /// The subschemas that apply to the item at a position.
    pub(crate) fn item(&self, position: usize) -> Vec<&'a Json> {
        let of_part = |part: &&'a Keywords| {
            let rest = if part.get("items").is_some_and(Json::is_array) {
                "additionalItems"
            } else {
                "items"
            };
            tuple(part).get(position).or(part.get(rest))
        };
        self.parts.iter().filter_map(of_part).collect()
    }

    /// The tightest value of an upper limit, such as `maxItems`.
    pub(crate) fn at_most(&self, keyword: &str) -> Option<usize> {
        self.all(keyword).filter_map(count).min()
    }
}

pub(crate) fn count(limit: &Json) -> Option<usize> {
    limit.as_u64()?.try_into().ok()
}

fn rest(part: &Keywords) -> Option<&Json> {
    part.get("additionalProperties").filter(|_| !part.contains_key("patternProperties"))
}

fn tuple(part: &Keywords) -> &[Json] {
    ["prefixItems", "items"]
        .iter()
        .find_map(|keyword| part.get(*keyword)?.as_array())
        .map_or(&[], Vec::as_slice)
}
