use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::Result;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc: source <(sekisho completions bash)")]
pub(super) struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Result {
        // The generator panics where a write fails, so it does not get standard output itself.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sekisho", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
