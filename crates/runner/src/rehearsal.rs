//! A run that touches nothing outside itself, for tests.
//!
//! It has no key, secret or network, never notifies, and writes to copies of the user's folders.

mod copies;
mod repositories;

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;
use sekisho_engine::Launch;
use sekisho_protocol::{Digest, Value};

use self::{copies::Copies, repositories::Repositories};

pub struct Rehearsal {
    pub(crate) casting: Arc<dyn Casting>,
    pub(crate) copies: Copies,
    pub(crate) repositories: Repositories,
    /// Stands for what earlier runs remembered.
    pub state: IndexMap<String, Value>,
    /// Replaces `run.date`.
    pub date: Option<String>,
}

/// Says who plays each job.
pub trait Casting: Send + Sync {
    /// Asked before an attempt and before each of its repair turns. With `None` the job's own
    /// command runs, unless it is irreversible. An error stops the run, and nothing is started.
    fn stand_in(&self, launch: &Launch) -> Result<Option<StandIn>, String>;
}

/// What takes the place of a job's command for one turn.
pub struct StandIn {
    /// Left in staging. Each path is relative, and has no `..`.
    pub files: Vec<(String, Vec<u8>)>,
    /// For the shell, once the files are there.
    pub script: String,
}

impl Rehearsal {
    /// Folders that a job would write to are copied into `scratch`.
    pub fn new(casting: Arc<dyn Casting>, scratch: &Path) -> Self {
        let copies = Copies::new(scratch.join("copies"));
        let repositories = Repositories::new(scratch.join("repositories"));
        Self { casting, copies, repositories, state: IndexMap::new(), date: None }
    }
}

/// The same in every sitting, and in no ordinary text.
pub(crate) fn made_up_secret(name: &str) -> String {
    format!("test-secret-{:.24}", Digest::of(name))
}
