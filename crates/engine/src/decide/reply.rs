//! What follows from a result or a refusal.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use sekisho_protocol::{
    Accepted, Body, Direction, Event, FileRef, MessageId, Origin, Refusal, Requeue, RunId, Value,
    code,
};
use sekisho_workflow::{JobIndex, Kind, Route};

use super::{At, Engine, Sources, issue::schema_name};
use crate::{Memory, Outcome, Phase, Prospect};

impl Engine {
    pub(super) fn finish(&mut self, task: MessageId, outcome: Outcome) {
        let Some(at) = self.land(task) else { return };
        match outcome {
            Outcome::Delivered { result, files } => {
                let is_stand_in = self.performer(at) != at.job;
                match is_stand_in.then(|| self.check_result(at, &result)) {
                    Some(Err(refusal)) => self.refuse(at, refusal, Prospect::Lasting),
                    _ => self.accept(at, result, files),
                }
            }
            Outcome::Refused { refusal, prospect } => self.refuse(at, refusal, prospect),
            Outcome::NotStarted(refusal) => {
                self.reply(at, Body::Refusal(refusal.clone()));
                self.move_on_from(at, &refusal, Prospect::Lasting);
            }
            Outcome::Aborted { started } if started && self.task(at).may_have_acted => {
                let refusal =
                    code::INTERRUPTED.because("the run was cancelled while this job was running");
                self.refuse(at, refusal, Prospect::Lasting);
            }
            // A call that was dropped, and has been asked for again since.
            Outcome::Aborted { .. } | Outcome::Lost { .. }
                if self.task(at).phase == Phase::Pending => {}
            Outcome::Lost { started } => self.lost(at, task, started),
            Outcome::Aborted { .. } => {
                self.rule_out_effect(at);
                self.tell(at, Event::Abandoned {});
            }
            Outcome::Faulted { error, started } => {
                self.fault(task, error.clone());
                if started && self.task(at).may_have_acted {
                    return self.refuse(at, code::INTERRUPTED.because(error), Prospect::Lasting);
                }
                self.rule_out_effect(at);
                self.requeue(at, self.run.last, Requeue::Resume);
            }
        }
    }

    /// A reply's cause is its task. What else led to it, such as a person's decision, is linked.
    pub(super) fn reply(&mut self, at: At, body: Body) {
        let task = self.task(at);
        let cause = task.issued.as_ref().map_or(task.since, |issued| issued.id);
        let decided = self.step.messages.last().filter(|last| {
            matches!(last.body, Body::Event(Event::Decided { .. } | Event::Verified(_)))
                && last.subject() == Some(&task.name)
        });
        let sources =
            Sources { cause, links: decided.map(|message| message.id).into_iter().collect() };
        self.emit(Direction::From(task.name.clone()), self.key(at), sources, body);
    }

    pub(super) fn accept(&mut self, at: At, result: Value, files: Vec<FileRef>) {
        let job = self.definition(at);
        let ttl = job.ttl.or(self.definitions[at.job].ttl);
        let deadline = ttl.map(|ttl| self.now.checked_add(ttl).unwrap_or(Timestamp::MAX));
        let inherited = self.jobs_within(at).filter_map(|inner| self.job(inner).deadline);
        let deadline = inherited.chain(deadline).min();
        let accepted = Arc::new(Accepted { schema: schema_name(job), result, files, deadline });
        self.reply(at, Body::Result(accepted.clone()));
        self.write_record(at, Some(accepted.clone()));
        self.follow_result(at, &accepted);
    }

    pub(super) fn reuse(&mut self, at: At, run: RunId, accepted: Arc<Accepted>) {
        self.tell(at, Event::Reused { run });
        self.reply(at, Body::Result(accepted.clone()));
        self.follow_result(at, &accepted);
    }

    fn follow_result(&mut self, at: At, accepted: &Accepted) {
        let mut jobs = self.answerable(at).into_iter();
        let ruled = jobs.find_map(|job| self.apply_result_rules(at, job, accepted).transpose());
        match ruled.transpose() {
            Ok(Some(feedback)) => self.send_back(at, feedback),
            Ok(None) => self.concluded(at),
            // The work is done, so nothing that would do it again applies.
            Err(refusal) => {
                self.overrule(at, refusal);
                self.concluded(at);
            }
        }
    }

    /// Evaluates `send_back`, `remember` and `stop_if`. Returns the feedback, if the loop goes back.
    fn apply_result_rules(
        &mut self,
        at: At,
        index: JobIndex,
        accepted: &Accepted,
    ) -> Result<Option<Value>, Refusal> {
        let job = self.definitions[index].clone();
        let goes_back_if =
            job.send_back.as_ref().and_then(|send_back| send_back.condition.as_ref());
        if goes_back_if.is_none() && job.stop_if.is_none() && job.remember.is_empty() {
            return Ok(None);
        }
        let scope = self.scope_with_result(at, index, &accepted.result);
        if goes_back_if.map_or(Ok(false), |condition| scope.holds("send_back.if", condition))? {
            return Ok(Some(accepted.result.clone()));
        }
        let stops = job
            .stop_if
            .as_ref()
            .map_or(Ok(false), |condition| scope.holds("stop_if", condition))?;
        // The run that made a reused result has remembered it already.
        if !job.remember.is_empty() && self.task(at).reused_from.is_none() {
            let remembered = job.remember.iter().map(|(name, expr)| {
                let plain_json = scope.eval(&format!("remember.{name}"), expr)?.to_json();
                Ok((name.clone(), plain_json.into()))
            });
            self.remember(at, remembered.collect::<Result<_, Refusal>>()?);
        }
        if stops {
            self.tell(at, Event::Stopped {});
            self.halted = true;
        }
        Ok(None)
    }

    fn remember(&mut self, at: At, state: IndexMap<String, Value>) {
        let memories = state.clone().into_iter().map(|(name, value)| Memory::State { name, value });
        self.step.memories.extend(memories);
        self.tell(at, Event::Remembered { state });
    }

    /// Ends the current attempt in a refusal.
    pub(super) fn refuse(&mut self, at: At, refusal: Refusal, prospect: Prospect) {
        self.reply(at, Body::Refusal(refusal.clone()));
        // Only the job itself can say that nothing happened.
        if self.task(at).may_have_acted && refusal.origin != Origin::Agent {
            self.tell(at, Event::OutcomeUnknown {});
        } else {
            self.move_on_from(at, &refusal, prospect);
        }
    }

    /// Refuses a task that could not even be written.
    pub(super) fn refuse_unissued(&mut self, at: At, refusal: Refusal) {
        let direction = Direction::To(self.task(at).name.clone());
        self.emit(direction, None, self.sources(at), Body::Refusal(refusal.clone()));
        self.follow_route(at, &refusal);
    }

    /// Refuses a task that has had its reply.
    pub(super) fn overrule(&mut self, at: At, refusal: Refusal) {
        let task = self.task(at);
        let (direction, sources) = (Direction::To(task.name.clone()), Sources::one(task.since));
        self.emit(direction, self.key(at), sources, Body::Refusal(refusal));
    }

    /// After the refusal of an attempt that had no effect.
    pub(super) fn move_on_from(&mut self, at: At, refusal: &Refusal, prospect: Prospect) {
        self.rule_out_effect(at);
        match prospect {
            Prospect::Later(until) if self.task(at).call.is_none() => {
                _ = self.tell(at, Event::Parked { until })
            }
            Prospect::Passing if self.task(at).retries < self.definition(at).retries => {
                self.requeue(at, self.task(at).since, Requeue::Retry);
            }
            _ => match self.feedback_from(at, refusal) {
                Some(feedback) => self.send_back(at, feedback),
                None => self.follow_route(at, refusal),
            },
        }
    }

    pub(super) fn follow_route(&mut self, at: At, refusal: &Refusal) {
        match self.route(at, refusal) {
            Route::Escalate => _ = self.tell(at, Event::Escalated {}),
            Route::Fallback(job) => {
                let because = Requeue::Fallback(self.name_of(self.definition(at).sibling(job)));
                self.requeue(at, self.task(at).since, because);
            }
            Route::Continue if at.item.is_none() => {
                self.tell(at, Event::Tolerated {});
                self.concluded(at);
            }
            Route::Continue | Route::Fail => self.concluded(at),
        }
    }

    pub(super) fn route(&self, at: At, refusal: &Refusal) -> Route {
        let job = self.definition(at);
        let chosen =
            *job.on_refusal.by_code.get(&refusal.code).unwrap_or(&job.on_refusal.otherwise);
        let is_persons_word = refusal.origin == Origin::Person;
        let is_one_task = at.item.is_some() || job.each.is_none();
        let may_escalate = is_one_task && !is_persons_word && !code::NOT_DONE.is(refusal);
        // Whatever a person was to decide, or another run may have done, no fallback does instead.
        let may_fall_back = is_one_task
            && !is_persons_word
            && !matches!(job.kind, Kind::Ask(_))
            && !code::NOT_REPEATED.is(refusal)
            && !code::DONE_DIFFERENTLY.is(refusal);
        match chosen {
            // It goes to the caller.
            _ if self.task(at).call.is_some() => Route::Fail,
            _ if refusal.escalate && may_escalate => Route::Escalate,
            Route::Escalate if !may_escalate => Route::Fail,
            Route::Fallback(_) if !may_fall_back => Route::Fail,
            chosen => chosen,
        }
    }
}
