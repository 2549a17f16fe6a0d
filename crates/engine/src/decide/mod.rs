//! Decides what happens next. Every decision becomes a message, and only messages change the run.

mod fan_out;
mod guard;
mod issue;
mod loops;
mod people;
mod reply;
mod rerun;
mod schedule;
mod scope;
mod sitting;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
pub use people::Unfit;
use sekisho_protocol::{
    Body, Direction, Event, IdempotencyKey, Message, MessageId, TaskName, Value,
};
use sekisho_workflow::{Job, JobIndex, Plan};

use crate::{Effect, Input, JobState, Run, Step, TaskState, graph::Graph};

/// What may differ from one Runner of a run to the next.
#[derive(Debug, Default)]
pub struct Settings {
    /// How many attempts may be under way at once.
    pub slots: usize,
    /// For a rerun, the run whose results it reuses.
    pub precedent: Option<Run>,
}

/// Apart from `run`, all of this is derived from the plan or rebuilt on resuming.
pub struct Engine {
    plan: Arc<Plan>,
    graph: Graph,
    run: Run,
    precedent: Option<rerun::Precedent>,
    slots: usize,
    now: Timestamp,
    step: Step,
    /// The variables that are the same for every expression of the run.
    constants: [(&'static str, Value); 2],
    lanes: Vec<Lane>,
    /// Jobs that may have become ready.
    agenda: VecDeque<JobIndex>,
    /// Jobs that have a task ready and room to run it, in the order of their turns.
    turns: VecDeque<JobIndex>,
    /// By the sequence number of the task message.
    flights: BTreeMap<u64, Flight>,
    /// Nothing new starts, though what runs may finish.
    halted: bool,
    publishing: bool,
}

/// The scheduling of one job.
#[derive(Default)]
struct Lane {
    /// How many of the jobs that it waits for, counted from the first, have concluded.
    concluded_waits: usize,
    ready: VecDeque<At>,
    flying: usize,
    has_turn: bool,
    is_loop_target: bool,
    /// `jobs.NAME` of a gathered job, which would otherwise be built again for every reader.
    view: Option<Value>,
}

/// An attempt that holds a slot.
struct Flight {
    at: At,
    /// A new round may take the task away while this attempt still has sends to report.
    about: (TaskName, Option<IdempotencyKey>),
    /// Kept back until its locks are held.
    unclaimed: Option<guard::Unclaimed>,
    holds_locks: bool,
}

/// A task, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct At {
    job: JobIndex,
    item: Option<usize>,
}

impl At {
    fn whole(job: JobIndex) -> Self {
        Self { job, item: None }
    }
}

impl Engine {
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn into_run(self) -> Run {
        self.run
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) {
        self.now = now;
        match input {
            Input::Claimed { task, record } => self.claimed(task, record),
            Input::Noted { task, event } => self.note(task, event),
            Input::Finished { task, outcome } => self.finish(task, outcome),
            Input::Decided(decision) => self.decide(decision),
            Input::Cancel => self.cancel(),
            Input::Published(outcome) => self.published(outcome),
        }
    }

    /// Starts whatever can start, and hands over all that was decided since the last step.
    pub fn step(&mut self, now: Timestamp) -> Step {
        self.now = now;
        self.advance();
        self.end_if_idle();
        std::mem::take(&mut self.step)
    }

    fn note(&mut self, task: MessageId, event: Event) {
        if let Some((name, key)) = self.flights.get(&task.seq).map(|flight| flight.about.clone()) {
            self.emit(Direction::To(name), key, Sources::one(task), Body::Event(event));
        }
    }

    fn emit(
        &mut self,
        direction: Direction,
        key: Option<IdempotencyKey>,
        sources: Sources,
        body: Body,
    ) -> MessageId {
        let id = MessageId { seq: self.run.last.seq + 1, ..self.run.last };
        let Sources { cause, links } = sources;
        let message =
            Message { id, cause: Some(cause), links, direction, key, timestamp: self.now, body };
        self.run.apply(&message);
        self.step.messages.push(message);
        id
    }

    /// Records an event that follows from how the task now stands.
    fn tell(&mut self, at: At, event: Event) -> MessageId {
        self.tell_because(at, Sources::one(self.task(at).since), event)
    }

    fn tell_because(&mut self, at: At, sources: Sources, event: Event) -> MessageId {
        let direction = Direction::To(self.task(at).name.clone());
        self.emit(direction, self.key(at), sources, Body::Event(event))
    }

    /// Records an event about the run as a whole.
    fn announce(&mut self, cause: MessageId, event: Event) -> MessageId {
        self.emit(Direction::Within, None, Sources::one(cause), Body::Event(event))
    }

    fn effect(&mut self, effect: Effect) {
        self.step.effects.push(effect);
    }

    fn job(&self, job: JobIndex) -> &JobState {
        &self.run.jobs[job]
    }

    fn task(&self, at: At) -> &TaskState {
        let job = self.job(at.job);
        at.item.map_or(&job.whole, |item| &job.items[item])
    }

    fn key(&self, at: At) -> Option<IdempotencyKey> {
        self.task(at).issued.as_ref()?.key
    }

    fn find(&self, name: &TaskName) -> Option<At> {
        let (job, _, state) = self.run.jobs.get_full(&name.job)?;
        let item = match &name.item {
            Some(key) => Some(state.items.get_index_of(key)?),
            None => None,
        };
        Some(At { job, item })
    }

    /// Every task of the run, each job's items before the job as a whole.
    fn all_tasks(&self) -> Vec<At> {
        let jobs = self.run.jobs.values().enumerate();
        jobs.flat_map(|(job, state)| {
            (0..state.items.len()).map(Some).chain([None]).map(move |item| At { job, item })
        })
        .collect()
    }

    /// The job whose definition applies to a task: its own, or a fallback.
    fn performer(&self, at: At) -> JobIndex {
        let fallback = self.task(at).fallback.as_deref();
        fallback.and_then(|name| self.run.jobs.get_index_of(name)).unwrap_or(at.job)
    }

    fn definition(&self, at: At) -> &Job {
        &self.plan.jobs[self.performer(at)]
    }
}

/// The message that causes another, and its other sources.
struct Sources {
    cause: MessageId,
    links: Vec<MessageId>,
}

impl Sources {
    fn one(cause: MessageId) -> Self {
        Self { cause, links: Vec::new() }
    }

    /// The latest is the cause, since nothing could happen before it.
    fn latest_of(first: MessageId, others: impl Iterator<Item = MessageId>) -> Self {
        let mut links: Vec<_> = others.collect();
        links.sort_by_key(|id| id.seq);
        links.dedup();
        let cause = links.pop_if(|last| last.seq >= first.seq).unwrap_or(first);
        Self { cause, links }
    }
}
