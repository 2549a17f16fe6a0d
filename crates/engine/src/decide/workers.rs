//! Attempts that run elsewhere, and so may outlive their Runner or be lost without it.

use jiff::Timestamp;
use sekisho_protocol::{Event, MessageId, Refusal, Requeue, code};

use super::{At, Engine, Flight};
use crate::{Phase, Prospect};

/// Beyond its `retries`. A job that brings down every worker must not go round for ever.
const MAX_LOST_ATTEMPTS: u32 = 10;

impl Engine {
    /// Whether a report on this attempt is still expected.
    pub fn is_flying(&self, attempt: MessageId) -> bool {
        self.flights.contains_key(&attempt.seq)
    }

    /// Whether nothing new is to start.
    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// The labels that an attempt needs, unless it is known to have a worker or to await one.
    pub fn labels_to_look_for(&self, attempt: MessageId) -> Option<&[String]> {
        let flight = self.flights.get(&attempt.seq)?;
        let task = self.run.task(&flight.about.0).filter(|task| task.is_attempt(attempt))?;
        let is_unknown = task.worker.is_none() && task.awaited_labels().is_none();
        is_unknown.then(|| &self.definition(flight.at).runs_on[..])
    }

    pub fn is_call(&self, attempt: MessageId) -> bool {
        self.flights.get(&attempt.seq).is_some_and(|flight| flight.caller.is_some())
    }

    /// For an attempt that may wait long for a worker: until when it may start, and what it ends in
    /// after that.
    pub fn expiry(&self, attempt: MessageId) -> Option<(Timestamp, Refusal)> {
        let (deadline, job) = self.first_deadline(self.flights.get(&attempt.seq)?.at)?;
        Some((deadline, self.expired(job, deadline)))
    }

    /// From here on a job with `runs_on` takes none of the `slots`, and has `width` of its own. So
    /// tasks that queue for a scarce worker keep no others back.
    pub fn share_out(&mut self, slots: usize, width: usize) {
        if (slots, Some(width)) != (self.slots, self.labelled_width) {
            (self.slots, self.labelled_width) = (slots, Some(width));
            (0..self.lanes.len()).for_each(|job| self.offer_turn(job));
        }
    }

    /// Takes on those of `attempts` that the run still waits for.
    pub(super) fn adopt(&mut self, attempts: &[MessageId]) {
        let attempts: std::collections::HashSet<_> = attempts.iter().collect();
        let under_way = self.all_tasks().into_iter().filter_map(|at| {
            let task = self.task(at);
            let id = task.issued.as_ref()?.id;
            (task.phase == Phase::Running && attempts.contains(&id)).then_some((id, at))
        });
        let mut under_way: Vec<_> = under_way.collect();
        // A caller comes before its calls.
        under_way.sort_by_key(|(id, _)| id.seq);
        for (id, at) in under_way {
            let caller = self.task(at).call.map(|call| call.caller);
            if caller.is_none_or(|caller| self.is_flying(caller)) {
                self.take_off(id, self.flight(at, caller));
            }
        }
    }

    pub(super) fn flight(&self, at: At, caller: Option<MessageId>) -> Flight {
        Flight {
            about: (self.task(at).name.clone(), self.key(at)),
            is_labelled: caller.is_none() && !self.definition(at).runs_on.is_empty(),
            unclaimed: None,
            holds_locks: false,
            refused_calls: 0,
            at,
            caller,
        }
    }

    pub(super) fn lost(&mut self, at: At, attempt: MessageId, started: bool) {
        let task = self.task(at);
        let attempts = task.issued.as_ref().map_or(0, |issued| issued.task.attempt);
        if started && task.may_have_acted {
            let refusal =
                code::INTERRUPTED.because("its worker was lost while this job was running");
            return self.refuse(at, refusal, Prospect::Lasting);
        }
        self.rule_out_effect(at);
        if self.run.cancelled {
            self.tell(at, Event::Abandoned {});
        } else if !started {
            self.requeue(at, attempt, Requeue::Resume);
        } else if attempts >= self.definition(at).retries.saturating_add(MAX_LOST_ATTEMPTS) {
            let reason = format!(
                "the worker of attempt {attempts} was lost, and no more are made: if the job brings \
                 its workers down, give it `limits`"
            );
            self.refuse(at, code::INTERRUPTED.because(reason), Prospect::Lasting);
        } else {
            self.requeue(at, attempt, Requeue::Lost);
        }
    }
}
