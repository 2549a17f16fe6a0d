//! Links the jobs, and checks what passes between them.

mod authors;
mod calls;
mod fallbacks;
mod files;
mod handoffs;
mod interface;
mod levels;
mod loops;
mod needs;
mod origins;
mod reachability;
mod review;
mod risks;
mod shapes;
mod shown;
mod slips;
mod types;
mod written;

pub(crate) use self::interface::Interface;
use self::{origins::Tracer, written::Written};
use crate::{
    Plan,
    diagnostic::Problems,
    draft::{Draft, Role},
    graph::Graph,
    source::Files,
    syntax,
};

/// Fills in each job's `needs` and `is_fallback`, and each loop's body, and takes away the last
/// job, which stands for `outputs`.
pub(crate) fn check(
    workflow: &syntax::Workflow,
    plan: &mut Plan,
    drafts: &[Draft],
    is_inner: bool,
    files: &Files,
    problems: &mut Problems,
) -> Interface {
    let written = Written::new(drafts, files);
    let callees = calls::callees(&plan.jobs, &written, problems);
    let reasons = needs::link(&mut plan.jobs, &callees, &written, problems);
    let jobs = &plan.jobs;
    calls::check(jobs, &written, problems);
    fallbacks::check(jobs, &written, problems);
    reachability::check(jobs, &written, problems);
    slips::check(workflow, plan, &written, problems);
    let (scopes, shape) = types::check(workflow, plan, &written, problems);

    let mut interface = Interface { shape, ..Interface::default() };
    let tracer = Tracer::new(plan, is_inner, &written);
    let readings = tracer.readings();
    for reading in &readings[written.outputs()] {
        if let Role::Output(name) = reading.site.role {
            interface.output(name).may_hold_files |=
                reading.origins.iter().any(|it| tracer.may_hold_files(it));
        }
    }
    levels::check(&tracer, &readings, &scopes, &mut interface, problems);
    handoffs::check(jobs, &readings, &scopes, &written, problems);

    let bodies = match Graph::new(jobs) {
        Ok(mut graph) => {
            review::check(&tracer, &readings, &mut graph, &mut interface, problems);
            loops::bodies(jobs, &written, &graph, problems)
        }
        Err(cycles) => {
            needs::report_cycles(&cycles, &reasons, &written, problems);
            Vec::new()
        }
    };
    for (sender, body) in bodies {
        if let Some(send_back) = &mut plan.jobs[sender].send_back {
            send_back.body = body;
        }
    }
    plan.jobs.pop();
    interface
}
