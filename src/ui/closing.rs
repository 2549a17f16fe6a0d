//! How a run stands, why, and the command to type next.

use sekisho_engine::{Phase, Run, TaskState, Wait};
use sekisho_insight::{matter, worker_command};
use sekisho_protocol::RunStatus;

use super::text::{self, shell_word};

const MAX_LISTED: usize = 10;

pub(crate) fn closing(run: &Run) -> String {
    let id = run.id;
    let partial =
        run.jobs.values().filter(|job| job.whole.phase == Phase::Gathered).filter_map(|job| {
            let (succeeded, total) =
                (job.items.values().filter(|item| item.has_succeeded()).count(), job.items.len());
            (succeeded < total).then(|| format!("{}: {succeeded} of {total}", job.outline.name))
        });
    let tolerated =
        run.jobs.values().filter(|job| job.whole.phase == Phase::Refused { tolerated: true });
    let mut notes = vec![text::elapsed(run.started_at, run.updated_at), text::spend(run.spend)];
    notes.extend(partial.chain(tolerated.map(|job| format!("without {}", job.outline.name))));
    let mut lines = vec![format!(
        "run {id} {} ({})",
        run.status,
        text::joined(notes.iter().map(|it| &**it), "; ")
    )];

    lines.extend(run.fault.iter().map(|error| format!("  {error}")));
    lines.extend(
        run.stopped_by
            .iter()
            .map(|task| format!("  the `stop_if` of {task} held, so nothing is published")),
    );
    let waiting = run
        .tasks()
        .filter(|task| task.awaited_labels().is_some() || matches!(task.phase, Phase::Waiting(_)));
    // These have yet to be weighed against `min_success`, so no job has failed for them so far.
    let unfinished =
        run.jobs.values().filter(|job| job.whole.phase == Phase::FannedOut && !run.is_running());
    let refused_items =
        unfinished.flat_map(|job| job.items.values()).filter(|item| item.is_failure());
    let stops = waiting.chain(run.failures()).chain(refused_items).map(|task| stop(run, task));
    lines.extend(at_most(stops, &format!("sekisho show {id}")));
    match run.status {
        RunStatus::Cancelled | RunStatus::Interrupted => {
            lines.push(next(&[format!("sekisho resume {id}")]))
        }
        _ if run.fault.is_some() => lines.push(next(&[format!("sekisho resume {id}")])),
        RunStatus::Succeeded if run.out.is_none() && !run.start.exec => {
            lines.push(next(&[format!("sekisho fetch {id}")]))
        }
        RunStatus::Running => lines.push(next(&[format!("sekisho logs {id} -f")])),
        _ => {}
    }
    if !run.is_running() && !run.status.is_final() {
        let lead = if run.failures().next().is_some() { "next:" } else { " why:" };
        lines.push(format!("    {lead} sekisho why {id}"));
    }
    if let Some(out) = &run.out {
        lines.push(format!("published in {out}"));
        let files = run.tasks().flat_map(TaskState::published_files).map(|(path, _)| path);
        let published = files.filter(|path| std::path::Path::new(out).join(path).exists());
        lines.extend(at_most(published.map(|path| format!("  {path}")), "manifest.json"));
    }
    lines.join("\n")
}

fn at_most(mut lines: impl Iterator<Item = String>, rest_is_in: &str) -> Vec<String> {
    let mut listed: Vec<_> = lines.by_ref().take(MAX_LISTED).collect();
    listed.extend(lines.next().map(|_| format!("  and more: see {rest_is_in}")));
    listed
}

fn next(commands: &[String]) -> String {
    let lines: Vec<_> = commands
        .iter()
        .zip(std::iter::once("next:").chain(std::iter::repeat("  or:")))
        .map(|(command, lead)| format!("    {lead} {command}"))
        .collect();
    lines.join("\n")
}

/// One task that keeps the run from going on.
fn stop(run: &Run, task: &TaskState) -> String {
    let status = task.status();
    let what = matter(task);
    let until = match task.phase {
        Phase::Waiting(Wait::Parked(Some(until))) => format!(" until {}", text::time(until)),
        _ => String::new(),
    };
    let line = format!("  {} {status}{until}: {}", task.name, text::one_line(&what, 1000));
    text::joined([&*line, &next(&commands(run, task))], "\n")
}

fn commands(run: &Run, task: &TaskState) -> Vec<String> {
    let id = run.id;
    if let Some(labels) = task.awaited_labels() {
        return vec![worker_command(labels)];
    }
    match task.phase {
        Phase::Waiting(Wait::Parked(_)) => vec![format!("sekisho resume {id}")],
        Phase::Waiting(Wait::Answer) => {
            [vec![format!("sekisho inbox {id} {}", shell_word(&task.name))], decisions(run, task)]
                .concat()
        }
        // What to do about a refusal depends on its first cause, which `why` finds.
        Phase::Refused { .. } => Vec::new(),
        _ => decisions(run, task),
    }
}

/// The commands with which a person can decide a task that waits.
pub(crate) fn decisions(run: &Run, task: &TaskState) -> Vec<String> {
    sekisho_insight::decisions(run, task).into_iter().filter_map(|fix| fix.command).collect()
}
