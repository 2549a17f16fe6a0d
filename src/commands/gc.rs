use std::process::ExitCode;

use indicatif::HumanBytes;
use jiff::{Span, ZonedDateTime};

use super::open_store;
use crate::{
    error::{Failure, Result},
    ui::{self, text::counted},
};

/// Remove old finished runs from the state folder, with their logs and stored files
///
/// It never touches a run that can be resumed, `state`, `once` records or what was published.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only runs that finished longer ago than this
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    older_than: Span,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let before =
            ZonedDateTime::now().checked_sub(self.older_than.abs()).map_err(Failure::invalid)?;
        let collected = open_store()?.gc(before.timestamp(), self.dry_run)?;
        if self.json {
            ui::print_json([&collected])?;
        } else {
            collected.runs.iter().try_for_each(ui::print)?;
        }
        let verb = if self.dry_run { "would remove" } else { "removed" };
        ui::say(format_args!(
            "{verb} {} and {}, {}",
            counted(collected.runs.len(), "run"),
            counted(collected.files, "stored file"),
            HumanBytes(collected.bytes)
        ));
        Ok(ExitCode::SUCCESS)
    }
}
