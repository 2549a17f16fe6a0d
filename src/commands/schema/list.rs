use std::process::ExitCode;

use sekisho_contract::{Grade, Pin};
use serde::Serialize;

use super::shelf::PlaceOrPath;
use crate::{error::Result, ui};

/// List the registry's schemas, with their levels and pins
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    place: PlaceOrPath,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    version: u32,
    file: &'a str,
    pin: Pin,
    checks: usize,
    #[serde(flatten)]
    grade: Grade,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let shelf = self.place.open()?;
        let registry = &shelf.registry;
        let lines = registry.iter().map(|(id, schema)| Line {
            name: &id.name,
            version: id.version,
            file: registry.file(id).unwrap_or_default(),
            pin: registry.pin(id),
            checks: schema.checks().len(),
            grade: schema.grade(),
        });
        if self.json {
            ui::print_json(lines)?;
        } else if registry.iter().next().is_some() {
            ui::print_table(["SCHEMA", "PIN", "LEVEL", "NO HIGHER BECAUSE"], lines.map(row))?;
        } else if shelf.problems.is_empty() {
            ui::say("there are no schemas: put one at schemas/NAME/1.json, beside the workflow");
        }
        for stray in registry.strays() {
            ui::say(format_args!(
                "{stray} is not in the registry, whose files are schemas/NAME/VERSION.json"
            ));
        }
        shelf.insist_on_soundness()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(Line { name, version, pin, grade, .. }: Line) -> [String; 4] {
    let shortfall = grade.shortfall.map(|shortfall| shortfall.to_string()).unwrap_or_default();
    [format!("{name}@{version}"), pin.to_string(), grade.level.to_string(), shortfall]
}
