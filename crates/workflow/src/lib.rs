//! Turns a workflow file into a checked [`Plan`], with every diagnostic at once. It does no I/O of
//! its own, and takes time in proportion to the file.
//!
//! The stages are: `yaml` reads the text into the types of `syntax`, with `defaults` filled in;
//! `lower` makes each job of the plan from that job alone; `check` then links the jobs and checks
//! what passes between them. No stage stops at a mistake, and none repeats an earlier one's.
//! `nesting` takes each file through them, after the sub-workflows that it names.

mod check;
mod defaults;
mod diagnostic;
mod diagram;
mod draft;
mod graph;
mod lower;
mod nesting;
mod network;
mod pattern;
mod plan;
mod render;
mod schedule;
mod source;
mod suggest;
mod syntax;
mod units;
mod upgrade;
mod yaml;

use std::collections::BTreeMap;

use sekisho_protocol::ModelName;

pub use crate::{
    diagnostic::{Code, Diagnostic, Severity},
    diagram::{Edge, EdgeKind},
    nesting::USUAL_NAMES,
    network::{Network, NoHost},
    pattern::FilePattern,
    plan::*,
    schedule::Schedule,
    source::{MAX_FILE_BYTES, Sources},
    syntax::json_schema,
    upgrade::{Breakage, breakages},
};
use crate::{
    nesting::Loader,
    source::{Files, Span},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Replaces the model of every agent job.
    pub model: Option<ModelName>,
}

#[derive(Debug)]
pub struct Loaded {
    /// None if any diagnostic is an error.
    pub plan: Option<Plan>,
    /// In the order of the files.
    pub diagnostics: Vec<Diagnostic>,
    /// Every file that was read. As [`Sources`], they load to the same plan.
    pub definitions: BTreeMap<String, String>,
}

/// Loads the workflow in the file `entry`, which may be YAML or JSON.
pub fn load(entry: &str, sources: &dyn Sources, options: &Options) -> Loaded {
    load_edited(entry, sources, options, |_, _| {})
}

/// `edit` may change the plan before it is checked.
fn load_edited(
    entry: &str,
    sources: &dyn Sources,
    options: &Options,
    edit: impl FnOnce(&mut Plan, &[draft::Draft]),
) -> Loaded {
    let mut loader = Loader::new(Files::new(sources), options);
    let file = loader.files.open(entry);
    let file = file.map_err(|why| why.report(entry, Span::default(), &mut loader.problems));
    let plan = file.ok().and_then(|file| loader.outermost(file, edit));
    let Loader { files, problems, .. } = loader;
    let diagnostics = problems.locate(&files, entry);
    let is_sound = diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error);
    Loaded { plan: plan.filter(|_| is_sound), diagnostics, definitions: files.into_texts() }
}
