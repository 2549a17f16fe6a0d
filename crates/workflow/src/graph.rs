//! The order of jobs. Nothing here recurses, or keeps a set of ancestors for each job.

use std::collections::{HashMap, HashSet};

use crate::{Job, JobIndex};

pub(crate) struct Graph<'a> {
    jobs: &'a [Job],
    /// Each job's place in an order in which every job follows what it needs.
    position: Vec<usize>,
    /// The answers of [`Self::has_succeeded_before`] so far, starting with the direct needs.
    succeeded_before: HashMap<(JobIndex, JobIndex), bool>,
}

/// Jobs that each need the next, the last needing the first.
pub(crate) struct Cycle {
    /// No more than [`Cycle::SHOWN`] of them.
    pub(crate) start: Vec<JobIndex>,
    pub(crate) last: JobIndex,
    pub(crate) length: usize,
}

impl Cycle {
    const SHOWN: usize = 8;
}

impl<'a> Graph<'a> {
    pub(crate) fn new(jobs: &'a [Job]) -> Result<Self, Vec<Cycle>> {
        #[derive(Clone, Copy)]
        enum Visit {
            New,
            OnPath(usize),
            Done,
        }
        let mut visits = vec![Visit::New; jobs.len()];
        let (mut position, mut placed) = (vec![0; jobs.len()], 0);
        let mut cycles = Vec::new();
        for root in 0..jobs.len() {
            let Visit::New = visits[root] else { continue };
            visits[root] = Visit::OnPath(0);
            let mut path = vec![(root, jobs[root].needs.iter())];
            while let Some((job, needs)) = path.last_mut() {
                let job = *job;
                match needs.next().map(|need| (need.job, visits[need.job])) {
                    Some((next, Visit::New)) => {
                        visits[next] = Visit::OnPath(path.len());
                        path.push((next, jobs[next].needs.iter()));
                    }
                    Some((_, Visit::OnPath(depth))) => {
                        let start = path[depth..].iter().map(|(job, _)| *job).take(Cycle::SHOWN);
                        cycles.push(Cycle {
                            start: start.collect(),
                            last: job,
                            length: path.len() - depth,
                        });
                    }
                    Some((_, Visit::Done)) => {}
                    None => {
                        (visits[job], position[job]) = (Visit::Done, placed);
                        placed += 1;
                        path.pop();
                    }
                }
            }
        }
        if !cycles.is_empty() {
            return Err(cycles);
        }
        let required = jobs.iter().enumerate().flat_map(|(index, job)| {
            job.needs
                .iter()
                .filter(|need| !need.accepts_skipped)
                .map(move |need| ((need.job, index), true))
        });
        Ok(Self { jobs, position, succeeded_before: required.collect() })
    }

    /// Every job after what it needs.
    pub(crate) fn order(&self) -> Vec<JobIndex> {
        let mut order = vec![0; self.jobs.len()];
        for (job, &position) in self.position.iter().enumerate() {
            order[position] = job;
        }
        order
    }

    /// The jobs on any path from `first` down to `last`, in order. Empty if there is no such path.
    pub(crate) fn between(&self, first: JobIndex, last: JobIndex) -> Vec<JobIndex> {
        let mut candidates = vec![last];
        let mut seen = HashSet::from([last]);
        let mut next = 0;
        while let Some(&job) = candidates.get(next) {
            candidates.extend(self.needs_since(first, job).filter(|need| seen.insert(*need)));
            next += 1;
        }
        candidates.sort_unstable_by_key(|&job| self.position[job]);
        let mut reached = HashSet::new();
        candidates.retain(|&job| {
            let needs = &self.jobs[job].needs;
            let follows = job == first || needs.iter().any(|need| reached.contains(&need.job));
            follows && reached.insert(job)
        });
        candidates
    }

    /// Whether any of `earlier`, which is sorted, is certain to have succeeded before `job` starts.
    pub(crate) fn any_has_succeeded_before(&mut self, earlier: &[JobIndex], job: JobIndex) -> bool {
        // A direct need is by far the commonest answer. Look for one in the shorter list.
        let needs = &self.jobs[job].needs;
        let is_known =
            |earlier: JobIndex| self.succeeded_before.get(&(earlier, job)) == Some(&true);
        let is_direct = match needs.len() < earlier.len() {
            true => needs
                .iter()
                .any(|need| is_known(need.job) && earlier.binary_search(&need.job).is_ok()),
            false => earlier.iter().copied().any(is_known),
        };
        is_direct || earlier.iter().any(|&earlier| self.has_succeeded_before(earlier, job))
    }

    /// Whether `job` can start only once `earlier` has succeeded, and not merely been skipped.
    /// Asked in [`Self::order`], a long chain below one `earlier` is walked once.
    fn has_succeeded_before(&mut self, earlier: JobIndex, job: JobIndex) -> bool {
        let (mut pending, mut seen) = (vec![job], HashSet::from([job]));
        while let Some(next) = pending.pop() {
            let known = self.succeeded_before.get(&(earlier, next)).copied();
            if known == Some(true) {
                self.succeeded_before.insert((earlier, job), true);
                return true;
            }
            if known.is_none() {
                pending.extend(self.needs_since(earlier, next).filter(|need| seen.insert(*need)));
            }
        }
        self.succeeded_before.insert((earlier, job), false);
        false
    }

    /// What `job` needs, less the jobs that come too early to descend from `first`.
    fn needs_since(&self, first: JobIndex, job: JobIndex) -> impl Iterator<Item = JobIndex> {
        let needs = self.jobs[job].needs.iter().map(|need| need.job);
        needs.filter(move |&need| self.position[need] >= self.position[first])
    }
}
