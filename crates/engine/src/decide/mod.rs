//! Decides what happens next. Every decision becomes a message, and only messages change the run.

mod calls;
mod contract;
mod fan_out;
mod guard;
mod issue;
mod loops;
mod nesting;
mod people;
mod reply;
mod rerun;
mod schedule;
mod scope;
mod sitting;
mod workers;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
pub use people::Unfit;
use sekisho_protocol::{
    Body, Direction, Event, IdempotencyKey, Message, MessageId, TaskName, Value,
};
use sekisho_workflow::{JobIndex, Plan};

use crate::{Definition, Effect, Input, JobState, Run, Step, TaskState, graph::Graph};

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
    /// Like `lanes`, one for each job of the run.
    definitions: Vec<Definition>,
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
    /// The same for `workflow` jobs, which come second so that what was begun is finished first.
    entries: VecDeque<JobIndex>,
    /// Entered tasks within which something has happened.
    to_review: Vec<TaskName>,
    calls: Vec<calls::OpenCall>,
    /// By the sequence number of the task message.
    flights: BTreeMap<u64, Flight>,
    /// How many of those are calls.
    called_flights: usize,
    /// How many of the rest have `runs_on`.
    labelled_flights: usize,
    /// If those take no slot either, how many each job may have.
    labelled_width: Option<usize>,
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
    /// Kept on the first job of a sub-workflow, for all of them.
    has_failed_sibling: bool,
    /// `jobs.NAME` of a gathered job, which would otherwise be built again for every reader.
    view: Option<Value>,
}

/// An attempt that is under way.
struct Flight {
    at: At,
    /// A new round may take the task away while this attempt still has sends to report.
    about: (TaskName, Option<IdempotencyKey>),
    /// Kept back until its locks are held.
    unclaimed: Option<guard::Unclaimed>,
    holds_locks: bool,
    is_labelled: bool,
    /// The attempt that called it, and whose slot it shares.
    caller: Option<MessageId>,
    refused_calls: u32,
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

    /// What has been decided so far, without starting anything.
    pub fn into_step(self) -> (Run, Step) {
        (self.run, self.step)
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) {
        self.now = now;
        match input {
            Input::Claimed { task, record } => self.claimed(task, record),
            Input::Noted { task, event } => self.note(task, event),
            Input::Finished { task, outcome } => self.finish(task, outcome),
            Input::Called { ticket, job, request } => self.call(ticket, &job, request),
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
            self.emit_to(name, key, Sources::one(task), event);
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
        if let Some(job) = message.subject().and_then(|task| self.run.jobs.get_index_of(&task.job))
        {
            self.stir(job);
        }
        self.step.messages.push(message);
        id
    }

    fn emit_to(
        &mut self,
        task: TaskName,
        key: Option<IdempotencyKey>,
        sources: Sources,
        event: Event,
    ) -> MessageId {
        self.emit(Direction::To(task), key, sources, Body::Event(event))
    }

    /// Records an event that follows from how the task now stands.
    fn tell(&mut self, at: At, event: Event) -> MessageId {
        self.tell_because(at, Sources::one(self.task(at).since), event)
    }

    fn tell_because(&mut self, at: At, sources: Sources, event: Event) -> MessageId {
        self.emit_to(self.task(at).name.clone(), self.key(at), sources, event)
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

    /// The tasks of these jobs, each job's items before the job as a whole.
    fn tasks_of(&self, jobs: std::ops::Range<JobIndex>) -> Vec<At> {
        let tasks = |job| {
            (0..self.job(job).items.len()).map(Some).chain([None]).map(move |item| At { job, item })
        };
        jobs.flat_map(tasks).collect()
    }

    fn all_tasks(&self) -> Vec<At> {
        self.tasks_of(0..self.run.jobs.len())
    }

    fn name_of(&self, job: JobIndex) -> String {
        self.job(job).outline.name.to_string()
    }

    /// The job whose definition applies to a task: its own, or a fallback.
    fn performer(&self, at: At) -> JobIndex {
        let fallback = self.task(at).fallback.as_deref();
        fallback.and_then(|name| self.run.jobs.get_index_of(name)).unwrap_or(at.job)
    }

    fn definition(&self, at: At) -> &Definition {
        &self.definitions[self.performer(at)]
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
