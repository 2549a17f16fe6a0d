//! Locks, and the records that keep a `once` or `irreversible` task from being done twice.
//!
//! A guarded task is launched in two steps. The Runner takes its locks and reads its record; then
//! `launched` and the new record are committed; only then does the command run. A crash before
//! that commit leaves nothing to doubt, and one after it is never taken for "did not happen".

use std::sync::Arc;

use sekisho_protocol::{Accepted, Digest, Event, IdempotencyKey, MessageId, Refusal, Value, code};
use sekisho_workflow::Workspace;
use serde_json::json;

use super::{At, Engine, Flight};
use crate::{DoneRecord, Effect, Launch, Memory, Prospect};

pub(super) struct Unclaimed {
    launch: Box<Launch>,
    record: Option<IdempotencyKey>,
}

impl Engine {
    pub(super) fn dispatch(&mut self, at: At, launch: Box<Launch>) {
        let (task, job, record) = (launch.message.id, self.definition(at), self.record_key(at));
        let holds_locks = record.is_some()
            || job.lock.is_some()
            || matches!(job.process.workspace, Workspace::Write);
        let caller = self.task(at).call.map(|call| call.caller);
        let unclaimed = if holds_locks {
            self.effect(Effect::Claim { task, job: launch.job.clone(), record });
            Some(Unclaimed { launch, record })
        } else {
            self.effect(Effect::Launch(launch));
            None
        };
        self.take_off(task, Flight { unclaimed, holds_locks, ..self.flight(at, caller) });
    }

    pub(super) fn claimed(&mut self, task: MessageId, found: Option<DoneRecord>) {
        let Some(flight) = self.flights.get_mut(&task.seq) else { return };
        let (at, Some(Unclaimed { launch, record })) = (flight.at, flight.unclaimed.take()) else {
            return;
        };
        // The wait for a lock may have been long.
        if let Err(expired) = self.check_deadlines(at) {
            self.land(task);
            return self.refuse(at, expired, Prospect::Lasting);
        }
        let job = self.definition(at);
        let (irreversible, is_once) = (job.irreversible, job.once.is_some());
        // What can safely be done again is, once its result has expired.
        let has_expired =
            |it: &Arc<Accepted>| it.deadline.is_some_and(|deadline| deadline < self.now);
        let found =
            found.filter(|found| irreversible || !found.accepted.as_ref().is_some_and(has_expired));
        match found {
            Some(found) if is_once || !self.may_repeat(at) => {
                self.land(task);
                self.defer_to(at, found);
            }
            _ => {
                // A repeat leaves the first record standing, whatever becomes of it.
                let record = record.filter(|_| found.is_none());
                if irreversible || record.is_some() {
                    self.tell(at, Event::Launched { irreversible, record });
                }
                if irreversible {
                    self.write_record(at, None);
                }
                self.effect(Effect::Launch(launch));
            }
        }
    }

    /// Another task has done this one's work, or may have.
    fn defer_to(&mut self, at: At, found: DoneRecord) {
        let DoneRecord { run, task, within, content, accepted } = found;
        let is_same_work = within.is_none() || Some(content) == self.content(at);
        match accepted {
            // A null is a person's word that it was done.
            Some(accepted) if is_same_work && accepted.result == Value::Null => {
                self.reuse(at, run, accepted)
            }
            Some(accepted) if is_same_work => match self.check_result(at, &accepted.result) {
                Ok(()) => self.reuse(at, run, accepted),
                Err(Refusal { reason, .. }) => {
                    let reason = format!(
                        "run {run} has done this task, so it is not done again, but {reason}"
                    );
                    self.refuse(at, code::DONE_DIFFERENTLY.because(reason), Prospect::Lasting);
                }
            },
            Some(_) => self.refuse_to_repeat(at, run, "has done it with other inputs"),
            None => {
                let reason = format!(
                    "run {run} started this task, and nobody knows whether it took effect: settle that with \
                     `sekisho resolve {run} '{task}'`, then resume this run"
                );
                let refusal = code::UNRESOLVED_ELSEWHERE
                    .because(reason)
                    .with_context(json!({ "run": run, "job": task }));
                self.refuse(at, refusal, Prospect::Later(None));
            }
        }
    }

    fn record_key(&self, at: At) -> Option<IdempotencyKey> {
        let job = self.definition(at);
        if job.once.is_some() {
            return self.key(at);
        }
        job.irreversible.then(|| {
            let (line, task) = (self.run.original().to_string(), self.task(at).name.to_string());
            IdempotencyKey(Digest::of_parts(&["irreversible", &line, &task, &job.name]))
        })
    }

    pub(super) fn content(&self, at: At) -> Option<Digest> {
        self.task(at).issued.as_ref().map(|issued| issued.task.content())
    }

    /// Without `accepted`, the record says that the task may have taken effect.
    pub(super) fn write_record(&mut self, at: At, accepted: Option<Arc<Accepted>>) {
        let task = self.task(at);
        let Some(key) = task.record else { return };
        let record = self.content(at).map(|content| DoneRecord {
            run: self.run.id,
            task: task.name.clone(),
            within: self.definition(at).once.is_none().then(|| self.run.original()),
            content,
            accepted,
        });
        self.step.memories.push(Memory::Done { key, record });
    }

    /// The task is known to have had no effect.
    pub(super) fn rule_out_effect(&mut self, at: At) {
        let task = self.task(at);
        if task.may_have_acted {
            self.step.memories.extend(task.record.map(|key| Memory::Done { key, record: None }));
            self.tell(at, Event::NoEffect {});
        }
    }
}
