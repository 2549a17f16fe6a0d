//! What a case came to, and what that proves.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
};

use indexmap::IndexMap;
use sekisho_engine::{Run, TaskState};
use sekisho_protocol::{JobStatus, Refusal, RunStatus, TaskName};
use sekisho_workflow::{Job, Kind};
use serde::Serialize;

use crate::{Case, Suite, case::performer, cast::Cast, lock, view::History};

/// In the order of how much it proves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    #[default]
    #[serde(rename = "not reached")]
    NotReached,
    Unanswered,
    Mismatched,
    Mocked,
    Replayed,
    Real,
}

impl How {
    pub const ALL: [Self; 6] = [
        Self::Real,
        Self::Replayed,
        Self::Mocked,
        Self::Mismatched,
        Self::Unanswered,
        Self::NotReached,
    ];
}

impl fmt::Display for How {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct CaseReport {
    pub workflow: String,
    pub file: Option<String>,
    pub name: String,
    pub passed: bool,
    /// Each is a heading, and may have further lines.
    pub failures: Vec<String>,
    /// Absent if no run was started.
    pub status: Option<RunStatus>,
    pub sandbox: Option<String>,
    /// A sub-workflow is given as its jobs.
    pub jobs: IndexMap<String, JobReport>,
    /// Those whose recorded replies were played.
    pub models: BTreeSet<String>,
    /// The case's own mocks and answers that nothing called for.
    pub unused: Vec<String>,
    pub seconds: f64,
    /// The state folder, if it was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct JobReport {
    /// The lowest among its tasks.
    pub how: How,
    pub tasks: BTreeMap<How, usize>,
    /// How many of its tasks ended so, whether or not the run got over it.
    pub failed: usize,
    pub refused: usize,
    /// How many tasks it had, with those that failed before they could start.
    #[serde(skip)]
    total: usize,
    /// Whether a mock or answer of it was generated.
    pub generated: bool,
    /// How many replies were rejected and sent back.
    pub repairs: u32,
    pub models: BTreeSet<String>,
}

pub(crate) fn unreached(jobs: &IndexMap<String, &Job>) -> IndexMap<String, JobReport> {
    let own = jobs.iter().filter(|(_, job)| !matches!(job.kind, Kind::Workflow(_)));
    own.map(|(path, _)| (path.clone(), JobReport::default())).collect()
}

impl CaseReport {
    pub(crate) fn new(suite: &Suite, case: &Case) -> Self {
        Self {
            workflow: suite.workflow.display().to_string(),
            file: suite.file.as_ref().map(|file| file.display().to_string()),
            name: case.name.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn account_for(&mut self, cast: &Cast, run: &Run, history: &History) {
        (self.status, self.sandbox) = (Some(run.status), Some(run.sandbox.clone()));
        self.unused = cast.unused();
        let (replayed, astray) = (cast.player.replayed(), cast.player.astray());
        let account = lock(&cast.account);
        for (task, &how) in &account.played {
            let Some(job) = self.jobs.get_mut(&task.path()) else { continue };
            let how = if replayed.contains_key(task) { how.min(How::Replayed) } else { how };
            let how = astray.get(task).copied().unwrap_or(how);
            *job.tasks.entry(how).or_default() += 1;
            job.how = job.tasks.keys().copied().min().unwrap_or(how);
            job.generated |= account.generated.contains(task);
            job.models.extend(replayed.get(task).into_iter().flatten().cloned());
        }
        for (task, attempts) in &history.0 {
            for attempt in attempts {
                let path = performer(task, attempt.task.fallback.as_deref()).path();
                self.jobs.entry(path).and_modify(|job| job.repairs += attempt.repairs);
            }
        }
        for (task, refusal) in outcomes(run, history) {
            let Some(job) = self.jobs.get_mut(&task.path()) else { continue };
            let status = refusal.map(|refusal| refusal.origin.job_status());
            job.total += 1;
            job.failed += usize::from(status == Some(JobStatus::Failed));
            job.refused += usize::from(status == Some(JobStatus::Refused));
        }
        self.models = replayed.into_values().flatten().collect();
    }

    /// A line for each [`How`] that has any jobs, for the models, and for what went unused.
    pub fn proof(&self) -> Vec<String> {
        let line = |how: How| {
            let jobs = self.jobs.iter().filter(|(_, job)| job.how == how);
            let jobs: Vec<_> = jobs.map(|(name, job)| format!("{name}{}", job.notes())).collect();
            (!jobs.is_empty()).then(|| format!("{:12} {}", format!("{how}:"), jobs.join(", ")))
        };
        let list = |label: &str, names: Vec<&str>| {
            (!names.is_empty()).then(|| format!("{label:12} {}", names.join(", ")))
        };
        let models = list("models:", self.models.iter().map(String::as_str).collect());
        let unused = list("unused:", self.unused.iter().map(String::as_str).collect());
        How::ALL.into_iter().filter_map(line).chain(models).chain(unused).collect()
    }
}

/// How each performer's last attempt ended, so that a job's failure shows behind its fallback.
fn outcomes<'a>(run: &'a Run, history: &'a History) -> HashMap<TaskName, Option<&'a Refusal>> {
    let attempts = history.0.iter().flat_map(|(task, attempts)| {
        attempts
            .iter()
            .map(|it| (performer(task, it.task.fallback.as_deref()), it.refusal.as_ref()))
    });
    let tasks =
        run.jobs.values().flat_map(|job| job.tasks().skip(usize::from(!job.items.is_empty())));
    let could_not_start = |task: &&TaskState| task.issued.is_none() && task.refusal.is_some();
    let unstarted =
        tasks.filter(could_not_start).map(|it| (it.name.clone(), it.refusal.as_deref()));
    attempts.chain(unstarted).collect()
}

/// By workflow, the jobs that none of its cases reached.
pub fn never_reached(reports: &[CaseReport]) -> IndexMap<&str, Vec<&str>> {
    let mut workflows = IndexMap::new();
    for report in reports {
        let is_unreached =
            |job: &&str| report.jobs.get(*job).is_none_or(|it| it.how == How::NotReached);
        let jobs: &mut Vec<_> = workflows
            .entry(&*report.workflow)
            .or_insert_with(|| report.jobs.keys().map(String::as_str).collect());
        jobs.retain(is_unreached);
    }
    workflows.retain(|_, jobs| !jobs.is_empty());
    workflows
}

impl JobReport {
    fn notes(&self) -> String {
        let ends = [(self.failed, "failed"), (self.refused, "refused")].into_iter();
        let ends = ends.filter(|(count, _)| *count > 0).map(|(count, end)| match self.total {
            1 => end.to_owned(),
            total => format!("{count} of {total} {end}"),
        });
        let counts = self.tasks.iter().filter_map(|(how, count)| match self.tasks.len() {
            1 => (*count > 1 && self.failed + self.refused == 0).then(|| format!("{count} items")),
            _ => Some(format!("{count} {how}")),
        });
        let repairs = (self.repairs > 0).then(|| format!("{} sent back for repair", self.repairs));
        let notes: Vec<_> = counts
            .chain(ends)
            .chain(repairs)
            .chain(self.generated.then(|| "generated".to_owned()))
            .collect();
        if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) }
    }
}
