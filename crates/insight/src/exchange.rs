//! A run's sends, and the exact prompt and reply of one.

use schemars::JsonSchema;
use sekisho_engine::Run;
use sekisho_protocol::{Body, Event, Message, MessageId, SendRecord, TaskName};
use sekisho_runner::{Error, Store};
use serde::Serialize;

use crate::{History, Turn, readable, text::counted};

/// A send, as its latest record has it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Sent {
    /// Counts from 1 among all the sends of the run.
    pub position: usize,
    pub job: TaskName,
    pub attempt: MessageId,
    #[serde(flatten)]
    pub send: SendRecord,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Exchange {
    #[serde(flatten)]
    pub sent: Sent,
    /// The body of the request, byte for byte but for secrets. Null where it was not kept.
    pub request: Option<String>,
    /// Likewise of the reply, which may be a stream of events. A refused send has none.
    pub reply: Option<String>,
    /// The request as a person would read it.
    pub prompt: Vec<Turn>,
    /// Likewise the reply.
    pub answer: Vec<Turn>,
}

pub fn sends(run: &Run) -> impl Iterator<Item = Sent> {
    (0..run.sends.len()).filter_map(|index| sent(run, index))
}

/// `position` is that of a [`Sent`].
pub fn exchange(store: &Store, run: &Run, position: usize) -> Result<Exchange, Error> {
    let sent = position.checked_sub(1).and_then(|index| sent(run, index)).ok_or_else(|| {
        let (id, count) = (run.id, counted(run.sends.len(), "send"));
        Error::Invalid(format!(
            "run {id} has {count}, and no send {position}: `sekisho sends {id}` lists them"
        ))
    })?;
    let bodies = store.bodies(run, sent.attempt, sent.send.number)?;
    let [request, reply] = [bodies.request, bodies.reply]
        .map(|body| Some(String::from_utf8_lossy(&body?).into_owned()));
    Ok(Exchange {
        sent,
        prompt: request.as_deref().map(readable::prompt).unwrap_or_default(),
        answer: reply.as_deref().map(readable::answer).unwrap_or_default(),
        request,
        reply,
    })
}

fn sent(run: &Run, index: usize) -> Option<Sent> {
    let (&(attempt, _), sent) = run.sends.get_index(index)?;
    Some(Sent { position: index + 1, job: sent.task.clone(), attempt, send: sent.send.clone() })
}

impl History {
    /// The sends of any attempt, where the fold knows only those of a task's latest round.
    pub(crate) fn sends_of(&self, attempt: &Message) -> impl Iterator<Item = Sent> {
        let notes = attempt.subject().into_iter().flat_map(|task| self.about(task));
        notes.filter_map(|note| match &note.body {
            Body::Event(Event::Send(send))
                if note.cause == Some(attempt.id) && send.duration_ms.is_none() =>
            {
                sent(&self.run, self.run.sends.get_index_of(&(attempt.id, send.number))?)
            }
            _ => None,
        })
    }
}
