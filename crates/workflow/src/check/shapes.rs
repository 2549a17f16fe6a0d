//! The shapes of what expressions read.

use sekisho_contract::Shape;

use super::{
    Written,
    files::{PATCH, has_clone},
};
use crate::{FilePattern, InputKind, Job, JobIndex, Kind, Plan, syntax};

const STATUSES: [&str; 9] = [
    "pending",
    "running",
    "waiting",
    "unknown",
    "succeeded",
    "refused",
    "failed",
    "skipped",
    "cancelled",
];
const ORIGINS: [&str; 9] = [
    "agent", "command", "contract", "budget", "sandbox", "provider", "deadline", "person", "runner",
];

/// The variables that every expression sees.
pub(super) fn globals(
    workflow: &syntax::Workflow,
    plan: &Plan,
    written: &Written,
) -> [(&'static str, Shape); 4] {
    let unless_broken = |is_broken, shape| if is_broken { Shape::Any } else { shape };
    let inputs =
        Shape::closed(plan.inputs.iter().map(|(name, input)| (name, of_input(input.kind))));
    let state = Shape::closed(
        plan.state
            .iter()
            .map(|(name, default)| (name, unless_broken(default.is_null(), Shape::like(default)))),
    );
    let (status, refusal) = (Shape::choice(STATUSES), refusal());
    let jobs = plan.jobs[..written.outputs()].iter().enumerate().map(|(index, job)| {
        let (result, files) = (
            result(job, index, written),
            unless_broken(written.drafts[index].reply_is_unknown, files(job)),
        );
        let task = [
            ("status", status.clone()),
            ("result", result.clone()),
            ("files", files),
            ("refusal", refusal.clone()),
        ];
        if !written.has_each(index) {
            return (&job.name, Shape::closed(task));
        }
        let item = Shape::closed([("key", Shape::String)].into_iter().chain(task));
        let fields = [
            ("status", status.clone()),
            ("results", Shape::list(result)),
            ("refusals", Shape::list(refusal.clone())),
            ("items", Shape::list(item)),
            ("refusal", refusal.clone()),
        ];
        (&job.name, Shape::closed(fields))
    });
    [
        ("inputs", unless_broken(workflow.inputs.is_broken(), inputs)),
        ("state", unless_broken(workflow.state.is_broken(), state)),
        ("run", Shape::closed(["id", "key", "date"].map(|name| (name, Shape::String)))),
        ("jobs", Shape::closed(jobs)),
    ]
}

pub(super) fn result(job: &Job, index: JobIndex, written: &Written) -> Shape {
    match (&job.reply.schema, &job.kind) {
        (Some(schema), _) => schema.shape(),
        _ if let Some(inner) = written.interface(index) => inner.shape.clone(),
        _ if written.drafts[index].reply_is_unknown => Shape::Any,
        (None, Kind::Ask(_)) => Shape::closed([("approved", Shape::Bool)]),
        (None, _) => Shape::String,
    }
}

fn files(job: &Job) -> Shape {
    let (globs, names): (Vec<_>, Vec<_>) = job.reply.files.iter().partition(|file| file.is_glob());
    let names = names.into_iter().map(FilePattern::as_str).chain(has_clone(job).then_some(PATCH));
    let names = names.map(|name| (name, Shape::File));
    if globs.is_empty() { Shape::closed(names) } else { Shape::open(names, Shape::File) }
}

fn refusal() -> Shape {
    Shape::closed([
        ("code", Shape::String),
        ("reason", Shape::String),
        ("origin", Shape::choice(ORIGINS)),
        ("context", Shape::Any),
        ("escalate", Shape::Bool),
    ])
}

pub(super) fn of_input(kind: InputKind) -> Shape {
    match kind {
        InputKind::String => Shape::String,
        InputKind::Integer | InputKind::Number => Shape::Number,
        InputKind::Boolean => Shape::Bool,
        InputKind::Json => Shape::Any,
        InputKind::File => Shape::File,
        InputKind::Files => Shape::list(Shape::File),
        InputKind::Dir => Shape::map(Shape::File),
    }
}
