//! How well replies have fitted each schema, by model and over time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use sekisho_protocol::{Body, Event, Message, SchemaName, TaskName, Verification};
use sekisho_runner::{Error, Store};
use sekisho_store::RunFilter;
use serde::{Deserialize, Serialize};

/// Of violations and of undeclared fields, for each line.
const COMMONEST: usize = 5;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DriftQuery {
    /// `NAME` or `NAME@VERSION`.
    pub schema: Option<String>,
    pub workflow: Option<String>,
    pub by: Period,
}

/// The span of time that a line covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    #[default]
    Day,
    Week,
    Month,
}

#[derive(Serialize, JsonSchema)]
pub struct Drift {
    pub lines: Vec<DriftLine>,
    /// How many of the newest runs were looked at, if not everything was read.
    pub stopped_at: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct DriftLine {
    #[serde(flatten)]
    pub group: DriftGroup,
    pub replies: u64,
    pub rejected: u64,
    /// Replies that answered a request for repair.
    pub repairs: u64,
    pub rejection_rate: f64,
    pub repair_rate: f64,
    pub violations: Vec<Counted<Fault>>,
    pub undeclared_fields: Vec<Counted<Field>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct DriftGroup {
    pub workflow: String,
    pub schema: String,
    pub schema_version: u32,
    /// None for a script.
    pub model: Option<String>,
    pub period: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Fault {
    pub code: String,
    pub path: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Field {
    pub path: String,
}

/// `count` is of the replies that had it.
#[derive(Serialize, JsonSchema)]
pub struct Counted<T> {
    #[serde(flatten)]
    pub what: T,
    pub count: u64,
}

#[derive(Default)]
struct Tally {
    replies: u64,
    rejected: u64,
    repairs: u64,
    violations: BTreeMap<Fault, u64>,
    undeclared_fields: BTreeMap<Field, u64>,
}

/// Reads the runs from the newest back, and no more than `max_messages` in all.
pub fn drift(store: &Store, query: &DriftQuery, max_messages: Option<u32>) -> Result<Drift, Error> {
    let filter = RunFilter {
        workflow: query.workflow.as_deref(),
        // Every run has a start and an end, so there is no need to list more.
        limit: max_messages.map(|messages| messages / 2 + 1),
        ..RunFilter::default()
    };
    let (mut tallies, mut stopped_at) = (BTreeMap::<_, Tally>::new(), None);
    let mut allowance = 0..max_messages.map_or(u64::MAX, u64::from);
    'runs: for (newer, run) in store.runs(filter)?.into_iter().enumerate() {
        let mut replies = Replies::default();
        for message in store.messages(run.run, 0) {
            if allowance.next().is_none() {
                stopped_at = Some(newer + 1);
                break 'runs;
            }
            let message = message?;
            if let Some(reply) = replies.read(&message).filter(|it| query.wants(&it.schema)) {
                let group = DriftGroup {
                    workflow: run.workflow.clone(),
                    schema: reply.schema.name.clone(),
                    schema_version: reply.schema.version,
                    model: reply.model.clone(),
                    period: query.by.of(message.timestamp),
                };
                tallies.entry(group).or_default().add(reply);
            }
        }
    }
    let lines = tallies.into_iter().map(|(group, tally)| tally.into_line(group));
    Ok(Drift { lines: lines.collect(), stopped_at })
}

impl DriftQuery {
    fn wants(&self, schema: &SchemaName) -> bool {
        match &self.schema {
            Some(wanted) => *wanted == schema.name || *wanted == schema.to_string(),
            None => *schema != SchemaName::any(),
        }
    }
}

impl Period {
    fn of(self, time: Timestamp) -> String {
        let format = match self {
            Self::Day => "%F",
            Self::Week => "%G-W%V",
            Self::Month => "%Y-%m",
        };
        time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
    }
}

/// Finds each reply of one run, once. A script's faultless reply is recorded only as its result.
#[derive(Default)]
struct Replies {
    /// The model of each task that a program has yet to answer.
    unanswered: HashMap<TaskName, Option<String>>,
}

impl Replies {
    fn read(&mut self, message: &Message) -> Option<Verification> {
        let task = message.subject()?;
        match &message.body {
            Body::Task(issued) if issued.question.is_none() => {
                _ = self.unanswered.insert(task.clone(), issued.model.clone())
            }
            Body::Event(Event::Verified(verification)) => {
                self.unanswered.remove(task);
                return Some(Verification::clone(verification));
            }
            Body::Result(accepted) => {
                return Some(Verification {
                    schema: accepted.schema.clone(),
                    model: self.unanswered.remove(task)?,
                    repairs: 0,
                    violations: Vec::new(),
                    undeclared_fields: Vec::new(),
                    report: None,
                    evidence: Vec::new(),
                });
            }
            Body::Refusal(_) | Body::Event(Event::Reused { .. } | Event::Decided { .. }) => {
                _ = self.unanswered.remove(task)
            }
            _ => {}
        }
        None
    }
}

impl Tally {
    fn add(&mut self, reply: Verification) {
        self.replies += 1;
        self.repairs += u64::from(reply.repairs > 0);
        if reply.violations.is_empty() {
            count(
                &mut self.undeclared_fields,
                reply.undeclared_fields.into_iter().map(|path| Field { path }),
            );
        } else {
            self.rejected += 1;
            let faults = reply
                .violations
                .into_iter()
                .map(|it| Fault { code: it.code, path: without_positions(&it.path) });
            count(&mut self.violations, faults);
        }
    }

    fn into_line(self, group: DriftGroup) -> DriftLine {
        let Self { replies, rejected, repairs, violations, undeclared_fields } = self;
        let rate = |count: u64| count as f64 / replies as f64;
        let (rejection_rate, repair_rate) = (rate(rejected), rate(repairs));
        let (violations, undeclared_fields) = (commonest(violations), commonest(undeclared_fields));
        DriftLine {
            group,
            replies,
            rejected,
            repairs,
            rejection_rate,
            repair_rate,
            violations,
            undeclared_fields,
        }
    }
}

fn count<T: Ord>(counts: &mut BTreeMap<T, u64>, found: impl Iterator<Item = T>) {
    for what in found.collect::<BTreeSet<_>>() {
        *counts.entry(what).or_default() += 1;
    }
}

fn commonest<T>(counts: BTreeMap<T, u64>) -> Vec<Counted<T>> {
    let mut counted: Vec<_> =
        counts.into_iter().map(|(what, count)| Counted { what, count }).collect();
    counted.sort_by_key(|counted| std::cmp::Reverse(counted.count));
    counted.truncate(COMMONEST);
    counted
}

/// `lines[2].price` and `lines[7].price` are one mistake.
fn without_positions(path: &str) -> String {
    let parts = path.split('[').map(|part| {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        if rest.starts_with(']') { rest } else { part }
    });
    parts.collect::<Vec<_>>().join("[")
}
