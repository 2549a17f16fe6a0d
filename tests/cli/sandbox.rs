//! Each promise of docs/security.md, through the real binary and the real kernel.
//!
//! Every test runs at each level that makes its promise and, if the tests run as root, both as root
//! and as an ordinary user. They need `python3`, `curl`, `git` and util-linux on the system's `PATH`.

mod files;
mod levels;
mod network;
mod processes;
mod site;
mod toolchains;
