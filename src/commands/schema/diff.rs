use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_contract::{Compatibility, Schema};
use sekisho_protocol::Json;
use sekisho_runner::{Folder, Workflow};
use sekisho_workflow::Breakage;
use serde_json::json;

use super::shelf::{Place, Shelf};
use crate::{
    error::Result,
    ui::{self, text},
};

/// Say whether two versions of a schema are compatible, and which jobs the new one would break
#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME@VERSION or a file
    old: PathBuf,
    /// NAME@VERSION or a file
    new: PathBuf,
    #[command(flatten)]
    place: Place,
    /// Exit 1 unless this is proven
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    require: Vec<Requirement>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Requirement {
    /// Every OLD value is a valid NEW value
    Backward,
    /// Every NEW value is a valid OLD value
    Forward,
    /// No job of the workflow breaks
    Consumers,
}

struct Diff {
    backward: Compatibility,
    forward: Compatibility,
    checks_differ: bool,
    /// None where no job of a workflow gives the old version.
    consumers: Option<Vec<Breakage>>,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let shelf = Shelf::beside(&self.place.workflow)?;
        let (old, new) = (shelf.find(&self.old)?, shelf.find(&self.new)?);
        let diff = Diff {
            backward: new.covers_for_any_validator(&old),
            forward: old.covers_for_any_validator(&new),
            checks_differ: old.checks() != new.checks(),
            consumers: consumers(&self.place.workflow, &old, &new),
        };
        if self.json {
            ui::print_json([diff.to_json()])
        } else {
            diff.print(&self.old, &self.new)
        }?;

        let is_met = |requirement: &Requirement| match requirement {
            Requirement::Backward => diff.backward == Compatibility::Proven,
            Requirement::Forward => diff.forward == Compatibility::Proven,
            Requirement::Consumers => diff.consumers.as_ref().is_some_and(Vec::is_empty),
        };
        Ok(if self.require.iter().all(is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn consumers(workflow: &Path, old: &Schema, new: &Schema) -> Option<Vec<Breakage>> {
    let workflow = Workflow::read(workflow, None).ok()?;
    sekisho_workflow::breakages(&workflow.entry, &Folder(&workflow.folder), old, new)
}

/// The answer, its reason and its example.
fn parts(compatibility: &Compatibility) -> (&'static str, Option<&str>, Option<&Json>) {
    match compatibility {
        Compatibility::Proven => ("yes", None, None),
        Compatibility::Broken { reason, example } => ("no", Some(reason), example.as_ref()),
        Compatibility::Undecided { reason } => ("unknown", Some(reason), None),
    }
}

impl Diff {
    fn to_json(&self) -> Json {
        let mut json = json!({
            "backward": null, "forward": null, "counterexamples": {}, "reasons": {},
            "checks_differ": self.checks_differ, "consumers": self.consumers,
        });
        for (direction, compatibility) in [("backward", &self.backward), ("forward", &self.forward)]
        {
            let (answer, reason, example) = parts(compatibility);
            json[direction] = answer.into();
            if let Some(reason) = reason {
                json["reasons"][direction] = reason.into();
            }
            if let Some(example) = example {
                json["counterexamples"][direction] = example.clone();
            }
        }
        json
    }

    fn print(&self, old: &Path, new: &Path) -> io::Result<()> {
        let (old, new) = (old.display(), new.display());
        for (direction, compatibility, from, to) in
            [("backward", &self.backward, &old, &new), ("forward", &self.forward, &new, &old)]
        {
            let (answer, reason, example) = parts(compatibility);
            ui::print(format_args!("{direction} (does every {from} value fit {to}?): {answer}"))?;
            if let Some(example) = example {
                ui::print(format_args!(
                    "  {to} rejects {}",
                    text::one_line(&example.to_string(), 400)
                ))?;
            }
            reason.map_or(Ok(()), |reason| ui::print(format_args!("  {reason}")))?;
        }
        if self.checks_differ {
            ui::print("their checks differ, and are not compared")?;
        }
        match self.consumers.as_deref() {
            None => ui::print(format_args!(
                "consumers: no workflow was found in which a job gives {old}; name one with --workflow"
            )),
            Some([]) => ui::print(format_args!(
                "consumers: none breaks if the jobs that give {old} move to {new}"
            )),
            Some(breakages) => {
                ui::print(format_args!(
                    "consumers: if the jobs that give {old} move to {new}, these break"
                ))?;
                breakages.iter().try_for_each(|Breakage { job, diagnostic: it }| {
                    let job = job.as_deref().unwrap_or("a prompt");
                    ui::print(format_args!("  {job} ({}:{}): {}", it.file, it.line, it.message))
                })
            }
        }
    }
}
