//! The state of one job.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use jiff::Timestamp;
use sekisho_protocol::{
    Body, Event, IdempotencyKey, JobOutline, Message, MessageId, Skip, TaskName, Value,
};

use super::{Phase, TaskState};
use crate::WorkspaceSource;

#[derive(Clone, Debug, PartialEq)]
pub struct JobState {
    /// With the job's name in full.
    pub outline: JobOutline,
    /// The task that runs its workflow, unless that is the outermost.
    pub within: Option<TaskName>,
    /// Its place in that workflow.
    pub(crate) position: usize,
    pub round: u32,
    /// The job's one task or, for an `each` job, how it stands as a whole.
    pub whole: TaskState,
    /// In input order.
    pub items: IndexMap<Arc<str>, TaskState>,
    /// The earliest among its results.
    pub deadline: Option<Timestamp>,
    /// The `feedback` and `previous` that a loop gave it.
    pub(crate) sent_back: Option<(Value, Value)>,
    /// For the job that a loop went back to, each item's clone from the round before.
    pub(crate) clones_to_revise: IndexMap<Option<Arc<str>>, WorkspaceSource>,
    /// For a fallback, the task that it last performed.
    pub(super) stood_in_for: Option<TaskName>,
    /// For an `on_demand` job, how many calls each task has made.
    pub(crate) calls_by: HashMap<IdempotencyKey, usize>,
    /// How often it has sent its loop back.
    pub(crate) returns: u32,
    /// How many of its items have neither succeeded nor been refused.
    pub(crate) open_items: usize,
    /// Whether any of its results was made in this run.
    pub(crate) has_fresh_result: bool,
}

impl JobState {
    /// The jobs of one workflow, by their names in full.
    pub(super) fn all(
        outlines: &[JobOutline],
        within: Option<&TaskName>,
        cause: MessageId,
    ) -> impl Iterator<Item = (Arc<str>, Self)> {
        outlines.iter().enumerate().map(move |(position, outline)| {
            let name = within
                .map_or(outline.name.clone(), |outer| format!("{outer}/{}", outline.name).into());
            let outline = JobOutline { name: name.clone(), ..outline.clone() };
            (name, Self { within: within.cloned(), position, ..Self::new(&outline, cause) })
        })
    }

    fn new(outline: &JobOutline, cause: MessageId) -> Self {
        let mut whole =
            TaskState::new(TaskName { job: outline.name.clone(), item: None }, None, cause);
        if outline.fallback || outline.on_demand {
            whole.phase = Phase::Skipped(Skip::NotCalledFor);
        }
        Self {
            outline: outline.clone(),
            within: None,
            position: 0,
            calls_by: HashMap::new(),
            round: 1,
            whole,
            items: IndexMap::new(),
            deadline: None,
            sent_back: None,
            clones_to_revise: IndexMap::new(),
            stood_in_for: None,
            returns: 0,
            open_items: 0,
            has_fresh_result: false,
        }
    }

    pub fn task(&self, item: Option<&str>) -> Option<&TaskState> {
        item.map_or(Some(&self.whole), |key| self.items.get(key))
    }

    /// The job as a whole, then its items.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskState> {
        std::iter::once(&self.whole).chain(self.items.values())
    }

    pub(super) fn task_mut(&mut self, item: Option<&str>) -> Option<&mut TaskState> {
        match item {
            Some(key) => self.items.get_mut(key),
            None => Some(&mut self.whole),
        }
    }

    pub(super) fn start_round(&mut self, cause: MessageId) {
        *self = Self {
            round: self.round + 1,
            returns: self.returns,
            within: self.within.take(),
            position: self.position,
            ..Self::new(&self.outline, cause)
        };
    }

    pub(super) fn apply(&mut self, item: Option<&str>, message: &Message) {
        if let (Body::Event(Event::Called { request, .. }), Some(name), Some(key)) =
            (&message.body, message.subject(), item)
            && !self.items.contains_key(key)
        {
            self.items.insert(
                key.into(),
                TaskState::new(name.clone(), Some(request.clone()), message.id),
            );
            self.open_items += 1;
            message
                .key
                .into_iter()
                .for_each(|caller| *self.calls_by.entry(caller).or_default() += 1);
        }
        let Some(task) = self.task_mut(item) else { return };
        let was_open = !task.is_concluded();
        task.apply(message);
        let (is_open, is_fresh) = (!task.is_concluded(), task.reused_from.is_none());
        if item.is_some() {
            self.open_items = self.open_items + usize::from(is_open) - usize::from(was_open);
        }
        match &message.body {
            Body::Result(accepted) => {
                self.deadline = self.deadline.into_iter().chain(accepted.deadline).min();
                self.has_fresh_result |= is_fresh;
            }
            Body::Event(Event::FannedOut { items }) => {
                let state = |(key, item): (&Arc<str>, &Value)| {
                    let name = TaskName { job: self.outline.name.clone(), item: Some(key.clone()) };
                    (key.clone(), TaskState::new(name, Some(item.clone()), message.id))
                };
                self.items = items.iter().map(state).collect();
                self.open_items = items.len();
            }
            // Its items keep their results, so it does not fan out again.
            Body::Event(Event::Requeued { .. }) if item.is_none() && !self.items.is_empty() => {
                self.whole.phase = Phase::FannedOut;
            }
            Body::Event(Event::SentBack { .. }) => self.returns += 1,
            _ => {}
        }
    }
}
