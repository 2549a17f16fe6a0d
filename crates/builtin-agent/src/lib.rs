//! The agent that a job gets when it names no other.

use std::{path::Path, process::ExitCode};

/// Does the task in the file `brief`. With `repair`, mends the last answer, given on standard input
/// what was wrong with it.
pub fn main(brief: &Path, repair: bool) -> ExitCode {
    eprintln!("cannot run {} (repair: {repair}): the agent has no model client", brief.display());
    ExitCode::FAILURE
}
