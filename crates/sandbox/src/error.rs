use std::{fmt::Display, io, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::Level;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the `{level}` sandbox is not available here: {reason}")]
    Unavailable { level: Level, reason: String },
    #[error("{needs} needs the `full` sandbox, and this is the `reduced` one")]
    NeedsFull { needs: String },
    /// No level can honour the policy.
    #[error("cannot open {} to a confined process: {reason}", path.display())]
    Path { path: PathBuf, reason: String },
    #[error("the program `{program}` was not found in the sandbox")]
    NotFound { program: String },
    #[error("the program `{program}` cannot be run: {reason}")]
    NotExecutable { program: String, reason: String },
    #[error("the sandbox could not {step}: {reason}")]
    Setup { step: String, reason: String },
    #[error("the process that keeps the sandbox has ended unexpectedly")]
    Lost,
}

/// A step that failed, in a form that can pass between processes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Fault {
    Step { step: String, reason: String },
    NotFound { program: String },
    NotExecutable { program: String, reason: String },
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Step { step, reason } => Error::Setup { step, reason },
            Fault::NotFound { program } => Error::NotFound { program },
            Fault::NotExecutable { program, reason } => Error::NotExecutable { program, reason },
        }
    }
}

pub(crate) trait Step<T> {
    /// Names what was being done, to follow "could not".
    fn step(self, step: impl Display) -> Result<T, Fault>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Fault> {
        self.map_err(|error| Fault::Step {
            step: step.to_string(),
            reason: error.into().to_string(),
        })
    }
}
