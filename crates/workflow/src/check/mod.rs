//! Links the jobs, and checks what passes between them.

mod fallbacks;
mod handoffs;
mod levels;
mod loops;
mod needs;
mod origins;
mod reachability;
mod review;
mod shapes;
mod types;

use std::collections::HashMap;

use crate::{
    Job, JobIndex, Plan,
    diagnostic::Problems,
    draft::{Draft, LinkKind},
    graph::Graph,
    source::Files,
    syntax,
};

/// Fills in each job's `needs` and `is_fallback`, and each loop's body.
pub(crate) fn check(
    workflow: &syntax::Workflow,
    plan: &mut Plan,
    drafts: &[Draft],
    files: &Files,
    problems: &mut Problems,
) {
    let written = Written::new(drafts, files);
    let reasons = needs::link(&mut plan.jobs, &written, problems);
    let jobs = &plan.jobs;
    fallbacks::check(jobs, &written, problems);
    reachability::check(jobs, &written, problems);
    let scopes = types::check(workflow, plan, &written, problems);

    let state: Vec<_> = plan.state.keys().map(String::as_str).collect();
    let readings = origins::readings(jobs, &state, &written);
    levels::check(jobs, &readings, &scopes, &written, problems);
    handoffs::check(jobs, &readings, &scopes, &written, problems);

    let mut graph = match Graph::new(jobs) {
        Ok(graph) => graph,
        Err(cycles) => return needs::report_cycles(&cycles, &reasons, &written, problems),
    };
    review::check(jobs, &readings, &written, &mut graph, problems);
    let bodies = loops::bodies(jobs, &written, &graph, problems);
    for (sender, body) in bodies {
        if let Some(send_back) = &mut plan.jobs[sender].send_back {
            send_back.body = body;
        }
    }
}

/// The jobs as they were written, and how they name each other.
struct Written<'a> {
    drafts: &'a [Draft<'a>],
    files: &'a Files<'a>,
    index: HashMap<&'a str, JobIndex>,
    /// For each job, those that name it as their fallback.
    guarded: Vec<Vec<JobIndex>>,
    /// For each job, those that send back to it.
    senders: Vec<Vec<JobIndex>>,
}

impl<'a> Written<'a> {
    fn new(drafts: &'a [Draft<'a>], files: &'a Files<'a>) -> Self {
        let named_by = |kind| {
            let mut named_by = vec![Vec::new(); drafts.len()];
            for (index, draft) in drafts.iter().enumerate() {
                for link in draft.linked(kind) {
                    if named_by[link.job].last() != Some(&index) {
                        named_by[link.job].push(index);
                    }
                }
            }
            named_by
        };
        let index = drafts.iter().map(|draft| draft.name.value.as_str()).zip(0..).collect();
        Self {
            drafts,
            files,
            index,
            guarded: named_by(LinkKind::Fallback),
            senders: named_by(LinkKind::SendBack),
        }
    }

    fn name(&self, job: JobIndex) -> &'a str {
        &self.drafts[job].name.value
    }

    fn has_each(&self, job: JobIndex) -> bool {
        !self.drafts[job].written.each.is_absent()
    }

    /// The job that a path such as `jobs.draft.result` reads, and the names that follow.
    fn job_in<'p>(&self, path: &'p [String]) -> Option<(JobIndex, &'p [String])> {
        match path {
            [root, name, rest @ ..] if root == "jobs" => Some((*self.index.get(&**name)?, rest)),
            _ => None,
        }
    }

    /// The jobs whose tasks this one performs: itself, or those that it stands in for.
    fn performs(&self, job: JobIndex) -> impl Iterator<Item = JobIndex> {
        let guarded = &self.guarded[job];
        guarded.iter().copied().chain(guarded.is_empty().then_some(job))
    }
}

/// The file in which a job with a clone gives back its change.
const PATCH: &str = "changes.patch";

fn has_clone(job: &Job) -> bool {
    matches!(job.process.workspace, crate::Workspace::Clone { .. } | crate::Workspace::From(_))
}

fn is_glob(file: &str) -> bool {
    file.contains(['*', '?', '[', '{', '\\'])
}

fn glob_matches(pattern: &str, name: &str) -> bool {
    let glob = || globset::GlobBuilder::new(pattern).literal_separator(true).build();
    pattern == name
        || is_glob(pattern) && glob().is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

/// Whether a file of this name can be among those that the job gives.
fn may_give(job: &Job, name: &str) -> bool {
    name == PATCH && has_clone(job)
        || job.reply.files.iter().any(|pattern| glob_matches(pattern, name))
}
