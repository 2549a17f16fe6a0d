//! A journal, a Runner that may die, jobs and a person, all driven by one seed.

use std::{collections::HashMap, sync::Arc};

use fastrand::Rng;
use jiff::Timestamp;
use sekisho_engine::*;
use sekisho_protocol::{
    Event, IdempotencyKey, Message, MessageId, Origin, Refusal, Resumption, RunId, RunStart,
    RunStatus, Value, code,
};
use sekisho_workflow::Plan;
use serde_json::json;

use crate::invariants::{Invariants, work_of};

pub(crate) const SLOTS: usize = 3;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
/// How often the user resumes a run that has failed.
const RESUMES: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub(crate) seed: u64,
    pub(crate) crash: Option<Crash>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Crash {
    Before(usize),
    /// The append is on disk, but the Runner is told that it failed, or dies before it hears.
    AfterCommit(usize),
}

pub(crate) struct World {
    pub(crate) journal: Vec<Message>,
    pub(crate) appends: usize,
    plan: Arc<Plan>,
    schedule: Schedule,
    rng: Rng,
    records: HashMap<IdempotencyKey, DoneRecord>,
    paid: Value,
    /// What the live Runner has been told to do, and has not finished.
    effects: Vec<Effect>,
    /// The record whose lock each task holds.
    locks: HashMap<MessageId, IdempotencyKey>,
    /// Inputs that may come again, or for the first time long after their Runner has died.
    echoes: Vec<Input>,
    invariants: Invariants,
}

impl World {
    pub(crate) fn simulate(plan: &Arc<Plan>, schedule: Schedule) -> Self {
        let mut world = Self {
            journal: Vec::new(),
            appends: 0,
            plan: plan.clone(),
            schedule,
            rng: Rng::with_seed(schedule.seed),
            records: HashMap::new(),
            paid: json!(0).into(),
            effects: Vec::new(),
            locks: HashMap::new(),
            echoes: Vec::new(),
            invariants: Invariants::new(plan.clone(), schedule),
        };
        let (mut resumes, mut redo) = (0, true);
        for _ in 0..200 {
            match world.sit(redo) {
                Some(RunStatus::Waiting) => redo = false,
                Some(RunStatus::Cancelled) | None => redo = true,
                Some(status) if !status.is_final() && resumes < RESUMES => {
                    (resumes, redo) = (resumes + 1, true)
                }
                Some(_) => {
                    world.invariants.at_the_end(&world.fold().unwrap(), &world.paid);
                    return world;
                }
            }
        }
        panic!("{schedule:?}: the run never ends");
    }

    pub(crate) fn ending(&self) -> RunStatus {
        self.fold().unwrap().status
    }

    /// Delivers every message twice.
    fn fold(&self) -> Option<Run> {
        let mut run = Run::begin(self.journal.first()?)?;
        self.journal
            .iter()
            .flat_map(|message| [message, message])
            .for_each(|message| run.apply(message));
        Some(run)
    }

    /// One Runner's life. `None` if it dies.
    fn sit(&mut self, redo: bool) -> Option<RunStatus> {
        self.effects.clear();
        self.locks.clear();
        let (plan, settings) = (self.plan.clone(), Settings { slots: SLOTS, precedent: None });
        let state = plan.state.keys().map(|name| (name.clone(), self.paid.clone())).collect();
        let mut engine = match self.fold() {
            Some(run) if run.status.is_final() => return Some(run.status),
            Some(run) => Engine::resume(
                plan,
                run,
                Resumption { redo, state, ..Resumption::default() },
                settings,
                NOW,
            ),
            None => Engine::start(
                plan,
                RunId::default(),
                RunStart { state, ..RunStart::default() },
                settings,
                NOW,
            ),
        };
        if !redo {
            self.decide(&mut engine);
        }
        for _ in 0..10_000 {
            let step = engine.step(NOW);
            self.commit(&step)?;
            step.effects.into_iter().for_each(|effect| self.take_on(effect, engine.run()));
            if !engine.run().is_running() {
                assert!(
                    self.fold().as_ref() == Some(engine.run()),
                    "{:?}: the journal tells another story",
                    self.schedule
                );
                return Some(engine.run().status);
            }
            // Several things may happen during one commit.
            for _ in 0..self.rng.usize(1..=3) {
                self.let_something_happen(&mut engine);
            }
        }
        panic!("{:?}: the Runner is stuck", self.schedule);
    }

    fn commit(&mut self, step: &Step) -> Option<()> {
        if step.messages.is_empty() {
            return Some(());
        }
        let append = self.appends;
        self.appends += 1;
        if self.schedule.crash == Some(Crash::Before(append)) {
            return None;
        }
        for message in &step.messages {
            assert_eq!(message.id.seq, self.journal.len() as u64 + 1);
            self.invariants.committed(message);
            self.journal.push(message.clone());
        }
        for memory in step.memories.iter().cloned() {
            match memory {
                Memory::State { value, .. } => self.paid = value,
                Memory::Done { key, record: Some(record) } => {
                    drop(self.records.insert(key, record))
                }
                Memory::Done { key, record: None } => drop(self.records.remove(&key)),
            }
        }
        let dies_by_chance = self.rng.u8(..100) == 0;
        (self.schedule.crash != Some(Crash::AfterCommit(append)) && !dies_by_chance).then_some(())
    }

    fn take_on(&mut self, effect: Effect, run: &Run) {
        match &effect {
            Effect::Release { task } => {
                self.locks.remove(task);
                return self.effects.retain(
                    |it| !matches!(it, Effect::Claim { task: other, .. } if other == task),
                );
            }
            Effect::Launch(launch) => {
                let running = self
                    .effects
                    .iter()
                    .filter_map(|it| if let Effect::Launch(it) = it { Some(&**it) } else { None });
                self.invariants.launched(
                    launch,
                    &running.collect::<Vec<_>>(),
                    run,
                    self.rng.u8(..4) > 0,
                );
                // If the Runner dies first, this is the reply that turns up late.
                self.echoes.push(Input::Finished {
                    task: launch.message.id,
                    outcome: delivered(launch, true),
                });
            }
            _ => {}
        }
        self.effects.push(effect);
    }

    fn let_something_happen(&mut self, engine: &mut Engine) {
        let input = match self.rng.u8(..100) {
            0 => Input::Cancel,
            1..10 => return self.decide(engine),
            10..25 => match self.rng.choice(&self.echoes) {
                Some(Input::Finished { task, .. }) if self.is_under_way(*task) => return,
                Some(echo) => echo.clone(),
                None => return,
            },
            _ if self.effects.is_empty() => return,
            _ => {
                let effect = self.effects.swap_remove(self.rng.usize(..self.effects.len()));
                let Some(input) = self.complete(effect, engine) else { return };
                self.echoes.extend(Some(input.clone()).filter(|it| {
                    !matches!(
                        it,
                        Input::Published(_) | Input::Claimed { .. } | Input::Called { .. }
                    )
                }));
                input
            }
        };
        engine.handle(input, NOW);
    }

    fn is_under_way(&self, task: MessageId) -> bool {
        let was_committed = task.seq <= self.journal.len() as u64;
        !was_committed
            || self
                .effects
                .iter()
                .any(|it| matches!(it, Effect::Launch(it) if it.message.id == task))
    }

    fn complete(&mut self, effect: Effect, engine: &mut Engine) -> Option<Input> {
        Some(match effect {
            Effect::Claim { record: Some(key), .. }
                if self.locks.values().any(|held| *held == key) =>
            {
                self.effects.push(effect);
                return None;
            }
            Effect::Claim { task, record, .. } => {
                self.locks.extend(record.map(|key| (task, key)));
                Input::Claimed {
                    task,
                    record: record.and_then(|key| self.records.get(&key).cloned()),
                }
            }
            Effect::Launch(launch) if !launch.job.delegates.is_empty() && self.rng.u8(..10) > 0 => {
                let ticket = Ticket { caller: launch.message.id, number: self.rng.u64(..) };
                self.effects.push(Effect::Launch(launch));
                Input::Called {
                    ticket,
                    job: "helper".to_owned(),
                    request: Ok(json!(self.rng.u8(..4))),
                }
            }
            Effect::Launch(launch) => {
                let task = launch.message.id;
                engine.handle(Input::Noted { task, event: send(self.rng.bool()) }, NOW);
                Input::Finished { task, outcome: self.outcome(&launch) }
            }
            Effect::Abort { task } => {
                let at = self
                    .effects
                    .iter()
                    .position(|it| matches!(it, Effect::Launch(it) if it.message.id == task))?;
                self.effects.swap_remove(at);
                Input::Finished { task, outcome: Outcome::Aborted { started: true } }
            }
            Effect::Publish(_) if self.rng.u8(..10) == 0 => {
                Input::Published(Err("the disk is full".to_owned()))
            }
            Effect::Publish(_) => Input::Published(Ok(Some("out".to_owned()))),
            Effect::Release { .. } | Effect::Answer { .. } => return None,
        })
    }

    fn outcome(&mut self, launch: &Launch) -> Outcome {
        let refused = |refusal, prospect| Outcome::Refused { refusal, prospect };
        let irreversible = launch.job.irreversible;
        let did_nothing =
            irreversible && !self.invariants.has_taken_effect(&work_of(&launch.name, &launch.task));
        match self.rng.u8(..100) {
            0..8 => refused(code::COMMAND_FAILED.because("exit 1"), Prospect::Passing),
            8..10 => Outcome::Faulted { error: "the disk is full".to_owned(), started: true },
            10..12 => refused(
                Refusal::new(Origin::Provider, "quota_exhausted", "later"),
                Prospect::Later(None),
            ),
            roll if did_nothing || (roll < 16 && !irreversible) => {
                refused(Refusal::new(Origin::Agent, "cannot", "no"), Prospect::Lasting)
            }
            roll => delivered(launch, roll > 35),
        }
    }

    /// The person looks before resolving, and so tells the truth.
    fn decide(&mut self, engine: &mut Engine) {
        let waiting: Vec<_> = engine
            .run()
            .undecided()
            .filter(|task| task.since.seq <= self.journal.len() as u64)
            .collect();
        let Some(&task) = self.rng.choice(&waiting) else { return };
        let choice = match (&task.phase, &task.issued) {
            (Phase::Waiting(Wait::Resolution), Some(issued)) => {
                match self.invariants.has_taken_effect(&work_of(&task.name, &issued.task)) {
                    true => Choice::Done { result: None },
                    false => Choice::Retry,
                }
            }
            _ if self.rng.u8(..10) == 0 => Choice::Reject { feedback: None },
            _ => Choice::Approve,
        };
        let input = Input::Decided(Decision {
            task: task.name.clone(),
            on: task.occasion(),
            by: "them".to_owned(),
            choice,
        });
        self.echoes.push(input.clone());
        engine.handle(input, NOW);
    }
}

/// No two attempts give the same result.
fn delivered(launch: &Launch, ok: bool) -> Outcome {
    Outcome::Delivered {
        result: json!({ "ok": ok, "by": launch.message.id.seq }).into(),
        files: Vec::new(),
    }
}

/// A send that holds 100 tokens and, if it settles, uses 10.
fn send(settles: bool) -> Event {
    let used = settles.then_some(5);
    let send = json!({
        "number": 1, "started_at": NOW, "provider": "p", "model": "m", "decision": "admitted", "estimate": 5,
        "margin": 0, "limit": 100, "limit_from": "", "reserve": 0, "hold": { "cost": 0, "tokens": 100 },
        "input_tokens": used, "output_tokens": used, "cost": used, "cost_estimated": false, "outcome": "complete", "tries": 1,
    });
    Event::Send(serde_json::from_value(send).unwrap())
}
