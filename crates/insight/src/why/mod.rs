//! Why a run or a job stopped.
//!
//! `stops` picks the tasks that need explaining, and `trail` follows each back to its first cause.
//! `blame` says whose matter that is, `evidence` gathers what shows it, and `fix` what to do next.

mod answer;
mod blame;
mod denial;
mod evidence;
mod fix;
mod standstill;
mod stops;
mod trail;
mod written;

use std::collections::{HashMap, HashSet};

pub use answer::*;
use sekisho_engine::{Phase, TaskState};
use sekisho_protocol::{Body, Direction, Message, Refusal, RunStatus, Skip, TaskName};
use sekisho_runner::{Error, Store};
pub use standstill::{decisions, worker_command};

use self::{
    stops::Stops,
    trail::{Calls, Trail},
    written::Files,
};
use crate::{History, status, task_named, why_skipped};

/// Of the tasks of one job that stopped with one code. Each costs the reading of a log.
const MAX_EXAMINED: usize = 200;
const MAX_CAUSES: usize = 50;

/// Of the run as a whole, or of one job or item.
pub fn why(store: &Store, history: &History, job: Option<&TaskName>) -> Result<Why, Error> {
    let run = &history.run;
    let asked = job.map(|name| task_named(run, name)).transpose()?;
    let mut inquiry = Inquiry {
        store,
        history,
        files: Files::new(&run.start),
        calls: Calls::default(),
        unexamined: 0,
    };
    let Stops { stopped, handled, concerns_run } = Stops::find(run, asked);
    let mut causes = Vec::from_iter(concerns_run.then(|| standstill::of_run(history)).flatten());
    causes.extend(inquiry.explain(&stopped)?);
    causes.sort_by_key(|cause| cause.message.seq);
    if let Some(task) = asked.filter(|task| matches!(task.phase, Phase::Skipped(Skip::Needs(_)))) {
        let (task, message, text) = (task.name.clone(), task.since, "was skipped".to_owned());
        let skipped = Consequence { task, message, text };
        causes.iter_mut().for_each(|cause| cause.consequences.push(skipped.clone()));
    }
    let handled = inquiry.explain(&handled)?;
    Ok(Why {
        run: run.id,
        workflow: run.start.workflow.clone(),
        status: run.status,
        job: job.cloned(),
        job_status: asked.map(|task| status(run, task)),
        summary: match asked {
            Some(task) => job_summary(history, task),
            None => run_summary(history),
        },
        causes,
        handled,
        unexamined: inquiry.unexamined,
    })
}

struct Inquiry<'a> {
    store: &'a Store,
    history: &'a History,
    files: Files<'a>,
    calls: Calls<'a>,
    unexamined: usize,
}

impl<'a> Inquiry<'a> {
    /// One cause for each job and way of stopping, with the other tasks that share it as `alike`.
    fn explain(&mut self, stops: &[&'a TaskState]) -> Result<Vec<Cause>, Error> {
        let mut causes = Vec::new();
        let mut trails = Vec::new();
        for &stop in stops {
            let found = self.trails_of(stop)?;
            if found.is_empty() {
                causes.extend(standstill::of_task(self.history, stop));
            }
            trails.extend(found.into_iter().map(|trail| (stop, trail)));
        }
        let mut causes = self.merge_questions(causes);

        let (mut seen, mut examined) = (HashSet::new(), HashMap::<_, usize>::new());
        let mut known = HashMap::<_, usize>::new();
        for (stop, trail) in trails.into_iter().filter(|(_, trail)| seen.insert(trail.root.id)) {
            let symptom = (trail.task.path(), &*trail.refusal.code);
            let count = examined.entry(symptom.clone()).or_default();
            *count += 1;
            if *count > MAX_EXAMINED || (*count == 1 && causes.len() >= MAX_CAUSES) {
                (*count, self.unexamined) = (MAX_EXAMINED, self.unexamined + 1);
                continue;
            }
            let case = self.examine(&trail)?;
            let way = (symptom, case.layer, case.denial.clone(), case.performer.clone());
            match known.get(&way) {
                Some(&first) if causes[first].task.as_ref() == Some(trail.task) => {}
                Some(&first) => causes[first].alike.push(trail.task.clone()),
                None if causes.len() >= MAX_CAUSES => self.unexamined += 1,
                None => {
                    known.insert(way, causes.len());
                    causes.push(Cause {
                        layer: case.layer,
                        task: Some(trail.task.clone()),
                        message: trail.root.id,
                        attempt: case.attempt.map(|attempt| attempt.id),
                        at: trail.root.timestamp,
                        code: trail.refusal.code.clone(),
                        origin: Some(trail.refusal.origin),
                        reason: trail.refusal.reason.clone(),
                        evidence: evidence::gather(self.history, &case),
                        consequences: self.consequences(&trail),
                        alike: Vec::new(),
                        fixes: fix::propose(&self.history.run, &self.files, &case, stop),
                    });
                }
            }
        }
        Ok(causes)
    }

    /// The items of a job may all wait for a person.
    fn merge_questions(&mut self, all: Vec<Cause>) -> Vec<Cause> {
        let mut merged = indexmap::IndexMap::<_, Cause>::new();
        for cause in all {
            let key = (cause.task.as_ref().map(TaskName::path), cause.code.clone());
            let is_full = merged.len() >= MAX_CAUSES;
            match merged.get_mut(&key) {
                Some(first) => first.alike.extend(cause.task),
                None if is_full => self.unexamined += 1,
                None => _ = merged.insert(key, cause),
            }
        }
        merged.into_values().collect()
    }

    fn consequences(&self, trail: &Trail) -> Vec<Consequence> {
        let consequence = |message: &&Message| {
            let task = message.subject()?.clone();
            let attempt = self.history.attempt_of(message).map(|(_, attempt)| attempt);
            let ending = match &message.body {
                Body::Refusal(Refusal { origin, code, .. }) => {
                    format!("{}: {code}", origin.job_status())
                }
                _ => "succeeded".to_owned(),
            };
            let is_reply = matches!(message.direction, Direction::From(_));
            let text = match attempt.filter(|_| is_reply) {
                Some(sekisho_protocol::Task { fallback: Some(job), .. }) => {
                    format!("fell back to `{job}`, which {ending}")
                }
                Some(attempt) if attempt.attempt > 1 && task == *trail.task => {
                    format!("was tried again, and at attempt {} {ending}", attempt.attempt)
                }
                _ => ending,
            };
            Some(Consequence { task, message: message.id, text })
        };
        trail.after.iter().filter_map(consequence).collect()
    }
}

fn run_summary(history: &History) -> String {
    let run = &history.run;
    let standing = match (run.status, &run.stopped_by) {
        (RunStatus::NothingToDo, Some(task)) => {
            format!("had nothing to do: the `stop_if` of {task} held, so nothing was published")
        }
        (RunStatus::NothingToDo, None) => "had nothing to do".to_owned(),
        (RunStatus::OverBudget, _) => "went over its budget".to_owned(),
        (status @ (RunStatus::Running | RunStatus::Waiting), _) => format!("is {status}"),
        (status @ (RunStatus::Failed | RunStatus::Succeeded), _) => status.to_string(),
        (status, _) => format!("was {status}"),
    };
    format!("run {} of {} {standing}", run.id, run.start.workflow)
}

fn job_summary(history: &History, task: &TaskState) -> String {
    let run = &history.run;
    let standing = match (&task.phase, task.reused_from) {
        (Phase::Skipped(Skip::NotCalledFor), _) if stops::was_called_for(run, task) => {
            format!("was called for, and stands as `{}`", status(run, task))
        }
        (Phase::Skipped(because), _) => format!("was skipped: {}", why_skipped(because)),
        (Phase::Pending, _) if run.is_running() => "is waiting for its turn".to_owned(),
        (Phase::Pending, _) => "did not get its turn before the run stopped".to_owned(),
        (_, Some(earlier)) => format!("has the result that it had in run {earlier}"),
        _ => format!("stands as `{}`", status(run, task)),
    };
    format!("{} {standing} (run {} of {})", task.name, run.id, run.start.workflow)
}
