//! The jobs as they were written, and how they name each other.

use std::collections::HashMap;

use super::Interface;
use crate::{
    JobIndex,
    draft::{Draft, LinkKind},
    source::Files,
};

/// How many fallbacks a job may have, those of its fallbacks included.
pub(super) const MAX_FALLBACKS: usize = 16;

pub(super) struct Written<'a> {
    pub(super) drafts: &'a [Draft<'a>],
    pub(super) files: &'a Files<'a>,
    pub(super) index: HashMap<&'a str, JobIndex>,
    pub(super) is_fallback: Vec<bool>,
    pub(super) is_loop_target: Vec<bool>,
    /// For each job, those that may make its reply: itself, then its fallbacks and theirs.
    pub(super) makers: Vec<Vec<JobIndex>>,
    /// For each fallback, the jobs that it may stand in for, in order. None is a fallback itself.
    pub(super) guarded: Vec<Vec<JobIndex>>,
}

impl<'a> Written<'a> {
    pub(super) fn new(drafts: &'a [Draft<'a>], files: &'a Files<'a>) -> Self {
        let is_named_as = |kind| {
            let mut is_named = vec![false; drafts.len()];
            drafts
                .iter()
                .flat_map(|draft| draft.linked(kind))
                .for_each(|link| is_named[link.job] = true);
            is_named
        };
        let is_fallback = is_named_as(LinkKind::Fallback);
        let makers: Vec<_> = (0..drafts.len()).map(|job| makers(drafts, job)).collect();
        let mut guarded = vec![Vec::new(); drafts.len()];
        for (job, makers) in makers.iter().enumerate().filter(|(job, _)| !is_fallback[*job]) {
            makers[1..].iter().for_each(|&fallback| guarded[fallback].push(job));
        }
        Self {
            index: drafts[..drafts.len() - 1]
                .iter()
                .map(|draft| draft.name.value.as_str())
                .zip(0..)
                .collect(),
            is_loop_target: is_named_as(LinkKind::SendBack),
            drafts,
            files,
            is_fallback,
            makers,
            guarded,
        }
    }

    pub(super) fn name(&self, job: JobIndex) -> &'a str {
        &self.drafts[job].name.value
    }

    /// The job that stands for `outputs`. No expression can name it.
    pub(super) fn outputs(&self) -> JobIndex {
        self.drafts.len() - 1
    }

    pub(super) fn interface(&self, job: JobIndex) -> Option<&'a Interface> {
        self.drafts[job].inner.map(|inner| &inner.interface)
    }

    pub(super) fn has_each(&self, job: JobIndex) -> bool {
        !self.drafts[job].written.each.is_absent()
    }

    /// The job that a path such as `jobs.draft.result` reads, and the names that follow.
    pub(super) fn job_in<'p>(&self, path: &'p [String]) -> Option<(JobIndex, &'p [String])> {
        match path {
            [root, name, rest @ ..] if root == "jobs" => Some((*self.index.get(&**name)?, rest)),
            _ => None,
        }
    }

    /// The jobs whose tasks this one performs: itself, or those that it stands in for.
    pub(super) fn performs(&self, job: JobIndex) -> impl Iterator<Item = JobIndex> {
        let guarded = &self.guarded[job];
        guarded.iter().copied().chain(guarded.is_empty().then_some(job))
    }
}

/// Stops one past the limit, which is enough to report it.
fn makers(drafts: &[Draft], job: JobIndex) -> Vec<JobIndex> {
    let (mut makers, mut next) = (vec![job], 0);
    while let Some(&maker) = makers.get(next) {
        for link in drafts[maker].linked(LinkKind::Fallback) {
            if makers.len() <= MAX_FALLBACKS + 1 && !makers.contains(&link.job) {
                makers.push(link.job);
            }
        }
        next += 1;
    }
    makers
}
