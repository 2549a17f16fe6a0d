//! A run as it is reported to programs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_engine::{JobState, Phase, Run, TaskState};
use sekisho_protocol::{
    Evidence, FileRef, JobStatus, Json, MessageId, Refusal, RunId, RunStart, RunStatus, Spend,
    UsageReport, Usd,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A line of `sekisho runs`. It is stored beside the run, so that listing reads no messages.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub run: RunId,
    pub workflow: String,
    /// The workflow's file.
    pub file: PathBuf,
    pub status: RunStatus,
    pub key: Option<String>,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    pub cost: Usd,
    pub tokens: u64,
    pub out: Option<String>,
    pub rerun_of: Option<RunId>,
    /// The run at the start of its line of reruns, which may be itself.
    pub original: RunId,
}

impl RunSummary {
    pub fn of(run: &Run) -> Self {
        let rerun = run.start.rerun.as_ref();
        Self {
            run: run.id,
            workflow: run.start.workflow.clone(),
            file: Path::new(&run.start.folder).join(&run.start.entry),
            status: run.status,
            key: run.start.key.clone(),
            started_at: run.started_at,
            updated_at: run.updated_at,
            cost: run.spend.cost,
            tokens: run.spend.tokens,
            out: run.out.clone(),
            rerun_of: rerun.map(|rerun| rerun.of),
            original: run.original(),
        }
    }

    /// A run without jobs, for one of which nothing else is left.
    pub(crate) fn into_run(self) -> Run {
        let start = RunStart {
            workflow: self.workflow,
            key: self.key,
            entry: self.file.display().to_string(),
            ..RunStart::default()
        };
        Run {
            status: self.status,
            updated_at: self.updated_at,
            out: self.out,
            spend: Spend { cost: self.cost, tokens: self.tokens },
            ..Run::new(MessageId { run: self.run, seq: 1 }, start.into(), self.started_at)
        }
    }
}

/// What `run --json` and `show --json` print.
#[derive(Serialize, JsonSchema)]
pub struct RunReport {
    #[serde(flatten)]
    summary: RunSummary,
    sandbox: String,
    /// Why the Runner itself could not go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    jobs: IndexMap<Arc<str>, JobReport>,
}

#[derive(Serialize, JsonSchema)]
struct JobReport {
    #[serde(flatten)]
    task: TaskReport,
    /// From the second round of a loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    round: Option<u32>,
    /// For a job with `each` or `on_demand`.
    #[serde(flatten)]
    items: Option<ItemsReport>,
}

#[derive(Serialize, JsonSchema)]
struct ItemsReport {
    results: Vec<Json>,
    refusals: Vec<Refusal>,
    items: Vec<TaskReport>,
}

#[derive(Serialize, JsonSchema)]
struct TaskReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Arc<str>>,
    status: JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<Box<Refusal>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    question: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<Box<str>>,
    /// It is queued, and no worker was found that has all of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_for_labels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_from: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<UsageReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<Evidence>,
    #[serde(flatten)]
    spend: Option<Spend>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<FileRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
}

pub fn run_json(run: &Run) -> Json {
    json!(RunReport::of(run))
}

pub(crate) fn job_json(run: &Run, job: &JobState) -> Json {
    json!(JobReport::of(run, job))
}

impl RunReport {
    pub fn of(run: &Run) -> Self {
        let jobs = run.jobs.iter().map(|(name, job)| (name.clone(), JobReport::of(run, job)));
        Self {
            summary: RunSummary::of(run),
            sandbox: run.sandbox.clone(),
            error: run.fault.clone(),
            jobs: jobs.collect(),
        }
    }
}

impl JobReport {
    fn of(run: &Run, job: &JobState) -> Self {
        Self {
            task: TaskReport {
                status: run.status_of(job),
                ..TaskReport::of(run, run.face_of(job))
            },
            round: Some(job.round).filter(|&round| round > 1),
            items: (job.outline.each || job.outline.on_demand).then(|| ItemsReport::of(run, job)),
        }
    }
}

impl ItemsReport {
    fn of(run: &Run, job: &JobState) -> Self {
        let items = || job.items.values();
        let attempted = items().filter(|item| item.phase != Phase::Pending);
        Self {
            results: items()
                .filter_map(TaskState::accepted)
                .map(|it| it.result.to_json())
                .collect(),
            refusals: attempted.filter_map(|item| item.refusal.as_deref().cloned()).collect(),
            items: items().map(|item| TaskReport::of(run, item)).collect(),
        }
    }
}

impl TaskReport {
    fn of(run: &Run, task: &TaskState) -> Self {
        let issued = task.issued.as_ref().map(|issued| &issued.task);
        let (verification, accepted) = (task.verification.as_ref(), task.accepted());
        Self {
            key: task.name.item.clone(),
            status: run.status_of_task(task),
            refusal: task.refusal.clone(),
            worker: task.worker.clone(),
            waiting_for_labels: task.awaited_labels().map(<[_]>::to_vec),
            question: task.question().map(str::to_owned),
            model: issued.and_then(|task| task.model.clone()),
            fallback: issued.and_then(|task| task.fallback.clone()),
            reused_from: task.reused_from,
            report: verification.and_then(|it| it.report.clone()),
            evidence: verification.map(|it| it.evidence.clone()).unwrap_or_default(),
            spend: Some(run.spend_of(task)).filter(|spend| *spend != Spend::default()),
            files: accepted.map(|it| it.files.clone()).unwrap_or_default(),
            deadline: accepted.and_then(|it| it.deadline),
            result: accepted.map(|it| it.result.to_json()),
        }
    }
}
