//! Confined processes.
