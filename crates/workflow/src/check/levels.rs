//! Code may read a model's result only where its schema is strict.

use std::collections::HashSet;

use indexmap::IndexSet;
use sekisho_contract::{Grade, Level, Segment, Shape};

use super::{
    Interface,
    origins::{Origin, Part, Reading, Source, Step, Tracer, is_handed_over},
    types::Scope,
};
use crate::{
    JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::{Entry, Role},
    source::Span,
};

/// What depends on the levels of the workflow's inputs is left in `interface`.
pub(super) fn check(
    tracer: &Tracer,
    readings: &[Vec<Reading>],
    scopes: &[Scope],
    interface: &mut Interface,
    problems: &mut Problems,
) {
    let readers = vec![Readers::None; tracer.jobs.len()];
    let mut levels = Levels { tracer, interface, problems, readers, reported: HashSet::new() };
    for (job, readings) in readings.iter().enumerate() {
        readings.iter().for_each(|reading| levels.reading(job, reading, &scopes[job]));
        let demands = tracer.written.interface(job).into_iter().flat_map(|inner| &inner.demands);
        demands.for_each(|demand| levels.binding(job, demand));
    }
    levels.note_needless_strictness();
}

/// Something with a level, inside a value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Held {
    Input(String, Vec<Step>),
    Result { maker: String, grade: Grade, is_agent: bool },
}

/// Whether a field is picked from a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Picks {
    No,
    Yes,
    /// From something that was computed from it.
    Perhaps,
}

/// What a reader needs of a value, apart from what it picks.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Bar {
    stated: Option<Level>,
    /// The path of the `run` job that is given it.
    command: Option<String>,
}

/// What a job needs of a value inside one of the workflow's inputs.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demand {
    input: String,
    steps: Vec<Step>,
    picks: Picks,
    bar: Bar,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Readers {
    None,
    OnlyModels,
    Others,
}

struct Levels<'a> {
    tracer: &'a Tracer<'a>,
    interface: &'a mut Interface,
    problems: &'a mut Problems,
    readers: Vec<Readers>,
    /// One report for each expression and maker: the fix is the same for all its fields.
    reported: HashSet<(Place, String)>,
}

/// A job, and where one of its expressions is.
type Place = (JobIndex, Span, usize);

/// An origin, and what is picked from it unless its steps tell.
type Trail = (Origin, Option<Picks>);

fn has_field(steps: &[Step]) -> bool {
    steps.iter().any(Option::is_some)
}

fn picks_from_computed(reading: &Reading) -> Picks {
    let inside = if reading.root() == "with" { 2 } else { 1 };
    let mut segments = reading.read.segments.iter().skip(inside);
    if segments.any(|segment| matches!(segment, Segment::Field(_))) {
        Picks::Perhaps
    } else {
        Picks::No
    }
}

impl Levels<'_> {
    fn reading(&mut self, reader: JobIndex, reading: &Reading, scope: &Scope) {
        let (job, site, files) =
            (&self.tracer.jobs[reader], reading.site, self.tracer.written.files);
        let stated = reading.entry.and_then(|entry| entry.level);
        let is_own = reading.root() == "result";
        let is_plain =
            reading.entry.is_none_or(|entry| entry.level.is_none() && entry.schema.is_none());
        let by_model = matches!(job.kind, Kind::Agent(_)) && is_plain && !job.irreversible;
        let picks = (!reading.is_exact).then(|| picks_from_computed(reading));
        let trails = reading.origins.iter().map(|origin| (origin.clone(), picks)).collect();
        let held = self.held(trails, is_own.then_some(reader), by_model);
        if let Role::Output(name) = site.role {
            self.interface.output(name).held.extend(held.iter().map(|(held, _)| held.clone()));
        }
        // A job's checks are part of its contract, and fail by themselves where a field is missing.
        let is_contract = is_own && matches!(site.role, Role::Check);
        if is_contract || stated.is_some() && site.entry().is_none() {
            return;
        }

        let is_command = matches!(job.kind, Kind::Run(_)) && is_handed_over(reading, job);
        let bar = Bar { stated, command: is_command.then(|| job.name.clone()) };
        let span = || site.span_of(&reading.read.range, files);
        for (held, picks) in held {
            let place = (reader, site.holder, site.offset);
            let maker = self.hold_to(&bar, held, picks, place, reading.entry, span);
            // An optional input is null where its field is missing.
            let is_required = site.entry().is_none_or(|entry| entry.required);
            if let Some(maker) = maker.filter(|_| is_required)
                && let Some(field) = unguarded_field(reading, scope)
            {
                let message =
                    format!("the field `{field}` is read here, but `{maker}` may leave it out");
                let fix = format!(
                    "make it required, or allow for its absence with `has(…)` or `.?{field}.orValue(…)`"
                );
                self.problems.add(Code::LevelTooLow, span(), message, fix);
            }
        }
    }

    /// Holds what is bound to an input of a `workflow` job to what a job within needs of it.
    fn binding(&mut self, job: JobIndex, Demand { input, steps, picks, bar }: &Demand) {
        let written = self.tracer.written;
        let Some(site) = written.drafts[job].entry_site(input) else { return };
        if bar.stated.is_none() && site.entry().is_some_and(|entry| entry.level.is_some()) {
            return;
        }
        let Some((origins, is_exact)) = self.tracer.bound(job, input, steps) else { return };
        let picks = match picks {
            Picks::No | Picks::Yes if is_exact => None,
            Picks::No => Some(Picks::No),
            _ => Some(Picks::Perhaps),
        };
        let command = bar.command.as_ref().map(|path| format!("{}/{path}", written.name(job)));
        let (bar, entry) = (Bar { command, ..*bar }, site.entry().filter(|_| bar.stated.is_none()));
        for (held, picks) in
            self.held(origins.into_iter().map(|it| (it, picks)).collect(), None, false)
        {
            let place = (job, site.holder, site.offset);
            self.hold_to(&bar, held, picks, place, entry, || site.span(written.files));
        }
    }

    /// Follows values through sub-workflows. `only` leaves out the other makers of a result.
    fn held(
        &mut self,
        mut trails: IndexSet<Trail>,
        only: Option<JobIndex>,
        by_model: bool,
    ) -> IndexSet<(Held, Picks)> {
        let Tracer { jobs, written, .. } = self.tracer;
        let (mut found, mut next) = (IndexSet::new(), 0);
        while let Some((Origin { source, steps }, known)) = trails.get_index(next).cloned() {
            next += 1;
            let picks_by =
                |steps, picks| known.unwrap_or(if has_field(steps) { picks } else { Picks::No });
            let picks = picks_by(&steps, Picks::Yes);
            let makers = match source {
                Source::Job(job, Part::Result) => &written.makers[job][..],
                Source::Input(name) => {
                    found.insert((Held::Input(name, steps.clone()), picks));
                    continue;
                }
                _ => continue,
            };
            for &maker in makers.iter().filter(|&&maker| only.is_none_or(|only| only == maker)) {
                let (job, readers) = (&jobs[maker], &mut self.readers[maker]);
                let is_only_model = by_model && picks == Picks::No;
                *readers = (*readers).max(if is_only_model {
                    Readers::OnlyModels
                } else {
                    Readers::Others
                });
                let Some(inner) = written.interface(maker) else {
                    let is_agent = matches!(job.kind, Kind::Agent(_));
                    let result =
                        Held::Result { maker: job.name.clone(), grade: job.grade(), is_agent };
                    found.extend(
                        (!written.drafts[maker].reply_is_unknown).then_some((result, picks)),
                    );
                    continue;
                };
                let picks = picks_by(steps.get(1..).unwrap_or_default(), Picks::Perhaps);
                for held in
                    inner.outputs_at(&steps).into_iter().flat_map(|(_, output)| &output.held)
                {
                    let mut held = held.clone();
                    match &mut held {
                        Held::Input(input, steps) => {
                            let (origins, _) =
                                self.tracer.bound(maker, input, steps).unwrap_or_default();
                            trails.extend(origins.into_iter().map(|origin| (origin, Some(picks))));
                        }
                        Held::Result { maker, .. } => {
                            *maker = format!("{}/{maker}", job.name);
                            found.insert((held, picks));
                        }
                    }
                }
            }
        }
        found
    }

    /// Returns the maker of a result that is strict as it must be, and that a field is picked from.
    fn hold_to(
        &mut self,
        bar: &Bar,
        held: Held,
        picks: Picks,
        place: Place,
        entry: Option<&Entry>,
        span: impl Fn() -> Span,
    ) -> Option<String> {
        let (maker, Grade { level, shortfall }, is_agent) = match held {
            Held::Result { maker, grade, is_agent } => (maker, grade, is_agent),
            Held::Input(input, steps) => {
                self.interface.demands.insert(Demand { input, steps, picks, bar: bar.clone() });
                return None;
            }
        };
        let picks = picks == Picks::Yes || picks == Picks::Perhaps && level > Level::None;
        let (wanted, why) = match (bar.stated, &bar.command) {
            (Some(level), _) => (level, "this input asks for".to_owned()),
            _ if !is_agent => return None,
            _ if picks => (Level::Strict, "picking a field from a model's result needs".to_owned()),
            (_, Some(job)) => (
                Level::Strict,
                format!("the `run` job `{job}` reads a model's result, which needs"),
            ),
            (_, None) => return None,
        };
        let Some(shortfall) = shortfall.filter(|_| level < wanted) else {
            return (picks && wanted >= Level::Strict).then_some(maker);
        };
        let message =
            format!("{why} the level `{wanted}`, but that of `{maker}` is `{level}`: {shortfall}");
        let fix = match entry {
            Some(entry) if entry.level.is_none() => {
                format!(
                    "{}; or accept it with `level: {level}` on the input `{}`",
                    shortfall.fix, entry.name
                )
            }
            _ => shortfall.fix.to_owned(),
        };
        if self.reported.insert((place, maker)) {
            self.problems.add(Code::LevelTooLow, span(), message, fix);
        }
        None
    }

    fn note_needless_strictness(&mut self) {
        for (index, job) in self.tracer.jobs.iter().enumerate() {
            let is_needless = self.readers[index] == Readers::OnlyModels
                && matches!(job.kind, Kind::Agent(_))
                && job.grade().level == Level::Strict;
            if let Some(span) =
                self.tracer.written.drafts[index].written.result.span().filter(|_| is_needless)
            {
                let message = format!(
                    "only models read the result of `{}`, so its strict schema may be needless",
                    job.name
                );
                let fix = "keep it if you use the published result; otherwise free text saves repair turns";
                self.problems.add(Code::NeedlessStrictness, span, message, fix);
            }
        }
    }
}

/// The first field on the way that the schema does not require, and the expression does not test.
fn unguarded_field<'r>(reading: &'r Reading, scope: &Scope) -> Option<&'r str> {
    let mut shape = scope.iter().find(|(root, _)| *root == reading.root())?.1.clone();
    for (position, segment) in reading.read.segments.iter().enumerate().skip(1) {
        shape = match (segment, &shape) {
            (Segment::Each, _) => shape.item()?,
            (Segment::Field(name), Shape::Object(object)) => {
                let field = object.fields.get(name)?;
                if !field.required && !reading.read.guarded.contains(&position) {
                    return Some(name);
                }
                field.shape.clone()
            }
            _ => return None,
        };
    }
    None
}
