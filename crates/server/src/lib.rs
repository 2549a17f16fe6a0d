//! The HTTP API, the web pages, MCP and the schedule.
//!
//! All four act through one [`Service`]. The [`Guard`] stands before every route.

#![forbid(unsafe_code)]

mod api;
mod download;
mod error;
mod guard;
mod http;
pub mod mcp;
mod pages;
mod scheduler;
mod service;

pub use error::{Code, Error, Result};
pub use guard::{Guard, TOKEN_VARIABLE, Token};
pub use http::serve;
pub use service::{Config, Service};
pub(crate) use service::{Served, Start, Started, Update};
