//! A value that a schema accepts, to stand in for a real one.

use std::collections::HashMap;

use sekisho_protocol::Json;
use serde_json::json;

use super::{EFFORT, MAX_DEPTH, Search, by_address, find, weight};
use crate::{
    Schema,
    compat::format_example,
    schema::{
        dialect,
        outline::{Case, Outline, count, identity},
    },
};

const MAX_ITEMS: usize = 100;
const MAX_VALUES: usize = 10_000;

impl Schema {
    /// A well-formed value, if one is found. Where it can, it has every field and an item in each
    /// list, so that whatever reads it finds something. It may fail the [`checks`](Self::checks).
    pub fn example(&self) -> Option<Json> {
        let (root, parts) = (self.json(), dialect::compile_parts(self.json()));
        let validators = parts.iter().flat_map(|parts| by_address(root, parts)).collect();
        let search = Search {
            outline: Outline::of(root),
            validators: &validators,
            unchanged: None,
            known: HashMap::new(),
            open: Vec::new(),
            effort: EFFORT,
        };
        let is_valid = |value: &Json| self.validate(value).is_empty();
        let full = Filler { search, open: Vec::new(), values_left: MAX_VALUES }.value(&[root]);
        full.filter(is_valid).or_else(|| find(root, &Json::Bool(true), is_valid))
    }
}

struct Filler<'a> {
    search: Search<'a>,
    open: Vec<Vec<*const Json>>,
    values_left: usize,
}

impl<'a> Filler<'a> {
    fn value(&mut self, nodes: &[&'a Json]) -> Option<Json> {
        self.values_left = self.values_left.checked_sub(1)?;
        if self.open.contains(&identity(nodes)) || self.open.len() > MAX_DEPTH {
            return None;
        }
        self.open.push(identity(nodes));
        let cases = self.search.outline.cases(nodes);
        let plain = cases.iter().find_map(|case| {
            let values = self.plain_values(case);
            values.into_iter().find(|it| nodes.iter().all(|node| self.search.accepts(node, it)))
        });
        self.open.pop();
        plain.or_else(|| {
            let samples = self.search.samples(nodes, Vec::new());
            samples.iter().min_by_key(|value| (value.is_null(), weight(value))).cloned()
        })
    }

    fn plain_values(&mut self, case: &Case<'a>) -> Vec<Json> {
        if let Some(values) = case.values() {
            return values.to_vec();
        }
        let format = case.all("format").find_map(|format| format_example(format.as_str()?));
        let of_kind = |kind| match kind {
            "string" => Some(json!(format.unwrap_or("example"))),
            "integer" => Some(json!(1)),
            "boolean" => Some(json!(true)),
            "object" => {
                let field = |name| Some((name, self.value(&case.field(name))?));
                Some(case.field_names().into_iter().filter_map(field).collect())
            }
            "array" => {
                let least = case.all("minItems").filter_map(count).chain([case.tuple_length()]);
                let positions = 0..least.fold(1, usize::max).min(MAX_ITEMS);
                Some(positions.map_while(|position| self.value(&case.item(position))).collect())
            }
            _ => None,
        };
        case.types().filter_map(of_kind).collect()
    }
}
