//! One Runner's time with a run: from starting or resuming it until there is nothing more to do.

use std::sync::Arc;

use jiff::Timestamp;
use sekisho_protocol::{
    Body, Direction, Event, Message, MessageId, Origin, Requeue, Resumption, RunId, RunStart,
    RunStatus, Skip, code,
};
use sekisho_workflow::{JobIndex, Plan};

use super::{At, Engine, Settings, nesting::outlines, rerun::Precedent, scope};
use crate::{Effect, Phase, Prospect, Run, Step, TaskState, Wait, graph::Graph};

impl Engine {
    /// Fills in `start.jobs` from the plan.
    pub fn start(
        plan: Arc<Plan>,
        id: RunId,
        mut start: RunStart,
        settings: Settings,
        now: Timestamp,
    ) -> Self {
        start.jobs = outlines(&plan);
        let first = Message {
            id: MessageId { run: id, seq: 1 },
            cause: None,
            links: Vec::new(),
            direction: Direction::Within,
            key: None,
            timestamp: now,
            body: Body::Event(Event::RunStarted(Arc::new(start))),
        };
        let run = Run::begin(&first).expect("the message starts a run");
        let mut engine = Self::new(plan, run, settings, now);
        engine.step.messages.push(first);
        engine
    }

    /// Takes up a run that is not final. `plan` must come from the run's own definitions.
    pub fn resume(
        plan: Arc<Plan>,
        run: Run,
        resumption: Resumption,
        settings: Settings,
        now: Timestamp,
    ) -> Self {
        Self::take_over(plan, run, resumption, &[], settings, now)
    }

    /// Like [`Self::resume`], where these attempts are with workers and will still be reported on.
    pub fn take_over(
        plan: Arc<Plan>,
        run: Run,
        resumption: Resumption,
        attempts: &[MessageId],
        settings: Settings,
        now: Timestamp,
    ) -> Self {
        let mut engine = Self::new(plan, run, settings, now);
        let redo = resumption.redo;
        // Those of a cancelled run have been told to stop, so they cannot stand for a new try.
        if !(attempts.is_empty() || redo && engine.run.cancelled) {
            engine.adopt(attempts);
        }
        engine.announce(engine.run.last, Event::RunResumed(resumption));
        for at in engine.all_tasks() {
            engine.take_up(at, redo);
        }
        for at in engine.tasks_of(0..engine.plan.jobs.len()) {
            if engine.task(at).phase == Phase::Entered {
                engine.wake(at);
            }
        }
        let run = &engine.run;
        engine.halted =
            run.cancelled || run.stopped_by.is_some() || run.failures().next().is_some();
        engine
    }

    fn new(plan: Arc<Plan>, run: Run, settings: Settings, now: Timestamp) -> Self {
        let mut engine = Self {
            definitions: Vec::new(),
            graph: Graph::default(),
            lanes: Vec::new(),
            precedent: None,
            slots: settings.slots.max(1),
            constants: scope::constants(&run),
            agenda: (0..plan.jobs.len()).collect(),
            turns: Default::default(),
            entries: Default::default(),
            to_review: Vec::new(),
            calls: Vec::new(),
            flights: Default::default(),
            called_flights: 0,
            labelled_flights: 0,
            labelled_width: None,
            step: Step::default(),
            halted: false,
            publishing: false,
            plan,
            run,
            now,
        };
        engine.adopt_new_jobs();
        engine.precedent = settings
            .precedent
            .map(|earlier| Precedent::new(earlier, &engine.run, &engine.plan, &engine.graph));
        engine
    }

    pub(super) fn take_up(&mut self, at: At, redo: bool) {
        let task = self.task(at);
        let again = match task.phase {
            Phase::Running if task.issued.as_ref().is_some_and(|it| self.is_flying(it.id)) => false,
            Phase::Pending | Phase::Running
                if task.call.is_some_and(|it| self.is_flying(it.caller)) =>
            {
                task.phase == Phase::Running
            }
            // Its caller will ask again, if it still wants to know.
            Phase::Pending | Phase::Running if task.call.is_some() => {
                self.tell(at, Event::Abandoned {});
                false
            }
            _ if task.call.is_some() => false,
            Phase::Running if task.may_have_acted => {
                let refusal =
                    code::INTERRUPTED.because("the Runner died while this job was running");
                return self.refuse(at, refusal, Prospect::Lasting);
            }
            Phase::Pending if at.item.is_some() => return self.schedule(at),
            Phase::Running | Phase::Waiting(Wait::Parked(_)) => true,
            Phase::Cancelled => !self.run.cancelled,
            Phase::Refused { .. } => redo && self.is_worth_redoing(at),
            _ => false,
        };
        if again {
            self.requeue(at, self.run.sitting, Requeue::Resume);
        }
    }

    fn is_worth_redoing(&self, at: At) -> bool {
        let job = self.job(at.job);
        // The tasks around it come earlier, and so have been taken up already.
        if self
            .outer_names(at.job)
            .any(|outer| self.run.task(outer).is_none_or(TaskState::is_concluded))
        {
            return false;
        }
        if at.item.is_none() && !job.items.is_empty() {
            return job.open_items > 0;
        }
        // Other jobs have gone on from a refusal that was handled.
        let is_unhandled = job.whole.is_failure() || job.whole.phase == Phase::FannedOut;
        let settled = [code::ROUNDS_EXHAUSTED, code::EXPRESSION_FAILED, code::NOT_DONE];
        is_unhandled
            && self.task(at).refusal.as_deref().is_some_and(|refusal| {
                refusal.origin != Origin::Person && !settled.iter().any(|code| code.is(refusal))
            })
    }

    pub(super) fn cancel(&mut self) {
        if self.run.cancelled || self.publishing || !self.run.is_running() {
            return;
        }
        self.announce(self.run.sitting, Event::CancelRequested {});
        self.halted = true;
        self.abort(|_| true);
    }

    pub(super) fn fault(&mut self, cause: MessageId, error: String) {
        self.announce(cause, Event::Faulted { error });
        self.halted = true;
    }

    pub(super) fn end_if_idle(&mut self) {
        if !self.flights.is_empty() || self.publishing || !self.run.is_running() {
            return;
        }
        if self.run.cancelled || self.run.stopped_by.is_some() {
            self.withdraw_questions(self.all_tasks());
        }
        let unfinished = (0..self.plan.jobs.len()).find(|&job| !self.job(job).whole.is_concluded());
        if let (RunStatus::Succeeded, Some(job)) = (self.verdict(), unfinished) {
            // Nothing should lead here, but it must never pass for success.
            self.fault(
                self.run.last,
                format!(
                    "`{}` can neither start nor end, which is a bug in Sekisho",
                    self.name_of(job)
                ),
            );
        }
        match self.verdict() {
            RunStatus::Succeeded => {
                self.publishing = true;
                self.effect(Effect::Publish(self.publishable()));
            }
            status => self.end(status, None),
        }
    }

    pub(super) fn published(&mut self, outcome: Result<Option<String>, String>) {
        if !std::mem::take(&mut self.publishing) {
            return;
        }
        match outcome {
            Ok(out) => self.end(RunStatus::Succeeded, out),
            Err(error) => self.fault(self.run.last, error),
        }
    }

    pub(super) fn withdraw_questions(&mut self, tasks: Vec<At>) {
        for at in tasks {
            if matches!(self.task(at).phase, Phase::Waiting(wait) if wait != Wait::Resolution) {
                self.tell(at, Event::Abandoned {});
            }
        }
    }

    fn verdict(&self) -> RunStatus {
        let refusals = self.run.failures().filter_map(|task| task.refusal.as_ref());
        let fault = self.run.fault.as_ref().map(|_| Origin::Runner);
        let gravest =
            refusals.map(|refusal| refusal.origin).chain(fault).max_by_key(|it| it.gravity());
        if self.run.cancelled {
            RunStatus::Cancelled
        } else if self.run.tasks().any(|task| matches!(task.phase, Phase::Waiting(_))) {
            RunStatus::Waiting
        } else if let Some(origin) = gravest {
            origin.run_status()
        } else if self.run.stopped_by.is_some() {
            RunStatus::NothingToDo
        } else {
            RunStatus::Succeeded
        }
    }

    fn end(&mut self, status: RunStatus, out: Option<String>) {
        if status == RunStatus::NothingToDo {
            for job in 0..self.plan.jobs.len() {
                if !self.job(job).whole.is_concluded() {
                    self.tell(At::whole(job), Event::Skipped { because: Skip::Stopped });
                }
            }
        }
        self.announce(self.run.last, Event::RunEnded { status, out });
    }

    /// The positions of the jobs whose results a run that has succeeded publishes.
    pub fn published_jobs(plan: Arc<Plan>, run: Run) -> Vec<JobIndex> {
        let now = run.updated_at;
        Self::new(plan, run, Settings::default(), now).publishable()
    }

    /// What succeeded, less the drafts of loops and the parts of sub-workflows that never came to a
    /// good end. What a call made goes to its caller alone.
    fn publishable(&self) -> Vec<JobIndex> {
        let mut published: Vec<_> =
            self.run.jobs.values().map(|job| job.whole.has_succeeded()).collect();
        for (sender, job) in self.definitions.iter().enumerate() {
            if let Some(send_back) = job.send_back.as_ref().filter(|_| !self.ended_its_loop(sender))
            {
                send_back.body.iter().for_each(|&member| published[job.sibling(member)] = false);
            }
        }
        for job in (0..published.len()).filter(|&job| self.job(job).within.is_some()) {
            let is_sound = |outer: At| {
                published[outer.job]
                    && self.jobs_within(outer).contains(&job)
                    && self.has_own_result(outer)
            };
            published[job] &= self.outer(job).is_some_and(is_sound);
        }
        (0..published.len()).filter(|&job| published[job]).collect()
    }

    /// Not one that a fallback or a person gave in its place.
    fn has_own_result(&self, outer: At) -> bool {
        self.task(outer).has_succeeded()
            && !self.jobs_within(outer).any(|job| self.job(job).whole.is_failure())
    }
}
