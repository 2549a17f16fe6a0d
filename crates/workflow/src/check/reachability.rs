//! Jobs that no run can start.

use std::collections::HashMap;

use sekisho_contract::Expr;
use sekisho_protocol::Value;

use super::Written;
use crate::{
    Job, JobIndex,
    diagnostic::{Code, Problems},
};

/// A condition on the statuses of more jobs than this is not tried with every combination.
const MAX_STATUSES: usize = 6;

pub(super) fn check(jobs: &[Job], written: &Written, problems: &mut Problems) {
    for (job, draft) in jobs.iter().zip(written.drafts) {
        if let Some(site) = draft
            .condition()
            .filter(|site| !job.is_fallback && is_never_true(&site.expr, job, written))
        {
            let (span, name) = (site.span(written.files), &job.name);
            if site.expr.paths().is_empty() {
                let message = format!("`{name}` never runs, nor does any job that requires it");
                problems.add(
                    Code::NeverRuns,
                    span,
                    message,
                    "remove the job or its `if`, unless it is switched off for now",
                );
            } else {
                let message = format!(
                    "`{name}` can never run: its `if` is evaluated only once the jobs that it reads have succeeded"
                );
                let fix = "to handle a refusal, use `on_refusal: { fallback: JOB }`; to follow a skipped job, list it under `after`";
                problems.add(Code::UnreachableJob, span, message, fix);
            }
        }
        if let Some([one, other]) =
            opposites(job, jobs).map(|pair| pair.map(|job| written.name(job)))
        {
            let message = format!(
                "`{}` can never run: it requires both `{one}` and `{other}`, and one of them is always skipped",
                job.name
            );
            let fix = "list them under `after`, and read them through `with` entries that have `required: false`";
            problems.add(Code::UnreachableJob, draft.name.span, message, fix);
        }
    }
}

/// Decides a condition that reads nothing but statuses, by trying those that it can meet.
fn is_never_true(condition: &Expr, job: &Job, written: &Written) -> bool {
    let status_of = |path: &sekisho_contract::Path| {
        written.job_in(&path.segments).filter(|(_, rest)| *rest == ["status"]).map(|(job, _)| job)
    };
    let Some(mut read) = condition.paths().iter().map(status_of).collect::<Option<Vec<_>>>() else {
        return false;
    };
    read.sort_unstable();
    read.dedup();
    let needs: Vec<_> =
        job.needs.iter().filter(|need| read.binary_search(&need.job).is_ok()).collect();
    needs.len() <= MAX_STATUSES
        && (0..1_u32 << needs.len()).all(|skipped| {
            let statuses = needs.iter().enumerate().map(|(bit, need)| {
                let status = if need.accepts_skipped && skipped >> bit & 1 == 1 {
                    "skipped"
                } else {
                    "succeeded"
                };
                (written.name(need.job), Value::map([("status", status.into())]))
            });
            condition.holds(&[("jobs", Value::map(statuses))]) == Ok(false)
        })
}

/// Two required jobs whose conditions are written as each other's negation.
fn opposites(job: &Job, jobs: &[Job]) -> Option<[JobIndex; 2]> {
    let mut seen = HashMap::new();
    job.needs.iter().filter(|need| !need.accepts_skipped).find_map(|need| {
        let (claim, is_affirmed) = claim(jobs[need.job].condition.as_ref()?)?;
        let opposite = seen.get(&(claim, !is_affirmed)).copied();
        seen.insert((claim, is_affirmed), need.job);
        Some([opposite?, need.job])
    })
}

/// For `path`, `!path`, `path == word` and `path != word`: what is claimed, and whether affirmed.
fn claim(condition: &Expr) -> Option<((&[String], &str), bool)> {
    let [path] = condition.paths() else { return None };
    let source = condition.source();
    let (before, after) =
        (source.get(..path.range.start)?.trim(), source.get(path.range.end..)?.trim());
    let (operator, word) =
        after.split_at_checked(2).map_or((after, ""), |(operator, word)| (operator, word.trim()));
    let is_affirmed = match (before, operator) {
        _ if word.contains(['&', '|', '?', '=', '<', '>']) => return None,
        ("", "" | "==") => true,
        ("!", "") | ("", "!=") => false,
        _ => return None,
    };
    Some(((&path.segments, word), is_affirmed))
}
