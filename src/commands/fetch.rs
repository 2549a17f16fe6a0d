use std::{path::PathBuf, process::ExitCode};

use super::RunName;
use crate::{error::Result, ui};

/// Publish a run that has succeeded on this machine, wherever it ran
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Where to publish
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// Print the folder as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (mut store, run) = self.run.load()?;
        store.check_blobs()?;
        let (id, out) = (run.id, store.fetch(run, &self.out)?);
        match out {
            _ if self.json => ui::print_json([serde_json::json!({ "run": id, "out": out })])?,
            Some(folder) => ui::print(folder)?,
            None => ui::say("the command left no files"),
        }
        Ok(ExitCode::SUCCESS)
    }
}
