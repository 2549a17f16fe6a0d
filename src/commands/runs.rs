use std::process::ExitCode;

use sekisho_protocol::Spend;
use sekisho_store::RunFilter;

use super::open_store;
use crate::{
    error::Result,
    ui::{self, text},
};

/// List runs, newest first
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only the runs of the workflow with this name
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let filter = RunFilter {
            workflow: self.workflow.as_deref(),
            limit: self.limit,
            ..RunFilter::default()
        };
        let runs = open_store()?.runs(filter)?;
        if self.json {
            ui::print_json(runs)?;
        } else if runs.is_empty() {
            ui::say("there are no runs: start one with `sekisho run WORKFLOW`");
        } else {
            let rows = runs.into_iter().map(|run| {
                let (started, spend) = (
                    text::time(run.started_at),
                    text::spend(Spend { cost: run.cost, tokens: run.tokens }),
                );
                [
                    run.run.to_string(),
                    run.workflow,
                    run.status.to_string(),
                    started,
                    spend,
                    run.key.unwrap_or_default(),
                ]
            });
            ui::print_table(["RUN", "WORKFLOW", "STATUS", "STARTED", "SPENT", "KEY"], rows)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
