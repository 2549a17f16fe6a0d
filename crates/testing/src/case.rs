//! One test case.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use sekisho_contract::Expr;
use sekisho_engine::Choice;
use sekisho_protocol::{Json, TaskName};

use crate::mock::Mock;

#[derive(Clone, Default)]
pub struct Case {
    pub name: String,
    pub(crate) places: Places,
    pub(crate) inputs: IndexMap<String, Json>,
    pub(crate) is_dry_run: bool,
    /// A dry run's, as on the command line.
    pub(crate) typed_inputs: Vec<(String, String)>,
    pub(crate) state: IndexMap<String, Json>,
    pub(crate) date: Option<String>,
    pub(crate) mocks: ByTask<Mock>,
    pub(crate) answers: ByTask<Choice>,
    pub(crate) replay: Option<PathBuf>,
    pub(crate) generate: bool,
    pub(crate) expect: Vec<Expr>,
}

/// Where a test file's relative paths start.
#[derive(Clone, Default)]
pub(crate) struct Places {
    pub(crate) tests: PathBuf,
    pub(crate) workflow: PathBuf,
}

impl Places {
    /// The folder from which a path or glob leads somewhere.
    pub(crate) fn start_of(&self, path: &str) -> &Path {
        let is_fixed = |part: &&str| !part.contains(['*', '?', '[']);
        let fixed = path.split('/').take_while(is_fixed).collect::<Vec<_>>().join("/");
        let is_in = |folder: &Path| folder.join(path).exists() || folder.join(&fixed).exists();
        if !is_in(&self.tests) && is_in(&self.workflow) { &self.workflow } else { &self.tests }
    }

    pub(crate) fn find(&self, path: &str) -> PathBuf {
        self.start_of(path).join(path)
    }
}

/// What is given for the tasks that a name covers.
#[derive(Clone)]
pub(crate) struct Entry<T> {
    pub(crate) name: TaskName,
    /// It is the case's own, and not that of its whole file.
    pub(crate) is_own: bool,
    /// Never empty.
    pub(crate) turns: Vec<T>,
}

#[derive(Clone)]
pub(crate) struct ByTask<T>(pub(crate) Vec<Entry<T>>);

impl<T> Default for ByTask<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByTask<T> {
    /// `turn` counts from 0.
    pub(crate) fn get(&self, task: &TaskName, turn: usize) -> Option<&T> {
        let closest = self.closest(task)?;
        closest.turns.get(turn).or(closest.turns.last())
    }

    /// What is the case's own and was never called for, given how many turns each task took.
    pub(crate) fn unused(&self, key: &str, taken: &HashMap<TaskName, usize>) -> Vec<String> {
        let unused = |entry: &Entry<T>| {
            let serves = |task| self.closest(task).is_some_and(|it| it.name == entry.name);
            let served = taken.iter().filter(|(task, _)| serves(task));
            let (name, all) = (&entry.name, entry.turns.len());
            match served.map(|(_, turns)| *turns).max().unwrap_or(0) {
                0 => Some(format!("{key}.{name}")),
                used => {
                    (used < all).then(|| format!("{key}.{name} (the last {} of {all})", all - used))
                }
            }
        };
        self.0.iter().filter(|entry| entry.is_own).filter_map(unused).collect()
    }

    fn closest(&self, task: &TaskName) -> Option<&Entry<T>> {
        let keys = |name: &TaskName| name.steps().filter(|(_, key)| key.is_some()).count();
        let entries = self.0.iter().filter(|entry| entry.name.covers(task));
        entries.max_by_key(|entry| (entry.is_own, keys(&entry.name)))
    }
}

/// The name under which a case knows whoever performs a task: its fallback's, where it has one.
pub(crate) fn performer(task: &TaskName, fallback: Option<&str>) -> TaskName {
    let Some(fallback) = fallback else { return task.clone() };
    let outer = &task.job[..task.job.rfind('/').map_or(0, |slash| slash + 1)];
    let own = fallback.rsplit('/').next().unwrap_or(fallback);
    TaskName { job: format!("{outer}{own}").into(), item: task.item.clone() }
}
