//! `send_back`.

use indexmap::IndexSet;
use sekisho_protocol::{Event, Json, Refusal, Value, code};
use sekisho_workflow::{JobIndex, Kind, Need};
use serde_json::json;

use super::{At, Engine, Lane, scope::files_view};
use crate::Phase;

impl Engine {
    /// What a loop's target is given besides its own `with`. Both are null in the first round.
    pub(super) fn loop_inputs(&self, job: JobIndex) -> Vec<(String, Value)> {
        if !self.lanes[job].is_loop_target {
            return Vec::new();
        }
        let (feedback, previous) = self.job(job).sent_back.clone().unwrap_or_default();
        vec![("feedback".to_owned(), feedback), ("previous".to_owned(), previous)]
    }

    /// The feedback, if this refusal sends a loop back: without `if`, a failure or rejection does.
    pub(super) fn feedback_from(&self, at: At, refusal: &Refusal) -> Option<Value> {
        let job = self.definition(at);
        job.send_back.as_ref().filter(|send_back| send_back.condition.is_none())?;
        let detail = |name| refusal.context.get(name).and_then(Json::as_str);
        let feedback = match job.kind {
            Kind::Run(_) if code::COMMAND_FAILED.is(refusal) => {
                format!("{}\n\n{}", refusal.reason, detail("output").unwrap_or_default())
            }
            Kind::Ask(_) if code::REJECTED.is(refusal) => {
                detail("feedback").unwrap_or(&refusal.reason).to_owned()
            }
            _ => return None,
        };
        Some(feedback.as_str().into())
    }

    pub(super) fn send_back(&mut self, at: At, feedback: Value) {
        let sender = self.definitions[at.job].clone();
        let Some(send_back) = &sender.send_back else { return self.concluded(at) };
        let target = sender.sibling(send_back.to);
        let to = self.name_of(target);
        if self.job(at.job).returns + 1 >= send_back.max {
            let rounds = send_back.max;
            let refusal = code::ROUNDS_EXHAUSTED
                .because(format!("`{to}` was still not good enough after {rounds} round(s)"))
                .with_context(json!({ "rounds": rounds, "feedback": feedback.to_json(), "rerun": self.rerun_from(&to) }));
            self.overrule(at, refusal.clone());
            return self.follow_route(at, &refusal);
        }

        let mut voided = self.jobs_built_on(target);
        let tasks = voided.iter().flat_map(|&job| self.tasks_of(job..job + 1));
        let within: Vec<_> =
            tasks.flat_map(|task| self.tasks_below(task)).map(|task| task.job).collect();
        let inside =
            send_back.body.iter().map(|&job| sender.sibling(job)).chain(within.iter().copied());
        let inner_loops =
            inside.filter(|&job| job != at.job && self.definitions[job].send_back.is_some());
        let inner_loops = inner_loops.map(|job| self.name_of(job)).collect();
        voided.extend(within);
        let (jobs, previous) =
            (voided.iter().map(|&job| self.name_of(job)).collect(), self.previous(target));
        self.tell(at, Event::SentBack { to, jobs, inner_loops, feedback, previous });

        self.abort(|job| voided.contains(&job));
        for &job in &voided {
            let lane = &mut self.lanes[job];
            *lane = Lane {
                ready: Default::default(),
                view: None,
                concluded_waits: 0,
                has_failed_sibling: false,
                ..*lane
            };
            for &dependent in &self.graph.dependents[job] {
                self.lanes[dependent].concluded_waits = 0;
            }
        }
        self.agenda.push_back(target);
    }

    /// `job`, and every job that has been able to start from its result, at any remove.
    fn jobs_built_on(&self, job: JobIndex) -> IndexSet<JobIndex> {
        let mut built = IndexSet::from([job]);
        let mut next = 0;
        while let Some(&job) = built.get_index(next) {
            next += 1;
            let could_start = |&&dependent: &&JobIndex| {
                self.lanes[dependent].concluded_waits == self.graph.waits[dependent].len()
                    || self.job(dependent).whole.phase != Phase::Pending
                    || self.job(dependent).whole.issued.is_some()
            };
            built.extend(self.graph.dependents[job].iter().filter(could_start));
        }
        built
    }

    /// A job's result or, where it left files, `{result, files}`.
    fn previous(&mut self, job: JobIndex) -> Value {
        match self.job(job).whole.accepted() {
            Some(accepted) if accepted.files.is_empty() => accepted.result.clone(),
            Some(accepted) => {
                Value::map([("result", accepted.result.clone()), ("files", files_view(accepted))])
            }
            None => self.view(job).get("items").cloned().unwrap_or_default(),
        }
    }

    pub(super) fn ended_its_loop(&self, sender: JobIndex) -> bool {
        self.is_met(Need { job: sender, accepts_skipped: true })
    }
}
