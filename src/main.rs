//! The command line. It talks to the user, and leaves the work to the crates.

mod commands;
mod error;
mod ui;

use std::{env, path::Path, process::ExitCode};

use clap::Parser;

fn main() -> ExitCode {
    // The same executable also keeps the sandbox and is the built-in agent. Both start many times
    // in a run, so neither waits for the parser below to be built.
    let arguments: Vec<_> = env::args_os().collect();
    match &arguments[..] {
        [_, role] if role == sekisho_sandbox::LAUNCHER_ARGUMENT => sekisho_sandbox::launcher_main(),
        [_, role, brief, rest @ ..] if role == "__agent" => sekisho_builtin_agent::main(
            Path::new(brief),
            rest.iter().any(|argument| argument == "--repair"),
        ),
        _ => commands::Cli::parse_from(arguments).run().unwrap_or_else(error::Failure::report),
    }
}
