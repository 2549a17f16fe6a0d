//! Estimates the input tokens of a model request, and knows the limits and prices of models.

#![forbid(unsafe_code)]

pub mod catalogue;
mod estimator;
mod name;
mod request;

pub use estimator::{Estimate, Estimator, Fingerprint, Unmeasured};
pub use request::{MAX_DEPTH, Request, RequestError, Wire};
