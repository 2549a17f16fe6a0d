//! A run as it is reported to programs.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_engine::{JobState, Phase, Run, TaskState};
use sekisho_protocol::{Json, MessageId, RunId, RunStart, RunStatus, Spend, Usd};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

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

    /// Keys go by a workflow's name, which files that give none may share by chance.
    pub fn check_is_of(&self, workflow: &crate::Workflow) -> Result<(), crate::Error> {
        let has_own_name = workflow.loaded.plan.as_ref().is_some_and(|plan| plan.has_own_name);
        if has_own_name || self.file == workflow.folder.join(&workflow.entry) {
            return Ok(());
        }
        let (run, file) = (self.run, self.file.display());
        Err(crate::Error::Invalid(format!(
            "run {run} of {file} has this key, and keys go by a workflow's name: give this one a `name` of its own"
        )))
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
pub fn run_json(run: &Run) -> Json {
    let mut report = json!(RunSummary::of(run));
    report["sandbox"] = json!(run.sandbox);
    if let Some(error) = &run.fault {
        report["error"] = json!(error);
    }
    report["jobs"] = run.jobs.iter().map(|(name, job)| (&**name, job_json(run, job))).collect();
    report
}

pub(crate) fn job_json(run: &Run, job: &JobState) -> Json {
    let mut report = task_json(run, run.face_of(job));
    report["status"] = json!(run.status_of(job));
    if job.round > 1 {
        report["round"] = json!(job.round);
    }
    if job.outline.each || job.outline.on_demand {
        let items = || job.items.values();
        let refused = items()
            .filter(|item| item.phase != Phase::Pending)
            .filter_map(|item| item.refusal.as_ref());
        report["results"] =
            items().filter_map(TaskState::accepted).map(|it| it.result.to_json()).collect();
        report["refusals"] = refused.map(|refusal| json!(refusal)).collect();
        report["items"] = items().map(|item| task_json(run, item)).collect();
    }
    report
}

fn task_json(run: &Run, task: &TaskState) -> Json {
    let mut report = Map::new();
    let mut add = |key: &str, value: Json| {
        if !value.is_null() {
            report.insert(key.to_owned(), value);
        }
    };
    let issued = task.issued.as_ref().map(|issued| &issued.task);
    let verification = task.verification.as_ref();
    let spend = run.spend_of(task);
    add("key", json!(task.name.item));
    add("status", json!(run.status_of_task(task)));
    add("refusal", json!(task.refusal));
    add("question", json!(task.question()));
    add("model", json!(issued.and_then(|task| task.model.as_ref())));
    add("fallback", json!(issued.and_then(|task| task.fallback.as_ref())));
    add("reused_from", json!(task.reused_from));
    add("report", json!(verification.and_then(|it| it.report.as_ref())));
    add("evidence", json!(verification.map(|it| &it.evidence).filter(|it| !it.is_empty())));
    if spend != Spend::default() {
        add("cost", json!(spend.cost));
        add("tokens", json!(spend.tokens));
    }
    if let Some(accepted) = task.accepted() {
        add("files", json!(Some(&accepted.files).filter(|files| !files.is_empty())));
        add("deadline", json!(accepted.deadline));
        report.insert("result".to_owned(), accepted.result.to_json());
    }
    report.into()
}
