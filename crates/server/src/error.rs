//! How a request fails.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use sekisho_insight::inbox::NoTask;
use serde::Serialize;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error, Serialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    /// The cause, and what to do about it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ErrorCode")]
pub enum Code {
    /// The request cannot be read.
    Malformed,
    Unauthorized,
    /// It came from, or by way of, another site.
    Foreign,
    NotFound,
    WrongMethod,
    /// The run is in no state for that.
    Conflict,
    /// The decision is on something that is no longer what the job shows.
    Stale,
    TooLarge,
    BadRange,
    /// It can be read, but the workflow, its inputs or the answer will not do.
    Invalid,
    /// It may work later.
    Busy,
    Internal,
}

/// The body of every failed request.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    error: Error,
}

impl Code {
    pub(crate) fn because(self, message: impl ToString) -> Error {
        Error { code: self, message: message.to_string() }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Foreign => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict | Self::Stale => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BadRange => StatusCode::RANGE_NOT_SATISFIABLE,
            Self::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl From<sekisho_runner::Error> for Error {
    fn from(error: sekisho_runner::Error) -> Self {
        let code = match error {
            sekisho_runner::Error::Owned(_) | sekisho_runner::Error::KeyTaken { .. } => {
                Code::Conflict
            }
            _ if error.is_invalid() => Code::Invalid,
            _ => Code::Internal,
        };
        code.because(error)
    }
}

impl From<NoTask> for Error {
    fn from(error: NoTask) -> Self {
        let code = match error {
            NoTask::Unknown { .. } => Code::NotFound,
            NoTask::NotWaiting { .. } => Code::Stale,
            NoTask::Several { .. } => Code::Invalid,
        };
        code.because(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.code {
            Code::Unauthorized => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            Code::Busy => Some([(header::RETRY_AFTER, "5")]),
            _ => None,
        };
        (self.code.status(), advice, Json(Failure { error: self })).into_response()
    }
}
