//! Approvals, answers, escalations and the resolving of unknown outcomes.

use std::sync::Arc;

use sekisho_contract::{Expr, Path};
use sekisho_protocol::{Body, Event, Json, Refusal, Requeue, TaskName, Value, code};
use sekisho_workflow::{Job, Kind, Plan};
use serde_json::json;

use super::{At, Engine};
use crate::{Choice, Decision, Definition, Phase, Prospect, Run, Wait};

/// Why a decision cannot be applied to its task.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("it is not waiting for a decision")]
    NotWaiting,
    #[error("it needs {0}")]
    Needs(&'static str),
    #[error("the answer does not fit: {0}")]
    Answer(String),
}

/// What a decision comes to.
enum Ruling {
    Result(Value),
    Reject(Option<String>),
    Again,
    NotDone,
}

impl Decision {
    /// Tells, without a Runner, whether the engine would apply it. Checks are left to the engine.
    pub fn check(&self, plan: &Arc<Plan>, run: &Run) -> Result<(), Unfit> {
        self.ruling(plan, run).map(drop)
    }

    fn ruling(&self, plan: &Arc<Plan>, run: &Run) -> Result<Ruling, Unfit> {
        let task = run
            .task(&self.task)
            .filter(|task| task.occasion() == self.on)
            .ok_or(Unfit::NotWaiting)?;
        let Phase::Waiting(wait) = task.phase else { return Err(Unfit::NotWaiting) };
        let performer = run.jobs.get_index_of(task.fallback.as_deref().unwrap_or(&task.name.job));
        let job = &Definition::of(plan, run, performer.ok_or(Unfit::NotWaiting)?);
        let is_typed = job.reply.schema.is_some();
        // A person can give no files, and no schema says what a sub-workflow's outputs are.
        let is_result_enough = job.reply.files.is_empty() && !matches!(job.kind, Kind::Workflow(_));
        match (wait, &self.choice) {
            (Wait::Parked(_), _) => Err(Unfit::NotWaiting),

            (Wait::Answer | Wait::Escalation, Choice::Reject { feedback }) => {
                Ok(Ruling::Reject(feedback.clone()))
            }
            (Wait::Answer, Choice::Approve) if !is_typed => {
                Ok(Ruling::Result(json!({ "approved": true }).into()))
            }
            (Wait::Answer, Choice::Answer(answer)) if is_typed => validated(job, answer),
            (Wait::Answer, _) if is_typed => Err(Unfit::Needs("`answer` or `reject`")),
            (Wait::Answer, _) => Err(Unfit::Needs("`approve` or `reject`")),

            (Wait::Escalation, Choice::Approve | Choice::Retry) => Ok(Ruling::Again),
            (Wait::Escalation, Choice::Fail) => Ok(Ruling::Reject(None)),
            (Wait::Escalation, Choice::Answer(answer)) if is_result_enough => {
                validated(job, answer)
            }
            (Wait::Escalation, _) => Err(Unfit::Needs("`approve`, to try again, or `reject`")),

            (Wait::Resolution, Choice::Done { result: Some(result) }) => validated(job, result),
            (Wait::Resolution, Choice::Done { result: None })
                if is_result_read(job, &task.name) =>
            {
                Err(Unfit::Needs("`--result JSON` too, since the workflow reads its result"))
            }
            (Wait::Resolution, Choice::Done { result: None }) => Ok(Ruling::Result(Value::Null)),
            (Wait::Resolution, Choice::Retry) => Ok(Ruling::Again),
            (Wait::Resolution, Choice::Fail) => Ok(Ruling::NotDone),
            (Wait::Resolution, _) => {
                Err(Unfit::Needs("`resolve` with `--done`, `--retry` or `--fail`"))
            }
        }
    }
}

/// Whether an expression would meet the null that stands in for a result that nobody gave.
fn is_result_read(job: &Definition, task: &TaskName) -> bool {
    let (plan, name) = (job.plan(), task.steps().last().map_or("", |(job, _)| job));
    let reads_it = |path: &Path| match &path.segments[..] {
        [root, job, part @ ..] if root == "jobs" && job == name => {
            part.first().is_none_or(|part| matches!(&**part, "result" | "results" | "items"))
        }
        _ => false,
    };
    let everywhere = plan.jobs.iter().flat_map(Job::expressions).chain(plan.outputs.values());
    let own = job.stop_if.iter().chain(job.remember.values());
    everywhere.flat_map(Expr::paths).any(reads_it)
        || own.flat_map(Expr::paths).any(|path| path.segments[0] == "result")
}

fn validated(job: &Job, answer: &Json) -> Result<Ruling, Unfit> {
    let violations = job.reply.schema.iter().flat_map(|schema| schema.validate(answer));
    let problems: Vec<_> = violations.map(|violation| violation.to_string()).collect();
    if problems.is_empty() {
        Ok(Ruling::Result(answer.clone().into()))
    } else {
        Err(Unfit::Answer(problems.join("; ")))
    }
}

impl Choice {
    fn name(&self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Reject { .. } => "reject",
            Self::Answer(_) => "answer",
            Self::Done { .. } => "done",
            Self::Retry => "retry",
            Self::Fail => "fail",
        }
    }
}

impl Engine {
    pub(super) fn decide(&mut self, decision: Decision) {
        let (Some(at), Ok(ruling)) =
            (self.find(&decision.task), decision.ruling(&self.plan, &self.run))
        else {
            return;
        };
        let Decision { by, choice, .. } = decision;
        let event = Event::Decided {
            by: by.clone(),
            choice: choice.name().to_owned(),
            shown: self.content(at),
        };
        let decided = self.tell(at, event);
        match ruling {
            Ruling::Result(result) if matches!(choice, Choice::Done { .. }) => {
                self.accept(at, result, Vec::new())
            }
            Ruling::Result(result) => {
                match self.check_deadlines(at).and_then(|()| self.check_result(at, &result)) {
                    Ok(()) => self.accept(at, result, Vec::new()),
                    Err(refusal) => self.turn_down(at, refusal),
                }
            }
            Ruling::Reject(feedback) => {
                let why = feedback.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
                let refusal = code::REJECTED.because(format!("rejected by {by}{why}"));
                self.turn_down(at, refusal.with_context(json!({ "feedback": feedback })));
            }
            Ruling::NotDone => self
                .turn_down(at, code::NOT_DONE.because(format!("{by} said that it did not happen"))),
            Ruling::Again => {
                self.rule_out_effect(at);
                self.requeue(at, decided, Requeue::Person);
                // A sub-workflow would otherwise meet the same refusal again.
                self.tasks_below(at).into_iter().for_each(|inner| self.take_up(inner, true));
            }
        }
    }

    fn turn_down(&mut self, at: At, refusal: Refusal) {
        self.reply(at, Body::Refusal(refusal.clone()));
        self.move_on_from(at, &refusal, Prospect::Lasting);
    }
}
