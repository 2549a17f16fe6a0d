use std::{io, process::ExitCode};

use sekisho_insight::{Counted, DriftGroup, DriftLine, DriftQuery, drift};

use crate::{
    commands::{check::workflow_name, open_store},
    error::Result,
    ui::{self, text},
};

/// Show how well replies have fitted each schema, by model and over time
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this schema, as NAME or NAME@VERSION
    schema: Option<String>,
    /// Only the runs of this workflow: its name, file or folder
    #[arg(long)]
    workflow: Option<String>,
    /// The span of time that a line covers
    #[arg(long, value_name = "PERIOD", default_value = "day", ignore_case = true)]
    by: Period,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Period {
    Day,
    Week,
    Month,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let by = match self.by {
            Period::Day => sekisho_insight::Period::Day,
            Period::Week => sekisho_insight::Period::Week,
            Period::Month => sekisho_insight::Period::Month,
        };
        let workflow = self.workflow.map(workflow_name);
        let query = DriftQuery { schema: self.schema, workflow, by };
        let lines = drift(&open_store()?, &query, None)?.lines;
        if self.json {
            ui::print_json(lines)?;
        } else if lines.is_empty() {
            ui::say("no run has a reply that was held against such a schema");
        } else {
            print(&lines)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(lines: &[DriftLine]) -> io::Result<()> {
    let rows = lines.iter().map(|line| {
        let DriftGroup { workflow, schema, schema_version, model, period } = &line.group;
        let share = |count: u64, rate: f64| format!("{count} ({:.0}%)", rate * 100.0);
        let violations = line.violations.iter().take(2).map(|Counted { what, count }| {
            format!(
                "{} ×{count}",
                text::joined([what.code.as_str(), &text::one_line(&what.path, 40)], " ")
            )
        });
        let undeclared = line
            .undeclared_fields
            .iter()
            .map(|Counted { what, count }| format!("{} ×{count}", what.path));
        [
            workflow.clone(),
            format!("{schema}@{schema_version}"),
            model.clone().unwrap_or_else(|| "-".to_owned()),
            period.clone(),
            line.replies.to_string(),
            share(line.rejected, line.rejection_rate),
            share(line.repairs, line.repair_rate),
            violations.collect::<Vec<_>>().join(", "),
            undeclared.collect::<Vec<_>>().join(", "),
        ]
    });
    ui::print_table(
        [
            "WORKFLOW",
            "SCHEMA",
            "MODEL",
            "WHEN",
            "REPLIES",
            "REJECTED",
            "REPAIRS",
            "COMMONEST",
            "UNDECLARED",
        ],
        rows,
    )
}
