//! The search for a value that one schema accepts and another rejects.
//!
//! It builds values from the leaves up. At each place it keeps a few that the first schema accepts
//! there, one for each way in which the subschemas of either side judge them, and then tries each in
//! an otherwise minimal parent. It proves nothing by itself: the caller validates what it offers.

mod example;

use std::{collections::HashMap, rc::Rc};

use indexmap::IndexMap;
use jsonschema::{Validator, ValidatorMap};
use sekisho_protocol::Json;

use super::{
    hints::{Hints, Node},
    unchanged::Unchanged,
};
use crate::schema::{
    dialect,
    outline::{Case, Outline, count, identity},
    walk::{self, Keywords},
};

/// In nodes and bytes of the values that are tried, times the subschemas that judge them.
const EFFORT: usize = 200_000_000;
const MAX_DEPTH: usize = 24;
/// How often a recursive schema may be inside itself.
const MAX_UNROLLING: usize = 2;
/// Several alike, for lists whose items must differ.
const MAX_ALIKE: usize = 3;
const MAX_VERDICTS: usize = 40;

/// A small value that `source` accepts and that is `wanted`, from among those that probe `rival`.
pub(super) fn find(source: &Json, rival: &Json, wanted: impl Fn(&Json) -> bool) -> Option<Json> {
    let maps = [source, rival].map(|document| (document, dialect::compile_parts(document)));
    let validators: HashMap<_, _> = maps
        .iter()
        .flat_map(|(document, map)| map.iter().flat_map(|map| by_address(document, map)))
        .collect();
    let (outline, rival) = (Outline::of(source), Outline::of(rival));
    // Most of a large schema is the same in its next version, so the first pass leaves that out.
    [Some(Unchanged::between(outline, rival)), None].into_iter().find_map(|unchanged| {
        let mut search = Search {
            outline,
            validators: &validators,
            unchanged,
            known: HashMap::new(),
            open: Vec::new(),
            effort: EFFORT,
        };
        let samples = search.samples(&[source], vec![(rival, rival.root)]);
        samples.iter().filter(|value| wanted(value)).min_by_key(|value| weight(value)).cloned()
    })
}

fn by_address<'a>(document: &Json, map: &'a ValidatorMap) -> Vec<(*const Json, &'a Validator)> {
    let entries = walk::subschemas(document).into_iter().filter_map(|(path, _)| {
        let pointer = walk::pointer(&path);
        Some((std::ptr::from_ref(document.pointer(&pointer)?), map.get(&format!("#{pointer}"))?))
    });
    entries.collect()
}

type Identity = Vec<*const Json>;
type Samples = Rc<[Json]>;

struct Search<'a> {
    outline: Outline<'a>,
    validators: &'a HashMap<*const Json, &'a Validator>,
    unchanged: Option<Unchanged<'a>>,
    known: HashMap<(Identity, Identity), Samples>,
    open: Vec<Identity>,
    effort: usize,
}

/// The values kept for one place.
struct Place<'a, 'n> {
    nodes: &'n [&'a Json],
    hints: Hints<'a>,
    by_verdict: IndexMap<(&'static str, Vec<bool>), Vec<Json>>,
}

impl<'a> Search<'a> {
    fn accepts(&self, node: &Json, value: &Json) -> bool {
        self.validators
            .get(&std::ptr::from_ref(node))
            .map_or(node != false, |validator| validator.is_valid(value))
    }

    fn samples(&mut self, nodes: &[&'a Json], rivals: Vec<Node<'a>>) -> Samples {
        let hints = Hints::around(nodes.iter().map(|node| (self.outline, *node)).chain(rivals));
        let key = (
            identity(nodes),
            identity(&hints.nodes.iter().map(|(_, node)| *node).collect::<Vec<_>>()),
        );
        if let Some(samples) = self.known.get(&key) {
            return samples.clone();
        }
        let unrolled = self.open.iter().filter(|open| !open.is_empty() && **open == key.0).count();
        if self.effort == 0 || self.open.len() > MAX_DEPTH || unrolled > MAX_UNROLLING {
            return Rc::new([]);
        }
        self.effort = self.effort.saturating_sub(2_000);
        self.open.push(key.0.clone());
        let mut place = Place { nodes, hints, by_verdict: IndexMap::new() };
        for case in self.outline.cases(nodes) {
            self.explore(&case, &mut place);
        }
        self.open.pop();

        // One of each verdict comes before any second one.
        let alike =
            |rank| place.by_verdict.values().filter_map(move |values| values.get(rank).cloned());
        let samples: Samples = (0..MAX_ALIKE).flat_map(alike).collect();
        self.known.insert(key, samples.clone());
        samples
    }

    fn offer(&mut self, place: &mut Place<'a, '_>, values: impl IntoIterator<Item = Json>) {
        for value in values {
            self.effort =
                self.effort.saturating_sub(weight(&value) * (1 + place.hints.nodes.len()));
            if self.effort == 0 {
                return;
            }
            if place.nodes.iter().all(|node| self.accepts(node, &value)) {
                let verdicts: Vec<_> =
                    place.hints.nodes.iter().map(|(_, node)| self.accepts(node, &value)).collect();
                let key = (crate::Shape::like(&value).kind(), verdicts);
                if place.by_verdict.len() < MAX_VERDICTS || key.1.contains(&false) {
                    let alike = place.by_verdict.entry(key).or_default();
                    if alike.len() < MAX_ALIKE && !alike.contains(&value) {
                        alike.push(value);
                    }
                }
            }
        }
    }

    fn explore(&mut self, case: &Case<'a>, place: &mut Place<'a, '_>) {
        if let Some(values) = case.values() {
            return self.offer(place, values.iter().cloned());
        }
        // Nothing looks inside a value here, so the empty ones stand for all.
        let is_opaque = place
            .hints
            .nodes
            .iter()
            .all(|(_, node)| node.as_object().is_none_or(Keywords::is_empty));
        for kind in case.types() {
            let values = match kind {
                "string" => place.hints.strings().into_iter().map(Json::String).collect(),
                "integer" => place.hints.numbers(),
                "boolean" => vec![true.into(), false.into()],
                "null" => vec![Json::Null],
                "object" if is_opaque => vec![Keywords::new().into()],
                "array" if is_opaque => vec![Json::Array(Vec::new())],
                "object" => {
                    self.objects(case, place);
                    continue;
                }
                "array" => {
                    self.lists(case, place);
                    continue;
                }
                _ => continue,
            };
            self.offer(place, values);
        }
        let listed: Vec<_> = place.hints.listed_values().cloned().collect();
        self.offer(place, listed);
    }

    fn objects(&mut self, case: &Case<'a>, place: &mut Place<'a, '_>) {
        let mut fields = IndexMap::new();
        let (required, declared) = (case.required(), case.field_names());
        for name in place.hints.field_names() {
            let rivals = place.hints.inside(|rival| {
                let unsure = rival.patterned_fields().map(|(_, node)| node);
                let unsure = unsure.chain(
                    rival.all("additionalProperties").filter(|_| rival.field(&name).is_empty()),
                );
                rival
                    .field(&name)
                    .into_iter()
                    .chain(unsure)
                    .chain(rival.all("unevaluatedProperties"))
                    .collect()
            });
            if !required.contains(name.as_str())
                && self.unchanged.as_ref().is_some_and(|unchanged| unchanged.holds_for(&rivals))
            {
                continue;
            }
            let samples = self.samples(&case.field(&name), rivals.clone());
            let rejections = |value: &&Json| {
                rivals.iter().filter(|(_, rival)| !self.accepts(rival, value)).count()
            };
            // The first is as agreeable as can be, so that each trial breaks one thing.
            let extremes = samples
                .iter()
                .min_by_key(rejections)
                .cloned()
                .zip(samples.iter().rev().max_by_key(rejections).cloned());
            if let Some((best, worst)) = extremes {
                fields.insert(name, (best, worst, samples));
            }
        }
        let with = |object: &Keywords, names: &mut dyn Iterator<Item = &str>| {
            let mut object = object.clone();
            object.extend(
                names.filter_map(|name| Some((name.to_owned(), fields.get(name)?.0.clone()))),
            );
            object
        };
        let all_names = || fields.keys().map(String::as_str);
        let mut least = with(&Keywords::new(), &mut required.iter().copied());
        let grown = |object: &Keywords, size: usize| {
            with(
                object,
                &mut all_names()
                    .filter(|name| !object.contains_key(*name))
                    .take(size.saturating_sub(object.len())),
            )
        };
        least = grown(&least, case.all("minProperties").filter_map(count).max().unwrap_or(0));

        // Other starting points meet what a rival or a condition requires.
        let mut bases = vec![least.clone()];
        for (_, node) in &place.hints.nodes {
            let dependents = ["dependencies", "dependentRequired"]
                .iter()
                .filter_map(|keyword| node[keyword].as_object());
            for names in dependents
                .flat_map(Keywords::values)
                .chain([&node["required"]])
                .filter_map(Json::as_array)
            {
                bases.push(with(&least, &mut names.iter().filter_map(Json::as_str)));
            }
        }
        bases.extend(
            place
                .hints
                .sizes(&["minProperties", "maxProperties"])
                .into_iter()
                .map(|size| grown(&least, size)),
        );
        bases.push(with(&least, &mut declared.iter().copied()));
        let is_declared = |name: &&String| {
            declared.contains(name.as_str())
                || !place.hints.inside(|rival| rival.field(name)).is_empty()
        };
        bases.push(
            fields
                .keys()
                .filter(is_declared)
                .take(100)
                .map(|name| (name.clone(), fields[name].1.clone()))
                .collect(),
        );
        let bases: indexmap::IndexSet<_> = bases.into_iter().map(Json::Object).collect();

        let is_small = fields.len() <= 30;
        self.offer(place, bases.iter().cloned());
        for base in bases.iter().take(if is_small { 12 } else { 1 }) {
            for (name, (.., samples)) in &fields {
                let trials = samples.iter().map(|sample| {
                    let mut trial = base.clone();
                    trial[name] = sample.clone();
                    trial
                });
                self.offer(place, trials);
            }
        }
    }

    fn lists(&mut self, case: &Case<'a>, place: &mut Place<'a, '_>) {
        let tuples =
            place.hints.nodes.iter().filter_map(|(_, node)| {
                Some(Case { parts: vec![node.as_object()?] }.tuple_length())
            });
        let tuple_length = tuples.max().unwrap_or(0);
        let positions: Vec<_> = (0..=tuple_length)
            .map(|position| {
                let rivals = place.hints.inside(|rival| {
                    rival
                        .item(position)
                        .into_iter()
                        .chain(rival.all("contains"))
                        .chain(rival.all("unevaluatedItems"))
                        .collect()
                });
                self.samples(&case.item(position), rivals)
            })
            .collect();
        let samples_at = |position: usize| &positions[position.min(tuple_length)];

        let mut lengths =
            place.hints.sizes(&["minItems", "maxItems", "minContains", "maxContains"]);
        lengths.extend(0..=tuple_length + 2);
        lengths.sort_unstable();
        lengths.dedup();
        for length in lengths {
            let item_weight = samples_at(tuple_length).iter().map(weight).max().unwrap_or(0);
            if length.saturating_mul(item_weight) > self.effort / 20 {
                break;
            }
            let list = |item: &dyn Fn(usize, &[Json]) -> Option<Json>| {
                (0..length)
                    .map(|position| item(position, samples_at(position)))
                    .collect::<Option<Vec<_>>>()
            };
            let all_different = list(&|position, samples| {
                samples.get(position).cloned().or_else(|| vary(samples.first()?, position))
            });
            let kinds = if length > 20 { 2 } else { samples_at(tuple_length).len().max(1) };
            let all_alike = (0..kinds).filter_map(|kind| {
                list(&|_, samples| samples.get(kind).or(samples.first()).cloned())
            });
            for (rank, base) in all_different.into_iter().chain(all_alike).enumerate() {
                self.offer(place, [Json::Array(base.clone())]);
                for position in
                    (0..length.min(tuple_length + 1)).filter(|_| rank < 8 && length <= 20)
                {
                    let trials = samples_at(position).iter().map(|sample| {
                        let mut trial = base.clone();
                        trial[position] = sample.clone();
                        Json::Array(trial)
                    });
                    self.offer(place, trials);
                }
            }
        }
    }
}

/// A value like this one, but different for each number.
fn vary(value: &Json, number: usize) -> Option<Json> {
    match value {
        Json::String(text) => Some(format!("{text}{number}").into()),
        Json::Number(_) => Some(value.as_i64()?.checked_add(number.try_into().ok()?)?.into()),
        Json::Array(items) => Some(
            [vary(items.first()?, number)?].into_iter().chain(items[1..].iter().cloned()).collect(),
        ),
        Json::Object(fields) => {
            let mut fields = fields.clone();
            let varied =
                fields.iter().find_map(|(name, field)| Some((name.clone(), vary(field, number)?)));
            fields.extend([varied.unwrap_or(("extra".into(), number.into()))]);
            Some(fields.into())
        }
        _ => None,
    }
}

fn weight(value: &Json) -> usize {
    8 + match value {
        Json::String(text) => text.len() / 8,
        Json::Array(items) => items.iter().map(weight).sum(),
        Json::Object(fields) => fields.values().map(|field| 8 + weight(field)).sum(),
        _ => 0,
    }
}
