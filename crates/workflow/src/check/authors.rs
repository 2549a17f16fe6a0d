//! Whose words each value may carry.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use super::{
    Written,
    origins::{Origin, Part, Reading, Source, is_handed_over},
};
use crate::{
    Job, JobIndex, Kind,
    draft::{LinkKind, Role},
};

/// Something that can carry a model's words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Carrier<'a> {
    /// For a `workflow` job, all that was given to it or made within it.
    Reply(JobIndex),
    Keys(JobIndex),
    State(&'a str),
    /// An input of this workflow, if it is an inner one.
    Input(&'a str),
    /// An input of a `workflow` job.
    Bound(JobIndex, &'a str),
    Output(JobIndex, &'a str),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Authors {
    /// The nearest job in which a model wrote some of it.
    pub(super) model: Option<String>,
    /// The inputs that it was made from. Only the outer workflow knows who wrote those.
    pub(super) inputs: BTreeSet<String>,
}

pub(super) fn carriers<'a>(written: &Written<'a>, origin: &'a Origin) -> Vec<Carrier<'a>> {
    match &origin.source {
        Source::Job(job, Part::Keys) => vec![Carrier::Keys(*job)],
        Source::Job(job, part) => {
            let of_maker = |&maker: &JobIndex| match written.interface(maker) {
                Some(interface) if *part == Part::Result => {
                    let outputs = interface.outputs_at(&origin.steps).into_iter();
                    outputs.map(|(name, _)| Carrier::Output(maker, name)).collect()
                }
                _ => vec![Carrier::Reply(maker)],
            };
            written.makers[*job].iter().flat_map(of_maker).collect()
        }
        Source::State(key) => vec![Carrier::State(key)],
        Source::Input(name) => vec![Carrier::Input(name)],
    }
}

/// Leaves out the carriers of nobody's words.
pub(super) fn authors<'a>(
    jobs: &[Job],
    inputs: &[&'a str],
    readings: &'a [Vec<Reading>],
    written: &Written<'a>,
) -> HashMap<Carrier<'a>, Authors> {
    let mut flow = Flow::default();
    for (job, readings) in readings.iter().enumerate() {
        flow.add_job(job, jobs, readings, written);
        flow.add_inner_jobs(job, written);
    }

    let mut authors: HashMap<_, Authors> = HashMap::new();
    let starts = flow.written_by_models.iter().map(|(carrier, author)| (*carrier, author.as_str()));
    for (carrier, author) in flow.spread(starts.collect()) {
        authors.entry(carrier).or_default().model = Some(author.to_owned());
    }
    for &input in inputs {
        for (carrier, _) in flow.spread([(Carrier::Input(input), input)].into()) {
            authors.entry(carrier).or_default().inputs.insert(input.to_owned());
        }
    }
    authors
}

#[derive(Default)]
struct Flow<'a> {
    feeds: HashMap<Carrier<'a>, Vec<Carrier<'a>>>,
    written_by_models: Vec<(Carrier<'a>, String)>,
}

impl<'a> Flow<'a> {
    fn feed(&mut self, from: Carrier<'a>, to: Carrier<'a>) {
        self.feeds.entry(from).or_default().push(to);
    }

    fn add_job(
        &mut self,
        job: JobIndex,
        jobs: &[Job],
        readings: &'a [Reading],
        written: &Written<'a>,
    ) {
        // A person's answer is that person's own, whatever the question showed.
        let is_process = |job: JobIndex| !matches!(jobs[job].kind, Kind::Ask(_));
        let (draft, reply) = (&written.drafts[job], Carrier::Reply(job));
        if !jobs[job].process.providers.is_empty() {
            self.written_by_models.push((reply, jobs[job].name.clone()));
        }
        for reading in readings {
            let to = match &reading.site.role {
                Role::Remember(key) => Carrier::State(key),
                Role::ItemKey => Carrier::Keys(job),
                Role::With(entry) if draft.inner.is_some() => Carrier::Bound(job, entry.name),
                _ if is_process(job) && is_handed_over(reading, &jobs[job]) => reply,
                _ => continue,
            };
            for from in reading.origins.iter().flat_map(|origin| carriers(written, origin)) {
                self.feed(from, to);
            }
        }
        // A request comes back only to the caller that wrote it, so a call feeds one way.
        for link in draft.linked(LinkKind::Workspace).chain(draft.linked(LinkKind::Delegate)) {
            written.makers[link.job]
                .iter()
                .for_each(|&maker| self.feed(Carrier::Reply(maker), reply));
        }
        for link in draft.linked(LinkKind::SendBack).filter(|link| is_process(link.job)) {
            for &sender in &written.makers[job] {
                self.feed(Carrier::Reply(sender), Carrier::Bound(link.job, "feedback"));
            }
            for &target in &written.makers[link.job] {
                self.feed(Carrier::Bound(link.job, "feedback"), Carrier::Reply(target));
                self.feed(Carrier::Reply(target), Carrier::Bound(link.job, "previous"));
            }
        }
    }

    fn add_inner_jobs(&mut self, job: JobIndex, written: &Written<'a>) {
        let Some(inner) = written.drafts[job].inner else { return };
        let by_model =
            |carrier, author: &String| (carrier, format!("{}/{author}", written.name(job)));
        self.written_by_models
            .extend(inner.author.iter().map(|it| by_model(Carrier::Reply(job), it)));
        for input in inner.plan.inputs.keys() {
            self.feed(Carrier::Bound(job, input), Carrier::Reply(job));
        }
        for (name, output) in &inner.interface.outputs {
            let (carrier, Authors { model, inputs }) =
                (Carrier::Output(job, name), &output.authors);
            self.written_by_models.extend(model.iter().map(|it| by_model(carrier, it)));
            inputs.iter().for_each(|input| self.feed(Carrier::Bound(job, input), carrier));
        }
    }

    /// Every carrier that can be reached, each with the label of the nearest start.
    fn spread<'l>(
        &self,
        mut pending: VecDeque<(Carrier<'a>, &'l str)>,
    ) -> Vec<(Carrier<'a>, &'l str)> {
        let (mut reached, mut seen) = (Vec::new(), HashSet::new());
        while let Some((carrier, label)) = pending.pop_front() {
            if seen.insert(carrier) {
                pending.extend(
                    self.feeds.get(&carrier).into_iter().flatten().map(|&fed| (fed, label)),
                );
                reached.push((carrier, label));
            }
        }
        reached
    }
}

impl Authors {
    pub(super) fn add(&mut self, other: &Self) {
        self.model = self.model.take().or_else(|| other.model.clone());
        self.inputs.extend(other.inputs.iter().cloned());
    }
}
