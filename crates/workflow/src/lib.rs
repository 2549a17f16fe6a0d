//! Turns a workflow file into a checked [`Plan`], with every diagnostic at once. It does no I/O of
//! its own, and takes time in proportion to the file.
//!
//! The stages are: `yaml` reads the text into the types of `syntax`, with `defaults` filled in;
//! `lower` makes each job of the plan from that job alone; `check` then links the jobs and checks
//! what passes between them. No stage stops at a mistake, and none repeats an earlier one's.

mod check;
mod defaults;
mod diagnostic;
mod diagram;
mod draft;
mod graph;
mod lower;
mod plan;
mod render;
mod source;
mod suggest;
mod syntax;
mod units;
mod upgrade;
mod yaml;

use std::{collections::BTreeMap, path::Path};

use sekisho_protocol::ModelName;

use crate::{
    diagnostic::Problems,
    source::{Files, Span},
};
pub use crate::{
    diagnostic::{Code, Diagnostic, Severity},
    diagram::{Edge, EdgeKind},
    plan::*,
    source::{MAX_FILE_BYTES, Sources},
    syntax::json_schema,
    upgrade::{Breakage, breakages},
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
    let (mut files, mut problems) = (Files::new(sources), Problems::default());
    let plan = read(entry, &mut files, &mut problems).map(|workflow| {
        let stem = Path::new(entry).file_stem().unwrap_or_default().to_string_lossy();
        let blank = syntax::Job::default();
        let (mut plan, drafts) =
            lower::lower(&workflow, &blank, &stem, options, &mut files, &mut problems);
        edit(&mut plan, &drafts);
        check::check(&workflow, &mut plan, &drafts, &files, &mut problems);
        plan
    });
    let diagnostics = problems.locate(&files, entry);
    let is_sound = diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error);
    Loaded { plan: plan.filter(|_| is_sound), diagnostics, definitions: files.into_texts() }
}

fn read(entry: &str, files: &mut Files, problems: &mut Problems) -> Option<syntax::Workflow> {
    let file =
        files.open(entry).map_err(|why| why.report(entry, Span::default(), problems)).ok()?;
    if let Some(escaped) = yaml::escape_json(files.text(file)) {
        files.replace(file, escaped);
    }
    let mut root = yaml::parse(files.text(file), problems)?;
    if let Some(entries) = root.entries_mut() {
        yaml::keep_known_keys(entries, &syntax::WORKFLOW_KEYS, problems);
        defaults::apply(entries, files, problems).then_some(())?;
    }
    yaml::decode(&root, problems)
}
