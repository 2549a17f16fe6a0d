use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_runner::Options;
use sekisho_testing::{CaseReport, Found, Trial, discover, junit, never_reached};
use serde_json::json;

use super::{
    check::checked,
    run::name_and_value,
    sitting::{SandboxChoice, cancel_on_signal},
};
use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

/// Run a workflow's test cases, with no key and no network
#[derive(clap::Args)]
pub(super) struct Args {
    /// A workflow, a test file, or a folder with workflows under it
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// Run only the cases that have this in their name
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// Instead of its cases, run each workflow once with mocks generated from its schemas
    #[arg(long, conflicts_with = "case")]
    dry_run: bool,
    /// Set an input for the dry run
    #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = name_and_value)]
    #[arg(requires = "dry_run")]
    inputs: Vec<(String, String)>,
    /// Also write the report to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Keep each case's state folder, to look into
    #[arg(long)]
    keep: bool,
    /// Keep each case's state where SEKISHO_JOURNAL and SEKISHO_BLOBS point, apart from real runs
    #[arg(long, conflicts_with = "keep")]
    shared_store: bool,
    #[command(flatten)]
    sandbox: SandboxChoice,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        if let Some(path) = &self.junit {
            remove_earlier_report(path).map_err(|error| {
                Failure::Failed(format!("cannot remove {}: {error}", path.display()))
            })?;
        }
        let Found { suites, untested, .. } = self.find()?;
        let (sandbox, cancel) = (self.sandbox.level(), cancel_on_signal()?);
        let trial = Trial {
            options: Options { sandbox, cancel, ..Options::default() },
            keep: self.keep,
            shared_store: self.shared_store,
        };
        let mut reports = Vec::new();
        for suite in &suites {
            self.print(suite.file.as_ref().unwrap_or(&suite.workflow).display())?;
            for case in &suite.cases {
                let report = trial.run(suite, case)?;
                self.print(account(&report))?;
                reports.push(report);
            }
        }

        if let Some(path) = &self.junit {
            write(path, &junit(&reports)).map_err(|error| {
                Failure::Failed(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        for (workflow, jobs) in never_reached(&reports) {
            self.print(format_args!("no case of {workflow} reached {}", jobs.join(", ")))?;
        }
        let failed = reports.iter().filter(|report| !report.passed).count();
        let passed = reports.len() - failed;
        let untested: Vec<_> = untested.iter().map(|path| path.display().to_string()).collect();
        untested.iter().try_for_each(|path| self.print(format_args!("{path} has no tests")))?;
        if self.json {
            let report = json!({
                "ok": failed == 0,
                "passed": passed,
                "failed": failed,
                "untested": untested,
                "cases": reports,
            });
            ui::unless_closed(ui::print_json([report]))?;
        }
        let levels: BTreeSet<_> = reports.iter().filter_map(|it| it.sandbox.as_deref()).collect();
        let lesser = levels.into_iter().filter(|level| *level != "full");
        let lesser: String = lesser.map(|level| format!(" (sandbox: {level})")).collect();
        ui::say(format_args!("{} passed, {failed} failed{lesser}", text::counted(passed, "case")));
        Ok(ExitCode::from(u8::from(failed > 0)))
    }

    /// Nothing runs unless every file is sound.
    fn find(&self) -> Result<Found> {
        let mut found = discover(&self.workflow);
        if !found.problems.is_empty() {
            return Err(Failure::invalid(found.problems.join("\n")));
        }
        let workflows = found.workflows();
        // Each shows its own diagnostics, so none is passed over.
        let mistakes = Vec::from_iter(workflows.iter().filter_map(|it| checked(it, None).err()));
        if let Some(mistake) = mistakes.into_iter().next() {
            return Err(mistake);
        }
        if self.dry_run {
            found = found.dry_runs(&self.inputs);
        }
        if found.suites.is_empty() {
            let path = text::shell_word(self.workflow.display());
            return Err(Failure::invalid(match found.untested.is_empty() {
                true => format!("there is no workflow.yaml under {path}"),
                false => format!(
                    "{path} has no tests: write cases in tests/NAME.test.yaml beside the workflow, \
                     or try `sekisho test {path} --dry-run`"
                ),
            }));
        }
        if let Some(wanted) = &self.case {
            found.suites.retain_mut(|suite| {
                suite
                    .cases
                    .retain(|case| case.name.to_lowercase().contains(&wanted.to_lowercase()));
                !suite.cases.is_empty()
            });
            if found.suites.is_empty() {
                return Err(Failure::invalid(format_args!("no case has `{wanted}` in its name")));
            }
        }
        Ok(found)
    }

    /// Beside JSON, the report in words is progress.
    fn print(&self, text: impl std::fmt::Display) -> std::io::Result<()> {
        if self.json {
            ui::say(text);
            return Ok(());
        }
        ui::unless_closed(ui::print(text))
    }
}

fn account(report: &CaseReport) -> String {
    let verdict = if report.passed { "ok  " } else { "FAIL" };
    let mut lines = vec![format!("  {verdict} {} ({:.1}s)", report.name, report.seconds)];
    for failure in &report.failures {
        let (heading, rest) = failure.split_once('\n').unwrap_or((failure, ""));
        lines.extend([text::indented(heading, 7), text::indented(rest, 9)]);
    }
    lines.push(text::indented(&report.proof().join("\n"), 7));
    let look =
        |state| format!("       next: SEKISHO_STATE={} sekisho show last", text::shell_word(state));
    lines.extend(report.kept.as_ref().map(look));
    text::joined(lines.iter().map(String::as_str), "\n")
}

/// Left in place, it would speak for a test that never gets as far as its own report.
fn remove_earlier_report(path: &Path) -> std::io::Result<()> {
    let is_report =
        path.is_file() && fs::read_to_string(path).is_ok_and(|text| text.contains("<testsuites "));
    if is_report { fs::remove_file(path) } else { Ok(()) }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
