//! Commits the engine's steps, and reads back what they left for other runs.

use indexmap::IndexMap;
use sekisho_engine::{DoneRecord, Memory, Run, Step};
use sekisho_protocol::{Body, Event, IdempotencyKey, Message, Value};
use sekisho_store::{Append, NewRun, Owner};
use sekisho_workflow::Plan;
use serde_json::json;

use crate::{Error, RunSummary, Store, lock::Held, store::parse};

pub(crate) const DONE_RECORDS: &str = "done/";

/// The one writer of a run.
pub(crate) struct Recorder {
    /// Absent until the first commit, which creates or takes over the run.
    owner: Option<Owner>,
    _ownership: Held,
}

impl Recorder {
    pub(crate) fn new(ownership: Held) -> Self {
        Self { owner: None, _ownership: ownership }
    }

    /// `run` is the state after the step.
    pub(crate) fn commit(
        &mut self,
        store: &mut Store,
        run: &Run,
        step: &Step,
    ) -> Result<(), Error> {
        let Some(first) = step.messages.first() else { return Ok(()) };
        let changes_status = |message: &Message| {
            matches!(
                message.body,
                Body::Event(Event::RunStarted(_) | Event::RunResumed(_) | Event::RunEnded { .. })
            )
        };
        let workflow = &run.start.workflow;
        let append = Append {
            first_seq: first.id.seq,
            messages: step.messages.iter().map(Message::to_line).collect(),
            records: step.memories.iter().map(|memory| record(workflow, memory)).collect(),
            summary: step
                .messages
                .iter()
                .any(changes_status)
                .then(|| json!(RunSummary::of(run)).to_string()),
        };
        let owner = match self.owner {
            Some(owner) => owner,
            None if first.cause.is_some() => *self.owner.insert(store.journal.take_over(run.id)?),
            None => {
                let new = NewRun { id: run.id, workflow, key: run.start.key.as_deref() };
                self.owner = Some(store.journal.create(new, &append)?);
                return Ok(());
            }
        };
        store.journal.append(owner, &append).map_err(Error::from).map_err(Error::resumable(run.id))
    }
}

fn record(workflow: &str, memory: &Memory) -> (String, Option<String>) {
    match memory {
        Memory::State { name, value } => {
            (state_key(workflow, name), Some(json!(value).to_string()))
        }
        Memory::Done { key, record } => {
            (done_key(*key), record.as_ref().map(|it| json!(it).to_string()))
        }
    }
}

fn state_key(workflow: &str, name: &str) -> String {
    format!("state/{}", json!([workflow, name]))
}

fn done_key(key: IdempotencyKey) -> String {
    format!("{DONE_RECORDS}{key}")
}

impl Store {
    pub(crate) fn state(&self, plan: &Plan) -> Result<IndexMap<String, Value>, Error> {
        let mut state = IndexMap::new();
        for (name, default) in &plan.state {
            let value = match self.journal.record(&state_key(&plan.name, name))? {
                Some(text) => parse(&format!("`state.{name}`"), &text)?,
                None => default.clone().into(),
            };
            state.insert(name.clone(), value);
        }
        Ok(state)
    }

    pub(crate) fn done_record(&self, key: IdempotencyKey) -> Result<Option<DoneRecord>, Error> {
        self.journal.record(&done_key(key))?.map(|text| parse("a `once` record", &text)).transpose()
    }
}
