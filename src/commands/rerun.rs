use std::path::{Path, PathBuf};

use sekisho_protocol::ModelName;
use sekisho_runner::{NewRun, RerunRequest};

use super::{RunName, check::checked, sitting::Sitting};
use crate::error::{Failure, Result};

/// Start a new run with today's workflow, reusing an earlier run's inputs and results
///
/// A job is done again if it has no result, was edited, or follows one that is done again.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Also do this job again, and all that follows it
    #[arg(long, value_name = "JOB")]
    from: Vec<String>,
    /// Let this irreversible job be done a second time
    #[arg(long, value_name = "JOB")]
    repeat: Vec<String>,
    /// Where to publish [default: where that run did]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use this model for every agent job [default: as that run did]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,
    #[command(flatten)]
    sitting: Sitting,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (mut store, of) = self.run.load()?;
        let start = of.start.clone();
        if start.exec {
            return Err(Failure::invalid(
                "that run has no workflow file: use `sekisho exec` again",
            ));
        }
        let model = self.model.or_else(|| start.model.as_ref()?.parse().ok());
        let workflow = checked(&Path::new(&start.folder).join(&start.entry), model)?;
        let out = self.out.unwrap_or_else(|| start.out.clone().into());
        let new = NewRun { workflow, inputs: Vec::new(), out, key: None, exec: false };
        let rerun = RerunRequest { of, from: self.from, repeat: self.repeat };
        self.sitting.hold(&mut store, |runner| runner.rerun(new, rerun))
    }
}
