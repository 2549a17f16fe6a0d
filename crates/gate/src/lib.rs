//! The gate: a proxy that measures every send to a model against its budget before it leaves.
//!
//! A [`Gate`] knows the providers and holds their keys. A [`Session`] is one client's way through
//! it. A request passes these modules in order: `server` and `route` (who asks, and for what),
//! `body` and `measure` (what it holds), `admit` (whether it may go, by `limits` and `account`),
//! `relay` (the provider's reply, read by `meter` and `fault`) and `settle` (what it cost).
//! They ask `wire` for what differs between APIs.

#![forbid(unsafe_code)]

mod account;
mod admit;
mod body;
mod edit;
mod elsewhere;
mod errand;
mod fault;
mod gate;
mod ledger;
mod limits;
mod log;
mod measure;
mod meter;
mod metrics;
mod pattern;
mod price;
mod provider;
mod reject;
mod relay;
mod route;
mod scrub;
mod server;
mod session;
mod settle;
mod stream;
mod tap;
mod transport;
mod usage;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use account::{Account, Hold, Shortfall};
pub use elsewhere::{Grant, Wish};
pub use fault::Fault;
pub use futures_util::future::BoxFuture;
pub use gate::Gate;
pub use ledger::{Ledger, LedgerError};
pub use log::SendLog;
pub use provider::{Login, ProviderError};
pub use session::{Session, SessionConfig, Verdict, random_token};
pub use tap::{Tap, TappedReply, TappedRequest};

/// The codes of the refusals in a [`Verdict`].
pub mod code {
    pub const INPUT_TOO_LARGE: &str = "input_too_large";
    pub const SPEND_LIMIT: &str = "spend_limit";
    pub const TOO_MANY_SENDS: &str = "too_many_sends";
    pub const MODEL_NOT_ALLOWED: &str = "model_not_allowed";
    pub const UNMEASURED_INPUT: &str = "unmeasured_input";

    pub const PROVIDER_ERROR: &str = "provider_error";
    pub const RATE_LIMITED: &str = "rate_limited";
    pub const QUOTA_EXHAUSTED: &str = "quota_exhausted";
    pub const KEY_REJECTED: &str = "key_rejected";
    pub const CUT_OFF: &str = "cut_off";
    pub const FILTERED: &str = "filtered";

    pub const SEND_NOT_RECORDED: &str = "send_not_recorded";
}

/// No critical section here can stop halfway, so a poisoned lock still guards sound data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
