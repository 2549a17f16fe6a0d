use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_protocol::ModelName;
use sekisho_runner::Workflow;

use crate::{
    error::{Failure, Result},
    ui,
};

/// Find the mistakes in a workflow, without running it
#[derive(clap::Args)]
pub(super) struct Args {
    /// A workflow file, or a folder with a workflow.yaml
    workflow: PathBuf,
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        if !self.json {
            checked(&self.workflow, None)?;
            ui::say("the workflow is sound");
            return Ok(ExitCode::SUCCESS);
        }
        let loaded = Workflow::read(&self.workflow, None)?.loaded;
        ui::print_json([
            serde_json::json!({ "ok": loaded.plan.is_some(), "diagnostics": loaded.diagnostics }),
        ])?;
        Ok(ExitCode::from(if loaded.plan.is_some() { 0 } else { 2 }))
    }
}

/// Reads a workflow and shows its diagnostics. It fails if any is an error.
pub(super) fn checked(path: &Path, model: Option<ModelName>) -> Result<Workflow> {
    let workflow = Workflow::read(path, model)?;
    if !workflow.loaded.diagnostics.is_empty() {
        writeln!(
            io::stderr(),
            "{}",
            workflow.loaded.render(&workflow.shown_folder, io::stderr().is_terminal())
        )?;
    }
    match workflow.loaded.plan {
        Some(_) => Ok(workflow),
        None => Err(Failure::invalid("the workflow has mistakes, so nothing ran")),
    }
}
