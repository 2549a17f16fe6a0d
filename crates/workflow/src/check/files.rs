//! Which files a job gives.

use crate::{Job, Workspace};

/// The file in which a job with a clone gives back its change.
pub(super) const PATCH: &str = "changes.patch";

pub(super) fn has_clone(job: &Job) -> bool {
    matches!(job.process.workspace, Workspace::Clone { .. } | Workspace::From(_))
}

/// Whether a file of this name can be among those that the job gives.
pub(super) fn may_give(job: &Job, name: &str) -> bool {
    name == PATCH && has_clone(job) || job.reply.files.iter().any(|pattern| pattern.matches(name))
}
