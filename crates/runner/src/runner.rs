//! Starting and resuming runs.

use std::{
    panic::resume_unwind,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use jiff::{Timestamp, tz::TimeZone};
use sekisho_engine::{Engine, Run, Settings};
use sekisho_protocol::{Message, Rerun, Resumption, RunId, RunStart, TraceContext, Usd};
use sekisho_sandbox::Level;
use sekisho_store::RunFilter;
use sekisho_workflow::{Job, Kind, Plan};

use crate::{
    Error, Rehearsal, Store, Wiretap, Workflow,
    cluster::{Placement, Role},
    definitions::{bind_hosts, stored_plan, utf8},
    error::Context,
    files::store_files,
    inputs::{self, Inputs},
    lock::{Held, Lock},
    recorder::Recorder,
    services::{Running, Services, Site},
    sitting::{self, Seat, StateTurn},
};

const USUAL_SLOTS: usize = 8;

pub struct Runner<'a> {
    pub store: &'a mut Store,
    pub options: Options,
    pub observer: &'a mut dyn Observer,
}

#[derive(Clone, Default)]
pub struct Options {
    /// Without one, a new run gets the best that the machine allows, and an old one what it had.
    pub sandbox: Option<Level>,
    /// How many jobs may run at once. By default 8, or the largest `parallel` if that is more.
    pub slots: Option<usize>,
    /// Jobs read and write the Runner's own standard streams.
    pub share_streams: bool,
    /// Setting it cancels the run.
    pub cancel: Arc<AtomicBool>,
    /// Makes the run a test. Every sitting of that run must have the same one.
    pub rehearsal: Option<Arc<Rehearsal>>,
    pub wiretap: Option<Arc<dyn Wiretap>>,
    pub role: Role,
    /// The span that becomes the parent of a new run's.
    pub trace: Option<TraceContext>,
}

/// Follows a run as it goes.
pub trait Observer {
    /// `run` is the state after these messages.
    fn committed(&mut self, run: &Run, messages: &[Message]);

    /// Something for the user to know that is not part of the run.
    fn notice(&mut self, text: &str);

    /// The run cannot go on until `holder` lets go.
    fn waits_for(&mut self, holder: &str) {
        self.notice(&format!("waiting for {holder}"));
    }
}

pub struct NewRun {
    /// It must have passed its checks.
    pub workflow: Workflow,
    /// Names and values, as typed.
    pub inputs: Vec<(String, String)>,
    pub out: PathBuf,
    pub key: Option<String>,
    pub exec: bool,
}

pub struct RerunRequest {
    pub of: Run,
    pub from: Vec<String>,
    pub repeat: Vec<String>,
}

impl Runner<'_> {
    /// Runs a workflow until it ends or waits. With a key that is taken, returns or resumes that run.
    pub fn run(&mut self, new: NewRun) -> Result<Run, Error> {
        let (Some(key), Some(plan)) = (&new.key, &new.workflow.loaded.plan) else {
            return self.start(new, None);
        };
        // Held to the end, so that a second call waits for the outcome of the first.
        let lock = self.store.lock("key", &serde_json::json!([plan.name, key]).to_string());
        let _turn = self.wait_for(&lock, "another run with this key")?;
        let filter =
            RunFilter { workflow: Some(&plan.name), key: Some(key), ..RunFilter::default() };
        let Some(earlier) = self.store.runs(filter)?.pop() else { return self.start(new, None) };
        earlier.check_is_of(&new.workflow)?;
        self.store.check_same_inputs(earlier.run, plan, &new.inputs)?;
        self.observer
            .notice(&format!("run {} has this key, so no new run is started", earlier.run));
        if self.store.is_removed(earlier.run)? {
            return Ok(earlier.into_run());
        }
        if self.options.role.is_leaving() && self.store.has_live_owner(earlier.run) {
            return self.store.load(earlier.run);
        }
        let ownership = self.wait_for(&self.store.owner_lock(earlier.run), "that run")?;
        let run = self.store.fold(earlier.run)?;
        self.take_up(run, ownership, Resumption { redo: true, ..Resumption::default() })
    }

    /// Like [`Self::run`], but a key that is taken makes it fail, and that run is left alone.
    pub fn run_new(&mut self, new: NewRun) -> Result<Run, Error> {
        self.start(new, None)
    }

    /// A new run that reuses the results of an earlier one, up to the jobs named.
    pub fn rerun(&mut self, new: NewRun, rerun: RerunRequest) -> Result<Run, Error> {
        if self.store.has_live_owner(rerun.of.id) {
            return Err(Error::Owned(rerun.of.id));
        }
        let find = |path: &String| job_at(new.workflow.loaded.plan.as_ref()?, path);
        if let Some(name) = rerun.from.iter().chain(&rerun.repeat).find(|path| find(path).is_none())
        {
            return Err(Error::Invalid(format!(
                "the workflow has no job `{name}`: write `JOB` or `OUTER/INNER`, without item keys"
            )));
        }
        if let Some((outer, _)) = rerun.from.iter().find_map(|path| path.split_once('/')) {
            return Err(Error::Invalid(format!(
                "a sub-workflow is done again as a whole: use `--from {outer}`"
            )));
        }
        for job in rerun.repeat.iter().filter_map(find) {
            let why = match job {
                Job { once: Some(_), .. } => "has a `once` key, so it is never repeated",
                Job { irreversible: false, .. } => {
                    "is not irreversible, so `--from` is enough to do it again"
                }
                _ => continue,
            };
            return Err(Error::Invalid(format!("`{}` {why}", job.name)));
        }
        self.start(new, Some(rerun))
    }

    /// Does again what has no accepted result.
    pub fn resume(&mut self, id: RunId, max_cost: Option<Usd>) -> Result<Run, Error> {
        let lock = self.store.owner_lock(id);
        let ownership = match lock.try_take()? {
            Some(held) => held,
            None => {
                thread::sleep(self.store.poll_interval());
                lock.try_take()?.ok_or(Error::Owned(id))?
            }
        };
        let (mut run, _) = self.store.begin(id)?;
        let start = run.start.clone();
        // Neither needs the other, and for a long run both take a while.
        let (plan, folded) = thread::scope(|scope| {
            let (store, run) = (&mut *self.store, &mut run);
            let folding = scope.spawn(move || store.catch_up(run));
            (stored_plan(&start), folding.join().unwrap_or_else(|panic| resume_unwind(panic)))
        });
        folded?;
        let resumption = Resumption { redo: true, max_cost, ..Resumption::default() };
        self.take_up_with(run, |_| plan, ownership, resumption)
    }

    fn start(&mut self, new: NewRun, rerun: Option<RerunRequest>) -> Result<Run, Error> {
        let NewRun { workflow, inputs: given, out, key, exec } = new;
        let mut plan = workflow
            .loaded
            .plan
            .ok_or_else(|| Error::Invalid("the workflow has mistakes".to_owned()))?;
        let _blobs = self.keep_blobs()?;
        let kept = rerun.as_ref().map_or_else(Inputs::default, |rerun| Inputs {
            values: rerun.of.start.inputs.clone(),
            paths: rerun.of.start.input_paths.clone(),
        });
        let store = |files| store_files(files, &*self.store.blobs);
        let inputs = inputs::resolve(&plan, &workflow.folder, &given, kept, &store)?;
        bind_hosts(&mut plan, &inputs.values)?;
        let plan = Arc::new(plan);
        let (rerun, precedent) = rerun
            .map(|RerunRequest { of, from, repeat }| {
                (Rerun { of: of.id, original: of.original(), from, repeat }, of)
            })
            .unzip();
        let mut id = RunId::default();
        getrandom::fill(&mut id.0)
            .map_err(|error| std::io::Error::other(error.to_string()))
            .to("make a run id")?;
        let ownership = self.store.owner_lock(id).try_take()?.ok_or(Error::Owned(id))?;
        let turn = self.take_turn_with_state(&plan, id)?;
        let mut start = RunStart {
            workflow: plan.name.clone(),
            folder: utf8(&workflow.folder)?,
            entry: workflow.entry,
            definitions: workflow.loaded.definitions,
            jobs: Vec::new(),
            inputs: inputs.values,
            input_paths: inputs.paths,
            state: self.store.state(&plan)?,
            key,
            date: today(&plan),
            out: utf8(&resolved(&out)?)?,
            model: workflow.model.map(|model| model.to_string()),
            sandbox: String::new(),
            rerun,
            exec,
            trace: self.options.trace.clone(),
        };
        if let Some(rehearsal) = &self.options.rehearsal {
            start.state.extend(rehearsal.state.clone());
            start.date = rehearsal.date.clone().unwrap_or(start.date);
        }

        let placement = self.place(id, &plan, &start, true)?;
        let seat = Seat { recorder: Recorder::new(ownership), placement, turn: &turn };
        let running = self.start_services(id, &plan, &start, None, &seat)?;
        start.sandbox = running.services.sandbox.level().to_string();
        let settings = Settings { slots: self.slots(&plan, seat.placement.as_ref()), precedent };
        let engine = Engine::start(plan, id, start, settings, Timestamp::now());
        sitting::hold(self, engine, seat, running)
    }

    /// Fills in the state and the sandbox of `resumption`.
    pub(crate) fn take_up(
        &mut self,
        run: Run,
        ownership: Held,
        resumption: Resumption,
    ) -> Result<Run, Error> {
        self.take_up_with(run, stored_plan, ownership, resumption)
    }

    fn take_up_with(
        &mut self,
        mut run: Run,
        plan: impl FnOnce(&RunStart) -> Result<Arc<Plan>, Error>,
        ownership: Held,
        mut resumption: Resumption,
    ) -> Result<Run, Error> {
        if run.status.is_final() {
            return Ok(run);
        }
        let plan = plan(&run.start)?;
        let _blobs = self.keep_blobs()?;
        let turn = self.take_turn_with_state(&plan, run.id)?;
        if matches!(turn, StateTurn::Later) && self.options.role.is_worker() {
            return Ok(run);
        }
        run.max_cost = resumption.max_cost.or(run.max_cost);
        let placement = self.place(run.id, &plan, &run.start, resumption.redo)?;
        let seat =
            Seat { recorder: Recorder::take_over(ownership, run.id)?, placement, turn: &turn };
        let running = self.start_services(run.id, &plan, &run.start, Some(&run), &seat)?;
        let precedent =
            run.start.rerun.as_ref().map(|rerun| self.store.fold(rerun.of)).transpose()?;
        resumption.state = match self.options.rehearsal {
            Some(_) => run.state.clone(),
            None => self.store.state(&plan)?,
        };
        resumption.sandbox = running.services.sandbox.level().to_string();
        let settings = Settings { slots: self.slots(&plan, seat.placement.as_ref()), precedent };
        let (elsewhere, now) = (&seat.recorder.open_tasks, Timestamp::now());
        let engine = Engine::take_over(plan, run, resumption, elsewhere, settings, now);
        sitting::hold(self, engine, seat, running)
    }

    fn start_services(
        &mut self,
        id: RunId,
        plan: &Arc<Plan>,
        start: &RunStart,
        earlier: Option<&Run>,
        seat: &Seat,
    ) -> Result<Running, Error> {
        let (placement, role) = (seat.placement.as_ref(), self.options.role.clone());
        let site = Site {
            takes: &|job| placement.is_none_or(|placement| placement.keeps(job, &role)),
            scratch: placement.map(|it| it.scratch(self, plan, start)).transpose()?.flatten(),
            lease: seat.recorder.lease().cloned(),
            max_cost: earlier.and_then(|run| run.max_cost),
            keeps_account: true,
        };
        Services::start(self, id, plan, start, earlier, site)
    }

    pub(crate) fn slots(&self, plan: &Plan, placement: Option<&Placement>) -> usize {
        let widths =
            plan.jobs_at_any_depth().into_iter().filter_map(|(_, job)| job.each.as_ref()?.parallel);
        let given = self.options.slots.or(placement.and_then(|placement| placement.slots));
        given.unwrap_or_else(|| widths.fold(USUAL_SLOTS, usize::max))
    }

    /// Runs that remember things take turns, so that none overwrites what it has not read.
    fn take_turn_with_state(&mut self, plan: &Plan, run: RunId) -> Result<StateTurn, Error> {
        if plan.jobs.iter().all(|job| job.remember.is_empty()) {
            return Ok(StateTurn::Unneeded);
        }
        let lock = self.store.lock_for(Some(run), "state", &plan.name);
        let held = match self.options.role {
            Role::Attend => Some(
                self.wait_for(&lock, "another run of this workflow, which shares its `state`")?,
            ),
            Role::Detach | Role::Worker(_) => lock.try_take()?,
        };
        Ok(held.map_or(StateTurn::Later, StateTurn::Now))
    }

    fn wait_for(&mut self, lock: &Lock, holder: &str) -> Result<Held, Error> {
        let mut untold = Some(holder);
        loop {
            if let Some(held) = lock.try_take()? {
                return Ok(held);
            }
            if let Some(holder) = untold.take() {
                self.observer.waits_for(holder);
            }
            self.pause()?;
        }
    }

    /// For use between two looks at something that another process does.
    pub(crate) fn pause(&self) -> Result<(), Error> {
        thread::sleep(self.store.poll_interval());
        if self.options.cancel.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// In the schedule's time zone, so that a run at six in Tokyo has the date that it has there.
fn today(plan: &Plan) -> String {
    let zone = plan.schedule.as_ref().map_or_else(TimeZone::system, |it| it.zone.clone());
    Timestamp::now().to_zoned_datetime(zone).date().to_string()
}

/// `path` is `job`, or `outer/inner`.
fn job_at<'a>(plan: &'a Plan, path: &str) -> Option<&'a Job> {
    let (name, rest) = path.split_once('/').unzip();
    let job = plan.jobs.iter().find(|job| job.name == name.unwrap_or(path))?;
    match (rest, &job.kind) {
        (None, _) => Some(job),
        (Some(rest), Kind::Workflow(inner)) => job_at(inner, rest),
        (Some(_), _) => None,
    }
}

/// Absolute and free of links as far as it exists, which is how the sandbox knows it.
fn resolved(path: &Path) -> Result<PathBuf, Error> {
    let path = std::path::absolute(path).on("find", path)?;
    let existing = path.ancestors().find_map(|ancestor| {
        let rest = path.strip_prefix(ancestor).ok()?;
        Some(ancestor.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    Ok(existing.unwrap_or(path))
}
