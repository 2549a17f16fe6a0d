//! The messages of a run, as the code works with them. [`crate::Envelope`] is their stored form.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Event, FileRef, IdempotencyKey, Json, MessageId, Refusal, TaskName, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: MessageId,
    /// Absent only on a run's first message.
    pub cause: Option<MessageId>,
    /// Its other sources.
    pub links: Vec<MessageId>,
    pub direction: Direction,
    pub key: Option<IdempotencyKey>,
    pub timestamp: Timestamp,
    pub body: Body,
}

/// The Runner is at one end of every message: jobs never address each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    /// About the run as a whole.
    Within,
    To(TaskName),
    From(TaskName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Task(Arc<Task>),
    Result(Arc<Accepted>),
    Refusal(Refusal),
    Event(Event),
}

impl Message {
    /// The task that it is about.
    pub fn subject(&self) -> Option<&TaskName> {
        match &self.direction {
            Direction::Within => None,
            Direction::To(task) | Direction::From(task) => Some(task),
        }
    }
}

/// One attempt at a task, with every expression already evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Counts from 1, and rises each time that a loop comes back to the job.
    pub round: u32,
    /// Counts from 1 within a round, through retries and resumes.
    pub attempt: u32,
    /// The job that does the work in the recipient's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    pub with: IndexMap<String, Value>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Set where the task is for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Set where that person is to give an answer rather than an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_schema: Option<Json>,
}

impl Task {
    /// A hash of all that the task shows to whoever performs it, the bytes of its files included.
    pub fn content(&self) -> Digest {
        let shown = (&self.item, &self.with, &self.env, &self.prompt, &self.question);
        Digest::of(serde_json::json!(shown).to_string())
    }
}

/// A reply that met its contract.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    pub schema: SchemaName,
    /// Plain JSON, unless it is the `outputs` of a sub-workflow, which may hold files.
    pub result: Value,
    pub files: Vec<FileRef>,
    /// When its `ttl` runs out.
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SchemaName {
    pub name: String,
    pub version: u32,
}

impl SchemaName {
    /// Of a result that no schema describes.
    pub fn any() -> Self {
        Self { name: "sekisho.any".to_owned(), version: 1 }
    }

    /// Of the result of a `workflow` job, in which a file is `{"$file": …}`.
    pub fn outputs() -> Self {
        Self { name: "sekisho.outputs".to_owned(), version: 1 }
    }

    /// Of a schema written in the job itself.
    pub fn inline(job: &str) -> Self {
        Self { name: format!("inline.{job}"), version: 1 }
    }
}

impl std::fmt::Display for SchemaName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}
