use std::{fmt::Write, path::Path, process::ExitCode};

use sekisho_insight::{Cause, Contribution, Edit, Finding, Fix, History, Provenance, Why};
use sekisho_protocol::{FileRef, TaskName};

use super::{open_store, until_exit};
use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

/// Of the names in one line, and of the steps behind a file. `--json` has them all.
const MAX_NAMES: usize = 5;
const MAX_STEPS: usize = 200;
const LABEL_WIDTH: usize = 11;

/// Explain why a run or a job stopped, or where a published file came from
#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's id, the start of one, or `last`; or a file that a run published
    #[arg(value_name = "RUN|PATH")]
    subject: String,
    /// Only this job, or one of its items as `JOB[KEY]`
    job: Option<TaskName>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let store = open_store()?;
        let path = Path::new(&self.subject);
        let is_path = self.subject.contains(['/', '.']);
        match store.find(&self.subject) {
            Ok(id) => {
                let history = until_exit(History::load(&store, id)?);
                let why = sekisho_insight::why(&store, history, self.job.as_ref())?;
                self.print(&why, explanation)
            }
            Err(error) if !is_path && !path.exists() => Err(error.into()),
            Err(_) if self.job.is_some() => {
                Err(Failure::invalid("a job goes with a run, and not with a path"))
            }
            Err(_) => self.print(&sekisho_insight::why_path(&store, path)?, provenance),
        }
    }

    fn print<T: serde::Serialize>(&self, answer: &T, in_words: fn(&T) -> String) -> Result {
        if self.json {
            ui::print_json([answer])?;
        } else {
            ui::print(in_words(answer))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn explanation(why: &Why) -> String {
    let mut parts = vec![text::one_line(&why.summary, usize::MAX)];
    let leads = std::iter::once("first cause").chain(std::iter::repeat("also"));
    parts.extend(leads.zip(&why.causes).map(|(lead, it)| cause(lead, it)));
    parts.extend(why.handled.iter().map(|it| cause("handled", it)));
    if why.unexamined > 0 {
        let (count, id) = (why.unexamined, why.run);
        parts.push(format!("{count} more stopped too: ask about one with `sekisho why {id} JOB`"));
    }
    parts.join("\n\n")
}

fn cause(lead: &str, cause: &Cause) -> String {
    let task = cause.task.as_ref().map_or("the run".to_owned(), TaskName::to_string);
    let mut lines = format!("{lead}: {task}");
    let origin = cause.origin.map(|origin| format!(" ({origin})")).unwrap_or_default();
    labelled(&mut lines, "layer", &format!("{}: {}", cause.layer, cause.layer.meaning()));
    let label = if cause.origin.is_some() { "refusal" } else { "stop" };
    labelled(&mut lines, label, &format!("{}{origin}: {}", cause.code, cause.reason));
    for Finding { kind, text, send } in &cause.evidence {
        labelled(&mut lines, &kind.to_string(), text);
        if let Some(sent) = send {
            let command = format!("sekisho sends {} --show {}", sent.attempt.run, sent.position);
            labelled(&mut lines, "", &format!("to read it: {command}"));
        }
    }
    if !cause.alike.is_empty() {
        labelled(&mut lines, "likewise", &some_of(cause.alike.iter().map(TaskName::to_string)));
    }
    for consequence in &cause.consequences {
        labelled(&mut lines, "then", &format!("{} {}", consequence.task, consequence.text));
    }
    let leads = std::iter::once("fix").chain(std::iter::repeat("or"));
    for (lead, Fix { advice, edits, command }) in leads.zip(&cause.fixes) {
        labelled(&mut lines, lead, &text::one_line(advice, usize::MAX));
        for Edit { file, key, value } in edits {
            labelled(
                &mut lines,
                "  edit",
                &format!("{}: set {} to {value}", near(file), key.join(".")),
            );
        }
        command.iter().for_each(|command| labelled(&mut lines, "  run", command));
    }
    lines
}

/// Further lines are marked, so that nothing that a job wrote can pass for a line of ours.
fn labelled(lines: &mut String, label: &str, text: &str) {
    let mut own = text.lines();
    let _ = write!(lines, "\n  {label:LABEL_WIDTH$}{}", own.next().unwrap_or_default());
    own.for_each(|line| _ = write!(lines, "\n  {:>LABEL_WIDTH$}{line}", "| "));
}

/// From the current folder, if it is within it.
fn near(file: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    text::shell_word(Path::new(file).strip_prefix(here).unwrap_or(Path::new(file)).display())
}

fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().checked_sub(MAX_NAMES).filter(|&more| more > 0);
    let names = names.take(MAX_NAMES).chain(more.map(|more| format!("and {more} more")));
    names.collect::<Vec<_>>().join(", ")
}

fn provenance(it: &Provenance) -> String {
    let mut lines =
        format!("{} was made by {} in run {} of {}", it.path, it.made_by, it.run, it.workflow);
    let standing = match it.intact {
        Some(false) => "; the file has been CHANGED since it was published",
        _ => "",
    };
    labelled(
        &mut lines,
        "sha256",
        &format!("{}, {} bytes{standing}", it.file.sha256, it.file.size),
    );
    if it.spend != Default::default() {
        labelled(&mut lines, "spent", &text::spend(it.spend));
    }
    for input in &it.inputs {
        let value = input.value.as_ref().map(|value| text::one_line(&value.to_string(), 200));
        labelled(
            &mut lines,
            "input",
            &format!("{}: {}", input.name, value.unwrap_or_else(|| files(&input.files))),
        );
    }
    it.steps.iter().take(MAX_STEPS).for_each(|it| step(&mut lines, it));
    if it.steps.len() > MAX_STEPS {
        let _ = write!(
            lines,
            "\n\nand {} earlier steps, which --json lists",
            it.steps.len() - MAX_STEPS
        );
    }
    lines
}

fn step(lines: &mut String, step: &Contribution) {
    let notes = [
        Some(format!("run {}, {}", step.attempt.run, text::time(step.started_at))),
        (step.round > 1).then(|| format!("round {}", step.round)),
        step.model.clone(),
        step.fallback.as_ref().map(|job| format!("by its fallback {job}")),
        step.decided_by.as_ref().map(|person| format!("decided by {person}")),
        step.reused_from.map(|run| format!("reused from run {run}")),
        step.refused.as_ref().map(|code| format!("refused: {code}")),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    let _ = write!(lines, "\n\n{} ({})", step.task, text::one_line(&notes.join("; "), usize::MAX));
    for (label, list) in [("given", &step.given), ("left", &step.left)] {
        if !list.is_empty() {
            labelled(lines, label, &files(list));
        }
    }
    if let Some(last) = step.sends.last() {
        let spend = text::spend(step.sends.iter().map(|sent| sent.send.spend()).sum());
        let sends = some_of(
            step.sends.iter().map(|sent| format!("#{} to {}", sent.position, sent.send.model)),
        );
        labelled(lines, "sends", &text::joined([&*sends, &spend], "; "));
        labelled(
            lines,
            "",
            &format!(
                "to read the last: sekisho sends {} --show {}",
                last.attempt.run, last.position
            ),
        );
    }
}

fn files(files: &[FileRef]) -> String {
    some_of(files.iter().map(|file| format!("{} ({:.12})", file.name, file.sha256)))
}
