//! Links the jobs, and checks what passes between them.

mod calls;
mod fallbacks;
mod files;
mod handoffs;
mod levels;
mod loops;
mod needs;
mod origins;
mod reachability;
mod review;
mod shapes;
mod types;
mod written;

use self::written::Written;
use crate::{Plan, diagnostic::Problems, draft::Draft, graph::Graph, source::Files, syntax};

/// Fills in each job's `needs` and `is_fallback`, and each loop's body.
pub(crate) fn check(
    workflow: &syntax::Workflow,
    plan: &mut Plan,
    drafts: &[Draft],
    files: &Files,
    problems: &mut Problems,
) {
    let written = Written::new(drafts, files);
    let callees = calls::callees(&plan.jobs, &written, problems);
    let reasons = needs::link(&mut plan.jobs, &callees, &written, problems);
    let jobs = &plan.jobs;
    calls::check(jobs, &written, problems);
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
