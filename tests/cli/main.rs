//! Tests through the real binary and the real sandbox. Only the hosted model is scripted.
#![allow(unreachable_pub)]

mod across_runs;
mod agent_clis;
mod authoring;
mod builtin_agent;
mod builtin_agent_tools;
mod count;
mod crashes;
mod delegation;
mod digest;
mod examples;
mod gate;
mod jobs;
mod journals;
mod manual;
mod nesting;
mod people;
mod refusals;
mod sandbox;
mod schema;
mod support;
mod testing;
mod workspaces;
