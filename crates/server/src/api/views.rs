//! What `insight` can tell of a run.

use axum::Json;
use schemars::JsonSchema;
use sekisho_insight::{
    self as insight, Drift, DriftQuery, Exchange, History, Provenance, Sent, Trace, Why,
};
use sekisho_protocol::TaskName;
use sekisho_runner::Store;
use serde::Deserialize;

use super::request::OfRun;
use crate::{Result, Service, service::not_found};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfJob {
    /// A run's id, the start of one, or `last`.
    pub(super) run: String,
    /// Only this job, or one of its items as `JOB[KEY]`.
    pub(super) job: Option<TaskName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfSend {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// Counts from 1 among the run's sends.
    position: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfPath {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// The file's path within the run's published folder, such as `draft/script.md`.
    path: String,
}

pub(super) async fn get_why(service: Service, of: OfJob) -> Result<Json<Why>> {
    tell(service, of.run, move |store, history| insight::why(store, history, of.job.as_ref())).await
}

pub(super) async fn get_trace(service: Service, of: OfJob) -> Result<Json<Trace>> {
    tell(service, of.run, move |_, history| insight::trace(history, of.job.as_ref())).await
}

pub(super) async fn get_provenance(service: Service, of: OfPath) -> Result<Json<Provenance>> {
    tell(service, of.run, move |store, history| insight::why_file(store, history, &of.path)).await
}

pub(super) async fn list_sends(service: Service, of: OfRun) -> Result<Json<Vec<Sent>>> {
    service.view(&of.run, |_, run| Ok(Json(insight::sends(run).collect()))).await
}

pub(super) async fn get_send(service: Service, of: OfSend) -> Result<Json<Exchange>> {
    let position = of.position;
    service
        .view(&of.run, move |store, run| {
            insight::exchange(store, run, position).map(Json).map_err(not_found)
        })
        .await
}

pub(super) async fn get_drift(service: Service, query: DriftQuery) -> Result<Json<Drift>> {
    service.read(move |store| Ok(Json(insight::drift(store, &query, None)?))).await
}

/// For a view that needs the run's messages as well as its fold.
pub(super) async fn tell<T: Send + 'static>(
    service: Service,
    run: String,
    view: impl FnOnce(&Store, &History) -> std::result::Result<T, sekisho_runner::Error>
    + Send
    + 'static,
) -> Result<Json<T>> {
    service.recount(run, view).await.map(Json)
}
