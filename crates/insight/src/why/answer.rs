//! What `why` answers with.

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_protocol::{JobStatus, Json, MessageId, Origin, RunId, RunStatus, TaskName};
use serde::Serialize;

use crate::Sent;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Why {
    pub run: RunId,
    pub workflow: String,
    pub status: RunStatus,
    /// The job that was asked about, and how it stands.
    pub job: Option<TaskName>,
    pub job_status: Option<JobStatus>,
    /// One sentence on how the run, or that job, stands.
    pub summary: String,
    /// What stops it, the first cause first. Empty where nothing does.
    pub causes: Vec<Cause>,
    /// What went wrong without stopping it: a fallback stood in, say, or enough other items succeeded.
    pub handled: Vec<Cause>,
    /// How many more tasks stopped, each with the code of one that is explained here.
    pub unexamined: usize,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Cause {
    pub layer: Layer,
    /// Null where the run as a whole was stopped.
    pub task: Option<TaskName>,
    /// The message that records it.
    pub message: MessageId,
    /// The attempt in which it happened, whose log may say more.
    pub attempt: Option<MessageId>,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Of the refusal. A question, a cancel or a crash has a code of `why`'s own, and no origin.
    pub code: String,
    pub origin: Option<Origin>,
    /// The refusal's own words.
    pub reason: String,
    pub evidence: Vec<Finding>,
    /// What followed from it, in order, up to the symptom that was seen.
    pub consequences: Vec<Consequence>,
    /// Other tasks of the same job that stopped in the same way.
    pub alike: Vec<TaskName>,
    /// The likeliest first. Any one of them may do.
    pub fixes: Vec<Fix>,
}

/// Whose matter a stop is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// The model, or the command, could not do the task.
    Task,
    /// One of Sekisho's own guards stopped it.
    Guard,
    /// It lacked a permission.
    Permission,
    /// The provider failed.
    Provider,
    /// A person said no, or has yet to say.
    Person,
    /// The Runner or its machine failed.
    Runner,
}

impl Layer {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Task => "the job could not do its task",
            Self::Guard => "one of Sekisho's guards stopped it",
            Self::Permission => "it lacked a permission",
            Self::Provider => "the provider failed",
            Self::Person => "it is up to a person",
            Self::Runner => "the Runner or its machine failed",
        }
    }
}

impl std::fmt::Display for Layer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A piece of evidence.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    /// Written by a job or a model, as often as not. A log's end has several lines.
    pub text: String,
    /// The send that the text is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send: Option<Sent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Send,
    Violation,
    Path,
    Host,
    Feedback,
    Attempts,
    Time,
    Context,
    Log,
}

impl std::fmt::Display for FindingKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Consequence {
    pub task: TaskName,
    pub message: MessageId,
    /// Follows the task's name: "failed: too_few_succeeded".
    pub text: String,
}

/// Do what `advice` says, of which `edits` are the exact form, and then run `command`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Fix {
    pub advice: String,
    pub edits: Vec<Edit>,
    /// For a shell. A word in capitals is for the reader to fill in.
    pub command: Option<String>,
}

/// Sets one key of a workflow file.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Edit {
    pub file: String,
    /// From the top of the file: `["jobs", "fetch", "network"]`.
    pub key: Vec<String>,
    pub value: Json,
}
