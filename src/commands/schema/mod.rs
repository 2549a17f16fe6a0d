mod diff;
mod drift;
mod list;
mod lock;
mod published;
mod shelf;
mod show;
mod validate;

use crate::error::Result;

/// Work with the schemas beside a workflow
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Show(show::Args),
    Validate(validate::Args),
    Lock(lock::Args),
    Diff(diff::Args),
    Drift(drift::Args),
}

impl Args {
    pub(super) fn run(self) -> Result {
        match self.command {
            Command::List(args) => args.run(),
            Command::Show(args) => args.run(),
            Command::Validate(args) => args.run(),
            Command::Lock(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Drift(args) => args.run(),
        }
    }
}
