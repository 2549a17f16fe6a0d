use std::process::ExitCode;

use jiff::{Span, Timestamp, ZonedDateTime, civil, tz::TimeZone};
use sekisho_insight::{RunList, RunQuery};
use sekisho_protocol::{RunStatus, Spend};
use serde::{Deserialize, de::IntoDeserializer};

use super::{check::workflow_name, open_store};
use crate::{
    error::Result,
    ui::{self, text},
};

/// List runs, newest first, with what they spent
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only the runs of this workflow: its name, file or folder
    #[arg(long)]
    workflow: Option<String>,
    /// Only those that stand like this, such as `failed,over_budget`
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<RunStatus>,
    /// Only those started since then: `12h` or `7d` ago, `2027-01-31`, or `2027-01-31T09:00`
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only those started before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only those that were started with this `--key`
    #[arg(long)]
    key: Option<String>,
    /// List only this many. The totals are still of them all
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print what each workflow's runs spent, in place of the runs
    #[arg(long, conflicts_with = "limit")]
    totals: bool,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let Self { workflow, status, since, until, key, limit, totals, json } = self;
        let is_narrowed = !status.is_empty()
            || workflow.as_ref().or(key.as_ref()).is_some()
            || since.or(until).is_some();
        let workflow = workflow.map(workflow_name);
        let query = RunQuery { workflow, status, since, until, key, offset: 0, limit };
        let list = sekisho_insight::runs(&open_store()?, &query)?;
        match (json, totals) {
            (true, true) => ui::print_json(list.workflows)?,
            (true, false) => ui::print_json(list.runs)?,
            _ if list.total == 0 && is_narrowed => ui::say("no run meets those conditions"),
            _ if list.total == 0 => {
                ui::say("there are no runs: start one with `sekisho run WORKFLOW`")
            }
            _ => print(list, totals)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(list: RunList, totals: bool) -> std::io::Result<()> {
    if totals {
        let rows = list
            .workflows
            .into_iter()
            .map(|it| [it.workflow, it.runs.to_string(), text::spend(it.spend)]);
        ui::print_table(["WORKFLOW", "RUNS", "SPENT"], rows)?;
    } else {
        let rows = list.runs.into_iter().map(|run| {
            [
                run.run.to_string(),
                run.workflow,
                run.status.to_string(),
                text::time(run.started_at),
                text::spend(Spend { cost: run.cost, tokens: run.tokens }),
                run.key.unwrap_or_default(),
            ]
        });
        ui::print_table(["RUN", "WORKFLOW", "STATUS", "STARTED", "SPENT", "KEY"], rows)?;
    }
    let count = format!("\n{} in all", text::counted(list.total, "run"));
    ui::print(text::joined([&*count, &text::spend(list.spend)], ": "))
}

fn status(name: &str) -> std::result::Result<RunStatus, serde::de::value::Error> {
    RunStatus::deserialize(name.trim().to_ascii_lowercase().replace('-', "_").into_deserializer())
}

/// A time without an offset is local, as are the times that are printed.
fn moment(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let text = text.trim();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let moment = text.parse().ok().or_else(|| Some(local().or_else(ago)?.timestamp()));
    moment.ok_or("write a time ago, such as `12h` or `7d`, or a date, such as `2027-01-31`")
}
