//! Loads a workflow file after those that it names. An inner file is checked on its own, and the
//! outer one then sees only its [`Inner`], so the work does not grow with how often it is named.

mod limits;
mod rules;

use std::{
    collections::{BTreeMap, HashMap},
    io::ErrorKind,
    path::Path,
    rc::Rc,
    sync::Arc,
};

use sekisho_protocol::{Budget, Provider};

pub(crate) use self::limits::tighten;
use crate::{
    Kind, Options, Plan,
    check::{self, Interface},
    defaults,
    diagnostic::{Code, Problems},
    draft::Draft,
    lower::{self, Surroundings},
    source::{FileId, Files, Unreadable, join},
    syntax,
    yaml::{self, At},
};

/// Where a folder is named in place of a workflow file, the first of these that it has.
pub const USUAL_NAMES: [&str; 2] = ["workflow.yaml", "workflow.yml"];

const MAX_DEPTH: usize = 8;
const MAX_FILES: usize = 1_000;
/// With each sub-workflow written out wherever it is named.
const MAX_INNER_JOBS: usize = 100_000;

/// A workflow, as a `workflow` job sees it. Its jobs are named by their paths within it.
pub(crate) struct Inner {
    pub(crate) plan: Arc<Plan>,
    pub(crate) interface: Interface,
    /// One of its jobs that asks a person, at any depth.
    pub(crate) ask: Option<String>,
    /// One that calls a model.
    pub(crate) author: Option<String>,
    /// One that is `irreversible`, or has `once`.
    pub(crate) unrepeatable: Option<String>,
    jobs: usize,
    /// How many levels of workflows there are below it.
    depth: usize,
}

/// By the name of the job. One that could not be loaded is missing.
pub(crate) type Inners<'a> = HashMap<&'a str, Rc<Inner>>;

impl Inner {
    fn new(plan: Plan, interface: Interface, inners: &Inners) -> Self {
        let find = |is_it: fn(&crate::Job) -> bool, within: fn(&Self) -> &Option<String>| {
            plan.jobs.iter().find_map(|job| match inners.get(job.name.as_str()) {
                Some(inner) => within(inner).as_ref().map(|path| format!("{}/{path}", job.name)),
                None => is_it(job).then(|| job.name.clone()),
            })
        };
        Self {
            ask: find(|job| matches!(job.kind, Kind::Ask(_)), |inner| &inner.ask),
            author: find(|job| !job.process.providers.is_empty(), |inner| &inner.author),
            unrepeatable: find(
                |job| job.irreversible || job.once.is_some(),
                |inner| &inner.unrepeatable,
            ),
            jobs: plan.jobs.len() + inners.values().map(|inner| inner.jobs).sum::<usize>(),
            depth: inners.values().map(|inner| inner.depth + 1).max().unwrap_or(0),
            plan: Arc::new(plan),
            interface,
        }
    }
}

pub(crate) struct Loader<'a> {
    pub(crate) files: Files<'a>,
    pub(crate) problems: Problems,
    options: &'a Options,
    /// Those of the outermost workflow.
    budget: Budget,
    providers: BTreeMap<String, Provider>,
    /// Every provider so far, with the file that declared it first.
    declared: HashMap<String, (Provider, FileId)>,
    /// The files that are being loaded, from the outermost.
    open: Vec<FileId>,
    /// Also by the limits of the files around it, since those become part of its jobs.
    loaded: HashMap<(FileId, String), Option<Rc<Inner>>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(files: Files<'a>, options: &'a Options) -> Self {
        Self {
            files,
            options,
            problems: Problems::default(),
            budget: Budget::default(),
            providers: BTreeMap::new(),
            declared: HashMap::new(),
            open: Vec::new(),
            loaded: HashMap::new(),
        }
    }

    /// `edit` may change the plan before it is checked.
    pub(crate) fn outermost(
        &mut self,
        file: FileId,
        edit: impl FnOnce(&mut Plan, &[Draft]),
    ) -> Option<Plan> {
        let workflow = self.read(file)?;
        self.budget = workflow.budget.cloned().unwrap_or_default();
        for (name, provider) in workflow.providers.entries() {
            if let Some(provider) = provider.get() {
                self.providers.insert(name.value.clone(), provider.clone());
                self.declared.insert(name.value.clone(), (provider.clone(), file));
            }
        }
        Some(self.plan(file, &workflow, None, edit).0)
    }

    fn read(&mut self, file: FileId) -> Option<syntax::Workflow> {
        let Self { files, problems, .. } = self;
        if let Some(escaped) = yaml::escape_json(files.text(file)) {
            files.replace(file, escaped);
        }
        let mut root = yaml::parse(files.text(file), file, problems)?;
        if let Some(entries) = root.entries_mut() {
            yaml::keep_known_keys(entries, &syntax::WORKFLOW_KEYS, problems);
            defaults::apply(entries, files, problems).then_some(())?;
        }
        yaml::decode(&root, problems)
    }

    /// `limits` are those on each of its jobs, if it is an inner workflow.
    fn plan<'w>(
        &mut self,
        file: FileId,
        workflow: &'w syntax::Workflow,
        limits: Option<&Budget>,
        edit: impl FnOnce(&mut Plan, &[Draft]),
    ) -> (Plan, Interface, Inners<'w>) {
        let path = self.files.path(file).unwrap_or_default().to_owned();
        let folder = limits.and(path.rsplit_once('/')).map_or("", |(folder, _)| folder);
        let (is_inner, none) = (limits.is_some(), Budget::default());
        self.open.push(file);
        let inners = self.inners(workflow, folder, limits.unwrap_or(&none));
        self.open.pop();

        let mut providers = self.providers.clone();
        providers.extend(inners.values().flat_map(|inner| inner.plan.providers.clone()));
        let surroundings = Surroundings {
            whole: self.files.whole(file),
            stem: &Path::new(&path).file_stem().unwrap_or_default().to_string_lossy(),
            folder,
            is_inner,
            options: self.options,
            inners: &inners,
            providers: &providers,
            limits: limits.unwrap_or(&none),
            blank: &syntax::Job::default(),
            outputs: &At {
                span: workflow.outputs.span().unwrap_or_default(),
                value: "outputs".to_owned(),
            },
        };
        let (mut plan, drafts) =
            lower::lower(workflow, &surroundings, &mut self.files, &mut self.problems);
        edit(&mut plan, &drafts);
        let interface =
            check::check(workflow, &mut plan, &drafts, is_inner, &self.files, &mut self.problems);
        (plan, interface, inners)
    }

    fn inners<'w>(
        &mut self,
        workflow: &'w syntax::Workflow,
        folder: &str,
        limits: &Budget,
    ) -> Inners<'w> {
        let (mut inners, mut jobs) = (Inners::new(), 0);
        for (name, job) in workflow.jobs.entries() {
            let Some(path) = job.get().and_then(|job| job.workflow.at()) else { continue };
            let Some(inner) = self.inner(path, folder, limits) else { continue };
            jobs += inner.jobs;
            if jobs > MAX_INNER_JOBS {
                let message = format!(
                    "with its sub-workflows written out, the workflow has more than {MAX_INNER_JOBS} jobs"
                );
                self.problems.add(
                    Code::TooLarge,
                    path.span,
                    message,
                    "name a workflow once, with `each`",
                );
                break;
            }
            inners.insert(&name.value, inner);
        }
        inners
    }

    fn inner(&mut self, path: &At<String>, folder: &str, limits: &Budget) -> Option<Rc<Inner>> {
        let file = self.find(path, folder)?;
        if let Some(first) = self.open.iter().position(|&open| open == file) {
            let circle = self.open[first..].iter().chain([&file]);
            let circle: Vec<_> = circle.filter_map(|&file| self.files.path(file)).collect();
            let message = format!("these workflows hold each other: `{}`", circle.join("` → `"));
            let fix = "to go round again, use `send_back`; to recurse, use `delegates`";
            self.problems.add(Code::Cycle, path.span, message, fix);
            return None;
        }
        let key = (file, format!("{limits:?}"));
        if !self.loaded.contains_key(&key) && self.open.len() <= MAX_DEPTH {
            let inner = self.load_inner(file, path, limits).map(Rc::new);
            self.loaded.insert(key.clone(), inner);
        }
        match self.loaded.get(&key) {
            Some(None) => None,
            Some(Some(inner)) if self.open.len() + inner.depth <= MAX_DEPTH => Some(inner.clone()),
            _ => {
                let message = format!("workflows are nested more than {MAX_DEPTH} deep");
                self.problems.add(
                    Code::TooLarge,
                    path.span,
                    message,
                    "move the jobs of one into the file that names it",
                );
                None
            }
        }
    }

    fn load_inner(&mut self, file: FileId, path: &At<String>, limits: &Budget) -> Option<Inner> {
        if self.loaded.len() >= MAX_FILES {
            let message = format!("there are more than {MAX_FILES} sub-workflows");
            self.problems.add(Code::TooLarge, self.files.whole(0), message, "use fewer files");
            return None;
        }
        self.files
            .expand(self.files.text(file).len(), path.span, &mut self.problems)
            .then_some(())?;
        let workflow = self.read(file)?;
        self.check_inner(file, &workflow).then_some(())?;
        let limits =
            limits::within(&workflow.budget, limits, &self.budget, &self.files, &mut self.problems);
        let (mut plan, interface, inners) = self.plan(file, &workflow, Some(&limits), |_, _| {});
        // Such a default is a path, which only the start of a run turns into files.
        for input in plan.inputs.values_mut().filter(|input| input.kind.is_on_disk()) {
            input.default = None;
        }
        Some(Inner::new(plan, interface, &inners))
    }

    fn find(&mut self, At { span, value: written }: &At<String>, folder: &str) -> Option<FileId> {
        if written.trim().is_empty() || written.starts_with(['/', '~']) || written.contains("${{") {
            let message = "`workflow` is not a fixed, relative path";
            let fix = "write the way from this file's folder to the other file, or to its folder";
            self.problems.add(Code::InvalidValue, *span, message, fix);
            return None;
        }
        let path = join(folder, written);
        let is_absent = |why: &Unreadable| match why {
            Unreadable::Io(error) => {
                matches!(error.kind(), ErrorKind::IsADirectory | ErrorKind::NotADirectory)
            }
            other => matches!(other, Unreadable::Missing),
        };
        for candidate in [path.clone()].into_iter().chain(USUAL_NAMES.map(|name| join(&path, name)))
        {
            match self.files.open(&candidate) {
                Ok(file) => return Some(file),
                Err(why) if is_absent(&why) => {}
                Err(why) => {
                    why.report(&candidate, *span, &mut self.problems);
                    return None;
                }
            }
        }
        let fix =
            "name a YAML file, or a folder with a workflow.yaml, starting at this file's folder";
        self.problems.add(
            Code::UnreadableFile,
            *span,
            format!("there is no workflow at `{path}`"),
            fix,
        );
        None
    }
}
