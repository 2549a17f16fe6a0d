use std::path::PathBuf;

use sekisho_protocol::ModelName;
use sekisho_runner::NewRun;

use super::{check::checked, open_store, sitting::Sitting};
use crate::error::Result;

/// Run a workflow, and publish what it makes
#[derive(clap::Args)]
pub(super) struct Args {
    /// A workflow file, or a folder with a workflow.yaml
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// Set an input; repeat it to give a `files` input several files, folders or globs
    #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = name_and_value)]
    inputs: Vec<(String, String)>,
    /// Where to publish
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// If a run of this workflow has this key, return or resume it instead
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Use this model for every agent job
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,
    #[command(flatten)]
    sitting: Sitting,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let workflow = checked(&self.workflow, self.model)?;
        let new =
            NewRun { workflow, inputs: self.inputs, out: self.out, key: self.key, exec: false };
        self.sitting.hold(&mut open_store()?, |runner| runner.run(new))
    }
}

pub(super) fn name_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
