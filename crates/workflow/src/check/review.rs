//! What a model wrote reaches an irreversible job only if it is checked, or a person has seen it.

use std::collections::HashMap;

use indexmap::IndexSet;
use sekisho_contract::Level;

use super::{
    Interface,
    authors::{Authors, Carrier, authors, carriers},
    files::PATCH,
    origins::{Origin, Part, Reading, Source, Tracer, is_handed_over},
    risks::{Exposure, Made, Risk},
    shown::{Exhibit, Shown, computed},
};
use crate::{
    JobIndex,
    diagnostic::Problems,
    draft::{LinkKind, Role},
    graph::Graph,
    source::Span,
};

/// What depends on who wrote the workflow's inputs is left in `interface`.
pub(super) fn check<'a>(
    tracer: &'a Tracer<'a>,
    readings: &'a [Vec<Reading<'a>>],
    graph: &'a mut Graph,
    interface: &'a mut Interface,
    problems: &'a mut Problems,
) {
    let (jobs, written) = (tracer.jobs, tracer.written);
    let exposures = |job| written.interface(job).into_iter().flat_map(|inner| &inner.exposures);
    let mut order = graph.order();
    order.retain(|&job| jobs[job].irreversible || exposures(job).next().is_some());
    let outputs = &readings[written.outputs()];
    if order.is_empty() && outputs.is_empty() {
        return;
    }
    let mut review = Review {
        authors: authors(jobs, &tracer.input_names(), readings, written),
        shown: Shown::new(tracer, readings, graph),
        tracer,
        interface,
        problems,
    };
    for job in order {
        if jobs[job].irreversible {
            review.irreversible_job(job, &readings[job]);
        }
        exposures(job).for_each(|exposure| review.binding(job, exposure, &readings[job]));
    }
    outputs.iter().for_each(|reading| review.output(reading));
}

struct Review<'a, 'g> {
    tracer: &'a Tracer<'a>,
    authors: HashMap<Carrier<'a>, Authors>,
    shown: Shown<'a, 'g>,
    interface: &'a mut Interface,
    problems: &'a mut Problems,
}

/// Where risks reach an irreversible job.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    job: &'a str,
    level: Option<Level>,
    is_called: bool,
}

impl<'a> Review<'a, '_> {
    fn irreversible_job(&mut self, job: JobIndex, readings: &[Reading<'a>]) {
        let Tracer { jobs, written, .. } = self.tracer;
        let arrival = Arrival { job: &jobs[job].name, level: None, is_called: false };
        let mut reported = None;
        for reading in readings.iter().filter(|reading| is_handed_over(reading, &jobs[job])) {
            let site = std::ptr::from_ref(reading.site);
            if reported == Some(site) || self.has_seen_computed(job, reading) {
                continue;
            }
            let level = reading.entry.and_then(|entry| entry.level);
            let risks = self.risks(job, reading.origins.clone(), level);
            let span = || reading.site.span_of(&reading.read.range, written.files);
            if self.settle(risks, Arrival { level, ..arrival }, span) {
                reported = Some(site);
            }
        }
        for link in &written.drafts[job].links {
            let origins = match link.by {
                LinkKind::Workspace => {
                    let steps = vec![Some(PATCH.to_owned())];
                    vec![Origin { source: Source::Job(link.job, Part::Files), steps }]
                }
                LinkKind::Delegate => self.tracer.parts(link.job, &[]),
                _ => continue,
            };
            let (risks, is_called) =
                (self.risks(job, origins, None), link.by == LinkKind::Delegate);
            self.settle(risks, Arrival { is_called, ..arrival }, || link.span);
        }
    }

    /// Follows an exposure within a `workflow` job out to what is bound to its input.
    fn binding(&mut self, job: JobIndex, exposure: &Exposure, readings: &[Reading<'a>]) {
        let written = self.tracer.written;
        let Some(site) = written.drafts[job].entry_site(&exposure.input) else { return };
        let Some(reading) = readings.iter().find(|reading| std::ptr::eq(reading.site, site)) else {
            return;
        };
        let stated = site.entry().and_then(|entry| entry.level);
        let is_as_bound = matches!(exposure.risk, Risk::Input(..));
        if stated == Some(Level::None) || is_as_bound && self.has_seen_computed(job, reading) {
            return;
        }
        let (level, mut origins) = (exposure.level.or(stated), Vec::new());
        let made = self.carry_out(job, &exposure.risk, &mut origins);
        let mut risks = self.risks(job, origins, level);
        risks.extend(made);
        let path = format!("{}/{}", written.name(job), exposure.job);
        self.settle(risks, Arrival { job: &path, level, is_called: false }, || {
            site.span(written.files)
        });
    }

    fn output(&mut self, reading: &Reading<'a>) {
        let (Role::Output(name), written) = (&reading.site.role, self.tracer.written) else {
            return;
        };
        let risks = match self.has_seen_computed(written.outputs(), reading) {
            true => IndexSet::new(),
            false => self.risks(written.outputs(), reading.origins.clone(), None),
        };
        let output = self.interface.output(name);
        output.risks.extend(risks);
        let carriers = reading.origins.iter().flat_map(|origin| carriers(written, origin));
        carriers
            .filter_map(|carrier| self.authors.get(&carrier))
            .for_each(|it| output.authors.add(it));
    }

    /// Reports the first risk that a model wrote, and says so. Otherwise leaves all to the outer workflow.
    fn settle(&mut self, risks: IndexSet<Risk>, arrival: Arrival, span: impl Fn() -> Span) -> bool {
        let Arrival { job, level, is_called } = arrival;
        for risk in risks {
            let inputs = match &risk {
                Risk::Made(made) if let Some(author) = &made.authors.model => {
                    made.report(author, job, is_called, span(), self.problems);
                    return true;
                }
                Risk::Made(made) => {
                    let from =
                        |input: &String| Authors { model: None, inputs: [input.clone()].into() };
                    let of_input = |input: &String| {
                        (input.clone(), Risk::Made(Made { authors: from(input), ..made.clone() }))
                    };
                    made.authors.inputs.iter().map(of_input).collect()
                }
                Risk::Input(input, _) => vec![(input.clone(), risk)],
            };
            let exposure = |(input, risk)| Exposure { input, risk, job: job.to_owned(), level };
            self.interface.exposures.extend(inputs.into_iter().map(exposure));
        }
        false
    }

    fn has_seen_computed(&mut self, job: JobIndex, reading: &Reading<'a>) -> bool {
        self.shown.has_seen(job, computed(self.tracer.jobs, self.tracer.written, job, reading))
    }

    /// Those in what `reader` is given.
    fn risks(
        &mut self,
        reader: JobIndex,
        origins: Vec<Origin>,
        level: Option<Level>,
    ) -> IndexSet<Risk> {
        let (mut risks, mut origins) = (IndexSet::new(), IndexSet::<Origin>::from_iter(origins));
        let mut next = 0;
        while let Some(origin) = origins.get_index(next).cloned() {
            next += 1;
            let mut passed_on = Vec::new();
            let mut found = self.risks_at(&origin, &mut passed_on);
            found.retain(|risk| !risk.is_accepted(level));
            let value = (Exhibit::Stored(origin.source), origin.steps);
            if !(found.is_empty() && passed_on.is_empty()
                || self.shown.has_seen(reader, Some(value)))
            {
                risks.extend(found);
                origins.extend(passed_on);
            }
        }
        risks
    }

    /// `passed_on` gets the origins of what a sub-workflow gives back as it got it.
    fn risks_at(&self, origin: &Origin, passed_on: &mut Vec<Origin>) -> Vec<Risk> {
        let Tracer { jobs, written, .. } = self.tracer;
        let part = if let Source::Job(_, part) = origin.source { Some(part) } else { None };
        let mut risks = Vec::new();
        for carrier in carriers(written, origin) {
            let Some(authors) = self.authors.get(&carrier) else { continue };
            let made = |maker: &str, grade| {
                let file =
                    origin.steps.first().filter(|_| part == Some(Part::Files)).cloned().flatten();
                Risk::Made(Made {
                    maker: maker.to_owned(),
                    part,
                    file,
                    grade,
                    authors: authors.clone(),
                })
            };
            match carrier {
                Carrier::Reply(job) if written.drafts[job].reply_is_unknown => {}
                Carrier::Reply(job) | Carrier::Keys(job) | Carrier::Bound(job, _) => {
                    let grade = (part == Some(Part::Result)).then(|| jobs[job].grade());
                    risks.push(made(written.name(job), grade));
                }
                Carrier::State(key) => risks.push(made(key, None)),
                Carrier::Input(name) => {
                    risks.push(Risk::Input(name.to_owned(), origin.steps.clone()))
                }
                Carrier::Output(job, name) => {
                    let within =
                        written.interface(job).into_iter().flat_map(|it| &it.outputs[name].risks);
                    risks.extend(within.filter_map(|risk| self.carry_out(job, risk, passed_on)));
                }
            }
        }
        risks
    }

    /// What a risk within a `workflow` job comes to in this workflow.
    fn carry_out(&self, job: JobIndex, risk: &Risk, passed_on: &mut Vec<Origin>) -> Option<Risk> {
        let name = self.tracer.written.name(job);
        let bound = |input| self.authors.get(&Carrier::Bound(job, input));
        let made = match risk {
            Risk::Input(input, steps)
                if let Some((origins, _)) = self.tracer.bound(job, input, steps) =>
            {
                passed_on.extend(origins);
                return None;
            }
            // No entry binds it, but a loop may.
            Risk::Input(input, _) => {
                let (maker, authors) = (name.to_owned(), bound(input)?.clone());
                Made { maker, part: Some(Part::Result), file: None, grade: None, authors }
            }
            Risk::Made(made) => {
                let model = made.authors.model.as_ref().map(|author| format!("{name}/{author}"));
                let mut authors = Authors { model, ..Authors::default() };
                made.authors
                    .inputs
                    .iter()
                    .filter_map(|input| bound(input))
                    .for_each(|it| authors.add(it));
                Made { maker: format!("{name}/{}", made.maker), authors, ..made.clone() }
            }
        };
        (made.authors != Authors::default()).then_some(Risk::Made(made))
    }
}
