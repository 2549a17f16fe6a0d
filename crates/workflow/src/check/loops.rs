//! The jobs that a `send_back` repeats.

use super::Written;
use crate::{
    Job, JobIndex,
    diagnostic::{Code, Problems},
    draft::LinkKind,
    graph::Graph,
    input_variable,
};

/// What a loop's target is given besides its own `with`.
pub(super) const LOOP_INPUTS: [&str; 2] = ["feedback", "previous"];

/// Loops that all overlap would otherwise take quadratic time and memory.
const MAX_REPEATED: usize = 1_000_000;

/// Each sender, with the body of its loop.
pub(super) fn bodies(
    jobs: &[Job],
    written: &Written,
    graph: &Graph,
    problems: &mut Problems,
) -> Vec<(JobIndex, Vec<JobIndex>)> {
    let (mut bodies, mut repeated) = (Vec::new(), 0);
    for (sender, draft) in written.drafts.iter().enumerate() {
        let Some(link) = draft.linked(LinkKind::SendBack).next() else { continue };
        let (name, target) = (written.name(sender), written.name(link.job));
        let body = graph.between(link.job, sender);
        if body.is_empty() {
            let message =
                format!("`{name}` cannot send back to `{target}`, since it does not follow it");
            let fix = format!("name a job that `{name}` depends on, or add `needs: [{target}]`");
            problems.add(Code::InvalidLoop, link.span, message, fix);
        }
        repeated += body.len();
        if repeated > MAX_REPEATED {
            let message = format!("the loops hold more than {MAX_REPEATED} jobs between them");
            problems.add(Code::TooLarge, link.span, message, "let fewer loops overlap");
            break;
        }
        for &job in body.iter().flat_map(|&job| &written.makers[job]) {
            let keys = written.drafts[job].written;
            let irreversible = keys.irreversible.span().filter(|_| jobs[job].irreversible);
            for (span, key) in
                [(irreversible, "is `irreversible`"), (keys.once.span(), "has `once`")]
            {
                let Some(span) = span else { continue };
                let message = format!(
                    "`{}` {key}, but the loop from `{target}` to `{name}` would repeat it",
                    written.name(job)
                );
                problems.add(Code::InvalidLoop, span, message, format!("move it after `{name}`"));
            }
        }
        for &target in &written.makers[link.job] {
            check_target_inputs(target, written, problems);
        }
        bodies.push((sender, body));
    }
    bodies
}

fn check_target_inputs(target: JobIndex, written: &Written, problems: &mut Problems) {
    for (name, _) in written.drafts[target].written.with.entries() {
        let variable = input_variable(&name.value);
        let variable = variable.strip_suffix("_FILE").unwrap_or(&variable);
        if let Some(taken) = LOOP_INPUTS.iter().find(|taken| input_variable(taken) == variable) {
            let message = format!(
                "a loop gives `{}` the input `{taken}`, which sets the same variable",
                written.name(target)
            );
            problems.add(Code::NameCollision, name.span, message, "rename it");
        }
    }
}
