//! `workflows`, `start` and `cancel`, which reach only the workflows that the server was given.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use sekisho_protocol::Digest;
use sekisho_runner::{RunSummary, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Context,
    holder::{self, Order},
};
use crate::{Code, Result, Served, Service, Start, Started, service::Described};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Workflows {
    workflows: Vec<Described>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cancel {
    /// A run's id, the start of one, or `last`.
    run: String,
}

pub(super) async fn pin_workflows(service: &Service) -> Result<HashMap<String, Digest>> {
    let pin = |it: Served| Ok((it.name, definitions(&Workflow::read(&it.file, None)?)));
    service.workflows().await?.into_iter().map(pin).collect()
}

/// A hash of the workflow file with its prompts, schemas and sub-workflows.
pub(super) fn definitions(workflow: &Workflow) -> Digest {
    Digest::of(json!(workflow.loaded.definitions).to_string())
}

pub(super) async fn workflows(context: Arc<Context>, _: Nothing) -> Result<Workflows> {
    let served = context.service.workflows().await?;
    Ok(Workflows { workflows: served.into_iter().map(Described::from).collect() })
}

pub(super) async fn start(context: Arc<Context>, start: Start) -> Result<Started> {
    let Context { service, config, offered, runs } = &*context;
    let file = service.file_of(&start.workflow)?.to_owned();
    if let Some(earlier) = service.keyed(&start).await? {
        return Ok(earlier);
    }
    let place = runs.clone().try_acquire_owned().map_err(|_| {
        let most = config.max_runs;
        Code::Busy.because(format!("{most} runs are going already: try again when one has stopped"))
    })?;
    let definitions = offered.get(&start.workflow).copied().filter(|_| !config.allow_edits);
    holder::start(&config.holder, Order { file, definitions, start }, place).await
}

pub(super) async fn cancel(context: Arc<Context>, Cancel { run }: Cancel) -> Result<RunSummary> {
    let service = &context.service;
    let RunSummary { run, workflow, file, .. } = RunSummary::of(&*service.run(&run).await?);
    if service.file_of(&workflow).ok() != Some(&file) {
        return Err(Code::Unauthorized.because(format!(
            "run {run} is of a workflow that is not served: ask the user to run `sekisho cancel {run}`"
        )));
    }
    let run = service.cancel(&run.to_string()).await?.to_string();
    Ok(RunSummary::of(&*service.run(&run).await?))
}
