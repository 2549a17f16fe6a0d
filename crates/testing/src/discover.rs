//! Finds test files, and the workflows that they are of.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::{Suite, suite::folder_of};

/// What tools fill, besides hidden folders.
const PASSED_OVER: [&str; 4] = ["node_modules", "out", "target", "venv"];

#[derive(Default)]
pub struct Found {
    pub suites: Vec<Suite>,
    /// The workflows that no test file is of.
    pub untested: Vec<PathBuf>,
    /// Each names its file.
    pub problems: Vec<String>,
}

/// `path` is a test file, a workflow file, or a folder with any number of workflows under it.
pub fn discover(path: &Path) -> Found {
    let mut found = Found::default();
    if path.is_dir() {
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || PASSED_OVER.contains(&&*name))
        };
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            match entry.map(DirEntry::into_path) {
                Ok(file) if yaml_stem(&file) == Some("workflow") => found.untested.push(file),
                Ok(file) if test_stem(&file).is_some() && is_in_tests(&file) => {
                    found.read(&file, None)
                }
                Ok(_) => {}
                Err(error) => found.problems.push(error.to_string()),
            }
        }
    } else if !path.exists() {
        let wanted = "name a workflow, a test file or a folder";
        found.problems.push(format!("there is nothing at {}: {wanted}", path.display()));
    } else if test_stem(path).is_some() {
        found.read(path, None);
    } else {
        let files = files_in(&folder_of(path).join("tests"));
        let tests = files.iter().filter(|file| test_stem(file).is_some());
        tests.for_each(|file| found.read(file, Some(path)));
        found.suites.retain(|suite| identity(&suite.workflow) == identity(path));
        found.untested.push(path.to_owned());
    }
    let tested: HashSet<_> = found.suites.iter().map(|suite| identity(&suite.workflow)).collect();
    found.untested.retain(|workflow| !tested.contains(&identity(workflow)));
    found
}

impl Found {
    /// Each once, with or without tests.
    pub fn workflows(&self) -> BTreeSet<&PathBuf> {
        self.suites.iter().map(|suite| &suite.workflow).chain(&self.untested).collect()
    }

    /// A dry run of each workflow, in place of its cases. `inputs` are as on the command line.
    pub fn dry_runs(&self, inputs: &[(String, String)]) -> Self {
        let dry_run = |workflow: &PathBuf| {
            let tests = self.suites.iter().find(|suite| suite.workflow == *workflow);
            Suite::dry_run(workflow.clone(), tests, inputs.to_vec())
        };
        Self { suites: self.workflows().into_iter().map(dry_run).collect(), ..Self::default() }
    }

    fn read(&mut self, file: &Path, named: Option<&Path>) {
        match Suite::read(file, named) {
            Ok(suite) => self.suites.push(suite),
            Err(why) => self.problems.push(format!("{}: {why}", file.display())),
        }
    }
}

/// In `folder`: the YAML file of the test's own name, else workflow.yaml, else the only one.
pub(crate) fn workflow_of(test: &Path, folder: &Path) -> Option<PathBuf> {
    let mut files = files_in(folder);
    files.retain(|file| yaml_stem(file).is_some() && test_stem(file).is_none());
    let called = |stem| files.iter().find(|file| yaml_stem(file) == Some(stem));
    let only = || files.first().filter(|_| files.len() == 1);
    test_stem(test).and_then(called).or_else(|| called("workflow")).or_else(only).cloned()
}

/// The same for every way of naming a workflow.
fn identity(workflow: &Path) -> Option<PathBuf> {
    let inside = workflow.is_dir().then(|| workflow_of(Path::new(""), workflow)).flatten();
    inside.as_deref().unwrap_or(workflow).canonicalize().ok()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).collect();
    files.sort();
    files
}

fn is_in_tests(file: &Path) -> bool {
    folder_of(file).canonicalize().is_ok_and(|folder| folder.ends_with("tests"))
}

fn test_stem(file: &Path) -> Option<&str> {
    let (stem, kind) = yaml_stem(file)?.rsplit_once('.')?;
    kind.eq_ignore_ascii_case("test").then_some(stem)
}

fn yaml_stem(file: &Path) -> Option<&str> {
    let (stem, extension) = file.file_name()?.to_str()?.rsplit_once('.')?;
    ["yaml", "yml"].iter().any(|it| extension.eq_ignore_ascii_case(it)).then_some(stem)
}
