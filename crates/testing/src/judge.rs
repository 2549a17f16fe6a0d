//! Holds a run against its case.

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use sekisho_contract::Expr;
use sekisho_engine::{Phase, Run, TaskState};
use sekisho_protocol::{Origin, Refusal, RunStatus, TaskName, Value};
use sekisho_runner::Store;

use crate::{
    Case, How,
    case::performer,
    cast::{Account, Cast},
    choices, lock,
    stops::{held_back_by, status_without, stops},
    view::{Attempt, History, Spared, View},
};

const MAX_SHOWN_CHARACTERS: usize = 600;
const MAX_STOPS: usize = 10;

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

    let wants_text = case.expect.iter().any(|expr| expr.source().contains("text"));
    let actual =
        View { run, history, store: wants_text.then_some(store), spared: Spared::default() };
    let scope = actual.scope();
    let met = case.expect.iter().filter(|expr| expr.holds(&scope) == Ok(true)).collect();
    let expectations = Expectations { met, actual };
    let unmet: Vec<_> = case.expect.iter().filter_map(|expr| unmet(expr, &scope)).collect();

    let broken = expectations.broken_mocks(&account);
    failures.extend(broken.values().cloned());
    if !run.status.is_final() {
        let stops = stops(run);
        let is_news = |task: &&TaskState| !broken.contains_key(&task.name);
        let news = stops.iter().copied().filter(is_news);
        let unexpected = news.filter(|task| !expectations.expect_stop(task)).take(MAX_STOPS);
        let unexpected: Vec<_> = unexpected.collect();
        if !unexpected.is_empty() {
            let advice = ", and the case does not expect the `status` or `refusal` of:";
            failures.push(ending(run, &account, advice, &unexpected));
        } else if broken.is_empty() && (stops.is_empty() || !unmet.is_empty()) {
            failures.push(ending(run, &account, "", &stops));
        }
    }
    failures.extend(unmet);
    failures
}

/// A failure is expected only if something that holds would not hold without it.
struct Expectations<'a> {
    met: Vec<&'a Expr>,
    actual: View<'a>,
}

impl<'a> Expectations<'a> {
    fn depend_on(&self, spared: Spared<'a>) -> bool {
        let scope = View { spared, ..self.actual }.scope();
        self.met.iter().any(|expr| expr.holds(&scope) != Ok(true))
    }

    fn expect_stop(&self, task: &'a TaskState) -> bool {
        let View { run, history, .. } = self.actual;
        let tasks = held_back_by(run, task);
        let run_status = Some(status_without(run, &tasks));
        let attempts = Vec::from_iter(history.of(&task.name).last());
        self.depend_on(Spared { tasks, attempts, run_status })
    }

    /// `run.status` does not count here: a case that wants a failed run seldom wants it this way.
    fn expect_breach(&self, task: &TaskName, breach: &Refusal) -> bool {
        let View { run, history, .. } = self.actual;
        let is_alike = |refusal: Option<&Refusal>| refusal.is_some_and(|it| it.code == breach.code);
        let ended_so = run.task(task).filter(|task| is_alike(task.refusal.as_deref()));
        self.depend_on(Spared {
            tasks: ended_so.map(|task| held_back_by(run, task)).unwrap_or_default(),
            attempts: history.of(task).iter().filter(|it| is_alike(it.refusal.as_ref())).collect(),
            run_status: None,
        })
    }

    fn broken_mocks(&self, account: &Account) -> IndexMap<&'a TaskName, String> {
        let complaint = |task: &TaskName, attempt: &Attempt| {
            let refusal = attempt.refusal.as_ref().filter(|it| it.origin == Origin::Contract)?;
            let name = performer(task, attempt.task.fallback.as_deref());
            let is_mock =
                attempt.task.question.is_none() && account.played.get(&name) == Some(&How::Mocked);
            let fix = match account.generated.contains(&name) {
                true => "it was generated, so write one".to_owned(),
                false => format!("mend it, or expect its refusal `{}`", refusal.code),
            };
            (is_mock && !self.expect_breach(task, refusal)).then(|| {
                format!("the mock of `{name}` breaks its contract: {fix}\n{}", violations(refusal))
            })
        };
        let broken = self.actual.history.0.iter().filter_map(|(task, attempts)| {
            Some((task, attempts.iter().find_map(|attempt| complaint(task, attempt))?))
        });
        broken.take(MAX_STOPS).collect()
    }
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

fn ending(run: &Run, account: &Account, advice: &str, stops: &[&TaskState]) -> String {
    let how = match run.status {
        RunStatus::Waiting => "the run is left waiting".to_owned(),
        status => format!("the run ended as `{status}`"),
    };
    let stop = |task: &&TaskState| {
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
    let lines = [how + advice].into_iter().chain(stops.iter().take(MAX_STOPS).map(stop));
    Vec::from_iter(lines.chain(placeholders)).join("\n")
}
