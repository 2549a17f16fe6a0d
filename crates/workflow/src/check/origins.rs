//! Where the values that an expression reads come from, followed through `with` and `item`.

use indexmap::IndexMap;
use sekisho_contract::{Expr, Read, Segment};

use super::{Written, files::has_clone};
use crate::{
    InputKind, Job, JobIndex, Plan,
    draft::{Entry, Role, Site},
};

/// A field's name, or None for any item of a list.
pub(super) type Step = Option<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Result,
    Files,
    Refusal,
    /// The keys of a job's items.
    Keys,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// For a job with `each`, that part of every item.
    Job(JobIndex, Part),
    State(String),
    /// Of a sub-workflow.
    Input(String),
}

/// A value inside a source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) source: Source,
    pub(super) steps: Vec<Step>,
}

/// One thing that an expression reads.
pub(super) struct Reading<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) read: Read,
    pub(super) origins: Vec<Origin>,
    /// False where the value was computed from its origins on the way, by `with` or `each`.
    pub(super) is_exact: bool,
    /// The `with` entry that it is, or that it reads.
    pub(super) entry: Option<&'a Entry<'a>>,
}

impl Reading<'_> {
    pub(super) fn root(&self) -> &str {
        match self.read.segments.first() {
            Some(Segment::Field(root)) => root,
            _ => "",
        }
    }

    /// The jobs whose results it reads, each with the steps that it takes inside.
    pub(super) fn results(&self) -> impl Iterator<Item = (JobIndex, &[Step])> {
        self.origins.iter().filter_map(|origin| match origin.source {
            Source::Job(job, Part::Result) => Some((job, &origin.steps[..])),
            _ => None,
        })
    }
}

pub(super) fn steps(segments: &[Segment]) -> Vec<Step> {
    let step = |segment: &Segment| match segment {
        Segment::Field(name) => Some(name.clone()),
        Segment::Each => None,
    };
    segments.iter().map(step).collect()
}

pub(super) struct Tracer<'a> {
    pub(super) jobs: &'a [Job],
    pub(super) written: &'a Written<'a>,
    state: Vec<&'a str>,
    /// Empty in the outermost workflow, whose inputs are the user's own.
    inputs: IndexMap<&'a str, InputKind>,
}

impl<'a> Tracer<'a> {
    pub(super) fn new(plan: &'a Plan, is_inner: bool, written: &'a Written<'a>) -> Self {
        let inputs = plan.inputs.iter().filter(|_| is_inner);
        Self {
            jobs: &plan.jobs,
            written,
            state: plan.state.keys().map(String::as_str).collect(),
            inputs: inputs.map(|(name, input)| (name.as_str(), input.kind)).collect(),
        }
    }

    pub(super) fn input_names(&self) -> Vec<&'a str> {
        self.inputs.keys().copied().collect()
    }

    /// For each job, everything that its expressions read from a [`Source`].
    pub(super) fn readings(&self) -> Vec<Vec<Reading<'a>>> {
        let of_job = |job: JobIndex| {
            let sites = self.written.drafts[job].sites.iter();
            let reads =
                sites.flat_map(|site| site.expr.reads().into_iter().map(move |read| (site, read)));
            let readings = reads.map(|(site, read)| {
                let path = steps(&read.segments);
                let entry = site.entry().or_else(|| self.entry_site(job, site, &path)?.entry());
                let (origins, is_exact) = self.trace(job, site, &path);
                Reading { site, read, origins, is_exact, entry }
            });
            let mut readings: Vec<_> = readings.filter(|it| !it.origins.is_empty()).collect();
            readings.shrink_to_fit();
            readings
        };
        (0..self.jobs.len()).map(of_job).collect()
    }

    /// The origins of what lies at `steps` inside a job's `with` entry, and whether they are exact.
    pub(super) fn bound(
        &self,
        job: JobIndex,
        entry: &str,
        steps: &[Step],
    ) -> Option<(Vec<Origin>, bool)> {
        Some(self.through(job, self.written.drafts[job].entry_site(entry)?, steps))
    }

    pub(super) fn may_hold_files(&self, Origin { source, steps }: &Origin) -> bool {
        match source {
            Source::Job(job, Part::Result) => self.written.interface(*job).is_some_and(|inner| {
                inner.outputs_at(steps).iter().any(|(_, output)| output.may_hold_files)
            }),
            Source::Job(_, part) => *part == Part::Files,
            Source::State(_) => false,
            Source::Input(name) => self
                .inputs
                .get(name.as_str())
                .is_some_and(|&kind| kind.is_on_disk() || kind == InputKind::Json),
        }
    }

    /// Recurses at most from `with` to `item` to `each`, since each sees only those after it.
    fn trace(&self, job: JobIndex, site: &Site, path: &[Step]) -> (Vec<Origin>, bool) {
        let origin = |source, steps: &[Step]| Origin { source, steps: steps.to_vec() };
        let [Some(root), rest @ ..] = path else { return (Vec::new(), true) };
        let origins = match (root.as_str(), rest) {
            ("jobs", [Some(name), rest @ ..]) => self
                .written
                .index
                .get(&**name)
                .map(|&job| self.parts(job, rest))
                .unwrap_or_default(),
            ("state", [Some(key), rest @ ..]) => vec![origin(Source::State(key.clone()), rest)],
            ("state", _) => {
                self.state.iter().map(|&key| origin(Source::State(key.into()), &[])).collect()
            }
            ("inputs", [Some(name), rest @ ..]) if self.inputs.contains_key(name.as_str()) => {
                vec![origin(Source::Input(name.clone()), rest)]
            }
            ("inputs", [] | [None, ..]) => {
                self.inputs.keys().map(|&name| origin(Source::Input(name.into()), &[])).collect()
            }
            ("result", _) if site.role.sees_result() => {
                vec![origin(Source::Job(job, Part::Result), rest)]
            }
            ("with", [_, rest @ ..]) if let Some(entry) = self.entry_site(job, site, path) => {
                return self.through(job, entry, rest);
            }
            ("item", _) if site.role.sees_item() => {
                let rest = [&[None], rest].concat();
                let lists = self
                    .written
                    .performs(job)
                    .filter_map(|job| Some((job, self.written.drafts[job].each()?)));
                let (origins, exact): (Vec<_>, Vec<_>) =
                    lists.map(|(job, each)| self.through(job, each, &rest)).unzip();
                return (origins.concat(), !exact.contains(&false));
            }
            _ => Vec::new(),
        };
        (origins, true)
    }

    fn entry_site(&self, job: JobIndex, site: &Site, path: &[Step]) -> Option<&'a Site<'a>> {
        match path {
            [Some(root), Some(name), ..] if root == "with" && site.role.sees_with() => {
                self.written.drafts[job].entry_site(name)
            }
            _ => None,
        }
    }

    /// The origins of what lies at `rest` inside the value of `site`.
    fn through(&self, job: JobIndex, site: &Site, rest: &[Step]) -> (Vec<Origin>, bool) {
        let fixed = |names: &[String]| names.iter().cloned().map(Some).collect::<Vec<_>>();
        if let Some(path) = site.expr.as_path() {
            return self.trace(job, site, &[&fixed(&path.segments), rest].concat());
        }
        let origins = site
            .expr
            .paths()
            .iter()
            .flat_map(|path| self.trace(job, site, &fixed(&path.segments)).0);
        (origins.collect(), false)
    }

    pub(super) fn parts(&self, index: JobIndex, path: &[Step]) -> Vec<Origin> {
        let job = &self.jobs[index];
        let origin = |part, steps: &[Step]| Origin {
            source: Source::Job(index, part),
            steps: steps.to_vec(),
        };
        let in_item = |rest: &'_ [Step]| rest.get(1..).unwrap_or_default().to_vec();
        match path.split_first().map(|(first, rest)| (first.as_deref(), rest)) {
            Some((Some("result"), rest)) => vec![origin(Part::Result, rest)],
            Some((Some("results"), rest)) => vec![origin(Part::Result, &in_item(rest))],
            Some((Some("files"), rest)) => vec![origin(Part::Files, rest)],
            Some((Some("refusal" | "refusals"), _)) => vec![origin(Part::Refusal, &[])],
            Some((Some("key"), _)) => vec![origin(Part::Keys, &[])],
            Some((Some("items"), rest)) => self.parts(index, &in_item(rest)),
            Some((Some(_), _)) => Vec::new(),
            // All that a job which succeeded can hold.
            None | Some((None, _)) => [
                (Part::Result, true),
                (Part::Files, !job.reply.files.is_empty() || has_clone(job)),
                (Part::Refusal, job.each.as_ref().is_some_and(|each| each.min_success.is_some())),
                (Part::Keys, job.each.is_some()),
            ]
            .into_iter()
            .filter(|(_, has)| *has)
            .map(|(part, _)| origin(part, &[]))
            .collect(),
        }
    }
}

/// Whether the job's process is handed the value, rather than the Runner deciding something by it.
pub(super) fn is_handed_over(reading: &Reading, job: &Job) -> bool {
    match reading.site.role {
        Role::With(_) => true,
        // What is read through `with` has been counted at its entry.
        Role::Text => reading.root() != "with",
        // The entries that read `item` say which parts of it are meant, and at what level.
        Role::Each => !job.with.values().any(|binding| reads(&binding.from, "item")),
        _ => false,
    }
}

pub(super) fn reads(expr: &Expr, root: &str) -> bool {
    expr.paths().iter().any(|path| path.segments[0] == root)
}
