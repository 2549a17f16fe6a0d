use std::{env, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use sekisho_runner::Options;
use sekisho_server::{Config, Service, mcp};

use super::{check::checked, sitting::SandboxChoice};
use crate::{
    error::{Failure, Result},
    ui,
};

/// Let an MCP client check, start and inspect workflows, on standard input and output
///
/// The client cannot approve, answer or resolve anything.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The workflows that may be started: files, or folders with a workflow.yaml
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<PathBuf>,
    /// The folder in which `check` may read [default: this one, unless it holds your home folder]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Start a workflow even if it has been edited since; whoever can edit it can drop an approval
    #[arg(long)]
    allow_edits: bool,
    /// Where to publish
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// How many of the client's runs may be going before another start is refused
    #[arg(long, value_name = "N", default_value = "4")]
    max_runs: NonZeroUsize,
    #[command(flatten)]
    sandbox: SandboxChoice,
    /// Be the process that holds one run for the server
    #[arg(long, hide = true)]
    hold: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let max_runs = self.max_runs.get();
        let config = Config {
            workflows: self.workflows,
            out: self.out,
            options: Options { sandbox: self.sandbox.level(), ..Options::default() },
            max_runs,
            log: |line| ui::say(line),
        };
        if self.hold {
            mcp::hold(config)?;
            return Ok(ExitCode::SUCCESS);
        }
        config.workflows.iter().try_for_each(|path| checked(path, None).map(drop))?;
        let holder = ["mcp".into(), "--hold".into()].into_iter().chain(env::args_os().skip(2));
        let (root, allow_edits) = (root(self.root)?, self.allow_edits);
        let own = mcp::Config { root, allow_edits, max_runs, holder: holder.collect() };
        let service = Service::open(config)?;
        let runtime = tokio::runtime::Runtime::new()?;
        let served = runtime.block_on(mcp::serve(service, own));
        // A read of standard input cannot be cancelled.
        runtime.shutdown_background();
        served?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A desktop client starts its servers in the home folder or in `/`, which nobody chose to expose.
fn root(chosen: Option<PathBuf>) -> Result<Option<PathBuf>> {
    let Some(chosen) = chosen else {
        let (here, home) = (env::current_dir()?, env::home_dir().unwrap_or_else(|| "/".into()));
        let holds_home = home.canonicalize().unwrap_or(home).starts_with(&here);
        return Ok((!holds_home).then_some(here));
    };
    let unusable = |error| Failure::invalid(format!("cannot open {}: {error}", chosen.display()));
    chosen.canonicalize().map(Some).map_err(unusable)
}
