//! Tests through the real binary and the real sandbox. Only the hosted model is scripted.
#![allow(unreachable_pub)]

mod authoring;
mod builtin_agent;
mod builtin_agent_tools;
mod count;
mod delegation;
mod digest;
mod examples;
mod schema;
mod agent_clis;
mod sandbox;
mod across_runs;
mod crashes;
mod gate;
mod jobs;
mod journals;
mod manual;
mod nesting;
mod people;
mod refusals;
mod support;
mod testing;
mod workspaces;
