//! What two schemas say about one place in a value, whether they ask for it or forbid it. The
//! values that tell the schemas apart lie at these limits and under these names.

use std::collections::HashSet;

use indexmap::IndexSet;
use sekisho_protocol::Json;

use super::strings::{self, MAX_LENGTH};
use crate::schema::{
    outline::{Case, Outline, count},
    walk::Keywords,
};

const MAX_NODES: usize = 300;

/// A subschema, with the document that its references are read in.
pub(super) type Node<'a> = (Outline<'a>, &'a Json);

pub(super) struct Hints<'a> {
    pub nodes: Vec<Node<'a>>,
}

impl<'a> Hints<'a> {
    pub(super) fn around(start: impl IntoIterator<Item = Node<'a>>) -> Self {
        let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: std::collections::VecDeque<_> = start.into_iter().collect();
        while let Some((outline, node)) = pending.pop_front().filter(|_| nodes.len() < MAX_NODES) {
            if let Json::Object(keywords) = node
                && seen.insert(std::ptr::from_ref(node))
            {
                pending.extend(outline.in_place(keywords).map(|part| (outline, part)));
            }
            nodes.push((outline, node));
        }
        Self { nodes }
    }

    fn all<'s>(&'s self, keywords: &'s [&str]) -> impl Iterator<Item = &'a Json> + 's {
        self.nodes
            .iter()
            .flat_map(|(_, node)| keywords.iter().filter_map(|keyword| node.get(keyword)))
    }

    /// The subschemas that `pick` finds in each node.
    pub(super) fn inside(&self, pick: impl Fn(&Case<'a>) -> Vec<&'a Json>) -> Vec<Node<'a>> {
        let cases = self.nodes.iter().filter_map(|(outline, node)| {
            Some((*outline, Case { parts: vec![node.as_object()?] }))
        });
        cases
            .flat_map(|(outline, case)| pick(&case).into_iter().map(move |child| (outline, child)))
            .collect()
    }

    pub(super) fn listed_values(&self) -> impl Iterator<Item = &'a Json> {
        self.all(&["const"])
            .chain(self.all(&["enum", "examples"]).filter_map(Json::as_array).flatten())
    }

    /// Each size limit, and the sizes on either side of it, smallest first.
    pub(super) fn sizes(&self, keywords: &[&str]) -> Vec<usize> {
        let limits = self.all(keywords).filter_map(count).filter(|limit| *limit < MAX_LENGTH);
        let mut sizes: Vec<_> =
            limits.flat_map(|limit| [limit.saturating_sub(1), limit, limit + 1]).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    pub(super) fn numbers(&self) -> Vec<Json> {
        let limits = || self.all(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]);
        let mut bounds: Vec<_> =
            limits().chain(self.listed_values().take(20)).filter_map(Json::as_f64).collect();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        let mut steps: Vec<_> =
            self.all(&["multipleOf"]).filter_map(Json::as_f64).take(8).collect();
        steps.extend([steps.iter().product(), 1.0, 0.5, 0.001]);

        let mut near = vec![1.0, 0.0, 2.0, 3.0, -1.0];
        for step in steps {
            for bound in [0.0].iter().chain(&bounds) {
                near.extend(
                    [0.0, 1.0, -1.0, 2.0, -2.0, 3.0]
                        .map(|offset| ((bound / step).round() + offset) * step),
                );
            }
        }
        near.extend(bounds.windows(2).map(|pair| pair[0].midpoint(pair[1])));
        near.extend(
            bounds
                .iter()
                .flat_map(|bound| [*bound, bound.next_up(), bound.next_down(), bound * 2.0]),
        );
        // Written out and read back, so that 1.0 becomes 1. Beyond 2^53 only whole numbers step by one.
        let decimals = near.into_iter().filter_map(|value| value.to_string().parse().ok());
        let wholes = limits()
            .filter_map(|limit| limit.as_number()?.as_i128())
            .flat_map(|limit| [limit - 1, limit, limit + 1]);
        // Draft 4 does not count 1.0 as an integer.
        decimals
            .chain(wholes.filter_map(serde_json::Number::from_i128))
            .map(Json::Number)
            .chain([1.0.into()])
            .collect()
    }

    pub(super) fn strings(&self) -> Vec<String> {
        let lengths = self.sizes(&["minLength", "maxLength"]);
        let mut found: IndexSet<String> = ["a", "b", "c"].map(Into::into).into();
        for example in
            self.all(&["format"]).filter_map(|format| strings::format_example(format.as_str()?))
        {
            found.insert(example.into());
            for &length in lengths.iter().filter(|&&length| length > example.len()) {
                found.extend([
                    strings::padded(example, length),
                    "a".repeat(length - example.len()) + example,
                ]);
            }
        }
        for pattern in self.all(&["pattern"]).filter_map(Json::as_str).take(8) {
            found.extend(strings::matching(pattern, &lengths));
        }
        for filler in ["a", "0", "A", "!", " ", "é"] {
            found.extend([1].iter().chain(&lengths).map(|&length| filler.repeat(length)));
        }
        found.extend(["", "a\nb"].map(Into::into));
        found.into_iter().collect()
    }

    /// Every field that is named, one for each pattern, and some that nothing names.
    pub(super) fn field_names(&self) -> IndexSet<String> {
        let keys = |keywords| {
            self.all(keywords).filter_map(Json::as_object).flat_map(Keywords::keys).cloned()
        };
        let dependents = self
            .all(&["dependencies", "dependentRequired"])
            .filter_map(Json::as_object)
            .flat_map(Keywords::values);
        let required =
            self.all(&["required"]).chain(dependents).filter_map(Json::as_array).flatten();
        let mut names: IndexSet<_> =
            keys(&["properties", "dependencies", "dependentRequired", "dependentSchemas"])
                .collect();
        names.extend(required.filter_map(Json::as_str).map(Into::into));
        for pattern in keys(&["patternProperties"]) {
            names.extend(strings::matching(&pattern, &[]).into_iter().take(6));
        }
        names.insert(
            std::iter::successors(Some("extra".to_owned()), |name| Some(format!("{name}_")))
                .find(|name| !names.contains(name))
                .unwrap_or_default(),
        );
        let of_names = Self::around(self.inside(|case| case.all("propertyNames").collect()));
        if !of_names.nodes.is_empty() {
            names.extend(
                of_names
                    .listed_values()
                    .filter_map(Json::as_str)
                    .map(Into::into)
                    .chain(of_names.strings())
                    .take(40),
            );
        }
        let most = self
            .sizes(&["minProperties", "maxProperties"])
            .into_iter()
            .rfind(|size| *size <= 1_001);
        names.extend((0..most.unwrap_or(0)).map(|number| format!("extra{number}")));
        names
    }
}
