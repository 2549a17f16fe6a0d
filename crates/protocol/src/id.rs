//! Identifiers.

use std::{fmt, marker::PhantomData, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(into = "String")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(into = "String")]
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

/// A job, or one item of it: `draft`, `summarize[2]`. A job of a sub-workflow has the name of the
/// task that runs it in front: `fix[7]/review`. No item's key holds a `/`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub struct TaskName {
    pub job: Arc<str>,
    pub item: Option<Arc<str>>,
}

impl TaskName {
    pub fn of_job(job: &str) -> Self {
        Self { job: job.into(), item: None }
    }

    /// Whether `other` is this task, one of its items, or part of either. A key that this name
    /// leaves out stands for every key.
    pub fn covers(&self, other: &Self) -> bool {
        let mut theirs = other.steps();
        self.steps().all(|(job, key)| {
            theirs
                .next()
                .is_some_and(|theirs| theirs.0 == job && (key.is_none() || theirs.1 == key))
        })
    }

    /// The jobs that lead to it, outermost first, each with its item's key.
    pub fn steps(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let (outer, own) = self.job.rsplit_once('/').unwrap_or(("", &self.job));
        let outer =
            outer.split_terminator('/').map(|step| split_step(step).unwrap_or((step, None)));
        outer.chain([(own, self.item.as_deref())])
    }

    /// Without any key: the job as the workflow files name it.
    pub fn path(&self) -> String {
        self.steps().map(|(job, _)| job).collect::<Vec<_>>().join("/")
    }
}

fn split_step(step: &str) -> Option<(&str, Option<&str>)> {
    let Some((job, rest)) = step.split_once('[') else { return Some((step, None)) };
    Some((job, Some(rest.strip_suffix(']')?)))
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
        let last = text.rfind('/').map_or(0, |slash| slash + 1);
        let (job, item) =
            split_step(&text[last..]).ok_or_else(|| BadId::new(text, "`JOB` or `JOB[ITEM]`"))?;
        Ok(Self { job: text[..last + job.len()].into(), item: item.map(Into::into) })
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
            type Error = <Self as FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str(Parsed(PhantomData))
            }
        }
    )*};
}

stored_as_text!(RunId, MessageId, TaskName, Digest);

/// Parses the reader's own text, where `try_from = "String"` would first make a copy of it.
struct Parsed<T>(PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}
