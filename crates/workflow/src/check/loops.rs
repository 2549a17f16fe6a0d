//! The jobs that a `send_back` repeats.

use super::Written;
use crate::{
    InputKind, Job, JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::{Link, LinkKind},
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
            let within = written.drafts[job].inner.and_then(|inner| inner.unrepeatable.as_ref());
            let holds = within.map(|path| format!("holds `{path}`, which may be done only once"));
            for (span, key) in [
                (irreversible, "is `irreversible`"),
                (keys.once.span(), "has `once`"),
                (within.and(keys.workflow.span()), holds.as_deref().unwrap_or_default()),
            ] {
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
        check_declared_inputs(&jobs[sender], link, written, problems);
        bodies.push((sender, body));
    }
    bodies
}

/// A sub-workflow that is a loop's target gets those of the loop's inputs that it declares.
fn check_declared_inputs(sender: &Job, target: &Link, written: &Written, problems: &mut Problems) {
    let Some(inner) = written.drafts[target.job].inner else { return };
    let has_condition = sender.send_back.as_ref().is_some_and(|back| back.condition.is_some());
    let is_text = !has_condition
        || matches!(sender.kind, Kind::Run(_) | Kind::Agent(_)) && sender.reply.schema.is_none();
    for name in LOOP_INPUTS {
        let fits = |kind| {
            kind == InputKind::Json || kind == InputKind::String && name == "feedback" && is_text
        };
        if let Some(input) = inner.plan.inputs.get(name).filter(|input| !fits(input.kind)) {
            let message = format!(
                "the input `{name}` of `{}` is {}, which is not what this loop gives it",
                written.name(target.job),
                input.kind.description()
            );
            problems.add(
                Code::InvalidLoop,
                target.span,
                message,
                "give that input the type `json`",
            );
        }
    }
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
