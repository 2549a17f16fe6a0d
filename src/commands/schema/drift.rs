use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    process::ExitCode,
};

use jiff::{Timestamp, tz::TimeZone};
use sekisho_protocol::{Body, Event, Message, SchemaName, Verification};
use sekisho_store::RunFilter;
use serde::Serialize;

use crate::{
    commands::open_store,
    error::Result,
    ui::{self, text},
};

/// Of violations and of undeclared fields, for each line.
const COMMONEST: usize = 5;

/// Show how well replies have fitted each schema, by model and over time
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this schema, as NAME or NAME@VERSION
    schema: Option<String>,
    /// Only the runs of the workflow with this name
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// The span of time that a line covers
    #[arg(long, default_value = "day")]
    by: Period,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Period {
    Day,
    Week,
    Month,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group {
    workflow: String,
    schema: String,
    schema_version: u32,
    /// None for a script.
    model: Option<String>,
    period: String,
}

#[derive(Default)]
struct Tally {
    replies: u64,
    rejected: u64,
    repairs: u64,
    /// Each of these counts the replies that had it.
    violations: BTreeMap<Fault, u64>,
    undeclared_fields: BTreeMap<Field, u64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Fault {
    code: String,
    path: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Field {
    path: String,
}

#[derive(Serialize)]
struct Counted<T> {
    #[serde(flatten)]
    what: T,
    count: u64,
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    group: Group,
    replies: u64,
    rejected: u64,
    /// Replies that answered a request for repair.
    repairs: u64,
    rejection_rate: f64,
    repair_rate: f64,
    violations: Vec<Counted<Fault>>,
    undeclared_fields: Vec<Counted<Field>>,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let store = open_store()?;
        let mut tallies = BTreeMap::<Group, Tally>::new();
        for run in
            store.runs(RunFilter { workflow: self.workflow.as_deref(), ..RunFilter::default() })?
        {
            let mut replies = Replies::default();
            for message in store.messages(run.run, 0) {
                let message = message?;
                if let Some(reply) =
                    replies.read(&message).filter(|reply| self.wants(&reply.schema))
                {
                    let group = Group {
                        workflow: run.workflow.clone(),
                        schema: reply.schema.name.clone(),
                        schema_version: reply.schema.version,
                        model: reply.model.clone(),
                        period: self.by.of(message.timestamp),
                    };
                    tallies.entry(group).or_default().add(reply);
                }
            }
        }

        let lines: Vec<_> =
            tallies.into_iter().map(|(group, tally)| tally.into_line(group)).collect();
        if self.json {
            ui::print_json(lines)?;
        } else if lines.is_empty() {
            ui::say("no run has a reply that was held against such a schema");
        } else {
            print(&lines)?;
        }
        Ok(ExitCode::SUCCESS)
    }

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
    unanswered: HashMap<String, Option<String>>,
}

impl Replies {
    fn read(&mut self, message: &Message) -> Option<Verification> {
        let task = message.subject()?.to_string();
        match &message.body {
            Body::Task(issued) if issued.question.is_none() => {
                _ = self.unanswered.insert(task, issued.model.clone())
            }
            Body::Event(Event::Verified(verification)) => {
                self.unanswered.remove(&task);
                return Some(Verification::clone(verification));
            }
            Body::Result(accepted) => {
                return Some(Verification {
                    schema: accepted.schema.clone(),
                    model: self.unanswered.remove(&task)?,
                    repairs: 0,
                    violations: Vec::new(),
                    undeclared_fields: Vec::new(),
                    report: None,
                    evidence: Vec::new(),
                });
            }
            Body::Refusal(_) | Body::Event(Event::Reused { .. } | Event::Decided { .. }) => {
                _ = self.unanswered.remove(&task)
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

    fn into_line(self, group: Group) -> Line {
        let Self { replies, rejected, repairs, violations, undeclared_fields } = self;
        let rate = |count: u64| count as f64 / replies as f64;
        let (rejection_rate, repair_rate) = (rate(rejected), rate(repairs));
        let (violations, undeclared_fields) = (commonest(violations), commonest(undeclared_fields));
        Line {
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

fn print(lines: &[Line]) -> io::Result<()> {
    let rows = lines.iter().map(|line| {
        let Group { workflow, schema, schema_version, model, period } = &line.group;
        let share = |count: u64, rate: f64| format!("{count} ({:.0}%)", rate * 100.0);
        let violations = line.violations.iter().take(2).map(|Counted { what, count }| {
            format!(
                "{} ×{count}",
                text::joined([what.code.as_str(), &text::one_line(&what.path, 40)], " ")
            )
        });
        let undeclared = line
            .undeclared_fields
            .iter()
            .map(|Counted { what, count }| format!("{} ×{count}", what.path));
        [
            workflow.clone(),
            format!("{schema}@{schema_version}"),
            model.clone().unwrap_or_else(|| "-".to_owned()),
            period.clone(),
            line.replies.to_string(),
            share(line.rejected, line.rejection_rate),
            share(line.repairs, line.repair_rate),
            violations.collect::<Vec<_>>().join(", "),
            undeclared.collect::<Vec<_>>().join(", "),
        ]
    });
    ui::print_table(
        [
            "WORKFLOW",
            "SCHEMA",
            "MODEL",
            "WHEN",
            "REPLIES",
            "REJECTED",
            "REPAIRS",
            "COMMONEST",
            "UNDECLARED",
        ],
        rows,
    )
}
