//! What goes into the engine and what comes out.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sekisho_protocol::{
    Accepted, Digest, Event, FileRef, IdempotencyKey, Json, Message, MessageId, ModelName, Refusal,
    RunId, SchemaName, Spend, Task, TaskName, Value,
};
use sekisho_workflow::JobIndex;
use serde::{Deserialize, Serialize};

use crate::Definition;

/// An attempt is known by the id of its task message. Inputs may come twice or late.
#[derive(Clone, Debug)]
pub enum Input {
    /// Answers [`Effect::Claim`]: the locks are held, and this is the record as it now stands.
    Claimed {
        task: MessageId,
        record: Option<DoneRecord>,
    },
    /// Something that an attempt saw, for the record.
    Noted {
        task: MessageId,
        event: Event,
    },
    Finished {
        task: MessageId,
        outcome: Outcome,
    },
    /// An attempt calls an `on_demand` job.
    Called {
        ticket: Ticket,
        job: String,
        /// Or why the Runner would not pass it on.
        request: Result<Json, Refusal>,
    },
    Decided(Decision),
    Cancel,
    /// Answers [`Effect::Publish`] with the folder, if one was needed.
    Published(Result<Option<String>, String>),
}

/// Tells a caller's calls apart. The Runner numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub caller: MessageId,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Delivered {
        result: Value,
        files: Vec<FileRef>,
    },
    Refused {
        refusal: Refusal,
        prospect: Prospect,
    },
    /// Refused before its command ran, so it had no effect.
    NotStarted(Refusal),
    /// Answers [`Effect::Abort`].
    Aborted {
        started: bool,
    },
    /// Its worker has gone without a word or, unless `started`, it never had one.
    Lost {
        started: bool,
    },
    /// The Runner's own trouble, which no `on_refusal` may hide.
    Faulted {
        error: String,
        started: bool,
    },
}

/// Whether another attempt could do better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Prospect {
    Lasting,
    Passing,
    /// A quota is used up, until then if the provider said.
    Later(Option<Timestamp>),
}

/// A person's word on a task that waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub task: TaskName,
    /// Its [`crate::TaskState::occasion`]. A decision on an earlier round or attempt is void.
    pub on: MessageId,
    pub by: String,
    pub choice: Choice,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Reject { feedback: Option<String> },
    Answer(Json),
    Done { result: Option<Json> },
    Retry,
    Fail,
}

/// `messages` and `memories` are committed together, and only then are `effects` performed.
#[derive(Debug, Default)]
pub struct Step {
    pub messages: Vec<Message>,
    pub memories: Vec<Memory>,
    pub effects: Vec<Effect>,
}

/// What other runs will find.
#[derive(Clone, Debug)]
pub enum Memory {
    State {
        name: String,
        value: Value,
    },
    /// `None` forgets the record.
    Done {
        key: IdempotencyKey,
        record: Option<DoneRecord>,
    },
}

/// Keeps a `once` or `irreversible` task from being done again by another run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DoneRecord {
    pub run: RunId,
    pub task: TaskName,
    /// The line of reruns that it binds. A `once` record binds every run.
    pub within: Option<RunId>,
    pub content: Digest,
    /// Absent while nobody knows whether it took effect.
    pub accepted: Option<Arc<Accepted>>,
}

#[derive(Debug)]
pub enum Effect {
    /// Take the job's locks and that of `record`, and hold them until [`Effect::Release`].
    Claim {
        task: MessageId,
        job: Definition,
        record: Option<IdempotencyKey>,
    },
    Release {
        task: MessageId,
    },
    Launch(Box<Launch>),
    Abort {
        task: MessageId,
    },
    /// Answers [`Input::Called`], unless the caller has ended first.
    Answer {
        ticket: Ticket,
        answer: Result<Arc<Accepted>, Refusal>,
    },
    /// Publish the results of the jobs at these positions in the run.
    Publish(Vec<JobIndex>),
}

#[derive(Debug)]
pub struct Launch {
    /// The task message, for the job to read.
    pub message: Message,
    pub name: TaskName,
    pub task: Arc<Task>,
    /// The job whose definition applies: the fallback, where there is one.
    pub job: Definition,
    pub schema: SchemaName,
    /// What the job's checks read, less `result`.
    pub scope: Vec<(&'static str, Value)>,
    pub workspace: Option<WorkspaceSource>,
    /// By earlier attempts at this task.
    pub spent: Vec<(ModelName, Spend)>,
    /// How long to wait first.
    pub pause: Duration,
}

/// What a private clone starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceSource {
    pub repo: String,
    pub reference: Option<String>,
    pub patch: Option<FileRef>,
}

impl WorkspaceSource {
    /// The file in which a clone's change comes back.
    pub const PATCH: &str = "changes.patch";
}
