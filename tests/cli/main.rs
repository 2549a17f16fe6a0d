//! Tests through the real binary and the real sandbox. Only the hosted model is scripted.
#![allow(unreachable_pub)]

mod across_runs;
mod agent_clis;
mod authoring;
mod builtin_agent;
mod builtin_agent_tools;
mod cluster;
mod console;
mod count;
mod crashes;
mod delegation;
mod digest;
mod escapes;
mod examples;
mod gate;
mod interop;
mod jobs;
mod journals;
mod looking;
mod manual;
mod mcp;
mod nesting;
mod packages;
mod people;
mod refusals;
mod sandbox;
mod schema;
mod serve;
mod support;
mod telemetry;
mod testing;
mod why;
mod workspaces;
