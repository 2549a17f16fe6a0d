use std::process::ExitCode;

use sekisho_protocol::RunStatus;
use sekisho_runner::run_json;

use super::{RunName, sitting::Sitting};
use crate::{
    error::{Failure, Result},
    ui::{self, closing::closing},
};

/// Stop a run and every process of it; `resume` can take it up again
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print how the run ended as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (mut store, id) = self.run.find()?;
        let run = Sitting::default()
            .with_runner(&mut store, &Default::default(), |runner| runner.cancel(id))?;
        if run.status != RunStatus::Cancelled {
            return Err(Failure::Invalid(format!(
                "run {} has already ended as {}",
                run.id, run.status
            )));
        }
        ui::say(closing(&run));
        ui::print_json(self.json.then(|| run_json(&run)))?;
        Ok(ExitCode::SUCCESS)
    }
}
