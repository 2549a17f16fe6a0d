//! The command line. It talks to the user, and leaves the work to the crates.

mod commands;
mod error;
#[cfg(test)]
mod manual_tests;
mod ui;

use std::{env, path::Path, process::ExitCode};

use clap::Parser;

/// With the system's, a quarter of checking a large workflow goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
        _ => {
            #[cfg(feature = "local")]
            leave_cores_free();
            commands::Cli::parse_from(arguments).run().unwrap_or_else(error::Failure::report)
        }
    }
}

/// The local model's threads spin while they wait for each other, so with one on every core it is
/// several times slower as soon as anything else runs. Only a variable sets their number.
#[cfg(feature = "local")]
fn leave_cores_free() {
    const THREADS: &str = "CANDLE_NUM_THREADS";
    let chosen = env::var_os(THREADS).or(env::var_os("RAYON_NUM_THREADS"));
    if let (None, Ok(cores)) = (chosen, std::thread::available_parallelism()) {
        let half = cores.get().div_ceil(2).to_string();
        // If this fails, the model is merely slower.
        let _ = sekisho_sandbox::set_variable_while_alone(THREADS, &half);
    }
}
