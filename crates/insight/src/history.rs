//! A run together with its messages.

use std::{collections::HashMap, sync::OnceLock};

use sekisho_engine::Run;
use sekisho_protocol::{Body, Message, MessageId, RunId, Task, TaskName};
use sekisho_runner::{Error, Store};

/// The fold says how a run stands, and the messages how it came to.
#[derive(Clone)]
pub struct History {
    pub run: Run,
    /// In order, from the first.
    pub messages: Vec<Message>,
    /// Positions in `messages`.
    by_task: OnceLock<HashMap<TaskName, Vec<usize>>>,
}

impl History {
    /// Reads the journal once. A run whose Runner has died is `Interrupted`.
    pub fn load(store: &Store, id: RunId) -> Result<Self, Error> {
        let mut messages = Vec::new();
        let run = store.replay(id, |message| messages.push(message))?;
        Ok(Self { run, messages, by_task: OnceLock::new() })
    }

    /// Takes in the run's next message.
    pub fn push(&mut self, message: Message) {
        self.run.apply(&message);
        if let (Some(by_task), Some(task)) = (self.by_task.get_mut(), message.subject()) {
            by_task.entry(task.clone()).or_default().push(self.messages.len());
        }
        self.messages.push(message);
    }

    pub fn message(&self, id: MessageId) -> Option<&Message> {
        let position = usize::try_from(id.seq).ok()?.checked_sub(1)?;
        self.messages.get(position).filter(|message| message.id == id)
    }

    /// The messages to and from a task, in order and through all of its rounds.
    pub fn about(&self, task: &TaskName) -> impl DoubleEndedIterator<Item = &Message> + use<'_> {
        let by_task = self.by_task.get_or_init(|| {
            let mut by_task = HashMap::<_, Vec<_>>::new();
            for (position, message) in self.messages.iter().enumerate() {
                if let Some(task) = message.subject() {
                    by_task.entry(task.clone()).or_default().push(position);
                }
            }
            by_task
        });
        by_task.get(task).into_iter().flatten().map(|&position| &self.messages[position])
    }

    pub(crate) fn cause_of(&self, message: &Message) -> Option<&Message> {
        self.message(message.cause?)
    }

    /// The attempt that a reply, or a note such as a send, belongs to.
    pub(crate) fn attempt_of(&self, message: &Message) -> Option<(&Message, &Task)> {
        let attempt = self.cause_of(message).filter(|it| it.subject() == message.subject())?;
        let Body::Task(task) = &attempt.body else { return None };
        Some((attempt, task))
    }
}
