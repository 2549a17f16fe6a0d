//! The web console's pages, and the report of one run.

#![forbid(unsafe_code)]
