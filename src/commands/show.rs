use std::process::ExitCode;

use sekisho_engine::{Phase, Run, TaskState};
use sekisho_insight::{History, outcome, status};
use sekisho_protocol::{Evidence, Usage};
use sekisho_runner::run_json;

use super::{RunName, until_exit};
use crate::{
    error::Result,
    ui::{self, closing::closing, progress, text},
};

const MAX_DETAIL_CHARACTERS: usize = 100;

/// Show how a run stands, job by job
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print it as JSON, with the results in full
    #[arg(long)]
    json: bool,
    /// Print a report as one HTML file that needs nothing else
    #[arg(long, conflicts_with = "json")]
    html: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        if self.html {
            let (store, id) = self.run.find()?;
            ui::print(sekisho_console::pages::report(&store, &History::load(&store, id)?)?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let run = until_exit(self.run.load()?.1);
        if self.json {
            ui::print_json([until_exit(run_json(run))])?;
            return Ok(ExitCode::SUCCESS);
        }
        let started = text::time(run.started_at);
        ui::print(format_args!(
            "{}, started {started}, with the `{}` sandbox\n",
            run.start.workflow, run.sandbox
        ))?;
        let rows = run.tasks().map(|task| row(run, task));
        ui::print_table(["JOB", "STATUS", "TOOK", "OUTCOME"], rows)?;
        let claims: Vec<_> = run.tasks().flat_map(claims).collect();
        if !claims.is_empty() {
            ui::print("")?;
            ui::print_table(["JOB", "INPUT", "CLAIM", "EVIDENCE"], claims)?;
        }
        ui::print(format_args!("\n{}", closing(run)))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(run: &Run, task: &TaskState) -> [String; 4] {
    let took = match task.reused_from {
        Some(earlier) => format!("reused from {earlier}"),
        None if task.ended_at.is_some() || task.phase == Phase::Running => {
            progress::figures(run, task)
        }
        None => String::new(),
    };
    [
        task.name.to_string(),
        status(run, task).to_string(),
        took,
        text::one_line(&outcome(run, task, text::value), MAX_DETAIL_CHARACTERS),
    ]
}

/// What the usage report says of each input, beside what the Runner saw.
fn claims(task: &TaskState) -> impl Iterator<Item = [String; 4]> {
    task.verification.iter().flat_map(move |verification| {
        verification.evidence.iter().map(move |Evidence { name, opened, percent_sent }| {
            let entry = verification
                .report
                .iter()
                .flat_map(|report| &report.inputs)
                .find(|entry| entry.name == *name);
            let claim = entry.map_or("none".to_owned(), |Usage { status, note, .. }| {
                text::joined([&*status.to_string(), note.as_deref().unwrap_or_default()], ": ")
            });
            let sent = percent_sent
                .map(|percent| format!("{percent}% reached a model"))
                .unwrap_or_default();
            let evidence =
                text::joined([if *opened { "opened" } else { "not opened" }, &sent], ", ");
            [
                task.name.to_string(),
                name.clone(),
                text::one_line(&claim, MAX_DETAIL_CHARACTERS),
                evidence,
            ]
        })
    })
}
