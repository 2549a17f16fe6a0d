//! Estimates the input tokens of a model request, and knows the limits and prices of models.
//!
//! A [`Request`] splits a body into raw fields and messages. Each one that the [`Estimator`] has
//! not seen is read by its `wire` format into a `meter`, which counts it under the model's
//! `profile`: plain `text`, tools in the model's `notation`, and `media`. The `conversation` adds
//! the items up. Nothing here does any I/O.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod calibration;
pub mod catalogue;
mod conversation;
mod estimator;
mod json;
mod media;
mod memo;
mod meter;
mod name;
mod notation;
mod profile;
mod request;
mod tally;
mod text;
mod unmeasured;
mod wire;

pub use estimator::{Estimate, Estimator, Fingerprint};
pub use request::{MAX_DEPTH, Request, RequestError, Wire};
pub use unmeasured::Unmeasured;

/// The rows of a bundled table, its header first.
fn table(tsv: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    tsv.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

#[expect(clippy::cast_possible_truncation, reason = "the tables hold small numbers")]
fn thousandths(cell: &str) -> u64 {
    (cell.parse::<f64>().expect("the bundled tables hold numbers") * 1000.0).round() as u64
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
