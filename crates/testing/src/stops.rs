//! Where a run came to rest, and what would have gone on but for one such task.

use std::iter::successors;

use sekisho_engine::{Phase, Run, TaskState};
use sekisho_protocol::{RunStatus, TaskName};

/// The tasks that wait, or whose refusal nothing handled. A job that only passes on what became of
/// its items or its sub-workflow is given as those.
pub(crate) fn stops(run: &Run) -> Vec<&TaskState> {
    let outermost = run.jobs.values().filter(|job| job.within.is_none());
    outermost.flat_map(|job| stops_in(run, &job.whole)).collect()
}

/// The task, and each around it that nothing else held back.
pub(crate) fn held_back_by<'a>(run: &'a Run, task: &'a TaskState) -> Vec<&'a TaskName> {
    let is_tolerated = |task: &TaskState| task.phase == Phase::Refused { tolerated: true };
    let outwards = |&part: &&'a TaskState| {
        let job = run.jobs.get(&part.name.job)?;
        let around =
            if part.name.item.is_some() { &job.whole } else { run.task(job.within.as_ref()?)? };
        let shares_blame = |other: &TaskState| {
            !stops_in(run, other).is_empty() || (is_tolerated(part) && is_tolerated(other))
        };
        let mut others = parts(run, around).filter(|other| other.name != part.name);
        (!around.has_succeeded() && !others.any(shares_blame)).then_some(around)
    };
    successors(Some(task), outwards).map(|task| &task.name).collect()
}

/// How the run would have ended, had these tasks succeeded and all else been the same.
pub(crate) fn status_without(run: &Run, spared: &[&TaskName]) -> RunStatus {
    let remains = |task: &&TaskState| !spared.contains(&&task.name);
    if run.tasks().filter(remains).any(waits) {
        return RunStatus::Waiting;
    }
    let origins = run.failures().filter(remains).flat_map(|it| &it.refusal).map(|it| it.origin);
    origins.max_by_key(|it| it.gravity()).map_or(RunStatus::Succeeded, |it| it.run_status())
}

fn stops_in<'a>(run: &'a Run, task: &'a TaskState) -> Vec<&'a TaskState> {
    let has_stopped = task.is_failure() || waits(task);
    if !has_stopped && !matches!(task.phase, Phase::FannedOut | Phase::Entered) {
        return Vec::new();
    }
    let within: Vec<_> = parts(run, task).flat_map(|part| stops_in(run, part)).collect();
    if within.is_empty() && has_stopped { vec![task] } else { within }
}

/// Its items, or the jobs of its sub-workflow.
fn parts<'a>(run: &'a Run, task: &'a TaskState) -> impl Iterator<Item = &'a TaskState> {
    let job = run.jobs.get(&task.name.job).filter(|_| task.name.item.is_none());
    let items = job.into_iter().flat_map(|job| job.items.values());
    items.chain(run.jobs_within(task).map(|job| &job.whole))
}

fn waits(task: &TaskState) -> bool {
    matches!(task.phase, Phase::Waiting(_))
}
