//! Tests of a user's workflow.
//!
//! `discover` finds the test files, and `suite` and `case` read them. `trial` runs one case as a
//! rehearsal, in which `cast` says what plays each job: its own command, a `mock`, or its own
//! command with a `replay` for its model. `judge` holds the run, as `view` shows it, against the
//! case, which must expect each of its `stops`, and `report` says what that proves.

#![forbid(unsafe_code)]

mod case;
mod cast;
mod discover;
mod generate;
mod judge;
mod junit;
mod mock;
mod replay;
mod report;
mod stops;
mod suite;
mod trial;
mod view;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use case::Case;
pub use discover::{Found, discover};
pub use junit::junit;
pub use replay::Recorder;
pub use report::{CaseReport, How, JobReport, never_reached};
pub use suite::Suite;
pub use trial::Trial;

/// No critical section here can stop halfway, so a poisoned lock still guards sound data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// "it has `a`, `b`": what may be named, after something that may not.
fn choices(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.into_iter().map(|name| format!("`{name}`"));
    let mut listed: Vec<_> = names.by_ref().take(30).collect();
    listed.extend(names.next().map(|_| "…".to_owned()));
    if listed.is_empty() {
        "it has none".to_owned()
    } else {
        format!("it has {}", listed.join(", "))
    }
}
