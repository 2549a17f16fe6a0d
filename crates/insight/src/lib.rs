//! Reads from a run's journal what happened, and why.

#![forbid(unsafe_code)]
