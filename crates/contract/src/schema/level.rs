//! How much a result's contract promises. The level is derived, never declared.

use std::{
    collections::{HashSet, VecDeque},
    fmt,
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use super::{
    Check, Schema,
    outline::{Outline, identity},
};
use crate::text::field_path;

const MAX_PARTS: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// No schema: free text.
    None,
    /// A schema that leaves a field untyped or an object open.
    Weak,
    /// Every field typed and every object closed. That the fields which code reads are also
    /// required depends on the reader.
    Strict,
    /// Strict, with a check that reads the result.
    Checked,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Grade {
    pub level: Level,
    /// What keeps it from the next level.
    pub shortfall: Option<Shortfall>,
}

/// Displays as "`result.lines[]` is an open object".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Shortfall {
    /// Starts at `result`.
    pub path: String,
    pub problem: &'static str,
    pub fix: &'static str,
}

impl Grade {
    /// `checks` are those that a job adds to its schema's.
    pub fn of(schema: Option<&Schema>, checks: &[Check]) -> Self {
        let below = |level, problem, fix| Self {
            level,
            shortfall: Some(Shortfall { path: "result".into(), problem, fix }),
        };
        let Some(schema) = schema else {
            return below(Level::None, "has no schema", "give the job a `result`");
        };
        if let Some(weakness) = schema.weakness() {
            return Self { level: Level::Weak, shortfall: Some(weakness.clone()) };
        }
        if !schema.checks().iter().chain(checks).any(Check::reads_result) {
            return below(
                Level::Strict,
                "has no check that reads it",
                "add `checks` to the job, or `x-checks` to the schema",
            );
        }
        Self { level: Level::Checked, shortfall: None }
    }
}

/// The shallowest place that keeps a schema from being strict.
pub(super) fn weakness(outline: Outline<'_>) -> Option<Shortfall> {
    let mut queue = VecDeque::from([("result".to_owned(), vec![outline.root])]);
    let mut seen = HashSet::new();
    while let Some((path, nodes)) = queue.pop_front() {
        let weak = |problem, fix| Some(Shortfall { path: path.clone(), problem, fix });
        if !seen.insert(identity(&nodes)) {
            continue;
        }
        if seen.len() > MAX_PARTS {
            return weak(
                "is in a schema too intricate to grade",
                "use fewer combinations of `allOf` and `anyOf`",
            );
        }
        for case in outline.cases(&nodes).iter().filter(|case| case.values().is_none()) {
            if !case.is_typed() {
                return weak("has no type", "give it a `type`");
            }
            if case.types().any(|name| name == "object") {
                if !case.is_closed() {
                    let fix = "add `additionalProperties: false` (in Pydantic, `extra='forbid'`; in Zod, `strictObject`)";
                    return weak("is an open object", fix);
                }
                queue.extend(
                    case.field_names()
                        .into_iter()
                        .map(|name| (field_path(&path, name), case.field(name))),
                );
                queue.extend(
                    case.patterned_fields().map(|(_, node)| (format!("{path}[]"), vec![node])),
                );
            }
            if case.types().any(|name| name == "array") {
                let positions =
                    (case.tuple_length() + 1).min(case.at_most("maxItems").unwrap_or(usize::MAX));
                queue.extend(
                    (0..positions).map(|position| (format!("{path}[]"), case.item(position))),
                );
            }
        }
    }
    None
}

impl Level {
    pub const NAMES: [&str; 4] = ["none", "weak", "strict", "checked"];
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

impl FromStr for Level {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.path, self.problem)
    }
}
