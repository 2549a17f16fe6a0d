//! `runs`, `show`, `why`, `trace` and `inbox`.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use sekisho_engine::{Run, TaskState};
use sekisho_insight::{Node, RunList, RunQuery, Why, inbox};
use sekisho_protocol::{Json, TaskName};
use sekisho_runner::{RunSummary, run_json};
use serde::{Deserialize, Serialize};
use serde_json::Map;
use tokio::time::{Instant, sleep};

use super::Context;
use crate::{Code, Result};

const PAGE: usize = 50;
/// Clients commonly give up on a call after a minute.
const MAX_WAIT_SECONDS: u64 = 50;
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Show {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// Only this job, or one of its items as `JOB[KEY]`.
    job: Option<TaskName>,
    /// How many jobs to pass over or, with `job`, how many of its items.
    #[serde(default)]
    offset: usize,
    /// First wait up to this long, and at most 50, for the run to end or to need a person.
    #[serde(default)]
    wait_seconds: u64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Shown {
    #[serde(flatten)]
    summary: RunSummary,
    /// Why Sekisho itself could not go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    total_jobs: usize,
    /// By name: `status`, and `result`, `refusal` or `question`. One that fans out has `items`
    /// and `total_items`.
    jobs: Map<String, Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// Only this job, or one of its items as `JOB[KEY]`.
    job: Option<TaskName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    /// A run's id, the start of one, or `last`.
    pub run: String,
    /// Only this job, or one of its items as `JOB[KEY]`.
    pub job: Option<TaskName>,
    /// How many to pass over.
    #[serde(default)]
    pub offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Inbox {
    /// How many to pass over.
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Page<T> {
    /// On all pages together.
    total: usize,
    items: Vec<T>,
}

impl<T> Page<T> {
    pub(super) fn of(all: Vec<T>, offset: usize) -> Self {
        Self { total: all.len(), items: all.into_iter().skip(offset).take(PAGE).collect() }
    }
}

pub(super) async fn runs(context: Arc<Context>, mut query: RunQuery) -> Result<RunList> {
    query.limit = Some(query.limit.unwrap_or(PAGE).min(PAGE));
    context.service.read(move |store| Ok(sekisho_insight::runs(store, &query)?)).await
}

pub(super) async fn show(context: Arc<Context>, show: Show) -> Result<Shown> {
    let deadline = Instant::now() + Duration::from_secs(show.wait_seconds.min(MAX_WAIT_SECONDS));
    let id = context.service.run(&show.run).await?.id.to_string();
    while Instant::now() < deadline && context.service.run(&id).await?.is_running() {
        sleep(LOOK_INTERVAL).await;
    }
    context.service.view(&id, move |_, run| shown(run, show.job, show.offset)).await
}

fn shown(run: &Run, job: Option<TaskName>, offset: usize) -> Result<Shown> {
    let mut all = run_json(run)["jobs"].take();
    let mut report = |name: &str, offset| with_page_of_items(all[name].take(), offset);
    let jobs = match job {
        None => {
            let page = run.jobs.keys().skip(offset).take(PAGE);
            page.map(|name| (name.to_string(), report(name, 0))).collect()
        }
        Some(name) => {
            task(run, &name)?;
            let item =
                name.item.as_ref().and_then(|key| run.jobs[&name.job].items.get_index_of(key));
            let report = match item {
                Some(position) => report(&name.job, position)["items"][0].take(),
                None => report(&name.job, offset),
            };
            Map::from_iter([(name.to_string(), report)])
        }
    };
    let (summary, error) = (RunSummary::of(run), run.fault.clone());
    Ok(Shown { summary, error, total_jobs: run.jobs.len(), jobs })
}

/// `results` and `refusals` are left out, since they say again what the items do.
fn with_page_of_items(mut job: Json, offset: usize) -> Json {
    if let Some(fields) = job.as_object_mut()
        && let Some(Json::Array(items)) = fields.shift_remove("items")
    {
        let Page { total, items } = Page::of(items, offset);
        fields.retain(|name, _| name != "results" && name != "refusals");
        fields.extend([("total_items".into(), total.into()), ("items".into(), items.into())]);
    }
    job
}

pub(super) async fn why(context: Arc<Context>, Ask { run, job }: Ask) -> Result<Why> {
    let why = move |store: &_, history: &_| sekisho_insight::why(store, history, job.as_ref());
    context.service.recount(run, why).await
}

pub(super) async fn trace(context: Arc<Context>, listing: Listing) -> Result<Page<Node>> {
    let Listing { run, job, offset } = listing;
    let trace = move |_: &_, history: &_| sekisho_insight::trace(history, job.as_ref());
    Ok(Page::of(context.service.recount(run, trace).await?.nodes, offset))
}

pub(super) async fn inbox(context: Arc<Context>, from: Inbox) -> Result<Page<inbox::Entry>> {
    Ok(Page::of(context.service.inbox().await?, from.offset))
}

pub(super) fn task<'a>(run: &'a Run, name: &TaskName) -> Result<&'a TaskState> {
    run.task(name).ok_or_else(|| {
        Code::NotFound.because(format!("run {} has no job `{name}`: `show` lists them", run.id))
    })
}
