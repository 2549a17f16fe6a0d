//! Reads a workflow from its folder, or from what a run stored of it.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use sekisho_protocol::{ModelName, RunStart, Value};
use sekisho_workflow::{Loaded, MAX_FILE_BYTES, Options, Plan, Sources, USUAL_NAMES};
use walkdir::WalkDir;

use crate::Error;

pub struct Workflow {
    /// Absolute.
    pub folder: PathBuf,
    /// The folder as the user wrote it, for diagnostics.
    pub shown_folder: String,
    pub entry: String,
    /// What replaced the model of every agent job.
    pub model: Option<ModelName>,
    pub loaded: Loaded,
}

impl Workflow {
    /// `path` is a workflow file or its folder. Mistakes in the files are in `loaded`.
    pub fn read(path: &Path, model: Option<ModelName>) -> Result<Self, Error> {
        let file = match path.is_dir() {
            true => USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists()),
            false => Some(path.to_owned()).filter(|file| file.exists()),
        };
        let file = file.ok_or_else(|| {
            let wanted =
                "name a YAML file, or a folder with a workflow.yaml; `sekisho init` writes one";
            Error::Invalid(format!("there is no workflow at {}: {wanted}", path.display()))
        })?;
        let shown_folder = file.parent().unwrap_or(Path::new(""));
        let folder = Path::new(".").join(shown_folder).canonicalize();
        let folder = folder
            .map_err(|cause| Error::Invalid(format!("cannot open {}: {cause}", file.display())))?;
        let entry = utf8(Path::new(file.file_name().unwrap_or_default()))?;
        let loaded =
            sekisho_workflow::load(&entry, &Folder(&folder), &Options { model: model.clone() });
        Ok(Self { shown_folder: shown_folder.display().to_string(), folder, entry, model, loaded })
    }

    /// A workflow that exists only as `text`, as if it were the file `entry` in `folder`.
    pub fn from_text(folder: PathBuf, entry: &str, text: String) -> Self {
        let sources = std::collections::BTreeMap::from([(entry.to_owned(), text)]);
        let loaded = sekisho_workflow::load(entry, &sources, &Options::default());
        Self { folder, shown_folder: String::new(), entry: entry.to_owned(), model: None, loaded }
    }
}

/// The plan that a run started with.
pub fn stored_plan(start: &RunStart) -> Result<Arc<Plan>, Error> {
    let options = Options { model: start.model.as_ref().and_then(|model| model.parse().ok()) };
    let mut loaded = sekisho_workflow::load(&start.entry, &start.definitions, &options);
    let mut plan = loaded.plan.take().ok_or_else(|| {
        let problems = loaded.render(&start.folder, false);
        Error::Invalid(format!(
            "the run's workflow no longer passes `check`: mend it and `rerun`\n{problems}"
        ))
    })?;
    bind_hosts(&mut plan, &start.inputs)?;
    Ok(Arc::new(plan))
}

pub(crate) fn bind_hosts(plan: &mut Plan, inputs: &IndexMap<String, Value>) -> Result<(), Error> {
    plan.bind_hosts(Value::map(inputs.clone())).map_err(|error| Error::Invalid(error.to_string()))
}

/// Paths are recorded in JSON, so they must be text.
pub(crate) fn utf8(path: &Path) -> Result<String, Error> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| {
        Error::Invalid(format!("the name of {} is not UTF-8: rename it", path.display()))
    })
}

/// A workflow's folder on disk.
pub struct Folder<'a>(pub &'a Path);

impl Sources for Folder<'_> {
    fn read(&self, relative: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.0.join(relative))?
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let (top, mut files) = (self.0.join(folder), Vec::new());
        if !top.is_dir() {
            return Ok(files);
        }
        for entry in WalkDir::new(top).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            if let (true, Ok(path)) =
                (entry.file_type().is_file(), entry.path().strip_prefix(self.0))
            {
                files.push(path.to_string_lossy().into_owned());
            }
        }
        Ok(files)
    }
}
