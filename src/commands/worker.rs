use std::{num::NonZeroU16, process::ExitCode};

use sekisho_runner::Worker;

use super::{
    open_store,
    sitting::{SandboxChoice, cancel_on_signal},
};
use crate::{error::Result, ui};

/// Take jobs and runs from a journal in PostgreSQL, until stopped
///
/// It needs SEKISHO_JOURNAL and SEKISHO_BLOBS. On SIGTERM or Ctrl-C it finishes the jobs that it
/// has and takes no more; a second signal ends it at once.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Also take the jobs whose `runs_on` names this; repeat it for several
    #[arg(long = "label", short, value_name = "LABEL", value_delimiter = ',')]
    #[arg(value_parser = sekisho_workflow::label)]
    labels: Vec<String>,
    /// How many jobs it runs at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    jobs: NonZeroU16,
    /// What runs call it [default: the host's name and the process id]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    sandbox: SandboxChoice,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let name = self.name.unwrap_or_else(|| {
            let host = rustix::system::uname();
            format!("{}:{}", host.nodename().to_string_lossy(), std::process::id())
        });
        let worker = Worker {
            labels: self.labels,
            slots: self.jobs.get().into(),
            sandbox: self.sandbox.level(),
            drain: cancel_on_signal()?,
            say: |text| ui::say(text),
            name,
        };
        worker.work(&mut open_store()?)?;
        Ok(ExitCode::SUCCESS)
    }
}
