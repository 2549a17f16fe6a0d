//! Listing, starting, reading, cancelling and resuming runs.

use std::{pin::pin, time::Duration};

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use sekisho_insight::{RunList, RunQuery};
use sekisho_protocol::{RunId, RunStatus, Usd};
use sekisho_runner::{RunReport, RunSummary};
use serde::Deserialize;

use super::{
    openapi::Responses,
    request::{Nothing, OfRun},
    table::Reply,
};
use crate::{Result, Service, Start, Started, Update};

const USUAL_PAGE: usize = 100;
const LONGEST_WAIT_SECONDS: u32 = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Look {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// While the run is running, hold the reply for up to this many seconds, and 600 at most.
    #[serde(default)]
    wait: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resume {
    /// A new limit on the whole run's cost, in US dollars.
    max_cost: Option<Usd>,
}

pub(super) async fn list_runs(service: Service, mut query: RunQuery) -> Result<Json<RunList>> {
    query.limit.get_or_insert(USUAL_PAGE);
    service.read(move |store| Ok(Json(sekisho_insight::runs(store, &query)?))).await
}

pub(super) async fn start_run(service: Service, _: Nothing, start: Start) -> Result<Started> {
    service.start(start).await
}

pub(super) async fn get_run(service: Service, look: Look) -> Result<Json<RunReport>> {
    let (id, seen) = service.view(&look.run, |_, run| Ok((run.id, run.last.seq))).await?;
    if look.wait > 0 {
        let is_stop =
            |update: &Update| matches!(update, Update::Status(it) if *it != RunStatus::Running);
        let stops =
            service.follow(id, seen)?.try_filter(|update| std::future::ready(is_stop(update)));
        let patience = Duration::from_secs(look.wait.min(LONGEST_WAIT_SECONDS).into());
        tokio::time::timeout(patience, pin!(stops).try_next()).await.unwrap_or(Ok(None))?;
    }
    service.view(&id.to_string(), |_, run| Ok(Json(RunReport::of(run)))).await
}

pub(super) async fn cancel_run(
    service: Service,
    of: OfRun,
    _: Nothing,
) -> Result<Json<RunSummary>> {
    summary(&service, service.cancel(&of.run).await?).await
}

pub(super) async fn resume_run(
    service: Service,
    of: OfRun,
    with: Resume,
) -> Result<Json<RunSummary>> {
    summary(&service, service.resume(&of.run, with.max_cost).await?).await
}

pub(super) async fn summary(service: &Service, run: RunId) -> Result<Json<RunSummary>> {
    service.view(&run.to_string(), |_, run| Ok(Json(RunSummary::of(run)))).await
}

impl IntoResponse for Started {
    fn into_response(self) -> Response {
        let status = if self.created { StatusCode::CREATED } else { StatusCode::OK };
        (status, [(header::LOCATION, format!("/api/runs/{}", self.run))], Json(self))
            .into_response()
    }
}

impl Reply for Started {
    fn describe(responses: &mut Responses) {
        responses.json::<Self>(200, "The run that has this key already");
        responses.json::<Self>(201, "A new run, which is on disk and going");
    }
}
