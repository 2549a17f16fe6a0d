//! What a case came to, and what that proves.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use indexmap::IndexMap;
use sekisho_engine::Run;
use sekisho_protocol::{Decision, RunStatus};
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
    Mocked,
    Replayed,
    Real,
}

impl How {
    pub const ALL: [Self; 4] = [Self::Real, Self::Replayed, Self::Mocked, Self::NotReached];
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
    /// Those that the gate admitted a send to.
    pub models: BTreeSet<String>,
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
        let (account, replayed) = (lock(&cast.account), cast.player.replayed());
        for (task, &how) in &account.played {
            let Some(job) = self.jobs.get_mut(&task.path()) else { continue };
            let how = if replayed.contains_key(task) { how.min(How::Replayed) } else { how };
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
        let sends = run.sends.values().filter(|sent| sent.send.decision == Decision::Admitted);
        self.models = sends.map(|sent| sent.send.model_name().to_string()).collect();
    }

    /// A line for each of `real`, `replayed`, `mocked` and `not reached` that has any jobs.
    pub fn proof(&self) -> Vec<String> {
        let line = |how: How| {
            let jobs = self.jobs.iter().filter(|(_, job)| job.how == how);
            let jobs: Vec<_> = jobs.map(|(name, job)| format!("{name}{}", job.notes())).collect();
            (!jobs.is_empty()).then(|| format!("{:12} {}", format!("{how}:"), jobs.join(", ")))
        };
        let models = Vec::from_iter(self.models.iter().map(String::as_str)).join(", ");
        let models = (!models.is_empty()).then(|| format!("{:12} {models}", "models:"));
        How::ALL.into_iter().filter_map(line).chain(models).collect()
    }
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
        let counts = self.tasks.iter().filter_map(|(how, count)| match self.tasks.len() {
            1 => (*count > 1).then(|| format!("{count} items")),
            _ => Some(format!("{count} {how}")),
        });
        let repairs = (self.repairs > 0).then(|| format!("{} sent back for repair", self.repairs));
        let notes: Vec<_> =
            counts.chain(repairs).chain(self.generated.then(|| "generated".to_owned())).collect();
        if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) }
    }
}
