//! Delegation. A call is an item of its `on_demand` job, named by its caller and its request, so a
//! caller that asks the same thing again finds the same task.
//!
//! Calls take no slot: their caller holds one while it waits, and `parallel` bounds them instead.

use sekisho_protocol::{Digest, Event, Json, MessageId, Origin, Refusal, TaskName, Value, code};
use sekisho_workflow::Delegate;
use serde_json::json;

use super::{At, Engine, Sources};
use crate::{Effect, Phase, TaskState, Ticket};

const MAX_DEPTH: u32 = 5;
/// Of one job, in the whole run.
const MAX_CALLS: usize = 10_000;
/// A caller that goes on after this many is still refused, but fills no journal.
const MAX_RECORDED_REFUSALS: u32 = 100;

/// A call whose caller waits for the answer.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    ticket: Ticket,
    at: At,
    parallel: usize,
}

impl Engine {
    pub(super) fn call(&mut self, ticket: Ticket, job: &str, request: Result<Json, Refusal>) {
        let Some(flight) = self.flights.get(&ticket.caller.seq) else { return };
        let is_current =
            self.run.task(&flight.about.0).is_some_and(|task| task.is_attempt(ticket.caller));
        if !is_current {
            return;
        }
        let from = flight.at;
        match request.and_then(|request| self.admit(ticket, from, job, request)) {
            Ok(call) => self.calls.push(call),
            Err(refusal) => {
                let recorded = self.flights.get_mut(&ticket.caller.seq).map(|flight| {
                    flight.refused_calls += 1;
                    flight.refused_calls <= MAX_RECORDED_REFUSALS
                });
                if recorded == Some(true) {
                    self.note(ticket.caller, Event::CallRefused { refusal: refusal.clone() });
                }
                self.effect(Effect::Answer { ticket, answer: Err(refusal) });
            }
        }
    }

    fn admit(
        &mut self,
        ticket: Ticket,
        from: At,
        job: &str,
        mut request: Json,
    ) -> Result<OpenCall, Refusal> {
        let caller = self.definition(from).clone();
        let name_of = |delegate: &Delegate| &caller.plan().jobs[delegate.job].name;
        let Some(delegate) = caller.delegates.iter().find(|delegate| name_of(delegate) == job)
        else {
            let listed: Vec<_> =
                caller.delegates.iter().map(|it| format!("`{}`", name_of(it))).collect();
            let (caller, listed) = (&caller.name, listed.join(", "));
            return Err(code::NOT_DELEGATED
                .because(format!("`{caller}` may call {listed}, and not `{job:.80}`"))
                .with_context(json!({ "job": format!("{job:.80}") })));
        };
        let callee = caller.sibling(delegate.job);
        let schema = self.definitions[callee].on_demand.as_ref().and_then(|it| it.request.as_ref());
        let violations: Vec<_> =
            schema.iter().flat_map(|it| it.validate(&request)).map(|it| it.to_string()).collect();
        if !violations.is_empty() {
            return Err(code::BAD_REQUEST
                .because(format!("the request does not fit `{job}`: {}", violations.join("; "))));
        }
        let depth = self.task(from).call.as_ref().map_or(1, |call| call.depth + 1);
        if depth > MAX_DEPTH {
            return Err(code::CALLS_TOO_DEEP
                .because(format!("calls may nest {MAX_DEPTH} deep, and this one is deeper")));
        }

        request.sort_all_objects();
        let (state, caller_key) = (self.job(callee), self.key(from));
        // Nothing in it is particular to the run, so that a recording fits the next.
        let digest = Digest::of_parts(&[
            &self.task(from).name.to_string(),
            &self.job(from.job).round.to_string(),
            &caller.name,
            &request.to_string(),
        ]);
        let name = TaskName {
            job: state.outline.name.clone(),
            item: Some(format!("{digest:.12}").into()),
        };
        let earlier = state.task(name.item.as_deref());
        if earlier.is_none() {
            let made = caller_key.and_then(|key| state.calls_by.get(&key)).copied().unwrap_or(0);
            if made >= delegate.max_calls || state.items.len() >= MAX_CALLS {
                let limit = if made >= delegate.max_calls { delegate.max_calls } else { MAX_CALLS };
                return Err(code::TOO_MANY_CALLS
                    .because(format!("`{job}` has had the {limit} call(s) that it may have"))
                    .with_context(json!({ "job": job, "limit": limit })));
            }
        }
        if earlier.is_none_or(|task| needs_another_try(task, ticket.caller)) {
            let event = Event::Called { request: Value::from(request), depth };
            self.emit_to(name.clone(), caller_key, Sources::one(ticket.caller), event);
        }
        let at = self.find(&name).expect("the event made the task");
        Ok(OpenCall { ticket, at, parallel: delegate.parallel })
    }

    /// Answers the calls that are through, starts those that have room, and drops those whose caller
    /// has gone. Returns whether it changed anything.
    pub(super) fn advance_calls(&mut self) -> bool {
        let before = self.run.last;
        for call @ OpenCall { ticket, at, parallel } in std::mem::take(&mut self.calls) {
            let task = self.task(at);
            if !self.flights.contains_key(&ticket.caller.seq) {
                self.drop_call(at);
            } else if task.is_concluded() || task.phase == Phase::Cancelled {
                let cancelled = || code::INTERRUPTED.because("the run was cancelled");
                let refusal = || task.refusal.as_deref().cloned().unwrap_or_else(cancelled);
                self.effect(Effect::Answer {
                    ticket,
                    answer: task.accepted().cloned().ok_or_else(refusal),
                });
            } else {
                let is_sibling = |flight: &&super::Flight| {
                    flight.at.job == at.job && flight.caller == Some(ticket.caller)
                };
                let may_start = !self.run.cancelled
                    && self.flights.values().filter(is_sibling).count() < parallel;
                match task.phase {
                    // The Runner's own trouble would only strike again.
                    Phase::Pending if self.run.fault.is_some() => {
                        _ = self.tell(at, Event::Abandoned {})
                    }
                    Phase::Pending if may_start => self.issue(at),
                    _ => {}
                }
                self.calls.push(call);
            }
        }
        self.run.last != before
    }

    fn drop_call(&mut self, at: At) {
        let task = self.task(at);
        match (&task.phase, &task.issued) {
            (Phase::Running, Some(issued)) => self.effect(Effect::Abort { task: issued.id }),
            (Phase::Pending, _) => _ = self.tell(at, Event::Abandoned {}),
            _ => {}
        }
    }
}

/// An answer stands: a result, or the callee's own refusal. Other trouble may have passed by the
/// time that the caller is attempted again.
fn needs_another_try(task: &TaskState, caller: MessageId) -> bool {
    let is_from_earlier_attempt = task.call.as_ref().is_some_and(|call| call.caller != caller);
    let is_own_word = task.refusal.as_ref().is_some_and(|refusal| refusal.origin == Origin::Agent);
    is_from_earlier_attempt && !task.has_succeeded() && !is_own_word
}
