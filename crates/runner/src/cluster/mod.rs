//! Several machines. They share nothing but PostgreSQL and the stored files.
//!
//! A run still has one owner, with the one engine. Where that launches an attempt for a worker, the
//! `dispatcher` queues an order in the same commit. A `worker` claims it, gives it to the same
//! `attempt::perform`, and passes each report back, in the forms of `wire`.

mod dispatcher;
mod holds;
mod logs;
mod parcel;
mod placement;
mod shift;
mod sites;
mod wire;
mod worker;

use std::time::Duration;

pub(crate) use dispatcher::Dispatcher;
pub(crate) use logs::LogShipper;
pub(crate) use parcel::Scratch;
pub use placement::Role;
pub(crate) use placement::{PLACEMENT_RECORDS, Placement};
pub use worker::Worker;

/// Only nodes of one version work on a run together.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How often a node looks for what a lost notification would have told it.
pub(crate) const LOOK_INTERVAL: Duration = Duration::from_secs(1);
