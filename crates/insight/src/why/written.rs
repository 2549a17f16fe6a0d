//! Finds where a job's settings are written, so that a fix edits the one that applies.
//!
//! A plan will not do for this: it has merged a job with its `defaults`, and with the budgets of
//! the workflows around it.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use sekisho_protocol::{Json, RunStart};
use sekisho_workflow::USUAL_NAMES;

use super::{Edit, denial::normal};

/// The files that a run started with, each read when it is first needed.
pub(super) struct Files<'a> {
    start: &'a RunStart,
    parsed: BTreeMap<&'a str, OnceCell<Json>>,
}

/// One job, or the run as a whole.
pub(super) struct Written<'a> {
    /// The outermost workflow first, and the job's own last.
    files: Vec<(PathBuf, &'a Json)>,
    name: &'a str,
}

/// A key of a file, with its value there.
pub(super) struct Setting<'a> {
    file: &'a Path,
    key: Vec<String>,
    pub(super) value: &'a Json,
}

impl<'a> Files<'a> {
    pub(super) fn new(start: &'a RunStart) -> Self {
        let parsed = start.definitions.keys().map(|path| (&**path, OnceCell::new())).collect();
        Self { start, parsed }
    }

    /// `path` is the job as the files name it: `fix/review`.
    pub(super) fn job<'s>(&'s self, path: &'s str) -> Written<'s> {
        let mut steps = path.split('/');
        let name = steps.next_back().unwrap_or_default();
        let mut file = PathBuf::from(&self.start.entry);
        let mut files = Vec::new();
        loop {
            let document = self.document(&file).unwrap_or(&Json::Null);
            files.push((normal(&Path::new(&self.start.folder).join(&file)), document));
            let Some(outer) = steps.next() else { return Written { files, name } };
            let named = document["jobs"][outer]["workflow"].as_str().unwrap_or_default();
            let named = normal(&file.with_file_name(named));
            let mut in_folder = USUAL_NAMES.iter().map(|name| named.join(name));
            file = in_folder.find(|file| self.document(file).is_some()).unwrap_or(named);
        }
    }

    fn document(&self, file: &Path) -> Option<&Json> {
        let (path, parsed) = self.parsed.get_key_value(file.to_str()?)?;
        // It passed `check` when the run started.
        let parse =
            || sekisho_contract::parse_yaml(&self.start.definitions[*path]).unwrap_or_default();
        Some(parsed.get_or_init(parse))
    }
}

impl Written<'_> {
    /// The key on the job itself, whether or not it is there.
    pub(super) fn own(&self, key: &[&str]) -> Setting<'_> {
        self.at(self.files.len() - 1, &[&["jobs", self.name], key].concat())
    }

    /// The value that the job has, from its own key or from `defaults`.
    pub(super) fn value(&self, key: &[&str]) -> &Json {
        self.applying(key).value
    }

    /// The job's own key, unless it takes its value from `defaults`.
    fn applying(&self, key: &[&str]) -> Setting<'_> {
        let own = self.own(key);
        let default = self.at(self.files.len() - 1, &[&["defaults"], key].concat());
        if own.value.is_null() && !default.value.is_null() { default } else { own }
    }

    /// Each place that sets this key of a budget that holds for the job, the outermost first.
    pub(super) fn budgets(&self, key: &[&str]) -> Vec<Setting<'_>> {
        let key = [&["budget"], key].concat();
        let workflows = (0..self.files.len()).map(|file| self.at(file, &key));
        workflows.chain([self.applying(&key)]).filter(|it| !it.value.is_null()).collect()
    }

    /// The key at the top of the outermost workflow.
    pub(super) fn of_run(&self, key: &[&str]) -> Setting<'_> {
        self.at(0, key)
    }

    pub(super) fn workdir(&self) -> PathBuf {
        let (file, _) = &self.files[self.files.len() - 1];
        normal(&file.with_file_name(self.value(&["workdir"]).as_str().unwrap_or(".")))
    }

    /// Gives the job a list of its own, with one more entry than the list that it has.
    pub(super) fn extended(&self, key: &str, entry: &str) -> Edit {
        self.own(&[key]).set(with_entry(self.value(&[key]), entry))
    }

    fn at(&self, file: usize, key: &[&str]) -> Setting<'_> {
        let (file, document) = &self.files[file];
        let value = key.iter().fold(*document, |value, step| &value[step]);
        Setting { file, key: key.iter().map(|&step| step.to_owned()).collect(), value }
    }
}

impl Setting<'_> {
    pub(super) fn set(&self, value: impl Into<Json>) -> Edit {
        Edit { file: self.file.display().to_string(), key: self.key.clone(), value: value.into() }
    }

    pub(super) fn is_of_job(&self) -> bool {
        self.key[0] != "budget"
    }
}

/// `list` may be absent, or one entry written without brackets.
pub(super) fn with_entry(list: &Json, entry: &str) -> Json {
    let mut entries = match list {
        Json::Null => Vec::new(),
        Json::Array(entries) => entries.clone(),
        one => vec![one.clone()],
    };
    entries.push(entry.into());
    entries.into()
}
