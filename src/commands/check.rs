use std::{
    env,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_protocol::ModelName;
use sekisho_runner::Workflow;
use sekisho_workflow::{Plan, Severity};
use serde_json::{Value, json};

use crate::{
    error::{Failure, Result},
    ui::{self, text::counted},
};

/// Find the mistakes in a workflow, without running it
#[derive(clap::Args)]
pub(super) struct Args {
    /// A workflow file, or a folder with a workflow.yaml
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// Check it as it would run with this model for every agent job
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,
    /// Print the diagnostics, and the level of each job's result, as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let workflow = Workflow::read(&self.workflow, self.model)?;
        let (plan, diagnostics) = (workflow.loaded.plan.as_ref(), &workflow.loaded.diagnostics);
        if self.json {
            let report = json!({ "ok": plan.is_some(), "diagnostics": diagnostics, "jobs": plan.map(jobs_json) });
            ui::unless_closed(ui::print_json([report]))?;
        } else {
            show_diagnostics(&workflow);
            ui::say(match plan {
                Some(plan) => {
                    format!("{}: {}, no errors", plan.name, counted(plan.jobs.len(), "job"))
                }
                None => errors(&workflow),
            });
        }
        let code = ExitCode::from(if plan.is_some() { 0 } else { 2 });
        // The process is about to end, and freeing a large plan piece by piece takes a while.
        std::mem::forget(workflow);
        Ok(code)
    }
}

/// Reads a workflow and shows its errors and warnings. It fails if there is an error.
pub(super) fn checked(path: &Path, model: Option<ModelName>) -> Result<Workflow> {
    let mut workflow = Workflow::read(path, model)?;
    workflow.loaded.diagnostics.retain(|diagnostic| diagnostic.severity != Severity::Note);
    show_diagnostics(&workflow);
    match workflow.loaded.plan {
        Some(_) => Ok(workflow),
        None => Err(Failure::invalid(format_args!("{}, so nothing ran", errors(&workflow)))),
    }
}

/// The name under which a workflow's runs are kept, from that name or from the workflow's path.
pub(super) fn workflow_name(name_or_path: String) -> String {
    let plan = Workflow::read(Path::new(&name_or_path), None).ok().and_then(|it| it.loaded.plan);
    plan.map_or(name_or_path, |plan| plan.name)
}

pub(super) fn jobs_json(plan: &Plan) -> Value {
    let jobs = plan.jobs.iter();
    jobs.map(|job| (&job.name, json!({ "kind": job.kind.name(), "level": job.grade().level })))
        .collect()
}

fn show_diagnostics(workflow: &Workflow) {
    let color =
        io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let _ =
        io::stderr().write_all(workflow.loaded.render(&workflow.shown_folder, color).as_bytes());
}

fn errors(workflow: &Workflow) -> String {
    let errors = workflow
        .loaded
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Error);
    format!("the workflow has {}", counted(errors.count(), "error"))
}
