//! What the Runner saw and decided, besides tasks and their replies.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Evidence, IdempotencyKey, Refusal, RunId, RunStatus, SchemaName, SendRecord,
    UsageReport, Usd, Value,
};

/// An event about a task has that task as its recipient.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", content = "payload", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Arc<RunStart>),
    RunResumed(Resumption),
    CancelRequested {},
    /// The Runner itself could not go on: a full disk, say. No job is to blame.
    Faulted {
        error: String,
    },
    /// `out` is the folder that was published.
    RunEnded {
        status: RunStatus,
        out: Option<String>,
    },

    Skipped {
        because: Skip,
    },
    FannedOut {
        items: IndexMap<Arc<str>, Value>,
    },
    /// A `workflow` job's task adds these jobs to the run, each named `<task>/<job>`.
    Entered {
        jobs: Vec<JobOutline>,
    },
    /// The attempt that is its cause has called an `on_demand` job.
    Called {
        request: Value,
        depth: u32,
    },
    /// A call of this task's was turned down, and no task was made for it.
    CallRefused {
        refusal: Refusal,
    },
    /// Enough of a job's items succeeded.
    Gathered {
        succeeded: usize,
        total: usize,
    },
    /// The job's `stop_if` held.
    Stopped {},
    Remembered {
        state: IndexMap<String, Value>,
    },
    /// `jobs` start a new round, in which `to` is given `feedback` and `previous`. The senders of
    /// `inner_loops` have all their rounds again.
    SentBack {
        to: String,
        jobs: Vec<String>,
        inner_loops: Vec<String>,
        feedback: Value,
        previous: Value,
    },

    /// The task holds its locks, and from here on may have had an effect outside. `record` is the
    /// key under which other runs learn of it.
    Launched {
        irreversible: bool,
        record: Option<IdempotencyKey>,
    },
    /// The attempt is queued, and no live worker has all of these labels.
    AwaitsWorker {
        labels: Vec<String>,
    },
    /// The worker of this name has taken the attempt.
    Assigned {
        worker: String,
    },
    /// What was launched is known to have changed nothing.
    NoEffect {},
    /// The result that follows was accepted in that run, and the work is not done again.
    Reused {
        run: RunId,
    },
    Cloned {
        repo: String,
        commit: String,
    },
    Send(Box<SendRecord>),
    /// That stored file holds the next of the attempt's requests and replies.
    BodiesKept {
        sha256: Digest,
    },
    /// The job's proxy turned a request away. `entry` is what would allow it under `network`.
    Blocked {
        host: String,
        entry: Option<String>,
        reason: String,
    },
    /// A reply was held against its contract. There is one for each repair turn too.
    Verified(Box<Verification>),

    /// The task will be attempted again.
    Requeued {
        because: Requeue,
    },
    /// `on_refusal: continue`.
    Tolerated {},
    Escalated {},
    /// Neither a result nor the job's own refusal says whether an irreversible task took effect.
    OutcomeUnknown {},
    /// It can be attempted again later, by `resume`.
    Parked {
        #[schemars(with = "Option<String>")]
        until: Option<Timestamp>,
    },
    /// The attempt was ended without a reply.
    Abandoned {},
    /// A person decided. `shown` is the hash of what the task showed.
    Decided {
        by: String,
        choice: String,
        shown: Option<Digest>,
    },
}

/// All that a run needs in order to go on, whatever happens to the files that it came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunStart {
    pub workflow: String,
    /// The workflow's folder. Like every path here but those of definitions, it is absolute.
    pub folder: String,
    /// The workflow file, among `definitions`.
    pub entry: String,
    /// The text of the workflow, its prompts and its schemas, by their paths from `folder`.
    pub definitions: BTreeMap<String, String>,
    pub jobs: Vec<JobOutline>,
    pub inputs: IndexMap<String, Value>,
    /// Where the input files came from.
    pub input_paths: Vec<String>,
    pub state: IndexMap<String, Value>,
    pub key: Option<String>,
    /// The local date.
    pub date: String,
    pub out: String,
    /// `--model`.
    pub model: Option<String>,
    pub sandbox: String,
    pub rerun: Option<Rerun>,
    /// Made by `exec`, whose one job declares no files: all that it leaves in staging is kept.
    pub exec: bool,
    /// The span of whoever started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<TraceContext>,
}

/// The headers of W3C Trace Context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceContext {
    pub traceparent: String,
    pub tracestate: Option<String>,
}

/// What a reader of the journal must know of a job without reading the workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobOutline {
    pub name: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fallback: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_demand: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rerun {
    pub of: RunId,
    /// The run at the start of the line of reruns.
    pub original: RunId,
    pub from: Vec<String>,
    /// The irreversible jobs that may be done again.
    pub repeat: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resumption {
    /// Whether what failed or was cancelled is tried again, as it is not after a mere answer.
    pub redo: bool,
    /// The run's new `max_cost`.
    pub max_cost: Option<Usd>,
    /// Other runs may have remembered things meanwhile.
    pub state: IndexMap<String, Value>,
    pub sandbox: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// Its own `if`.
    Condition,
    NoItems,
    /// It needs that job, which did not succeed.
    Needs(String),
    /// It is a fallback or an `on_demand` job, which has no turn of its own.
    NotCalledFor,
    /// Another job's `stop_if` held.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Requeue {
    /// After a passing fault, counted against `retries`.
    Retry,
    Resume,
    /// Its worker was lost.
    Lost,
    Person,
    Fallback(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub schema: SchemaName,
    pub model: Option<String>,
    /// How many repair turns came before this reply.
    pub repairs: u32,
    /// Empty where the reply was accepted.
    pub violations: Vec<Violation>,
    /// Fields that an open schema let through.
    pub undeclared_fields: Vec<String>,
    pub report: Option<UsageReport>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Violation {
    /// The code of the refusal that it ends in, unless it is repaired.
    pub code: String,
    /// The field, file, input or check at fault.
    pub path: String,
    pub message: String,
}
