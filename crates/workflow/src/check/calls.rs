//! Who may call whom.

use indexmap::IndexSet;
use sekisho_contract::{Grade, Level};

use super::Written;
use crate::{
    Job, JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::LinkKind,
};

/// Jobs that may all call each other would otherwise take quadratic time.
const MAX_FOLLOWED: usize = 1_000_000;

/// For each job, those that may be called while its reply is made, at any remove.
pub(super) fn callees(
    jobs: &[Job],
    written: &Written,
    problems: &mut Problems,
) -> Vec<Vec<JobIndex>> {
    let listed = |caller: JobIndex| jobs[caller].delegates.iter().map(|delegate| delegate.job);
    let mut callees = vec![Vec::new(); jobs.len()];
    let mut followed = 0;
    for (job, makers) in written.makers.iter().enumerate() {
        let mut pending: Vec<_> = makers.iter().flat_map(|&maker| listed(maker)).collect();
        let mut reached = IndexSet::new();
        while let Some(callee) = pending.pop() {
            followed += 1;
            if jobs[callee].on_demand.is_some() && reached.insert(callee) {
                pending.extend(listed(callee));
            }
        }
        if followed > MAX_FOLLOWED {
            let message =
                format!("there are more than {MAX_FOLLOWED} ways for one job to call another");
            let span = written.drafts[job].name.span;
            problems.add(Code::TooLarge, span, message, "list fewer jobs under `delegates`");
            return callees;
        }
        callees[job].extend(reached);
    }
    report_uncalled(jobs, &callees, written, problems);
    callees
}

fn report_uncalled(
    jobs: &[Job],
    callees: &[Vec<JobIndex>],
    written: &Written,
    problems: &mut Problems,
) {
    let mut is_reached: Vec<_> = jobs.iter().map(|job| job.on_demand.is_none()).collect();
    for (_, callees) in jobs.iter().zip(callees).filter(|(job, _)| job.on_demand.is_none()) {
        callees.iter().for_each(|&callee| is_reached[callee] = true);
    }
    for (draft, _) in written.drafts.iter().zip(is_reached).filter(|(_, is_reached)| !is_reached) {
        let message = format!(
            "`{}` can never run: it is `on_demand`, and no job that runs may call it",
            draft.name.value
        );
        let fix = "list it under the `delegates` of a job, or remove `on_demand`";
        problems.add(Code::UnreachableJob, draft.name.span, message, fix);
    }
}

pub(super) fn check(jobs: &[Job], written: &Written, problems: &mut Problems) {
    for (caller, draft) in jobs.iter().zip(written.drafts) {
        for link in draft.linked(LinkKind::Delegate) {
            let (callee, keys) = (&jobs[link.job], written.drafts[link.job].written);
            let name = &callee.name;
            let Some(on_demand) = &callee.on_demand else {
                let message = format!("`{name}` cannot be called, since it is not `on_demand`");
                let fix = format!("give `{name}` `on_demand: true`, or wait for it with `needs`");
                problems.add(Code::InvalidDelegation, link.span, message, fix);
                continue;
            };
            let is_known = on_demand.request.is_some() || keys.request.is_absent();
            let checks = on_demand.request.as_ref().map_or(&[][..], |schema| schema.checks());
            let Grade { level, shortfall } = Grade::of(on_demand.request.as_ref(), checks);
            if let (Kind::Agent(_), Kind::Run(_)) = (&caller.kind, &callee.kind)
                && let Some(shortfall) = shortfall.filter(|_| is_known && level < Level::Strict)
            {
                let message = format!(
                    "the `run` job `{name}` reads a model's request, which needs the level `strict`, but its `request` is `{level}`"
                );
                let fix = match level {
                    Level::None => format!(
                        "give `{name}` one, such as `request: {{ fields: {{ query: string }} }}`"
                    ),
                    _ => format!("{shortfall}: {}", shortfall.fix),
                };
                problems.add(Code::LevelTooLow, link.span, message, fix);
            }
        }
    }
}
