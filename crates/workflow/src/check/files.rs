//! Which files a job gives.

use std::collections::HashMap;

use globset::{GlobBuilder, GlobSet};

use crate::{Job, Workspace};

/// The file in which a job with a clone gives back its change.
pub(super) const PATCH: &str = "changes.patch";

pub(super) fn has_clone(job: &Job) -> bool {
    matches!(job.process.workspace, Workspace::Clone { .. } | Workspace::From(_))
}

pub(super) fn is_glob(file: &str) -> bool {
    file.contains(['*', '?', '[', '{', '\\'])
}

/// Compiles each glob once.
#[derive(Default)]
pub(super) struct Globs<'a>(HashMap<&'a str, Option<GlobSet>>);

impl<'a> Globs<'a> {
    pub(super) fn matches(&mut self, pattern: &'a str, name: &str) -> bool {
        // Unlike a single matcher, a set does not panic on a pattern that is too large.
        let compile =
            || GlobSet::new([GlobBuilder::new(pattern).literal_separator(true).build().ok()?]).ok();
        pattern == name
            || is_glob(pattern)
                && self
                    .0
                    .entry(pattern)
                    .or_insert_with(compile)
                    .as_ref()
                    .is_some_and(|glob| glob.is_match(name))
    }

    /// Whether a file of this name can be among those that the job gives.
    pub(super) fn may_give(&mut self, job: &'a Job, name: &str) -> bool {
        name == PATCH && has_clone(job)
            || job.reply.files.iter().any(|pattern| self.matches(pattern, name))
    }
}
