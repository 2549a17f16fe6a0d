//! One repository cannot be committed inside another, so a test's `repo` may be a plain folder.

use std::path::PathBuf;

use tokio::sync::Mutex;

use super::Copies;
use crate::{
    Error,
    workspace::{commit_all, is_repository},
};

/// Locked while one is made, so that no job clones half of it.
pub(crate) struct Repositories(Mutex<Copies>);

impl Repositories {
    pub(super) fn new(root: PathBuf) -> Self {
        Self(Mutex::new(Copies::new(root)))
    }

    /// What to clone: `repo` itself or, for a plain folder, a copy with its files as one commit.
    pub(crate) async fn source(&self, repo: PathBuf, hidden: &[PathBuf]) -> Result<PathBuf, Error> {
        if !repo.is_dir() || is_repository(&repo) {
            return Ok(repo);
        }
        let copies = self.0.lock().await;
        tokio::task::block_in_place(|| copies.make(&repo, hidden))?;
        let copy = copies.place_of(repo);
        if copies.hold(&copy) && !is_repository(&copy) {
            commit_all(&copy).await.map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(copy)
    }
}
