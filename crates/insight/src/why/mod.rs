//! Why a run or a job stopped.

mod answer;

pub use answer::*;
use sekisho_protocol::{Origin, TaskName};
use sekisho_runner::{Error, Store};

use crate::History;

/// Of the run as a whole, or of one job or item.
pub fn why(_store: &Store, history: &History, job: Option<&TaskName>) -> Result<Why, Error> {
    let run = &history.run;
    let asked = job.map(|name| history.task(name)).transpose()?;
    let tasks: Vec<_> = asked.map_or_else(|| run.failures().collect(), |task| vec![task]);
    let causes = tasks.into_iter().filter_map(|task| {
        let (refusal, message) = (task.refusal.as_ref()?, history.message(task.since)?);
        Some(Cause {
            layer: match refusal.origin {
                Origin::Agent | Origin::Command | Origin::Contract => Layer::Task,
                Origin::Budget | Origin::Deadline | Origin::Runner => Layer::Guard,
                Origin::Sandbox => Layer::Permission,
                Origin::Provider => Layer::Provider,
                Origin::Person => Layer::Person,
            },
            task: Some(task.name.clone()),
            message: message.id,
            attempt: history.attempt_of(message).map(|(attempt, _)| attempt.id),
            at: message.timestamp,
            code: refusal.code.clone(),
            origin: Some(refusal.origin),
            reason: refusal.reason.clone(),
            evidence: Vec::new(),
            consequences: Vec::new(),
            alike: Vec::new(),
            fixes: Vec::new(),
        })
    });
    Ok(Why {
        run: run.id,
        workflow: run.start.workflow.clone(),
        status: run.status,
        job: job.cloned(),
        job_status: asked.map(|task| run.status_of_task(task)),
        summary: format!("run {} of {}: {}", run.id, run.start.workflow, run.status),
        causes: causes.collect(),
        handled: Vec::new(),
        unexamined: 0,
    })
}
