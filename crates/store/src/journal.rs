//! The contract of a journal.

use std::error::Error;

use sekisho_protocol::RunId;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("another Runner has taken over run {0}")]
    Superseded(RunId),
    #[error(
        "the journal at {place} has format {found}, and this Sekisho reads up to {known}: upgrade Sekisho"
    )]
    TooNew { place: String, found: usize, known: usize },
    #[error("the journal's URL cannot be used: {0}")]
    BadAddress(String),
    #[error("the database was out of reach for too long, and this process has lost its lease")]
    LeaseLost,
    #[error("cannot use the journal at {place}: {cause}")]
    Unavailable { place: String, cause: Box<dyn Error + Send + Sync> },
}

type Result<T> = std::result::Result<T, JournalError>;

/// The right to append to a run, until another is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub run: RunId,
    pub epoch: i64,
}

impl Owner {
    /// The one that creates the run.
    pub fn first_of(run: RunId) -> Self {
        Self { run, epoch: 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NewRun<'a> {
    pub id: RunId,
    pub workflow: &'a str,
    /// Unique among the runs of the workflow.
    pub key: Option<&'a str>,
}

/// Becomes durable as a whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Append {
    /// The sequence number of the first of `messages`, which must be the run's next.
    pub first_seq: u64,
    pub messages: Vec<String>,
    /// Records to set or, with `None`, to delete. They belong to no run.
    pub records: Vec<(String, Option<String>)>,
    /// Replaces the run's summary, which is what listing runs returns.
    pub summary: Option<String>,
}

/// Conditions that must all hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunFilter<'a> {
    pub id_prefix: Option<&'a str>,
    pub workflow: Option<&'a str>,
    pub key: Option<&'a str>,
    pub limit: Option<u32>,
}

/// Every change is on disk when its method returns.
pub trait Journal: Send {
    /// Adds a run together with its first messages, so that none exists without them.
    fn create(&mut self, run: NewRun<'_>, first: &Append) -> Result<Owner>;

    /// From here on, appends by earlier owners fail.
    fn take_over(&mut self, run: RunId) -> Result<Owner>;

    fn append(&mut self, owner: Owner, append: &Append) -> Result<()>;

    /// Up to `limit` messages that follow `after`, in order.
    fn read(&self, run: RunId, after: u64, limit: u32) -> Result<Vec<String>>;

    /// Summaries, newest run first.
    fn runs(&self, filter: RunFilter<'_>) -> Result<Vec<String>>;

    fn record(&self, key: &str) -> Result<Option<String>>;

    /// Keys and values of the records whose key starts with `prefix`.
    fn records(&self, prefix: &str) -> Result<Vec<(String, String)>>;

    /// Sets a record unless it is set, and returns the value that stands.
    fn record_once(&mut self, key: &str, value: &str) -> Result<String>;

    /// Leaves a letter for whoever owns the run. Only the first on a `topic` is kept, and only for
    /// that one is the answer true.
    fn post(&mut self, run: RunId, topic: &str, letter: &str) -> Result<bool>;

    /// The run's letters in the order of posting, less the first `skip`.
    fn letters(&self, run: RunId, skip: usize) -> Result<Vec<String>>;

    /// Deletes a run. With a `remnant`, it stays listed under that summary, and keeps its key.
    fn remove(&mut self, run: RunId, remnant: Option<&str>) -> Result<()>;

    /// Deletes the records with these keys.
    fn forget(&mut self, keys: &[String]) -> Result<()>;
}
