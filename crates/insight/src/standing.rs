//! How one task stands, in the words that the terminal and the pages share.

use sekisho_engine::{Phase, Run, TaskState, Wait};
use sekisho_protocol::{JobStatus, Skip, TaskName, Value};
use sekisho_runner::Error;

use crate::text::{self, counted, number};

/// The task that a person means by `name`, or an error that says where to look it up.
pub fn task_named<'a>(run: &'a Run, name: &TaskName) -> Result<&'a TaskState, Error> {
    let id = run.id;
    run.task(name).ok_or_else(|| {
        Error::Invalid(format!("run {id} has no job `{name}`: `sekisho show {id}` lists them"))
    })
}

/// Of an item, or of a job with all that is within it.
pub fn status(run: &Run, task: &TaskState) -> JobStatus {
    match task.name.item {
        Some(_) => run.status_of_task(task),
        None => run.status_of(&run.jobs[&task.name.job]),
    }
}

/// What came of a task, or what it waits for. `in_words` gives the gist of a result.
pub fn outcome(run: &Run, task: &TaskState, in_words: fn(&Value) -> String) -> String {
    let job = &run.jobs[&task.name.job];
    let (face, items) = (run.face_of(job), job.items.len());
    match &task.phase {
        _ if face.name.job != task.name.job => format!("in the place of {}", face.name),
        Phase::Succeeded(accepted) => {
            let files = accepted.files.iter().map(|file| &*file.name);
            text::joined(files.chain([&*in_words(&accepted.result)]), ", ")
        }
        Phase::Gathered | Phase::FannedOut => {
            let succeeded = job.items.values().filter(|item| item.has_succeeded()).count();
            format!("{} of {} succeeded", number(succeeded), number(items))
        }
        Phase::Skipped(_) if task.name.item.is_none() && items > 0 => counted(items, "call"),
        Phase::Skipped(because) => why_skipped(because),
        _ => matter(task),
    }
}

/// What a task that waits or was refused is about.
pub fn matter(task: &TaskState) -> String {
    match (task.awaited_labels(), &task.refusal, &task.phase) {
        (Some([]), ..) => "no worker is running".to_owned(),
        (Some(labels), ..) => format!("no worker has the label `{}`", labels.join("` and `")),
        (_, Some(refusal), _) => text::refusal(refusal),
        (.., Phase::Waiting(Wait::Resolution)) => {
            "the Runner died while this job was running".to_owned()
        }
        _ => task.question().unwrap_or_default().to_owned(),
    }
}

pub fn why_skipped(because: &Skip) -> String {
    match because {
        Skip::Condition => "its `if` is false".to_owned(),
        Skip::NoItems => "its list is empty".to_owned(),
        Skip::Needs(job) => format!("it needs `{job}`"),
        Skip::NotCalledFor => "nothing called for it".to_owned(),
        Skip::Stopped => "there is nothing to do".to_owned(),
    }
}
