//! Which job waits for which.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{Written, files::has_clone};
use crate::{
    Job, JobIndex, Need,
    diagnostic::{Code, Problems},
    draft::{LinkKind, Role, Site},
    graph::Cycle,
    source::Span,
};

/// Why one job needs another, from the weakest claim to the strongest. The strongest decides
/// whether a skipped job will do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// Its `if` reads the job, or something reads just its `status`.
    Looks,
    AcceptsSkipped,
    Requires,
}

/// Where a need was written. An expression's place is worked out only if it is reported.
#[derive(Clone, Copy)]
pub(super) enum Reason<'a> {
    Listed(Span),
    Read(&'a Site<'a>, &'a sekisho_contract::Path),
}

impl Reason<'_> {
    fn span(self, written: &Written) -> Span {
        match self {
            Self::Listed(span) => span,
            Self::Read(site, path) => site.span_of(&path.range, written.files),
        }
    }
}

type Claims<'a> = IndexMap<JobIndex, (Claim, Reason<'a>)>;
pub(super) type Reasons<'a> = HashMap<(JobIndex, JobIndex), Reason<'a>>;

pub(super) fn link<'a>(
    jobs: &mut [Job],
    callees: &[Vec<JobIndex>],
    written: &Written<'a>,
    problems: &mut Problems,
) -> Reasons<'a> {
    let claims: Vec<_> = (0..jobs.len()).map(|job| claims(jobs, job, written, problems)).collect();
    let mut reasons = Reasons::new();
    for (index, job) in jobs.iter_mut().enumerate() {
        let mut needs = IndexMap::new();
        for &claimant in written.makers[index].iter().chain(&callees[index]) {
            for (&needed, &(claim, reason)) in &claims[claimant] {
                if needed == index && written.drafts[claimant].written.is_on_demand() {
                    let (name, callee) = (&job.name, written.name(claimant));
                    let message = format!(
                        "`{callee}` is called while `{name}` runs, so it cannot depend on it"
                    );
                    let fix = "pass what it needs in the request, which is `item`";
                    problems.add(Code::Cycle, reason.span(written), message, fix);
                    continue;
                }
                *needs.entry(needed).or_insert(true) &= claim == Claim::AcceptsSkipped;
                reasons.entry((index, needed)).or_insert(reason);
            }
        }
        job.needs =
            needs.into_iter().map(|(job, accepts_skipped)| Need { job, accepts_skipped }).collect();
        job.is_fallback = written.is_fallback[index];
    }
    reasons
}

fn claims<'a>(
    jobs: &[Job],
    job: JobIndex,
    written: &Written<'a>,
    problems: &mut Problems,
) -> Claims<'a> {
    let draft = &written.drafts[job];
    let listed = draft.links.iter().filter_map(|link| {
        let claim = match link.by {
            LinkKind::Needs | LinkKind::Workspace => Claim::Requires,
            LinkKind::After => Claim::AcceptsSkipped,
            LinkKind::Fallback | LinkKind::SendBack | LinkKind::Delegate => return None,
        };
        Some((link.job, None, claim, Reason::Listed(link.span)))
    });
    let paths =
        draft.sites.iter().flat_map(|site| site.expr.paths().iter().map(move |path| (site, path)));
    let read = paths.filter_map(|(site, path)| {
        let (needed, rest) = written.job_in(&path.segments)?;
        let part = rest.first().map(String::as_str);
        let claim = match &site.role {
            Role::With(entry) if !entry.required => Claim::AcceptsSkipped,
            Role::Output(_) => Claim::AcceptsSkipped,
            Role::Condition => Claim::Looks,
            _ if part == Some("status") => Claim::Looks,
            _ => Claim::Requires,
        };
        Some((needed, part, claim, Reason::Read(site, path)))
    });

    let mut claims = Claims::new();
    for (needed, part, claim, reason) in listed.chain(read) {
        let (name, other) = (written.name(job), written.name(needed));
        let mut reject = |code, message: String, fix: String| {
            problems.add(code, reason.span(written), message, fix)
        };
        if written.guarded[job].binary_search(&needed).is_ok() {
            if !matches!(part, Some("refusal" | "status")) {
                let message = format!(
                    "`{name}` runs only where `{other}` has refused, so it cannot depend on it"
                );
                reject(
                    Code::InvalidFallback,
                    message,
                    format!("read nothing of `{other}` but its `refusal`"),
                );
            } else if written.guarded[job].len() > 1 {
                let message = format!(
                    "`{name}` stands in for several jobs, so `{other}` may not be the one that refused"
                );
                reject(
                    Code::InvalidFallback,
                    message,
                    format!("give `{other}` a fallback of its own"),
                );
            }
        } else if needed == job {
            let fix = "remove it: a job's own result is `result`".to_owned();
            reject(Code::Cycle, format!("`{name}` depends on itself"), fix);
        } else if jobs[needed].on_demand.is_some() {
            let message = format!("`{other}` is `on_demand`, so nothing can depend on it");
            let fix = "list it under `delegates` and call it, or read the job that calls it";
            reject(Code::InvalidDelegation, message, fix.to_owned());
        } else if let Some(&guarded) = written.guarded[needed].first() {
            let message = format!("`{other}` is a fallback, so nothing can depend on it");
            reject(
                Code::InvalidFallback,
                message,
                format!("use `{}`, which gives its fallback's reply", written.name(guarded)),
            );
        } else {
            let strongest = claims.entry(needed).or_insert((claim, reason));
            if claim > strongest.0 {
                *strongest = (claim, reason);
            }
        }
    }

    for link in draft.linked(LinkKind::After) {
        if claims.get(&link.job).is_some_and(|(claim, _)| *claim == Claim::Requires) {
            let (name, other) = (written.name(job), written.name(link.job));
            let message =
                format!("`{name}` also requires `{other}`, so it is skipped whenever `{other}` is");
            let fix = format!(
                "read `{other}` only through a `with` entry that has `required: false`, or remove it from `after`"
            );
            problems.add(Code::IneffectiveAfter, link.span, message, fix);
        }
    }
    for link in
        draft.linked(LinkKind::Workspace).filter(|link| !written.drafts[link.job].reply_is_unknown)
    {
        let other = written.name(link.job);
        if !has_clone(&jobs[link.job]) {
            let fix = format!("give `{other}` a `workspace: {{ repo: PATH }}`");
            problems.add(
                Code::InvalidValue,
                link.span,
                format!("`{other}` has no clone to hand on"),
                fix,
            );
        } else if written.has_each(link.job)
            && !written.performs(job).all(|job| written.has_each(job))
        {
            let message =
                format!("`{other}` has a clone for each item, so there is no one to hand on");
            problems.add(
                Code::InvalidValue,
                link.span,
                message,
                "give this job the same `each` and `item_key`, or pass the patches under `with`",
            );
        }
    }
    claims
}

pub(super) fn report_cycles(
    cycles: &[Cycle],
    reasons: &Reasons,
    written: &Written,
    problems: &mut Problems,
) {
    for cycle in cycles {
        let mut names: Vec<_> = [cycle.last]
            .iter()
            .chain(&cycle.start)
            .map(|&job| format!("`{}`", written.name(job)))
            .collect();
        if cycle.length > cycle.start.len() {
            names.push(format!("{} more", cycle.length - cycle.start.len()));
        }
        let message = format!("these jobs wait for each other: {}", names.join(" → "));
        let span = reasons.get(&(cycle.last, cycle.start[0])).map(|reason| reason.span(written));
        let fix = "remove one of these dependencies; to go round again, use `send_back`";
        problems.add(Code::Cycle, span.unwrap_or_default(), message, fix);
    }
}
