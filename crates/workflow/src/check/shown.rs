//! Which values a person has approved, and by when.

use std::collections::{HashMap, HashSet};

use sekisho_contract::Expr;

use super::{
    Written,
    origins::{Origin, Reading, Source, Step, Tracer, reads, steps},
};
use crate::{
    Job, JobIndex, Kind, Need, Route,
    draft::{Role, Site},
    graph::Graph,
};

/// What a question can show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Exhibit<'a> {
    Stored(Source),
    /// The value of an expression, and of the `each` whose items it reads. Expressions are pure,
    /// so the same text gives the same bytes.
    Computed {
        expr: &'a str,
        each: Option<&'a str>,
    },
}

/// What a reading is part of, where that is the value of an expression rather than of a source.
pub(super) fn computed<'a>(
    jobs: &'a [Job],
    written: &Written,
    job: JobIndex,
    reading: &Reading<'a>,
) -> Option<(Exhibit<'a>, Vec<Step>)> {
    let Site { expr, role, .. } = reading.site;
    let mut performed = written.performs(job);
    let each = performed
        .next()
        .filter(|_| performed.next().is_none())
        .and_then(|job| jobs[job].each.as_ref());
    let each =
        each.map(|each| &each.items).filter(|items| !reads(items, "state")).map(Expr::source);
    // Each job has a `with` of its own, and `state` may change between two jobs.
    if reads(expr, "with") || reads(expr, "state") {
        return None;
    }
    match (expr.as_path(), role) {
        (None, _) if reads(expr, "item") => {
            Some((Exhibit::Computed { expr: expr.source(), each: Some(each?) }, Vec::new()))
        }
        (None, _) | (_, Role::Each) => {
            Some((Exhibit::Computed { expr: expr.source(), each: None }, Vec::new()))
        }
        (Some(_), _) if reading.root() == "item" => {
            let inside = [vec![None], steps(&reading.read.segments[1..])].concat();
            Some((Exhibit::Computed { expr: each?, each: None }, inside))
        }
        (Some(_), _) => None,
    }
}

pub(super) struct Shown<'a, 'g> {
    jobs: &'a [Job],
    written: &'a Written<'a>,
    /// The `ask` jobs that show each value whole.
    asks: HashMap<(Exhibit<'a>, Vec<Step>), Vec<JobIndex>>,
    graph: &'a mut Graph<'g>,
}

impl<'a, 'g> Shown<'a, 'g> {
    pub(super) fn new(
        tracer: &'a Tracer<'a>,
        readings: &[Vec<Reading<'a>>],
        graph: &'a mut Graph<'g>,
    ) -> Self {
        let mut shown =
            Self { jobs: tracer.jobs, written: tracer.written, asks: HashMap::new(), graph };
        for (ask, readings) in readings.iter().enumerate() {
            shown.note(ask, readings, tracer);
        }
        shown
    }

    fn note(&mut self, ask: JobIndex, readings: &[Reading<'a>], tracer: &Tracer) {
        let job = &self.jobs[ask];
        // Where some items may be rejected, success does not say which were approved.
        let approves_all = job.each.as_ref().is_none_or(|each| each.min_success.is_none());

        if !matches!(job.kind, Kind::Ask(_)) || !approves_all {
            return;
        }
        for reading in readings
            .iter()
            .filter(|reading| matches!(reading.site.role, Role::With(_) | Role::Text))
        {
            let is_whole = reading.is_exact && reading.site.expr.as_path().is_some();
            // In the text of a question, a file is only its name.
            let shows_files = reading.site.entry().is_some();
            let is_visible = |origin: &Origin| {
                !matches!(origin.source, Source::State(_))
                    && (shows_files || !tracer.may_hold_files(origin))
            };
            let stored = reading.origins.iter().filter(|origin| is_whole && is_visible(origin));
            let stored =
                stored.map(|origin| (Exhibit::Stored(origin.source.clone()), origin.steps.clone()));
            let computed = computed(self.jobs, self.written, ask, reading).filter(|_| shows_files);
            for (exhibit, mut steps) in stored.chain(computed) {
                // Every item of a list is the list.
                steps.pop_if(|step| step.is_none());
                self.asks.entry((exhibit, steps)).or_default().push(ask);
            }
        }
    }

    /// Whether a person has approved the value, or one that holds it, before `job` can start.
    pub(super) fn has_seen(
        &mut self,
        job: JobIndex,
        value: Option<(Exhibit<'a>, Vec<Step>)>,
    ) -> bool {
        let Some(mut value) = value else { return false };
        let maker = match value.0 {
            Exhibit::Stored(Source::Job(maker, _)) => Some(maker),
            _ => None,
        };
        loop {
            let asks = self.asks.get(&value).map_or(&[][..], Vec::as_slice);
            let is_seen = match job == self.written.outputs() {
                true => asks.iter().any(|&ask| is_unavoidable(ask, maker, self.jobs, self.graph)),
                false => self
                    .written
                    .performs(job)
                    .all(|job| self.graph.any_has_succeeded_before(asks, job)),
            };
            if is_seen || value.1.pop().is_none() {
                return is_seen;
            }
        }
    }
}

/// Whether the workflow can succeed only if `ask` does, given that `maker` has.
fn is_unavoidable(ask: JobIndex, maker: Option<JobIndex>, jobs: &[Job], graph: &mut Graph) -> bool {
    // A job also waits for the end of any loop that it follows.
    let senders = (0..jobs.len()).filter(|&job| jobs[job].send_back.is_some());
    let mut pending: Vec<_> = senders.map(|job| Need { job, accepts_skipped: true }).collect();
    pending.push(Need { job: ask, accepts_skipped: false });
    let mut seen = HashSet::new();
    while let Some(Need { job: index, accepts_skipped }) = pending.pop() {
        let has_succeeded =
            |maker| maker == index || graph.any_has_succeeded_before(&[index], maker);
        if !seen.insert((index, accepts_skipped)) || maker.is_some_and(has_succeeded) {
            continue;
        }
        let job = &jobs[index];
        let may_be_skipped = job.condition.is_some() || job.each.is_some() || job.is_fallback;
        if may_be_skipped && !accepts_skipped
            || job.on_refusal.routes().any(|route| route == Route::Continue)
        {
            return false;
        }
        pending.extend(&job.needs);
        pending.extend(job.on_refusal.fallbacks().map(|job| Need { job, accepts_skipped: true }));
    }
    true
}
