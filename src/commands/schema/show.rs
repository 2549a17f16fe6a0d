use std::{path::PathBuf, process::ExitCode};

use sekisho_protocol::Json;

use super::{
    published,
    shelf::{Place, Shelf},
};
use crate::{
    error::Result,
    ui::{self, text},
};

/// Print a schema as a model is given it, with all that it refers to
#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME@VERSION, such as `summary@1` or `sekisho.envelope@1`, or a file
    #[arg(required_unless_present_any = ["messages", "workflow_syntax"])]
    schema: Option<PathBuf>,
    /// Print the schemas of all Sekisho's own messages, by name
    #[arg(long, conflicts_with = "schema")]
    messages: bool,
    /// Print the schema of workflow files, for an editor
    #[arg(long, conflicts_with_all = ["schema", "messages"])]
    workflow_syntax: bool,
    #[command(flatten)]
    place: Place,
    /// Print it on one line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let json = match &self.schema {
            Some(name) => Shelf::beside(&self.place.workflow)?.find(name)?.json().clone(),
            None if self.messages => Json::from_iter(published::all()),
            None => sekisho_workflow::json_schema(),
        };
        if self.json {
            ui::print_json([json])
        } else {
            ui::print(text::inert_json(&format!("{json:#}")))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
