use std::{fs, io, path::PathBuf, process::ExitCode};

use clap::CommandFactory;

use super::Cli;
use crate::error::{Failure, Result};

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "To read it: sekisho manual | man -l -")]
pub(super) struct Args {
    /// Write a page for every command to this folder instead, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let command = Cli::command().disable_help_subcommand(true);
        match self.out {
            None => clap_mangen::Man::new(command).render(&mut io::stdout().lock())?,
            Some(folder) => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .map_err(|cause| {
                    Failure::Failed(format!("cannot write to {}: {cause}", folder.display()))
                })?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
