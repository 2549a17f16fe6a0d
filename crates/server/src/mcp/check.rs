//! `check`. A diagnostic quotes its file, so a client may check only what it may as well read.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use sekisho_protocol::Json;
use sekisho_runner::Folder;
use sekisho_workflow::{Loaded, Options, Sources, USUAL_NAMES};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Context;
use crate::{Code, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Check {
    /// A name from `workflows`, or the path of a YAML file or its folder, within the server's
    /// working folder.
    workflow: Option<String>,
    /// YAML to check instead, which refers to no other file.
    text: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Checked {
    /// It has no error, though it may have warnings.
    ok: bool,
    /// Each has `severity`, `code`, `file`, `line`, `column`, `message` and `fix`.
    diagnostics: Vec<Json>,
    /// The kind of each job.
    jobs: IndexMap<String, &'static str>,
}

pub(super) async fn check(context: Arc<Context>, check: Check) -> Result<Checked> {
    let service = context.service.clone();
    let work = move |_: &_| {
        let Loaded { plan, diagnostics, .. } = load(&context, check)?;
        let jobs = plan.iter().flat_map(|plan| &plan.jobs);
        Ok(Checked {
            ok: plan.is_some(),
            diagnostics: diagnostics.iter().map(|diagnostic| json!(diagnostic)).collect(),
            jobs: jobs.map(|job| (job.name.clone(), job.kind.name())).collect(),
        })
    };
    service.read(work).await
}

fn load(context: &Context, Check { workflow, text }: Check) -> Result<Loaded> {
    let options = Options::default();
    let name = match (workflow, text) {
        (Some(name), None) => name,
        (None, Some(text)) => {
            let sources = std::collections::BTreeMap::from([(USUAL_NAMES[0].to_owned(), text)]);
            return Ok(sekisho_workflow::load(USUAL_NAMES[0], &sources, &options));
        }
        _ => return Err(Code::Malformed.because("give either `workflow` or `text`")),
    };
    let mut roots: Vec<_> = context.config.root.iter().cloned().collect();
    let file = match context.service.file_of(&name) {
        Ok(file) => {
            roots.extend(file.parent().map(Path::to_owned));
            Some(file.to_owned())
        }
        Err(_) => roots.first().and_then(|root| workflow_file(root, &name)),
    };
    let parts = file.as_ref().and_then(|it| it.parent().zip(it.file_name()?.to_str()));
    let (folder, entry) = parts.ok_or_else(|| {
        let place = match &context.config.root {
            Some(root) => format!("in {}", root.display()),
            None => "that this server may read, since it has no `--root`".to_owned(),
        };
        Code::NotFound.because(format!("there is no workflow `{name}` {place}: pass its `text`"))
    })?;
    Ok(sekisho_workflow::load(entry, &Confined { folder: Folder(folder), roots }, &options))
}

fn workflow_file(root: &Path, name: &str) -> Option<PathBuf> {
    let is_yaml = |file: &PathBuf| {
        let extension = file.extension().unwrap_or_default();
        ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml))
    };
    let path = root.join(name);
    let candidates = USUAL_NAMES.iter().map(|usual| path.join(usual)).chain([path.clone()]);
    candidates.filter(is_yaml).find(|file| may_read(root, file))
}

/// Wherever links lead, it is a file below `root` with no hidden name on the way.
fn may_read(root: &Path, file: &Path) -> bool {
    let is_plain = |rest: &Path| rest.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."));
    file.canonicalize().is_ok_and(|it| it.strip_prefix(root).is_ok_and(is_plain) && it.is_file())
}

struct Confined<'a> {
    folder: Folder<'a>,
    roots: Vec<PathBuf>,
}

impl Confined<'_> {
    fn admits(&self, relative: &str) -> bool {
        self.roots.iter().any(|root| may_read(root, &self.folder.0.join(relative)))
    }
}

impl Sources for Confined<'_> {
    /// Whether a file exists elsewhere is not the client's to learn.
    fn read(&self, relative: &str) -> io::Result<Vec<u8>> {
        if self.admits(relative) {
            return self.folder.read(relative);
        }
        Err(io::Error::new(io::ErrorKind::NotFound, "it is missing, hidden or outside the root"))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self.folder.list(folder)?.into_iter().filter(|file| self.admits(file)).collect())
    }
}
