//! The gate between a real HTTP client and a scripted provider.

mod faults;
mod guards;
mod replies;
mod rig;
mod rule;
mod spend;
