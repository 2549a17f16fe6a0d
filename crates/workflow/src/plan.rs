//! A workflow that has passed every check, with defaults filled in and references resolved.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use sekisho_agent_cli::Definition;
use sekisho_contract::{Check, Expr, Grade, Level, Schema, Template};
use sekisho_protocol::{Budget, Json, ModelName, Provider, Tools, Value};
use serde::{Deserialize, Serialize};

use crate::{FilePattern, Network};

/// A position in [`Plan::jobs`].
pub type JobIndex = usize;

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    /// Otherwise it goes by its file's name, which others may share.
    pub has_own_name: bool,
    pub description: Option<String>,
    pub inputs: IndexMap<String, Input>,
    pub budget: Budget,
    /// Those that the file and its sub-workflows add to the built-in ones.
    pub providers: BTreeMap<String, Provider>,
    /// Each key's value until a run remembers another.
    pub state: IndexMap<String, Json>,
    pub schedule: Option<crate::Schedule>,
    pub notify: Option<Command>,
    /// In the file's order.
    pub jobs: Vec<Job>,
    /// The result of a `workflow` job that runs this plan.
    pub outputs: IndexMap<String, Expr>,
}

#[derive(Debug)]
pub struct Input {
    pub kind: InputKind,
    /// For files and folders, paths or globs relative to the workflow's folder.
    pub default: Option<Json>,
    pub description: Option<String>,
}

/// `Files` is a list of files; `Dir` maps each relative path to its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    String,
    Integer,
    Number,
    Boolean,
    Json,
    File,
    Files,
    Dir,
}

impl InputKind {
    pub fn is_on_disk(self) -> bool {
        matches!(self, Self::File | Self::Files | Self::Dir)
    }

    /// Null is admitted too, and stands for the default.
    pub fn admits(self, value: &Value) -> bool {
        let is_file = |value: &Value| matches!(value, Value::File(_));
        match (self, value) {
            (Self::Integer, Value::Number(number)) => {
                number.as_f64().is_some_and(|it| it.fract() == 0.0)
            }
            (Self::Files, Value::List(items)) => items.iter().all(is_file),
            (Self::Dir, Value::Map(entries)) => entries.values().all(is_file),
            (Self::Json, _)
            | (_, Value::Null)
            | (Self::String, Value::String(_))
            | (Self::Number, Value::Number(_))
            | (Self::Boolean, Value::Bool(_))
            | (Self::File, Value::File(_)) => true,
            _ => false,
        }
    }

    /// "a list of files": for use in a sentence.
    pub fn description(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::Json => "any value",
            Self::File => "a file",
            Self::Files => "a list of files",
            Self::Dir => "a map of files",
        }
    }
}

#[derive(Debug)]
pub struct Job {
    pub name: String,
    pub description: Option<String>,
    pub kind: Kind,
    pub with: IndexMap<String, Binding>,
    /// Each job that this one waits for, once, whether it is referred to or listed. A job that has
    /// a fallback also waits for what its fallback needs.
    pub needs: Vec<Need>,
    pub condition: Option<Expr>,
    pub each: Option<Each>,
    pub reply: Reply,
    pub process: Process,
    pub budget: Budget,
    pub retries: u32,
    pub ttl: Option<Duration>,
    pub on_refusal: OnRefusal,
    /// Runs only in the place of a job that names it as a fallback, with that job's `item`.
    pub is_fallback: bool,
    /// Runs only when called. Each job that may call it also waits for what it needs.
    pub on_demand: Option<OnDemand>,
    pub delegates: Vec<Delegate>,
    pub send_back: Option<SendBack>,
    pub stop_if: Option<Expr>,
    pub remember: IndexMap<String, Expr>,
    pub once: Option<Expr>,
    pub lock: Option<String>,
    /// Each as [`label`] gives it.
    pub runs_on: Vec<String>,
    pub irreversible: bool,
}

impl Job {
    /// Every expression that is evaluated for it, also within a template.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let text = match &self.kind {
            Kind::Agent(Agent { prompt: text, .. }) | Kind::Ask(text) => Some(text),
            Kind::Run(_) | Kind::Workflow(_) => None,
        };
        let clone = match &self.process.workspace {
            Workspace::Clone { repo, reference } => [Some(repo), reference.as_ref()],
            _ => [None; 2],
        };
        let templates = text.into_iter().chain(self.process.env.values());
        (templates.chain(clone.into_iter().flatten()))
            .flat_map(|template| template.exprs_with_offsets().map(|(_, expr)| expr))
            .chain(&self.condition)
            .chain(self.each.iter().flat_map(|each| each.key.iter().chain([&each.items])))
            .chain(self.with.values().map(|binding| &binding.from))
            .chain(&self.once)
            .chain(self.reply.checks.iter().map(|check| &check.that))
            .chain(self.send_back.iter().flat_map(|send_back| &send_back.condition))
            .chain(&self.stop_if)
            .chain(self.remember.values())
    }

    /// The level of its result, and what keeps it from the next.
    pub fn grade(&self) -> Grade {
        match (&self.kind, &self.reply.schema) {
            // An approval has a fixed form, and a person has checked it.
            (Kind::Ask(_), None) => Grade { level: Level::Checked, shortfall: None },
            (_, schema) => Grade::of(schema.as_ref(), &self.reply.checks),
        }
    }
}

#[derive(Debug)]
pub enum Kind {
    Run(Command),
    Agent(Agent),
    /// Without a result schema a person approves or rejects; with one, answers.
    Ask(Template),
    /// `with` binds its inputs.
    Workflow(Arc<Plan>),
}

impl Kind {
    pub fn model(&self) -> Option<&ModelName> {
        match self {
            Self::Agent(agent) => Some(&agent.model),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Run(_) => "run",
            Self::Agent(_) => "agent",
            Self::Ask(_) => "ask",
            Self::Workflow(_) => "workflow",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Debug)]
pub struct Agent {
    pub program: Arc<Definition>,
    pub model: ModelName,
    pub prompt: Template,
    pub arguments: Vec<String>,
    pub auto_review: bool,
    pub tools: Tools,
    pub repairs: u32,
}

/// An entry under `with`.
#[derive(Debug)]
pub struct Binding {
    pub from: Expr,
    pub required: bool,
    pub allow_unused: bool,
    pub schema: Option<Schema>,
}

/// A worker's label in its one spelling, or how to write it.
pub fn label(text: &str) -> Result<String, &'static str> {
    let label = text.trim().to_lowercase();
    let is_fit = |c: char| !c.is_whitespace() && !c.is_control() && c != ',';
    match !label.is_empty() && label.chars().all(is_fit) {
        true => Ok(label),
        false => Err("write each label as one word, such as `gpu`"),
    }
}

/// `INPUT_<NAME>`: the variable that holds the `with` entry of this name.
pub fn input_variable(name: &str) -> String {
    let name = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("INPUT_{}", name.collect::<String>().to_ascii_uppercase())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub job: JobIndex,
    /// Also met by a job that its own `if` skipped.
    pub accepts_skipped: bool,
}

#[derive(Debug)]
pub struct Each {
    pub items: Expr,
    pub key: Option<Expr>,
    /// Without it, only the Runner's own limit applies.
    pub parallel: Option<usize>,
    /// Without it, every item must succeed.
    pub min_success: Option<usize>,
    pub max_items: usize,
}

/// What a job must answer with.
#[derive(Debug, Default)]
pub struct Reply {
    pub schema: Option<Schema>,
    /// The schema's `x-checks`, then the job's own.
    pub checks: Vec<Check>,
    pub files: Vec<FilePattern>,
    pub owes_report: bool,
}

/// How a job's process is confined, and what it is given.
#[derive(Debug)]
pub struct Process {
    pub env: IndexMap<String, Template>,
    /// For an agent, the provider of its model comes first.
    pub providers: Vec<String>,
    /// Whether the bodies of its sends are stored.
    pub keep_prompts: bool,
    /// The folder of the job's workflow file, relative to that of the outermost one.
    pub folder: PathBuf,
    /// Relative to the workflow's folder, unless absolute.
    pub workdir: PathBuf,
    pub workspace: Workspace,
    /// Relative to the workflow's folder, unless absolute or under `~/`.
    pub read: Vec<PathBuf>,
    pub network: Network,
    /// The entries of `network` that wait for [`Plan::bind_hosts`].
    pub(crate) hosts_from_inputs: Vec<Template>,
    pub secrets: Vec<String>,
    pub limits: Limits,
    pub timeout: Duration,
    /// How long it may neither print nor talk to a model.
    pub idle_timeout: Option<Duration>,
}

#[derive(Debug)]
pub enum Workspace {
    ReadOnly,
    Write,
    /// `repo` is relative to the workflow's folder, unless absolute.
    Clone {
        repo: Template,
        reference: Option<Template>,
    },
    /// The clone of that job, with its change applied.
    From(JobIndex),
}

/// Where unset, the sandbox's own default applies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub processes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
}

#[derive(Debug)]
pub struct OnRefusal {
    pub by_code: BTreeMap<String, Route>,
    pub otherwise: Route,
}

impl OnRefusal {
    pub fn routes(&self) -> impl Iterator<Item = Route> {
        self.by_code.values().copied().chain([self.otherwise])
    }

    /// Each job that may stand in, once.
    pub fn fallbacks(&self) -> impl Iterator<Item = JobIndex> + use<> {
        let jobs = self.routes().filter_map(|route| match route {
            Route::Fallback(job) => Some(job),
            _ => None,
        });
        jobs.collect::<BTreeSet<_>>().into_iter()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Fail,
    Continue,
    Escalate,
    Fallback(JobIndex),
}

#[derive(Debug)]
pub struct SendBack {
    pub to: JobIndex,
    pub condition: Option<Expr>,
    /// How many rounds there may be, the first included.
    pub max: u32,
    /// Every job on a path from `to` down to the sender, both included. Loops may overlap.
    pub body: Vec<JobIndex>,
}

#[derive(Debug)]
pub struct OnDemand {
    pub request: Option<Schema>,
}

/// A job that another may call.
#[derive(Clone, Copy, Debug)]
pub struct Delegate {
    pub job: JobIndex,
    /// For each task of the caller.
    pub max_calls: usize,
    pub parallel: usize,
}

impl Plan {
    /// Its jobs and those of its sub-workflows, each with the plan that it is part of.
    pub fn jobs_at_any_depth(&self) -> Vec<(&Plan, &Job)> {
        self.jobs.iter().flat_map(|job| self.with_inner_jobs(job)).collect()
    }

    /// One of its jobs, then all the jobs within that.
    pub fn with_inner_jobs<'a>(&'a self, job: &'a Job) -> Vec<(&'a Plan, &'a Job)> {
        let mut jobs = vec![(self, job)];
        if let Kind::Workflow(inner) = &job.kind {
            jobs.extend(inner.jobs_at_any_depth());
        }
        jobs
    }
}
