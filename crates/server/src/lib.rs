//! The HTTP API, the schedule and MCP.

#![forbid(unsafe_code)]
