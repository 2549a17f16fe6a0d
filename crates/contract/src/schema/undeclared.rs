//! The fields that a value has and its schema does not name.

use indexmap::IndexSet;
use sekisho_protocol::Json;

use super::outline::{Case, Outline};
use crate::text::{clip, field_path};

const MAX_FIELDS: usize = 50;

pub(super) fn find(outline: Outline<'_>, value: &Json) -> Vec<String> {
    let mut found = IndexSet::new();
    visit(outline, &outline.cases(&[outline.root]), value, "", &mut found);
    found.into_iter().collect()
}

/// A field that any case names counts as declared.
fn visit<'a>(
    outline: Outline<'a>,
    cases: &[Case<'a>],
    value: &Json,
    path: &str,
    found: &mut IndexSet<String>,
) {
    let inner = |nodes: &dyn Fn(&Case<'a>) -> Vec<&'a Json>| -> Vec<_> {
        let nodes = cases.iter().map(nodes).filter(|nodes| !nodes.is_empty());
        nodes.flat_map(|nodes| outline.cases(&nodes)).take(64).collect()
    };
    match value {
        _ if cases.iter().all(|case| case.values().is_some()) => {}
        Json::Array(items) => {
            let tuple_length = cases.iter().map(Case::tuple_length).max().unwrap_or(0);
            let (path, mut item_cases) = (format!("{path}[]"), Vec::new());
            for (position, item) in items.iter().enumerate() {
                if position <= tuple_length {
                    item_cases = inner(&|case| case.item(position));
                }
                visit(outline, &item_cases, item, &path, found);
            }
        }
        Json::Object(fields) => {
            let declared: IndexSet<_> = cases.iter().flat_map(Case::field_names).collect();
            // Keys of a dictionary are data, not drift.
            let is_dictionary = cases.iter().any(|case| {
                let describes =
                    |rest: &&Json| rest.as_object().is_some_and(|keywords| !keywords.is_empty());
                case.patterned_fields().next().is_some()
                    || case.other_fields().iter().any(describes)
            });
            for (name, field) in fields {
                let path = match declared.contains(name.as_str()) {
                    true => field_path(path, name),
                    false if is_dictionary => format!("{path}[]"),
                    false => {
                        found.extend(
                            (found.len() < MAX_FIELDS).then(|| field_path(path, &clip(name, 60))),
                        );
                        continue;
                    }
                };
                if field.is_array() || field.is_object() {
                    visit(outline, &inner(&|case| case.field(name)), field, &path, found);
                }
            }
        }
        _ => {}
    }
}
