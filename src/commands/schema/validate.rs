use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_contract::{Schema, Violation, parse_reply};
use sekisho_protocol::Json;
use serde::Serialize;
use serde_json::json;

use super::shelf::{Place, Shelf, read_at_most, unreadable};
use crate::{error::Result, ui};

const MAX_VALUE_BYTES: usize = 64 << 20;

/// Hold JSON files against a schema and its checks; exits 1 if one fails
#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME@VERSION or a file. Without it, the registry itself is validated
    schema: Option<PathBuf>,
    /// The values; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
    /// Print a line of JSON for each file
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Finding {
    file: String,
    ok: bool,
    violations: Vec<Violation>,
    /// Checks are made only on a value that is well-formed.
    failed_checks: Vec<String>,
    undeclared_fields: Vec<String>,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let shelf = Shelf::beside(&self.place.workflow)?;
        let Some(name) = &self.schema else { return self.registry(&shelf) };
        let schema = shelf.find(name)?;
        let mut all_ok = true;
        for file in &self.files {
            let finding = examine(&schema, file)?;
            all_ok &= finding.ok;
            if self.json { ui::print_json([finding]) } else { print(&finding, &schema) }?;
        }
        Ok(if all_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn registry(&self, shelf: &Shelf) -> Result {
        let count = shelf.registry.iter().count();
        if self.json {
            let problems: Vec<_> = shelf.problems.iter().map(ToString::to_string).collect();
            ui::print_json([
                json!({ "ok": problems.is_empty(), "schemas": count, "problems": problems }),
            ])?;
        }
        shelf.insist_on_soundness()?;
        ui::say(format_args!("the registry is sound; schemas in it: {count}"));
        Ok(ExitCode::SUCCESS)
    }
}

fn examine(schema: &Schema, file: &Path) -> Result<Finding> {
    let bytes = match file.to_str() {
        Some("-") => read_at_most(io::stdin(), MAX_VALUE_BYTES),
        _ => File::open(file).and_then(|file| read_at_most(file, MAX_VALUE_BYTES)),
    };
    let mut finding = Finding { file: file.display().to_string(), ..Finding::default() };
    match parse_reply(&bytes.map_err(unreadable(file))?) {
        Ok(value) => {
            finding.violations = schema.validate(&value);
            finding.undeclared_fields = schema.undeclared_fields(&value);
            if finding.violations.is_empty() {
                finding.failed_checks = failed_checks(schema, value);
            }
        }
        Err(error) => finding
            .violations
            .push(Violation { path: String::new(), message: format!("is not JSON: {error}") }),
    }
    Ok(Finding { ok: finding.violations.is_empty() && finding.failed_checks.is_empty(), ..finding })
}

fn failed_checks(schema: &Schema, value: Json) -> Vec<String> {
    let roots = [("result", value.into())];
    schema.checks().iter().filter_map(|check| check.failure(&roots)).collect()
}

fn print(finding: &Finding, schema: &Schema) -> io::Result<()> {
    let verdict = match finding {
        _ if !finding.violations.is_empty() => "not well-formed",
        _ if schema.checks().is_empty() => "well-formed",
        Finding { ok: true, .. } => "well-formed, and passes its checks",
        Finding { ok: false, .. } => "well-formed, but fails its checks",
    };
    ui::print(format_args!("{}: {verdict}", finding.file))?;
    let undeclared = finding.undeclared_fields.iter().filter(|_| finding.violations.is_empty());
    let mut details = (finding.violations.iter().map(Violation::to_string))
        .chain(finding.failed_checks.iter().cloned())
        .chain(undeclared.map(|field| format!("`{field}` is allowed, but not declared")));
    details.try_for_each(|detail| ui::print(format_args!("  {detail}")))
}
