//! What changes a run. Each returns once the change is on disk, and leaves the run going.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use sekisho_engine::Decision;
use sekisho_insight::inbox;
use sekisho_protocol::{Json, RunId, RunStatus, Usd};
use sekisho_runner::{NewRun, Workflow};
use sekisho_store::RunFilter;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Service, blocking, inputs::Given, sittings::Errand, workflows::plan_of};
use crate::{Code, Result};

const MAX_KEY_BYTES: usize = 512;
/// How long a Runner is given to let go of a run whose end it has recorded.
const TIDYING_UP: Duration = Duration::from_secs(5);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    /// The name of a workflow that is served.
    pub workflow: String,
    /// Values by name; null stands for the default. A file is `{"name", "text"}` or
    /// `{"name", "base64"}`, never a path, and a `files` or `dir` input takes a list of those.
    #[serde(default)]
    pub inputs: IndexMap<String, Json>,
    /// If a run of the workflow has this key, that run is returned as it is, and none starts. It is an
    /// error if that run was started with other values for these `inputs`.
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Started {
    pub run: RunId,
    /// False if the key was taken.
    pub created: bool,
}

impl Service {
    pub(crate) async fn start(&self, start: Start) -> Result<Started> {
        self.start_vetted(start, |_| Ok(())).await
    }

    /// `vet` sees the very definitions that would run, and may refuse them.
    pub(crate) async fn start_vetted(
        &self,
        start: Start,
        vet: impl FnOnce(&Workflow) -> Result<()> + Send + 'static,
    ) -> Result<Started> {
        let Start { workflow: name, inputs, key } = &start;
        let (offer, inputs) = (self.offer(name)?.clone(), inputs.clone());
        let is_unfit = |key: &String| {
            key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control)
        };
        if key.as_ref().is_some_and(is_unfit) {
            let why = format!("a key must be one line of 1 to {MAX_KEY_BYTES} bytes");
            return Err(Code::Invalid.because(why));
        }
        if let Some(earlier) = self.keyed(&start).await? {
            return Ok(earlier);
        }
        let (workflow, Given { texts, uploads, .. }) = blocking(move || {
            let workflow = offer.read()?;
            vet(&workflow)?;
            let given = Given::new(plan_of(&workflow)?, inputs)?;
            Ok((workflow, given))
        })
        .await?;
        let out = self.0.config.out.clone();
        let new = NewRun { workflow, inputs: texts, out, key: key.clone(), exec: false };
        match self.sit(Errand::Start { _uploads: uploads }, |runner| runner.run_new(new)).await {
            Ok(run) => {
                self.log(format_args!("run {run} of {name}: started"));
                Ok(Started { run, created: true })
            }
            // The journal gives a key to one run, so of two that race for it the loser ends here.
            Err(error) => self.keyed(&start).await?.ok_or(error),
        }
    }

    pub(crate) async fn keyed(&self, start: &Start) -> Result<Option<Started>> {
        let (offer, Some(key)) = (self.offer(&start.workflow)?.clone(), start.key.clone()) else {
            return Ok(None);
        };
        let inputs = start.inputs.clone();
        self.read(move |store| {
            let (workflow, key) = (Some(&*offer.name), Some(&*key));
            let Some(earlier) =
                store.runs(RunFilter { workflow, key, ..RunFilter::default() })?.pop()
            else {
                return Ok(None);
            };
            if earlier.file != offer.file {
                earlier.check_is_of(&offer.read()?)?;
            }
            if !inputs.is_empty() {
                let workflow = offer.read()?;
                let plan = plan_of(&workflow)?;
                store.check_same_inputs(earlier.run, plan, &Given::new(plan, inputs)?.texts)?;
            }
            Ok(Some(Started { run: earlier.run, created: false }))
        })
        .await
    }

    /// Approves, rejects, answers or resolves. `decision.on` is the `on` of the inbox's entry, and
    /// names the run.
    pub(crate) async fn decide(&self, mut decision: Decision) -> Result<RunId> {
        let run = self.run(&decision.on.run.to_string()).await?;
        let task = inbox::waiting_task(&run, &decision.task)?;
        if task.occasion() != decision.on {
            return Err(Code::Stale.because(format!(
                "`{}` has moved on since that was shown: look at it again, and decide on that",
                task.name
            )));
        }
        decision.task = task.name.clone();
        self.sit(Errand::Continue(run.id), move |runner| runner.decide(&run, decision)).await
    }

    /// Returns once no job of the run is left.
    pub(crate) async fn cancel(&self, run: &str) -> Result<RunId> {
        let id = self.run(run).await?.id;
        self.sit(Errand::Continue(id), move |runner| runner.cancel(id)).await?;
        match self.run(&id.to_string()).await?.status {
            // It may have been resumed since.
            RunStatus::Cancelled | RunStatus::Running => Ok(id),
            status => {
                Err(Code::Conflict.because(format!("run {id} has already ended as {status}")))
            }
        }
    }

    /// `max_cost` is a new limit on the whole run.
    pub(crate) async fn resume(&self, run: &str, max_cost: Option<Usd>) -> Result<RunId> {
        let deadline = Instant::now() + TIDYING_UP;
        let (id, status) = loop {
            let look =
                self.view(run, |store, run| Ok((run.id, run.status, store.has_live_owner(run.id))));
            let (id, status, has_owner) = look.await?;
            if !has_owner || status == RunStatus::Running || deadline <= Instant::now() {
                break (id, status);
            }
            sleep(TIDYING_UP / 200).await;
        };
        if status.is_final() || status == RunStatus::Running {
            let why = format!("run {id} has nothing to resume: its status is {status}");
            return Err(Code::Conflict.because(why));
        }
        self.sit(Errand::Continue(id), move |runner| runner.resume(id, max_cost)).await
    }
}
