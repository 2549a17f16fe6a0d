//! Decisions and cancellations, which may come from any process.
//!
//! Each is first posted as a letter, so that it counts once. Whoever owns the run then acts on it:
//! a live Runner, or else the process that posted it.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use sekisho_engine::{Decision, Engine, Input, Run, Settings};
use sekisho_protocol::{MessageId, Resumption, RunId, RunStatus};
use sekisho_store::Dispatch;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Error, Options, Role, Runner, definitions::stored_plan, lock::Held, recorder::Recorder,
    tracing::Tracing,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Letter {
    Decision(Decision),
    /// Void once a later sitting has begun.
    Cancel {
        sitting: MessageId,
    },
    /// For servers, not for the owner.
    Served,
}

impl Runner<'_> {
    /// Records a person's decision, and goes on with the run unless another process is running it.
    pub fn decide(&mut self, run: &Run, decision: Decision) -> Result<Run, Error> {
        let (id, task, on) = (run.id, decision.task.clone(), decision.on);
        decision
            .check(&stored_plan(&run.start)?, run)
            .map_err(|why| Error::Unfit { task: task.clone(), why })?;
        if !self.store.journal.post(
            id,
            &on.to_string(),
            &json!(Letter::Decision(decision)).to_string(),
        )? {
            let next = format!("if the run has not moved on, `sekisho resume {id}`");
            return Err(Error::Invalid(format!("`{task}` has been decided already; {next}")));
        }
        let mut run = self.store.fold(id)?;
        let is_taken = |run: &Run| run.task(&task).is_none_or(|task| task.occasion() != on);
        match self.own_unless(&mut run, is_taken)? {
            Some(ownership) => {
                self.take_up(run, ownership, Resumption::default()).map_err(Error::resumable(id))
            }
            None => Ok(run),
        }
    }

    /// Returns once no job of the run is left.
    pub fn cancel(&mut self, id: RunId) -> Result<Run, Error> {
        let mut run = self.store.fold(id)?;
        let has_ended = |run: &Run| !matches!(run.status, RunStatus::Running | RunStatus::Waiting);
        loop {
            if has_ended(&run) {
                return Ok(run);
            }
            let sitting = run.sitting;
            let letter = json!(Letter::Cancel { sitting }).to_string();
            self.store.journal.post(run.id, &format!("cancel {sitting}"), &letter)?;
            if let Some(ownership) =
                self.own_unless(&mut run, |run| has_ended(run) || run.sitting != sitting)?
            {
                return self.cancel_unattended(run, ownership);
            }
        }
    }

    /// Nothing runs here, so no key or secret is needed.
    fn cancel_unattended(&mut self, run: Run, ownership: Held) -> Result<Run, Error> {
        let mut recorder = Recorder::take_over(ownership, run.id)?;
        if !recorder.open_tasks.is_empty() {
            // Its workers must be told and waited for, as a worker that owned it would.
            let (role, cancel) = (Role::Worker(Arc::default()), Arc::new(true.into()));
            let options = Options { role, cancel, ..self.options.clone() };
            let mut runner = Runner { store: self.store, options, observer: self.observer };
            return runner.take_up(run, recorder.into_ownership(), Resumption::default());
        }
        let (plan, now) = (stored_plan(&run.start)?, Timestamp::now());
        let resumption = Resumption {
            state: run.state.clone(),
            sandbox: run.sandbox.clone(),
            ..Resumption::default()
        };
        let mut engine = Engine::resume(plan.clone(), run, resumption, Settings::default(), now);
        engine.handle(Input::Cancel, now);
        let step = engine.step(now);
        let mut tracing = Tracing::start(self, engine.run());
        recorder.commit(self.store, engine.run(), &step, Dispatch::default())?;
        drop(recorder);
        tracing.committed(self, &step.messages);
        tracing.finish(self);
        self.notify(&plan, engine.run(), Path::new(&engine.run().start.folder));
        Ok(engine.into_run())
    }

    /// Waits until this process owns the run, or its owner has done what `is_done` looks for.
    fn own_unless(
        &mut self,
        run: &mut Run,
        is_done: impl Fn(&Run) -> bool,
    ) -> Result<Option<Held>, Error> {
        loop {
            let ownership = self.store.owner_lock(run.id).try_take()?;
            self.store.catch_up(run)?;
            if is_done(run) {
                return Ok(None);
            } else if ownership.is_some() {
                return Ok(ownership);
            }
            self.pause()?;
        }
    }
}
