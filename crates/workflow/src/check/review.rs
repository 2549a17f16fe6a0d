//! What a model wrote reaches an irreversible job only if it is checked, or a person has seen it.

use std::collections::{HashMap, VecDeque};

use sekisho_contract::{Expr, Level};

use super::{
    Written,
    files::PATCH,
    origins::{Origin, Part, Reading, Source, Step, is_handed_over, reads, steps},
};
use crate::{
    Job, JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::{LinkKind, Role, Site},
    graph::Graph,
    source::Span,
};

pub(super) fn check(
    jobs: &[Job],
    readings: &[Vec<Reading>],
    written: &Written,
    graph: &mut Graph,
    problems: &mut Problems,
) {
    if !jobs.iter().any(|job| job.irreversible) {
        return;
    }
    let order = graph.order();
    let mut review = Review {
        jobs,
        written,
        authors: authors(jobs, readings, written),
        shown: HashMap::new(),
        graph,
    };
    for (ask, readings) in readings.iter().enumerate() {
        review.note_what_is_shown(ask, readings);
    }
    for job in order.into_iter().filter(|&job| jobs[job].irreversible) {
        let mut reported = None;
        for reading in readings[job].iter().filter(|reading| is_handed_over(reading, &jobs[job])) {
            let site = std::ptr::from_ref(reading.site);
            if reported == Some(site) || review.has_seen(job, computed(jobs, written, job, reading))
            {
                continue;
            }
            let level = reading.entry.and_then(|entry| entry.level);
            if let Some(unseen) =
                reading.origins.iter().find_map(|origin| review.unseen(job, origin, level))
            {
                unseen.report(
                    &jobs[job],
                    reading.site.span_of(&reading.read.range, written.files),
                    problems,
                );
                reported = Some(site);
            }
        }
        for link in written.drafts[job].linked(LinkKind::Workspace) {
            let patch = Origin {
                source: Source::Job(link.job, Part::Files),
                steps: vec![Some(PATCH.to_owned())],
            };
            if let Some(unseen) = review.unseen(job, &patch, None) {
                unseen.report(&jobs[job], link.span, problems);
            }
        }
    }
}

/// Something that can carry a model's words.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Carrier<'a> {
    Reply(JobIndex),
    Keys(JobIndex),
    State(&'a str),
}

fn carriers<'a>(written: &Written, source: &'a Source) -> Vec<Carrier<'a>> {
    match source {
        Source::Job(job, Part::Keys) => vec![Carrier::Keys(*job)],
        Source::Job(job, _) => written.makers[*job].iter().copied().map(Carrier::Reply).collect(),
        Source::State(key) => vec![Carrier::State(key)],
    }
}

/// For each carrier of a model's words, the nearest job in which a model wrote them.
fn authors<'a>(
    jobs: &[Job],
    readings: &'a [Vec<Reading>],
    written: &Written,
) -> HashMap<Carrier<'a>, JobIndex> {
    // A person's answer is that person's own, whatever the question showed.
    let is_process = |job: JobIndex| !matches!(jobs[job].kind, Kind::Ask(_));
    let mut feeds: HashMap<Carrier, Vec<Carrier>> = HashMap::new();
    let mut feed = |from, to| feeds.entry(from).or_default().push(to);
    for (job, draft) in written.drafts.iter().enumerate() {
        for reading in &readings[job] {
            let to = match reading.site.role {
                Role::Remember(key) => Carrier::State(key),
                Role::ItemKey => Carrier::Keys(job),
                _ if is_process(job) && is_handed_over(reading, &jobs[job]) => Carrier::Reply(job),
                _ => continue,
            };
            let from = reading.origins.iter().flat_map(|origin| carriers(written, &origin.source));
            from.for_each(|from| feed(from, to.clone()));
        }
        for link in draft.linked(LinkKind::Workspace) {
            written.makers[link.job]
                .iter()
                .for_each(|&maker| feed(Carrier::Reply(maker), Carrier::Reply(job)));
        }
        // A request comes back only to the caller that wrote it, so it adds nothing.
        for link in draft.linked(LinkKind::Delegate) {
            feed(Carrier::Reply(link.job), Carrier::Reply(job));
        }
        for link in draft.linked(LinkKind::SendBack).filter(|link| is_process(link.job)) {
            for &sender in &written.makers[job] {
                written.makers[link.job]
                    .iter()
                    .for_each(|&target| feed(Carrier::Reply(sender), Carrier::Reply(target)));
            }
        }
    }

    let calls_models = (0..jobs.len()).filter(|&job| !jobs[job].process.providers.is_empty());
    let mut pending: VecDeque<_> = calls_models.map(|job| (Carrier::Reply(job), job)).collect();
    let mut authors = HashMap::new();
    while let Some((carrier, author)) = pending.pop_front() {
        pending.extend(feeds.remove(&carrier).into_iter().flatten().map(|fed| (fed, author)));
        authors.entry(carrier).or_insert(author);
    }
    authors
}

/// What a question can show.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Exhibit<'a> {
    Stored(Source),
    /// The value of an expression, and of the `each` whose items it reads. Expressions are pure,
    /// so the same text gives the same bytes.
    Computed {
        expr: &'a str,
        each: Option<&'a str>,
    },
}

/// What a reading is part of, where that is the value of an expression rather than of a source.
fn computed<'a>(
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

struct Review<'a, 'g> {
    jobs: &'a [Job],
    written: &'a Written<'a>,
    authors: HashMap<Carrier<'a>, JobIndex>,
    /// The `ask` jobs that show each value whole.
    shown: HashMap<(Exhibit<'a>, Vec<Step>), Vec<JobIndex>>,
    graph: &'a mut Graph<'g>,
}

impl<'a> Review<'a, '_> {
    fn note_what_is_shown(&mut self, ask: JobIndex, readings: &[Reading<'a>]) {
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
            let is_visible = |origin: &Origin| match origin.source {
                Source::Job(_, part) => shows_files || part != Part::Files,
                Source::State(_) => false,
            };
            let stored = reading.origins.iter().filter(|origin| is_whole && is_visible(origin));
            let stored =
                stored.map(|origin| (Exhibit::Stored(origin.source.clone()), origin.steps.clone()));
            let computed = computed(self.jobs, self.written, ask, reading).filter(|_| shows_files);
            for (exhibit, mut steps) in stored.chain(computed) {
                // Every item of a list is the list.
                steps.pop_if(|step| step.is_none());
                self.shown.entry((exhibit, steps)).or_default().push(ask);
            }
        }
    }

    /// Whether a person has approved the value, or one that holds it, before `job` can start.
    fn has_seen(&mut self, job: JobIndex, value: Option<(Exhibit<'a>, Vec<Step>)>) -> bool {
        let Some(mut value) = value else { return false };
        loop {
            let asks = self.shown.get(&value).map_or(&[][..], Vec::as_slice);
            if self.written.performs(job).all(|job| self.graph.any_has_succeeded_before(asks, job))
            {
                return true;
            }
            if value.1.pop().is_none() {
                return false;
            }
        }
    }

    /// `level` is the one that the user has settled for, if any.
    fn unseen(
        &mut self,
        job: JobIndex,
        origin: &Origin,
        level: Option<Level>,
    ) -> Option<Unseen<'a>> {
        let is_result = matches!(origin.source, Source::Job(_, Part::Result));
        let (maker, author) =
            carriers(self.written, &origin.source).into_iter().find_map(|carrier| {
                let author = *self.authors.get(&carrier)?;
                let maker = if let Carrier::Reply(maker) = carrier { Some(maker) } else { None };
                let passes = match (maker, level) {
                    (Some(maker), _) if self.written.drafts[maker].reply_is_unknown => true,
                    // A result below a stated level has been reported as that.
                    (_, Some(level)) => is_result || level == Level::None,
                    (Some(maker), None) => {
                        is_result && self.jobs[maker].grade().level == Level::Checked
                    }
                    (None, None) => false,
                };
                (!passes).then_some((maker, author))
            })?;
        let is_seen = self
            .has_seen(job, Some((Exhibit::Stored(origin.source.clone()), origin.steps.clone())));
        let what = match (&origin.source, origin.steps.first()) {
            (Source::State(key), _) => format!("`state.{key}`"),
            (Source::Job(job, part), step) => {
                let name = self.written.name(maker.unwrap_or(*job));
                match (part, step) {
                    (Part::Result, _) => format!("the result of `{name}`"),
                    (Part::Files, Some(Some(file))) => format!("the file `{file}` of `{name}`"),
                    (Part::Files, _) => format!("a file of `{name}`"),
                    (Part::Refusal, _) => format!("a refusal of `{name}`"),
                    (Part::Keys, _) => format!("an item's key in `{name}`"),
                }
            }
        };
        let author = Some(self.written.name(author)).filter(|_| maker != Some(author));
        let result_of = maker.filter(|_| is_result).map(|maker| &self.jobs[maker]);
        (!is_seen).then_some(Unseen {
            what,
            author,
            result_of,
            is_state: matches!(origin.source, Source::State(_)),
        })
    }
}

struct Unseen<'a> {
    what: String,
    /// The job whose model's words it carries, unless that is its own maker.
    author: Option<&'a str>,
    result_of: Option<&'a Job>,
    is_state: bool,
}

impl Unseen<'_> {
    fn report(self, job: &Job, span: Span, problems: &mut Problems) {
        let (what, name) = (self.what, &job.name);
        let how = self.author.map_or("was written by a model".to_owned(), |author| {
            format!("carries what a model wrote in `{author}`")
        });
        let message =
            format!("{what} {how}, and reaches the irreversible job `{name}` unchecked and unseen");
        let mut fix = format!("show it under the `with` of an `ask` job that `{name}` needs");
        if self.is_state {
            fix = format!(
                "state may change during a run, so let a job copy it to its result, and {fix}"
            );
        }
        let grade = self.result_of.map(Job::grade);
        if let Some(shortfall) = grade.as_ref().and_then(|grade| grade.shortfall.as_ref()) {
            fix +=
                &format!("; or bring it to the level `checked` ({shortfall}: {})", shortfall.fix);
        }
        let level = grade.map_or(Level::None, |grade| grade.level);
        problems.add(
            Code::UnreviewedOutput,
            span,
            message,
            format!("{fix}; or accept it with `level: {level}` on a `with` entry"),
        );
    }
}
