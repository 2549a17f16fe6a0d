//! Code may read a model's result only where its schema is strict.

use sekisho_contract::{Grade, Level, Segment, Shape};

use super::{
    Written,
    origins::{Reading, is_handed_over},
    types::Scope,
};
use crate::{
    Job, JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::Role,
};

pub(super) fn check(
    jobs: &[Job],
    readings: &[Vec<Reading>],
    scopes: &[Scope],
    written: &Written,
    problems: &mut Problems,
) {
    let mut levels = Levels { jobs, written, problems, readers: vec![Readers::None; jobs.len()] };
    for (job, readings) in readings.iter().enumerate() {
        let mut reported = Vec::new();
        for reading in readings {
            // One report for each expression and maker: the fix is the same for all its fields.
            reported.retain(|(site, _)| std::ptr::eq(*site, reading.site));
            for (source, steps) in reading.results() {
                let picks = match reading.is_exact {
                    true => steps.iter().any(Option::is_some),
                    false => picks_from_computed(reading) && jobs[source].reply.schema.is_some(),
                };
                let is_own = reading.root() == "result";
                for maker in
                    written.makers[source].iter().copied().filter(|&maker| !is_own || maker == job)
                {
                    if !reported.iter().any(|(_, known)| *known == maker)
                        && !levels.is_met(job, reading, maker, picks, &scopes[job])
                    {
                        reported.push((reading.site, maker));
                    }
                }
            }
        }
    }
    levels.note_needless_strictness();
}

fn picks_from_computed(reading: &Reading) -> bool {
    let inside = if reading.root() == "with" { 2 } else { 1 };
    reading.read.segments.iter().skip(inside).any(|segment| matches!(segment, Segment::Field(_)))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Readers {
    None,
    OnlyModels,
    Others,
}

struct Levels<'a> {
    jobs: &'a [Job],
    written: &'a Written<'a>,
    problems: &'a mut Problems,
    readers: Vec<Readers>,
}

impl Levels<'_> {
    fn is_met(
        &mut self,
        reader: JobIndex,
        reading: &Reading,
        maker: JobIndex,
        picks: bool,
        scope: &Scope,
    ) -> bool {
        let (job, made_by) = (&self.jobs[reader], &self.jobs[maker]);
        let is_plain =
            reading.entry.is_none_or(|entry| entry.level.is_none() && entry.schema.is_none());
        let by_model =
            matches!(job.kind, Kind::Agent(_)) && !picks && is_plain && !job.irreversible;
        let readers = &mut self.readers[maker];
        *readers = (*readers).max(if by_model { Readers::OnlyModels } else { Readers::Others });

        let is_model = matches!(made_by.kind, Kind::Agent(_));
        // A job's checks are part of its contract, and fail by themselves where a field is missing.
        let is_contract = reading.root() == "result" && matches!(reading.site.role, Role::Check);
        let (wanted, why) = match reading.entry.and_then(|entry| entry.level) {
            _ if self.written.drafts[maker].reply_is_unknown || is_contract => return true,
            Some(_) if reading.site.entry().is_none() => return true,
            Some(level) => (level, "this input asks for".to_owned()),
            None if !is_model => return true,
            None if picks => {
                (Level::Strict, "picking a field from a model's result needs".to_owned())
            }
            None if matches!(job.kind, Kind::Run(_)) && is_handed_over(reading, job) => (
                Level::Strict,
                format!("the `run` job `{}` reads a model's result, which needs", job.name),
            ),
            None => return true,
        };

        let span = || reading.site.span_of(&reading.read.range, self.written.files);
        let Grade { level, shortfall } = made_by.grade();
        if let Some(shortfall) = shortfall.filter(|_| level < wanted) {
            let message = format!(
                "{why} the level `{wanted}`, but that of `{}` is `{level}`: {shortfall}",
                made_by.name
            );
            let fix = match reading.entry {
                Some(entry) if entry.level.is_none() => format!(
                    "{}; or accept it with `level: {level}` on the input `{}`",
                    shortfall.fix, entry.name
                ),
                _ => shortfall.fix.to_owned(),
            };
            self.problems.add(Code::LevelTooLow, span(), message, fix);
            return false;
        }
        // An optional input is null where its field is missing.
        let is_needed = picks
            && wanted >= Level::Strict
            && reading.site.entry().is_none_or(|entry| entry.required);
        if let Some(field) = unguarded_field(reading, scope).filter(|_| is_needed) {
            let message = format!(
                "the field `{field}` is read here, but `{}` may leave it out",
                made_by.name
            );
            let fix = format!(
                "make it required, or allow for its absence with `has(…)` or `.?{field}.orValue(…)`"
            );
            self.problems.add(Code::LevelTooLow, span(), message, fix);
        }
        true
    }

    fn note_needless_strictness(&mut self) {
        for (index, job) in self.jobs.iter().enumerate() {
            let is_needless = self.readers[index] == Readers::OnlyModels
                && matches!(job.kind, Kind::Agent(_))
                && job.grade().level == Level::Strict;
            if let Some(span) =
                self.written.drafts[index].written.result.span().filter(|_| is_needless)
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
