//! Which job waits for which.

use sekisho_workflow::{JobIndex, Need, Plan};

#[derive(Default)]
pub(crate) struct Graph {
    /// A job's own needs, then the senders of the loops that it must see out.
    pub(crate) waits: Vec<Vec<Need>>,
    pub(crate) dependents: Vec<Vec<JobIndex>>,
}

impl Graph {
    /// Adds a workflow's jobs after those that are there. No edge leads from one workflow to another.
    pub(crate) fn append(&mut self, plan: &Plan) {
        let (first, own) = (self.waits.len(), Self::of(plan));
        let moved = |need: Need| Need { job: first + need.job, ..need };
        self.waits
            .extend(own.waits.into_iter().map(|needs| needs.into_iter().map(moved).collect()));
        self.dependents.extend(
            own.dependents
                .into_iter()
                .map(|jobs| jobs.into_iter().map(|job| first + job).collect()),
        );
    }

    fn of(plan: &Plan) -> Self {
        let jobs = plan.jobs.len();
        let mut graph = Self { waits: vec![Vec::new(); jobs], dependents: vec![Vec::new(); jobs] };
        // The job that a fallback stands in for waits on its behalf, as a caller does for its callee.
        for (index, job) in plan
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| !job.is_fallback && job.on_demand.is_none())
        {
            job.needs.iter().for_each(|&need| graph.add(index, need));
        }
        for (sender, job) in plan.jobs.iter().enumerate() {
            if let Some(send_back) = &job.send_back {
                graph.hold_back_until(sender, send_back.to);
            }
        }
        graph
    }

    /// Makes whatever follows `to` outside the loop wait for the loop's last round.
    fn hold_back_until(&mut self, sender: JobIndex, to: JobIndex) {
        let before = self.reach([sender], |job| self.waits[job].iter().map(|need| need.job));
        let after = self.descendants([sender]);
        let follows = self.descendants([to]);
        for job in (0..follows.len()).filter(|&job| follows[job] && !before[job] && !after[job]) {
            self.add(job, Need { job: sender, accepts_skipped: true });
        }
    }

    /// For each job, whether it is one of `starts` or waits for one, at any remove.
    pub(crate) fn descendants(&self, starts: impl IntoIterator<Item = JobIndex>) -> Vec<bool> {
        self.reach(starts, |job| self.dependents[job].iter().copied())
    }

    fn reach<Next: Iterator<Item = JobIndex>>(
        &self,
        starts: impl IntoIterator<Item = JobIndex>,
        next: impl Fn(JobIndex) -> Next,
    ) -> Vec<bool> {
        let mut reached = vec![false; self.waits.len()];
        let mut frontier: Vec<_> = starts.into_iter().collect();
        while let Some(job) = frontier.pop() {
            if !std::mem::replace(&mut reached[job], true) {
                frontier.extend(next(job));
            }
        }
        reached
    }

    fn add(&mut self, job: JobIndex, need: Need) {
        self.waits[job].push(need);
        self.dependents[need.job].push(job);
    }
}
