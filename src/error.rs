//! How a command fails.

use std::{fmt::Display, io, process::ExitCode};

use sekisho_protocol::RunStatus;

use crate::ui;

pub(crate) type Result<T = ExitCode> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The command line, workflow or inputs are at fault, and nothing ran.
    Invalid(String),
    /// An operation failed.
    Failed(String),
    Interrupted,
    /// Whoever read our output has had enough.
    ClosedPipe,
}

impl Failure {
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    pub(crate) fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Invalid(message) => (message, 2),
            Self::Failed(message) => (message, 1),
            Self::Interrupted => return exit_code(RunStatus::Cancelled),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        ui::say(format_args!("error: {message}"));
        code.into()
    }
}

impl From<sekisho_runner::Error> for Failure {
    fn from(error: sekisho_runner::Error) -> Self {
        match error {
            sekisho_runner::Error::Interrupted => Self::Interrupted,
            _ if error.is_invalid() => Self::invalid(error),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<sekisho_server::Error> for Failure {
    fn from(error: sekisho_server::Error) -> Self {
        match error.code {
            sekisho_server::Code::Internal => Self::Failed(error.message),
            _ => Self::Invalid(error.message),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Failed(error.to_string()),
        }
    }
}

pub(crate) fn exit_code(status: RunStatus) -> ExitCode {
    ExitCode::from(match status {
        RunStatus::Succeeded | RunStatus::NothingToDo | RunStatus::Running => 0,
        RunStatus::Failed | RunStatus::Interrupted => 1,
        RunStatus::Refused => 3,
        RunStatus::Waiting => 4,
        RunStatus::OverBudget => 5,
        RunStatus::Cancelled => 130,
    })
}
