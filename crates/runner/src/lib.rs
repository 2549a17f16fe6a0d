//! Performs what the engine decides.
//!
//! A [`Runner`] starts, resumes or answers a run, and then holds a *sitting*: it commits each step
//! of the engine and performs its effects, until the run ends or waits. Every job goes the same way
//! through `attempt`: stage, launch, collect, verify.

#![forbid(unsafe_code)]

mod attempt;
mod backends;
mod bodies;
mod cluster;
mod decide;
mod definitions;
mod egress;
mod error;
mod files;
mod gc;
mod inputs;
mod keys;
mod listening;
mod lock;
mod login;
mod logs;
mod notify;
mod publish;
mod recorder;
mod rehearsal;
mod report;
mod runner;
mod services;
mod serving;
mod sitting;
mod store;
mod tracing;
mod workspace;

pub use attempt::{Scene, Wiretap};
pub use bodies::{Bodies, documents};
pub use cluster::{Role, Worker};
pub use definitions::{Folder, Workflow, stored_plan};
pub use error::Error;
pub use gc::Collected;
pub use login::has_login;
pub use rehearsal::{Casting, Rehearsal, StandIn};
pub use report::{RunReport, RunSummary, run_json};
pub use runner::{NewRun, Observer, Options, RerunRequest, Runner};
pub use services::RUN_ACCOUNT;
pub use serving::Turn;
pub use store::Store;
