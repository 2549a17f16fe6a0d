//! Each promise of docs/security.md, through the real binary and the real kernel.
//!
//! Every test runs at each level that makes its promise and, if the tests run as root, both as root
//! and as an ordinary user. They use util-linux, and the ignored ones `python3` and `curl` from the system's `PATH`.

mod files;
mod levels;
mod network;
mod processes;
mod renewal;
mod site;
mod toolchains;
