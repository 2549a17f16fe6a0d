//! Holds a run against its case.

use std::ops::Range;

use indexmap::IndexSet;
use sekisho_contract::{Expr, Segment};
use sekisho_engine::{Phase, Run, TaskState};
use sekisho_protocol::{Origin, Refusal, RunStatus, TaskName, Value};
use sekisho_runner::Store;

use crate::{
    Case, How,
    case::performer,
    cast::{Account, Cast},
    choices, lock,
    view::{History, View},
};

const MAX_SHOWN_CHARACTERS: usize = 600;
const MAX_STOPS: usize = 10;
const REFUSALS: [&str; 2] = ["refusal", "refusals"];

/// Why the case fails. The first causes come first.
pub(crate) fn judge(cast: &Cast, run: &Run, history: &History, store: &Store) -> Vec<String> {
    let (case, account) = (&cast.case, lock(&cast.account));
    let mut failures: Vec<_> = account.problems.values().cloned().collect();
    failures.extend(cast.player.mismatches());
    if failures.is_empty() {
        failures.extend(run.fault.clone());
    }
    if !failures.is_empty() {
        // The run was cut short, so what it came to says nothing more.
        return failures;
    }
    failures.extend(unknown_items(case, run));
    failures.extend(broken_mocks(case, &account, run, history));

    let wants_text = case.expect.iter().any(|expr| expr.source().contains("text"));
    let scope = View { run, history, store: wants_text.then_some(store) }.scope();
    let unmet: Vec<_> = case.expect.iter().filter_map(|expr| unmet(expr, &scope)).collect();
    if !run.status.is_final() && failures.is_empty() {
        let expects_it = reads(case, "run", None, &["status"])
            || stops(run)
                .any(|task| reads_of(case, &task.name, &["status", "refusal", "refusals"]));
        if !expects_it || !unmet.is_empty() {
            failures.push(ending(run, &account, expects_it));
        }
    }
    failures.extend(unmet);
    failures
}

/// A key is known to be wrong only once its job has items.
fn unknown_items(case: &Case, run: &Run) -> Vec<String> {
    let mocks = case.mocks.0.iter().map(|entry| ("mock", &entry.name, entry.is_own));
    let answers = case.answers.0.iter().map(|entry| ("answers", &entry.name, entry.is_own));
    let unknown = |(key, name, is_own): (&str, &TaskName, bool)| {
        let has_key = name.steps().any(|(_, key)| key.is_some());
        // The file's entries serve cases with other inputs too.
        if !is_own || !has_key || run.tasks().any(|task| name.covers(&task.name)) {
            return None;
        }
        let path = name.path();
        let was_issued = |task: &&TaskState| task.issued.is_some() && task.name.path() == path;
        let others: Vec<_> = run.tasks().filter(was_issued).map(|task| &task.name).collect();
        (!others.is_empty())
            .then(|| format!("`{key}.{name}`: the run has no such item; {}", choices(others)))
    };
    mocks.chain(answers).filter_map(unknown).collect()
}

fn broken_mocks(case: &Case, account: &Account, run: &Run, history: &History) -> IndexSet<String> {
    let attempts = history.0.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
    let broken = attempts.filter_map(|(task, attempt)| {
        let refusal = attempt.refusal.as_ref().filter(|it| it.origin == Origin::Contract)?;
        let name = performer(task, attempt.task.fallback.as_deref());
        let has_failed = run.jobs.get(&task.job).is_some_and(|job| job.whole.refusal.is_some());
        let is_expected = reads_of(case, task, &REFUSALS)
            || reads_of(case, &name, &REFUSALS)
            || (has_failed && reads_of(case, task, &["status"]));
        let is_mock =
            attempt.task.question.is_none() && account.played.get(&name) == Some(&How::Mocked);
        let fix = match account.generated.contains(&name) {
            true => "it was generated, so write one".to_owned(),
            false => format!("mend it, or expect the refusal `{}` of that job", refusal.code),
        };
        (is_mock && !is_expected).then(|| {
            format!("the mock of `{name}` breaks its contract: {fix}\n{}", violations(refusal))
        })
    });
    broken.take(MAX_STOPS).collect()
}

fn violations(refusal: &Refusal) -> String {
    let all = refusal.context["violations"].as_array().into_iter().flatten();
    let messages: Vec<_> = all.filter_map(|violation| violation["message"].as_str()).collect();
    if messages.is_empty() { refusal.reason.clone() } else { messages.join("\n") }
}

fn unmet(expr: &Expr, scope: &[(&str, Value)]) -> Option<String> {
    let heading = match expr.holds(scope) {
        Ok(true) => return None,
        Ok(false) => format!("expected {expr}"),
        Err(error) => format!("expected {expr}\n{error}"),
    };
    // What is read within a loop has no value on its own, and then the whole list is shown.
    let value_at = |range: &Range<usize>| {
        let part = expr.source().get(range.clone())?;
        Some(format!("{part} is {}", clipped(&Expr::parse(part).ok()?.eval(scope).ok()?)))
    };
    let reads = expr.reads();
    let values = expr.paths().iter().filter_map(|path| {
        let whole = reads.iter().filter(|read| read.range.start == path.range.start);
        let whole = whole.max_by_key(|read| read.range.end).and_then(|read| value_at(&read.range));
        whole.or_else(|| value_at(&path.range)).or_else(|| {
            // A job without a result has a status that says why.
            let [root, job, ..] = &path.segments[..] else { return None };
            let job_view = scope.iter().find(|(name, _)| name == root)?.1.get(job)?;
            Some(format!("{root}.{job}.status is {}", clipped(job_view.get("status")?)))
        })
    });
    let lines: IndexSet<_> = [heading].into_iter().chain(values).collect();
    Some(Vec::from_iter(lines).join("\n"))
}

fn clipped(value: &Value) -> String {
    let text = value.to_json().to_string();
    match text.char_indices().nth(MAX_SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// The tasks at which a run that did not succeed came to rest.
fn stops(run: &Run) -> impl Iterator<Item = &TaskState> {
    run.tasks().filter(|task| task.is_failure() || matches!(task.phase, Phase::Waiting(_)))
}

fn ending(run: &Run, account: &Account, is_expected: bool) -> String {
    let how = match run.status {
        RunStatus::Waiting => "the run is left waiting".to_owned(),
        status => format!("the run ended as `{status}`"),
    };
    let heading =
        if is_expected { how } else { format!("{how}, and the case does not expect `run.status`") };
    let stop = |task: &TaskState| {
        let name = &task.name;
        let hint = match task.phase {
            Phase::Waiting(_) => "; it has no entry under `answers`",
            _ if account.cut_off.contains(name) => "; a test has no network, so give it a mock",
            _ => "",
        };
        match &task.refusal {
            Some(it) => format!("{name}: {} ({}): {}{hint}", it.code, it.origin, it.reason),
            None => format!("{name}: {}{hint}", task.question().unwrap_or_default()),
        }
    };
    let placeholders = (!account.generated.is_empty()).then(|| {
        "generated mocks hold only placeholders: if a job needs more, write that mock in a case \
         with `generate: true`"
            .to_owned()
    });
    let lines = [heading].into_iter().chain(stops(run).take(MAX_STOPS).map(stop));
    Vec::from_iter(lines.chain(placeholders)).join("\n")
}

/// Whether an expectation reads one of these fields of the task's job, or of a job around it.
fn reads_of(case: &Case, task: &TaskName, fields: &[&str]) -> bool {
    let outermost = task.steps().map(|(job, _)| job).next();
    reads(case, "jobs", Some(&task.job), fields) || reads(case, "jobs", outermost, fields)
}

fn reads(case: &Case, root: &str, name: Option<&str>, fields: &[&str]) -> bool {
    let is = |segment: &Segment, name: &str| matches!(segment, Segment::Field(it) if it == name);
    case.expect.iter().flat_map(Expr::reads).any(|read| {
        let mut segments = read.segments.iter();
        segments.next().is_some_and(|first| is(first, root))
            && name.is_none_or(|name| {
                segments.next().is_some_and(|it| is(it, name) || *it == Segment::Each)
            })
            && segments.any(|segment| fields.iter().any(|field| is(segment, field)))
    })
}
