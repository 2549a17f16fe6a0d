//! A job of a run, joined with what its workflow file says of it.

use std::{ops::Deref, sync::Arc};

use sekisho_protocol::TaskName;
use sekisho_workflow::{Job, JobIndex, Kind, Plan};

use crate::Run;

/// Cheap to clone. A run numbers its jobs as they come, so those of a sub-workflow are further on
/// than their plan has them; within the engine, a [`JobIndex`] is a position in the run.
#[derive(Clone, Debug)]
pub struct Definition {
    plan: Arc<Plan>,
    /// The position in the run of the plan's first job.
    first: JobIndex,
    position: usize,
}

impl Definition {
    /// `top` is the plan that the run was started from.
    pub fn of(top: &Arc<Plan>, run: &Run, job: JobIndex) -> Self {
        let state = &run.jobs[job];
        let outer = state.within.as_ref().and_then(|outer| run.jobs.get_index_of(&outer.job));
        let plan = match outer.map(|outer| Self::of(top, run, outer)).as_ref().map(|it| &it.kind) {
            Some(Kind::Workflow(inner)) => inner.clone(),
            _ => top.clone(),
        };
        Self { plan, first: job - state.position, position: state.position }
    }

    /// The job at `position` in the workflow file that `task` is part of, apart from any run.
    pub fn beside(top: &Arc<Plan>, task: &TaskName, position: usize) -> Option<Self> {
        let steps: Vec<_> = task.steps().collect();
        let plan =
            steps[..steps.len() - 1].iter().try_fold(top, |plan, (name, _)| {
                match &plan.jobs.iter().find(|job| job.name == *name)?.kind {
                    Kind::Workflow(inner) => Some(inner),
                    _ => None,
                }
            })?;
        (position < plan.jobs.len()).then(|| Self { plan: plan.clone(), first: 0, position })
    }

    /// Among the jobs of its own workflow file.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The position in the run of a job that this one's plan names.
    pub(crate) fn sibling(&self, in_plan: JobIndex) -> JobIndex {
        self.first + in_plan
    }

    /// All the jobs of its workflow, itself included.
    pub(crate) fn siblings(&self) -> std::ops::Range<JobIndex> {
        self.first..self.first + self.plan.jobs.len()
    }

    pub(crate) fn needed(&self) -> impl Iterator<Item = JobIndex> {
        self.needs.iter().map(|need| self.sibling(need.job))
    }
}

impl Deref for Definition {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.plan.jobs[self.position]
    }
}
