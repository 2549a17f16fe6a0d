//! `workflow` jobs. Such a task launches nothing: it adds its workflow's jobs to the run, under its
//! own name, and has its reply when they are through.

use std::ops::Range;

use indexmap::IndexMap;
use sekisho_protocol::{Event, JobOutline, Refusal, TaskName, Value, code};
use sekisho_workflow::{JobIndex, Kind, Plan};
use serde_json::json;

use super::{At, Engine, Lane};
use crate::{Definition, Phase, Prospect, Wait};

pub(super) fn outlines(plan: &Plan) -> Vec<JobOutline> {
    let outline = |job: &sekisho_workflow::Job| JobOutline {
        name: job.name.as_str().into(),
        each: job.each.is_some(),
        fallback: job.is_fallback,
        on_demand: job.on_demand.is_some(),
    };
    plan.jobs.iter().map(outline).collect()
}

/// `check` could not tell the type of every value that is bound.
pub(super) fn check_inputs(plan: &Plan, with: &IndexMap<String, Value>) -> Result<(), Refusal> {
    for (name, value) in with {
        if let Some(input) = plan.inputs.get(name).filter(|input| !input.kind.admits(value)) {
            let (wanted, given) = (input.kind.description(), value.kind());
            return Err(code::INPUT_INVALID
                .because(format!("the input `{name}` must be {wanted}, and this is {given}"))
                .with_context(json!({ "input": name })));
        }
    }
    Ok(())
}

impl Engine {
    /// Gives each job that the run has gained its definition, its place in the graph and its lane.
    pub(super) fn adopt_new_jobs(&mut self) {
        while self.definitions.len() < self.run.jobs.len() {
            let first = Definition::of(&self.plan, &self.run, self.definitions.len());
            self.graph.append(first.plan());
            self.definitions
                .extend(first.siblings().map(|job| Definition::of(&self.plan, &self.run, job)));
            self.lanes.resize_with(self.definitions.len(), Lane::default);
            for send_back in first.plan().jobs.iter().filter_map(|job| job.send_back.as_ref()) {
                self.lanes[first.sibling(send_back.to)].is_loop_target = true;
            }
        }
    }

    /// After a resume it enters again, and finds its jobs as it left them.
    pub(super) fn enter(&mut self, outer: At, plan: &Plan) {
        self.tell(outer, Event::Entered { jobs: outlines(plan) });
        self.adopt_new_jobs();
        self.wake(outer);
    }

    /// Takes up the jobs of an entered task, which were passed over while it was not under way.
    pub(super) fn wake(&mut self, outer: At) {
        let inner = self.jobs_within(outer);
        self.lanes[inner.start].has_failed_sibling =
            inner.clone().any(|job| self.job(job).whole.is_failure());
        for at in self.tasks_of(inner) {
            match self.task(at).phase {
                Phase::Entered => self.wake(at),
                Phase::Pending | Phase::FannedOut => self.schedule(at),
                _ => {}
            }
        }
        self.to_review.push(self.task(outer).name.clone());
    }

    /// Empty unless the task has been entered.
    pub(super) fn jobs_within(&self, outer: At) -> Range<JobIndex> {
        self.task(outer).first_inner_job.map_or(0..0, |first| self.definitions[first].siblings())
    }

    /// The task that a job is part of, then the one that that is part of, and so on.
    pub(super) fn outer_names(&self, job: JobIndex) -> impl Iterator<Item = &TaskName> {
        std::iter::successors(self.job(job).within.as_ref(), |outer| {
            self.run.jobs.get(&outer.job)?.within.as_ref()
        })
    }

    pub(super) fn outer(&self, job: JobIndex) -> Option<At> {
        self.find(self.job(job).within.as_ref()?)
    }

    /// A sub-workflow's jobs start only while it is under way, and none of them has failed.
    pub(super) fn may_start(&self, job: JobIndex) -> bool {
        let is_under_way =
            |outer: At| self.task(outer).phase == Phase::Entered && self.may_start(outer.job);
        self.job(job).within.is_none()
            || (!self.lanes[self.definitions[job].siblings().start].has_failed_sibling
                && self.outer(job).is_some_and(is_under_way))
    }

    /// Marks the tasks around a job as worth a look, since the job has moved.
    pub(super) fn stir(&mut self, job: JobIndex) {
        let around: Vec<_> = self.outer_names(job).cloned().collect();
        self.to_review.extend(around.into_iter().rev());
    }

    /// Replies for an entered task, if its jobs are through or one has failed and the rest are still.
    pub(super) fn review(&mut self, name: &TaskName) {
        let Some(outer) = self.find(name).filter(|&at| self.task(at).phase == Phase::Entered)
        else {
            return;
        };
        let inner = self.jobs_within(outer);
        if self.lanes[inner.start].has_failed_sibling {
            self.pass_on_failure(outer, inner);
        } else if inner.clone().rev().all(|job| self.job(job).whole.is_concluded()) {
            match self.outputs(outer, inner.clone()) {
                Ok(outputs) => {
                    self.mark_if_all_reused(outer, inner);
                    self.accept(outer, outputs, Vec::new());
                }
                Err(refusal) => self.refuse(outer, refusal, Prospect::Lasting),
            }
        }
    }

    fn pass_on_failure(&mut self, outer: At, inner: Range<JobIndex>) {
        let name = &self.task(outer).name;
        if self
            .flights
            .values()
            .any(|flight| self.outer_names(flight.at.job).any(|around| around == name))
        {
            return;
        }
        // While an effect is in doubt, no fallback may take the work for undone.
        let tasks = self.tasks_below(outer);
        if tasks.iter().any(|&at| self.task(at).phase == Phase::Waiting(Wait::Resolution)) {
            return;
        }
        let failures = inner.map(|job| &self.job(job).whole).filter(|task| task.is_failure());
        let refused = failures.filter_map(|task| Some((&task.name, task.refusal.as_deref()?)));
        let Some((job, refusal)) = refused.max_by_key(|(_, refusal)| refusal.origin.gravity())
        else {
            return;
        };
        // Whoever it was escalated to has had their say.
        let job = job.steps().last().map_or("", |(job, _)| job);
        let refusal = Refusal {
            reason: format!("{job}: {}", refusal.reason),
            escalate: false,
            ..refusal.clone()
        };
        self.withdraw_questions(tasks);
        self.refuse(outer, refusal, Prospect::Lasting);
    }

    /// The tasks within one, at any depth.
    pub(super) fn tasks_below(&self, outer: At) -> Vec<At> {
        let tasks = self.tasks_of(self.jobs_within(outer)).into_iter();
        tasks.flat_map(|at| [vec![at], self.tasks_below(at)].concat()).collect()
    }

    fn outputs(&mut self, outer: At, inner: Range<JobIndex>) -> Result<Value, Refusal> {
        let definition = self.definition(outer).clone();
        let Kind::Workflow(plan) = &definition.kind else { return Ok(Value::Null) };
        let scope = self.scope_over(inner.start, inner);
        let outputs = plan
            .outputs
            .iter()
            .map(|(name, expr)| Ok((name, scope.eval(&format!("outputs.{name}"), expr)?)));
        outputs.collect::<Result<Vec<_>, _>>().map(Value::map)
    }

    /// The `inputs` that a job sees, if it is part of a sub-workflow.
    pub(super) fn inner_inputs(&self, job: JobIndex) -> Option<Value> {
        let with = &self.task(self.outer(job)?).issued.as_ref()?.task.with;
        let inputs = self.definitions[job].plan().inputs.iter().map(|(name, input)| {
            let given = with.get(name).filter(|value| **value != Value::Null).cloned();
            (name, given.or_else(|| input.default.clone().map(Value::from)).unwrap_or_default())
        });
        Some(Value::map(inputs))
    }

    /// Whether another item of a `workflow` job may be entered. One that only waits for a person
    /// has nothing in flight, and so does not count against `parallel`.
    pub(super) fn has_room_to_enter(&self, job: JobIndex) -> bool {
        let Some(parallel) = self.definitions[job].each.as_ref().and_then(|each| each.parallel)
        else {
            return true;
        };
        let own = &self.job(job).outline.name;
        let around = self.flights.values().flat_map(|flight| self.outer_names(flight.at.job));
        around.filter(|outer| outer.job == *own).collect::<std::collections::HashSet<_>>().len()
            < parallel
    }
}
