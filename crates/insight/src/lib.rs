//! Reads from a run's journal what happened, and why.
//!
//! Each view only reads, and is plain data for the command line, the API, the pages and MCP alike.
//! Its texts come from jobs and models as they are, so whoever shows them must escape them.

#![forbid(unsafe_code)]

mod drift;
mod exchange;
mod history;
pub mod inbox;
mod provenance;
mod readable;
mod runs;
mod standing;
pub mod text;
mod trace;
mod why;

pub use drift::{Counted, Drift, DriftGroup, DriftLine, DriftQuery, Fault, Field, Period, drift};
pub use exchange::{Exchange, Sent, exchange, sends};
pub use history::History;
pub use provenance::{Contribution, Input, Provenance, is_intact, why_file, why_path};
pub use readable::Turn;
pub use runs::{RunList, RunQuery, WorkflowTotal, runs};
pub use standing::{matter, outcome, status, task_named, why_skipped};
pub use trace::{Node, Step, Trace, trace};
pub use why::{
    Cause, Consequence, Edit, Finding, FindingKind, Fix, Layer, Why, decisions, why, worker_command,
};
