use std::{io, path::Path};

use sekisho_engine::Unfit;
use sekisho_gate::ProviderError;
use sekisho_protocol::{RunId, TaskName};
use sekisho_store::{BlobError, JournalError};

/// An operation that could not be carried out. A job that does not deliver is no error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for cannot be done as it stands, and nothing ran.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error("run {0} is being run by another process: follow it with `sekisho logs {0} -f`")]
    Owned(RunId),
    #[error(
        "run {run} has this key, and was started with another `{input}`: use a new key for new inputs"
    )]
    KeyTaken { run: RunId, input: String },
    #[error("`{task}` cannot be decided that way: {why}")]
    Unfit { task: TaskName, why: Unfit },

    #[error("interrupted while waiting")]
    Interrupted,

    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(
        "{0}\nCheck SEKISHO_JOURNAL and PGPASSWORD, and that the database is up and takes this user"
    )]
    Unreachable(JournalError),
    #[error("{0}{hint}", hint = blob_hint(.0))]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Sandbox(#[from] sekisho_sandbox::Error),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("cannot read {what} in the journal: {cause}")]
    Unreadable { what: String, cause: serde_json::Error },
    #[error("{cause}\nOnce that is mended, go on with `sekisho resume {run}`")]
    Resumable { run: RunId, cause: Box<Error> },
}

impl Error {
    /// Whether the request was at fault, rather than the machine.
    pub fn is_invalid(&self) -> bool {
        match self {
            Self::Invalid(_)
            | Self::Provider(_)
            | Self::Owned(_)
            | Self::KeyTaken { .. }
            | Self::Unfit { .. } => true,
            Self::Resumable { cause, .. } => cause.is_invalid(),
            _ => false,
        }
    }

    pub(crate) fn resumable(run: RunId) -> impl FnOnce(Self) -> Self {
        move |cause| match cause {
            Self::Resumable { .. } => cause,
            _ => Self::Resumable { run, cause: Box::new(cause) },
        }
    }
}

fn blob_hint(error: &BlobError) -> &'static str {
    match error {
        BlobError::Damaged { .. } => {
            ": copy the original back to that path, or `rerun --from` the job that made it"
        }
        BlobError::Io { .. } => "",
    }
}

pub(crate) trait Context<T> {
    /// `action` follows "cannot".
    fn to(self, action: &str) -> Result<T, Error>;

    fn on(self, action: &str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn to(self, action: &str) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action.to_owned(), cause: cause.into() })
    }

    fn on(self, action: &str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io {
            action: format!("{action} {}", path.display()),
            cause: cause.into(),
        })
    }
}
