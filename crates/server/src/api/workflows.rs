//! The workflows that a client may start.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use super::request::Nothing;
use crate::{Result, Service, service::Described};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfWorkflow {
    /// Its name.
    workflow: String,
}

pub(super) async fn list_workflows(service: Service, _: Nothing) -> Result<Json<Vec<Described>>> {
    Ok(Json(service.workflows().await?.into_iter().map(Described::from).collect()))
}

pub(super) async fn get_workflow(service: Service, of: OfWorkflow) -> Result<Json<Described>> {
    Ok(Json(service.workflow(&of.workflow).await?.into()))
}
