//! Runs one case.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use glob::Pattern;
use indexmap::IndexMap;
use sekisho_engine::{Decision, Run};
use sekisho_protocol::{Json, Message, RunStatus, TaskName};
use sekisho_runner::{Error, NewRun, Observer, Options, Rehearsal, Runner, Store, Workflow};
use sekisho_workflow::{Input, InputKind, Job, Kind, Plan};

use crate::{
    Case, CaseReport, Suite, cast::Cast, choices, judge::judge, lock, replay::Player, report,
    view::History,
};

/// How cases are run.
pub struct Trial {
    pub options: Options,
    /// Leave each case's state folder behind.
    pub keep: bool,
    /// Keep a case's state on the servers that the environment names, for as long as it runs.
    pub shared_store: bool,
}

impl Observer for History {
    fn committed(&mut self, _: &Run, messages: &[Message]) {
        messages.iter().for_each(|message| self.apply(message));
    }

    /// The report names the sandbox, and a case waits for no other run.
    fn notice(&mut self, _: &str) {}
}

impl Trial {
    /// An error is the machine's trouble. Whatever is wrong with the case is in its report.
    pub fn run(&self, suite: &Suite, case: &Case) -> Result<CaseReport, Error> {
        let started = Instant::now();
        let no_folder =
            |cause| Error::Io { action: "make a folder for the test".to_owned(), cause };
        let scratch =
            tempfile::Builder::new().prefix("sekisho-test-").tempdir().map_err(no_folder)?;
        let folder = scratch.path().canonicalize().map_err(no_folder)?;
        let mut report = CaseReport::new(suite, case);
        let open = if self.shared_store { Store::open_apart } else { Store::open };
        let mut store = open(&folder.join("state"))?;
        let performed = self.perform(&suite.workflow, case, &folder, &mut store, &mut report);
        store.discard()?;
        match performed {
            Err(error) if error.is_invalid() => report.failures.push(error.to_string()),
            other => other?,
        }
        if self.options.cancel.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        report.passed = report.failures.is_empty();
        report.seconds = started.elapsed().as_secs_f64();
        report.kept = self.keep.then(|| scratch.keep().join("state").display().to_string());
        Ok(report)
    }

    fn perform(
        &self,
        workflow: &Path,
        case: &Case,
        scratch: &Path,
        store: &mut Store,
        report: &mut CaseReport,
    ) -> Result<(), Error> {
        let player = Arc::new(Player::open(case.replay.as_deref()).map_err(Error::Invalid)?);
        let mut workflow = Workflow::read(workflow, player.model())?;
        let plan = workflow.loaded.plan.as_mut();
        let plan = plan.ok_or_else(|| Error::Invalid("the workflow has mistakes".to_owned()))?;
        let jobs = jobs_by_path(plan);
        report.jobs = report::unreached(&jobs);
        report.failures = misfits(case, plan, &jobs);
        if !report.failures.is_empty() {
            return Ok(());
        }
        let inputs = inputs(case, plan)?;

        let cast = Cast { case: case.clone(), player: player.clone(), account: Default::default() };
        let cast = Arc::new(cast);
        let mut rehearsal = Rehearsal::new(cast.clone(), scratch);
        rehearsal.date = case.date.clone().or_else(|| player.date());
        rehearsal
            .state
            .extend(case.state.iter().map(|(name, it)| (name.clone(), it.clone().into())));
        let mut history = History::default();
        let options = Options {
            rehearsal: Some(Arc::new(rehearsal)),
            wiretap: Some(player),
            ..self.options.clone()
        };
        let runner = &mut Runner { store, options, observer: &mut history };
        let new = NewRun { workflow, inputs, out: scratch.join("out"), key: None, exec: false };
        let run = runner.run(new)?;
        let run = answer(runner, &cast, run)?;

        report.failures = judge(&cast, &run, &history, store);
        report.account_for(&cast, &run, &history);
        Ok(())
    }
}

fn answer(runner: &mut Runner, cast: &Cast, mut run: Run) -> Result<Run, Error> {
    while run.status == RunStatus::Waiting && run.fault.is_none() {
        let decision = run.undecided().find_map(|task| {
            let (choice, by) = (cast.answer(task)?, "the test".to_owned());
            Some(Decision { task: task.name.clone(), on: task.occasion(), by, choice })
        });
        let Some(decision) = decision else { break };
        let path = decision.task.path();
        match runner.decide(&run, decision) {
            Err(unfit @ Error::Unfit { .. }) => {
                lock(&cast.account).problems.insert(path, format!("`answers`: {unfit}"));
                break;
            }
            next => run = next?,
        }
    }
    Ok(run)
}

/// With the jobs of its sub-workflows, as `outer/inner`.
fn jobs_by_path(plan: &Plan) -> IndexMap<String, &Job> {
    let mut jobs = IndexMap::new();
    for job in &plan.jobs {
        jobs.insert(job.name.clone(), job);
        if let Kind::Workflow(inner) = &job.kind {
            let inner = jobs_by_path(inner).into_iter();
            jobs.extend(inner.map(|(path, inner)| (format!("{}/{path}", job.name), inner)));
        }
    }
    jobs
}

/// Where the case does not fit its workflow.
fn misfits(case: &Case, plan: &Plan, jobs: &IndexMap<String, &Job>) -> Vec<String> {
    let misnamed = |key: &str, name: &TaskName| {
        let why = match jobs.get(&name.path()).map(|job| &job.kind) {
            None => format!("the workflow has no such job; {}", choices(jobs.keys())),
            Some(Kind::Workflow(_)) => format!("it is a workflow: name its jobs, as `{name}/JOB`"),
            Some(Kind::Ask(_)) if key == "mock" => "it asks a person: use `answers`".to_owned(),
            Some(_) => return None,
        };
        Some(format!("`{key}.{name}`: {why}"))
    };
    let mocks = case.mocks.0.iter().filter_map(|entry| misnamed("mock", &entry.name));
    let answers = case.answers.0.iter().filter_map(|entry| misnamed("answers", &entry.name));
    let state = case.state.keys().filter(|name| !plan.state.contains_key(*name)).map(|name| {
        format!("`state.{name}`: the workflow has no such key; {}", choices(plan.state.keys()))
    });
    // In a dry run, the Runner tells its user of `-i`.
    let is_missing = |name: &String, input: &Input| {
        !case.is_dry_run && input.default.is_none() && !case.inputs.contains_key(name)
    };
    let missing = plan.inputs.iter().filter(|(name, input)| is_missing(name, input));
    let missing = missing
        .map(|(name, _)| format!("the input `{name}` has no default: set it under `inputs`"));
    mocks.chain(answers).chain(state).chain(missing).collect()
}

/// As they would be typed, so that they are checked as those are.
fn inputs(case: &Case, plan: &mut Plan) -> Result<Vec<(String, String)>, Error> {
    let kinds: HashMap<_, _> =
        plan.inputs.iter().map(|(name, it)| (name.clone(), it.kind)).collect();
    let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let path = |json: &Json| {
        let path = text(json);
        let start = case.places.start_of(&path);
        let is_literal = start.join(&path).exists() || !path.contains(['*', '?', '[']);
        let start = start.to_string_lossy();
        let start = if is_literal { start.into_owned() } else { Pattern::escape(&start) };
        PathBuf::from(start).join(path).to_string_lossy().into_owned()
    };
    let mut typed = case.typed_inputs.clone();
    for (name, value) in &case.inputs {
        let texts = match (kinds.get(name), value) {
            (Some(InputKind::Files), Json::Array(paths)) => paths.iter().map(path).collect(),
            (Some(InputKind::File | InputKind::Files | InputKind::Dir), _) => vec![path(value)],
            (Some(InputKind::Json), _) => vec![value.to_string()],
            (Some(InputKind::String), Json::Null | Json::Array(_) | Json::Object(_)) => {
                return Err(Error::Invalid(format!("input `{name}`: {value} is not a string")));
            }
            _ => vec![text(value)],
        };
        if texts.is_empty() {
            // There is no way to type a list of no files.
            plan.inputs[name].default = Some(value.clone());
        }
        typed.extend(texts.into_iter().map(|text| (name.clone(), text)));
    }
    Ok(typed)
}
