//! Commits the engine's steps, and reads back what they left for other runs.

use indexmap::IndexMap;
use sekisho_engine::{DoneRecord, Memory, Run, Step};
use sekisho_protocol::{Body, Event, IdempotencyKey, Message, MessageId, RunId, Value};
use sekisho_store::{Append, Dispatch, Lease, NewRun, Owner, Standing};
use sekisho_workflow::Plan;
use serde_json::json;

use crate::{Error, RunSummary, Store, cluster::VERSION, lock::Held, store::parse};

pub(crate) const DONE_RECORDS: &str = "done/";

/// The one writer of a run.
pub(crate) struct Recorder {
    /// Absent until the first commit, which creates or takes over the run.
    owner: Option<Owner>,
    ownership: Held,
    /// The attempts that earlier owners left with workers.
    pub(crate) open_tasks: Vec<MessageId>,
    /// For the next commit, besides the engine's own.
    records: Vec<(String, Option<String>)>,
}

impl Recorder {
    pub(crate) fn new(ownership: Held) -> Self {
        Self { owner: None, ownership, open_tasks: Vec::new(), records: Vec::new() }
    }

    /// For a run that exists.
    pub(crate) fn take_over(ownership: Held, run: RunId) -> Result<Self, Error> {
        let taken = ownership.lease().map(|lease| lease.take_over(run, VERSION)).transpose()?;
        let (owner, open_tasks) = taken.unzip();
        Ok(Self { owner, open_tasks: open_tasks.unwrap_or_default(), ..Self::new(ownership) })
    }

    pub(crate) fn into_ownership(self) -> Held {
        self.ownership
    }

    pub(crate) fn lease(&self) -> Option<&Lease> {
        self.ownership.lease()
    }

    pub(crate) fn keep(&mut self, record: (String, Option<String>)) {
        self.records.push(record);
    }

    /// `run` is the state after the step. Only a run that workers may work on has any `dispatch`.
    pub(crate) fn commit(
        &mut self,
        store: &mut Store,
        run: &Run,
        step: &Step,
        mut dispatch: Dispatch,
    ) -> Result<(), Error> {
        if step.messages.is_empty() && dispatch.is_empty() {
            return Ok(());
        }
        let changes_summary = |message: &Message| {
            matches!(
                message.body,
                Body::Event(
                    Event::RunStarted(_)
                        | Event::RunResumed(_)
                        | Event::RunEnded { .. }
                        | Event::Send(_)
                )
            )
        };
        let workflow = &run.start.workflow;
        let memories = step.memories.iter().map(|memory| record(workflow, memory));
        let append = Append {
            first_seq: step.messages.first().map_or(run.last.seq + 1, |first| first.id.seq),
            messages: step.messages.iter().map(Message::to_line).collect(),
            records: self.records.drain(..).chain(memories).collect(),
            summary: step
                .messages
                .iter()
                .any(changes_summary)
                .then(|| json!(RunSummary::of(run)).to_string()),
        };
        let new = NewRun { id: run.id, workflow, key: run.start.key.as_deref() };
        let new = (append.first_seq == 1).then_some(new);
        let owner = match (self.owner, new) {
            (Some(owner), _) => owner,
            (None, Some(_)) => *self.owner.insert(Owner::first_of(run.id)),
            (None, None) => *self.owner.insert(store.journal.take_over(run.id)?),
        };
        if !run.is_running() {
            dispatch.standing = Some(Standing::Closed);
        }
        let committed = match (self.lease(), new) {
            (Some(lease), _) => lease.commit(owner, new, &append, &dispatch),
            (None, Some(new)) => store.journal.create(new, &append).map(drop),
            (None, None) => store.journal.append(owner, &append),
        };
        match new {
            Some(_) => Ok(committed?),
            None => committed.map_err(Error::from).map_err(Error::resumable(run.id)),
        }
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
