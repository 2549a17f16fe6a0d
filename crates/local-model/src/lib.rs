//! A small language model, run in the process.
