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
pub use request::{MAX_DEPTH, Request, RequestError, Wire, same_name};
pub use unmeasured::Unmeasured;

/// The rows of a bundled table, its header first.
fn table(tsv: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    tsv.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

/// Each column of weights in a bundled table: its name, and its cells in thousandths.
#[expect(clippy::cast_possible_truncation, reason = "the tables hold small numbers")]
fn columns(tsv: &'static str) -> impl Iterator<Item = (&'static str, Vec<u64>)> {
    let thousandths = |cell: &str| {
        let weight: f64 = cell.trim_start_matches('~').parse().expect("the tables hold numbers");
        (weight * 1000.0).round() as u64
    };
    let rows: Vec<_> = table(tsv).collect();
    (1..rows[0].len())
        .map(move |at| (rows[0][at], rows[1..].iter().map(|row| thousandths(row[at])).collect()))
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
