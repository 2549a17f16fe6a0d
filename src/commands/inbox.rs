use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_engine::{Run, TaskState};
use sekisho_insight::{inbox, is_intact, matter};
use sekisho_protocol::TaskName;
use sekisho_runner::Store;

use super::open_store;
use crate::{
    error::{Failure, Result},
    ui::{self, closing, question, text},
};

/// Unless a run is named.
const PREVIEW_LINES: usize = 30;

/// List what waits for a person: questions, escalated refusals and unknown outcomes
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this run, with the content in full
    run: Option<String>,
    /// Only this job, or one of its items as `JOB[KEY]`
    job: Option<TaskName>,
    /// Copy the files that are shown to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let store = open_store()?;
        let runs = match &self.run {
            Some(name) => vec![store.find(name)?],
            None => inbox::open_runs(&store)?,
        };
        let mut is_empty = true;
        for id in runs {
            let run = store.load(id)?;
            for task in run
                .undecided()
                .filter(|task| self.job.as_ref().is_none_or(|job| job.covers(&task.name)))
            {
                is_empty = false;
                if self.json {
                    ui::print_json([inbox::Entry::of(&run, task)])?
                } else {
                    self.print(&store, &run, task)?
                }
                if let Some(folder) = &self.out {
                    save(&store, task, &folder.join(task.since.to_string()))?;
                }
            }
        }
        if is_empty {
            ui::say("nothing is waiting for a person");
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, store: &Store, run: &Run, task: &TaskState) -> Result<()> {
        // A model may have written it, and no further line of it must pass for a command of ours.
        let matter = matter(task);
        let (what, further) = matter.split_once('\n').unwrap_or((&matter, ""));
        ui::print(format_args!(
            "run {} of {}, {} ({}): {what}",
            run.id,
            run.start.workflow,
            task.name,
            inbox::Kind::of(task)
        ))?;
        let content = question::content(store, task)?;
        let mut lines = further.lines().chain(content.lines());
        for line in lines.by_ref().take(if self.run.is_some() { usize::MAX } else { PREVIEW_LINES })
        {
            ui::print(format_args!("  | {line}"))?;
        }
        if lines.next().is_some() {
            ui::print(format_args!(
                "  and more: sekisho inbox {} {}",
                run.id,
                text::shell_word(&task.name)
            ))?;
        }
        let shown = task
            .issued
            .as_ref()
            .map(|issued| format!(" --shown {:.12}", issued.task.content()))
            .unwrap_or_default();
        for command in closing::decisions(run, task) {
            ui::print(format_args!("  {command}{shown}"))?;
        }
        Ok(ui::print("")?)
    }
}

fn save(store: &Store, task: &TaskState, folder: &Path) -> Result<()> {
    let files = task
        .issued
        .iter()
        .flat_map(|issued| issued.task.with.values())
        .flat_map(|value| value.files());
    for (number, file) in files.enumerate() {
        let path = folder.join(number.to_string()).join(&file.name);
        if !path.exists() {
            store.save_file(file, &path)?;
        } else if !is_intact(&path, file)? {
            return Err(Failure::invalid(format_args!(
                "{} is not the file that is shown: remove it, or name another folder",
                path.display()
            )));
        }
        ui::say(format_args!("saved {}", path.display()));
    }
    Ok(())
}
