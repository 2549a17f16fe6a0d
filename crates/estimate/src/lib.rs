//! Estimates the input tokens of a model request, and knows the limits and prices of models.

#![forbid(unsafe_code)]

mod estimator;
mod request;

pub use estimator::{Estimate, Estimator, Fingerprint, Unmeasured};
pub use request::{MAX_DEPTH, Request, RequestError, Wire};
