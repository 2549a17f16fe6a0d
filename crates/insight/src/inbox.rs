//! What waits for a person.

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_engine::{Phase, Run, TaskState, Wait};
use sekisho_protocol::{Digest, FileRef, Json, MessageId, Refusal, RunId, RunStatus, TaskName};
use sekisho_runner::{Error, Store};
use sekisho_store::RunFilter;
use serde::Serialize;

/// A task that waits for a decision, with all that the person is shown.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "InboxEntry")]
pub struct Entry {
    pub run: RunId,
    pub workflow: String,
    pub job: TaskName,
    pub kind: Kind,
    /// A decision names this, and so counts for no later round or attempt.
    pub on: MessageId,
    /// When its attempt began or, if it has ended, when it did.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    pub choices: &'static [Verb],
    pub question: Option<String>,
    /// The JSON Schema that an answer must fit.
    pub answer_schema: Option<Json>,
    pub refusal: Option<Refusal>,
    /// The task's inputs.
    pub with: Json,
    /// Every file in `with`.
    pub files: Vec<FileRef>,
    /// The hash of the content, which the journal records beside the decision.
    pub shown: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "InboxKind")]
pub enum Kind {
    Question,
    Escalation,
    /// Nobody knows whether an irreversible job took effect.
    Unknown,
}

/// A way to decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Approve,
    Reject,
    Answer,
    Done,
    Retry,
    Fail,
}

impl Kind {
    pub fn of(task: &TaskState) -> Self {
        match task.phase {
            Phase::Waiting(Wait::Answer) => Self::Question,
            Phase::Waiting(Wait::Escalation) => Self::Escalation,
            _ => Self::Unknown,
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The ways to decide a task that waits, the likeliest first.
pub fn choices(task: &TaskState) -> &'static [Verb] {
    let wants_json = task.issued.as_ref().is_some_and(|issued| issued.task.answer_schema.is_some());
    match Kind::of(task) {
        Kind::Question if wants_json => &[Verb::Answer, Verb::Reject],
        Kind::Question => &[Verb::Approve, Verb::Reject],
        Kind::Escalation => &[Verb::Retry, Verb::Answer, Verb::Reject],
        Kind::Unknown => &[Verb::Done, Verb::Retry, Verb::Fail],
    }
}

impl Entry {
    pub fn of(run: &Run, task: &TaskState) -> Self {
        let issued = task.issued.as_ref().map(|issued| &issued.task);
        let with = || issued.into_iter().flat_map(|task| &task.with);
        Self {
            run: run.id,
            workflow: run.start.workflow.clone(),
            job: task.name.clone(),
            kind: Kind::of(task),
            on: task.occasion(),
            since: task.ended_at.or(task.issued.as_ref().map(|issued| issued.at)),
            choices: choices(task),
            question: task.question().map(str::to_owned),
            answer_schema: issued.and_then(|task| task.answer_schema.clone()),
            refusal: task.refusal.as_deref().cloned(),
            with: with().map(|(name, value)| (name, value.to_json())).collect(),
            files: with().flat_map(|(_, value)| value.files()).cloned().collect(),
            shown: issued.map(|task| task.content()),
        }
    }

    pub fn all_of(run: &Run) -> impl Iterator<Item = Self> {
        run.undecided().map(|task| Self::of(run, task))
    }
}

/// The runs in which something may wait for a person, oldest first.
pub fn open_runs(store: &Store) -> Result<Vec<RunId>, Error> {
    use RunStatus::{Cancelled, Interrupted, Running, Waiting};
    let oldest_first = store.runs(RunFilter::default())?.into_iter().rev();
    let open = oldest_first
        .filter(|run| matches!(run.status, Waiting | Running | Interrupted | Cancelled));
    Ok(open.map(|run| run.run).collect())
}

/// Why a name picks no task to decide.
#[derive(Debug, thiserror::Error)]
pub enum NoTask {
    #[error("run {run} has no job `{job}`: `sekisho show {run}` lists its jobs")]
    Unknown { run: RunId, job: TaskName },
    #[error("`{job}` is not waiting for a decision (it is {status}): see `sekisho show {run}`")]
    NotWaiting { run: RunId, job: TaskName, status: sekisho_protocol::JobStatus },
    #[error("{count} items of `{job}` are waiting: name one, such as '{first}'")]
    Several { job: TaskName, count: usize, first: TaskName },
}

/// The one task that waits under `name`, which may leave out an item's key.
pub fn waiting_task<'a>(run: &'a Run, name: &TaskName) -> Result<&'a TaskState, NoTask> {
    let waiting: Vec<_> = run.undecided().filter(|task| name.covers(&task.name)).collect();
    let job = name.clone();
    Err(match (&waiting[..], run.task(name)) {
        ([task], _) => return Ok(task),
        ([], None) => NoTask::Unknown { run: run.id, job },
        ([], Some(task)) => NoTask::NotWaiting { run: run.id, job, status: task.status() },
        ([first, ..], _) => {
            NoTask::Several { job, count: waiting.len(), first: first.name.clone() }
        }
    })
}
