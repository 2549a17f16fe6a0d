//! How a job asks its Runner to call another.
//!
//! A call is one TCP connection on the job's loopback, and three lines of JSON: a [`CallHeader`] and
//! the request go in, and a [`CallAnswer`] comes back once the callee is through.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{JobStatus, Json, Refusal, code};

/// Holds `ADDRESS/TOKEN`. Some agent CLIs keep a variable from their commands if its name has
/// `TOKEN` or `KEY` in it.
pub const CALLS_VARIABLE: &str = "SEKISHO_CALLS";
pub const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct CallHeader {
    pub token: String,
    pub job: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallAnswer {
    pub status: JobStatus,
    pub result: Json,
    pub refusal: Option<Refusal>,
    /// From each file's name to a read-only copy, as the caller sees it.
    pub files: BTreeMap<String, PathBuf>,
}

impl From<Refusal> for CallAnswer {
    fn from(refusal: Refusal) -> Self {
        let status = refusal.origin.job_status();
        Self { status, result: Json::Null, refusal: Some(refusal), files: BTreeMap::new() }
    }
}

/// Both ends look, so that a client need not send what would not be read.
pub fn check_request_size(request: &[u8]) -> Result<(), Refusal> {
    if request.len() <= MAX_REQUEST_BYTES {
        return Ok(());
    }
    Err(code::BAD_REQUEST.because(format!(
        "the request is over {} MiB: give large material to the callee with its own `with`",
        MAX_REQUEST_BYTES >> 20
    )))
}
