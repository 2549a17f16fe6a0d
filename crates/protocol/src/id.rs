//! Identifiers.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

impl BadId {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Random throughout, so that a few characters tell it from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct RunId(pub [u8; 6]);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for RunId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| BadId::new(text, "a run id"))
    }
}

/// A message's place in a run's journal, written `<run>-<seq>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct MessageId {
    pub run: RunId,
    /// Counts from 1.
    pub seq: u64,
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.seq)
    }
}

impl FromStr for MessageId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parse = |(run, seq): (&str, &str)| {
            Some(Self { run: run.parse().ok()?, seq: seq.parse().ok()? })
        };
        text.split_once('-').and_then(parse).ok_or_else(|| BadId::new(text, "a message id"))
    }
}

/// The same for every attempt at one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct IdempotencyKey(pub Digest);

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A job, or one item of it: `draft`, `summarize[2]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct TaskName {
    pub job: Arc<str>,
    pub item: Option<Arc<str>>,
}

impl TaskName {
    pub fn of_job(job: &str) -> Self {
        Self { job: job.into(), item: None }
    }

    /// Whether `other` is this task, or an item of this job.
    pub fn covers(&self, other: &Self) -> bool {
        self.job == other.job && (self.item.is_none() || self.item == other.item)
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.item {
            Some(item) => write!(f, "{}[{item}]", self.job),
            None => f.write_str(&self.job),
        }
    }
}

impl FromStr for TaskName {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let Some((job, rest)) = text.split_once('[') else { return Ok(Self::of_job(text)) };
        let item =
            rest.strip_suffix(']').ok_or_else(|| BadId::new(text, "`JOB` or `JOB[ITEM]`"))?;
        Ok(Self { job: job.into(), item: Some(item.into()) })
    }
}

macro_rules! stored_as_text {
    ($($id:ty),*) => {$(
        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $id {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                text.parse()
            }
        }
    )*};
}

stored_as_text!(RunId, MessageId, TaskName);
