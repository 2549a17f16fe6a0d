//! The parts that two versions of a schema have in common, where no difference can lie.

use std::collections::{HashMap, HashSet};

use sekisho_protocol::Json;

use super::hints::Node;
use crate::schema::{outline::Outline, walk};

pub(super) struct Unchanged<'a> {
    source: &'a Json,
    /// The `$ref`s that lead, at any distance, to something that differs.
    changed: HashSet<&'a str>,
}

impl<'a> Unchanged<'a> {
    pub(super) fn between(source: Outline<'a>, rival: Outline<'a>) -> Self {
        let (mut users, mut pending) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (reference, keywords) in references(source.root) {
            match source.target(keywords).filter(|target| Some(*target) == rival.target(keywords)) {
                Some(target) => references(target)
                    .into_keys()
                    .for_each(|used| users.entry(used).or_default().push(reference)),
                None => pending.push(reference),
            }
        }
        let mut changed = HashSet::new();
        while let Some(reference) = pending.pop() {
            changed.insert(reference);
            pending.extend(users.remove(reference).unwrap_or_default());
        }
        Self { source: source.root, changed }
    }

    /// Whether both sides say something about a place, and say the same.
    pub(super) fn holds_for(&self, nodes: &[Node<'a>]) -> bool {
        let side = |is_source| {
            nodes
                .iter()
                .filter(move |(outline, _)| std::ptr::eq(outline.root, self.source) == is_source)
                .map(|(_, node)| *node)
        };
        !nodes.is_empty()
            && side(true).eq(side(false))
            && side(true).all(|node| {
                references(node).keys().all(|reference| !self.changed.contains(reference))
            })
    }
}

fn references(schema: &Json) -> HashMap<&str, &walk::Keywords> {
    let subschemas = walk::subschemas(schema).into_iter();
    subschemas
        .filter_map(|(_, keywords)| Some((keywords.get("$ref")?.as_str()?, keywords)))
        .collect()
}
