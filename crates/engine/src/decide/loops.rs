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
        let plan = self.plan.clone();
        let Some(send_back) = &plan.jobs[at.job].send_back else { return self.concluded(at) };
        let to = plan.jobs[send_back.to].name.clone();
        if self.job(at.job).returns + 1 >= send_back.max {
            let rounds = send_back.max;
            let refusal = code::ROUNDS_EXHAUSTED
                .because(format!("`{to}` was still not good enough after {rounds} round(s)"))
                .with_context(json!({ "rounds": rounds, "feedback": feedback.to_json(), "rerun": self.rerun_from(&to) }));
            self.overrule(at, refusal.clone());
            return self.follow_route(at, &refusal);
        }

        let voided = self.jobs_built_on(send_back.to);
        let names = |jobs: &mut dyn Iterator<Item = &JobIndex>| {
            jobs.map(|&job| plan.jobs[job].name.clone()).collect()
        };
        let inner_loops = &mut send_back
            .body
            .iter()
            .filter(|&&job| job != at.job && plan.jobs[job].send_back.is_some());
        let previous = self.previous(send_back.to);
        let (jobs, inner_loops) = (names(&mut voided.iter()), names(inner_loops));
        self.tell(at, Event::SentBack { to, jobs, inner_loops, feedback, previous });

        self.abort(|job| voided.contains(&job));
        for &job in &voided {
            let lane = &mut self.lanes[job];
            *lane = Lane { ready: Default::default(), view: None, concluded_waits: 0, ..*lane };
            for &dependent in &self.graph.dependents[job] {
                self.lanes[dependent].concluded_waits = 0;
            }
        }
        self.agenda.push_back(send_back.to);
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
