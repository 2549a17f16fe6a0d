//! The inbox, and the decisions that empty it.

use axum::Json;
use schemars::JsonSchema;
use sekisho_engine::{Choice, Decision};
use sekisho_insight::inbox::Entry;
use sekisho_protocol::{MessageId, TaskName};
use sekisho_runner::RunSummary;
use serde::Deserialize;
use serde_json::Value;

use super::{request::OfRun, runs::summary};
use crate::{Code, Result, Service};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InboxQuery {
    /// Only this run: its id, the start of that, or `last`.
    run: Option<String>,
}

/// What is decided on, and by whom, beside the fields of one way to decide.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide<How> {
    /// The `job` of the inbox's entry.
    job: TaskName,
    /// The `on` of the inbox's entry. If the job has moved on since, nothing is decided.
    on: MessageId,
    /// A name for the journal. Anyone with the token can give any name.
    by: Option<String>,
    #[serde(flatten)]
    how: How,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Approve {}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Reject {
    /// Why. A loop hands it to the job that it goes back to.
    feedback: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Answer {
    /// It must fit the job's `result`.
    answer: Value,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Resolve {
    choice: Resolution,
    /// With `done`, the result that the job would have given.
    result: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Resolution {
    /// It took effect: go on.
    Done,
    /// It did not: run it again.
    Retry,
    /// It did not: let it fail.
    Fail,
}

type Decided = Result<Json<RunSummary>>;

pub(super) async fn list_inbox(service: Service, query: InboxQuery) -> Result<Json<Vec<Entry>>> {
    Ok(Json(match query.run {
        Some(run) => service.view(&run, |_, run| Ok(Entry::all_of(run).collect())).await?,
        None => service.inbox().await?,
    }))
}

pub(super) async fn approve(service: Service, of: OfRun, body: Decide<Approve>) -> Decided {
    body.apply(service, of, |Approve {}| Ok(Choice::Approve)).await
}

pub(super) async fn reject(service: Service, of: OfRun, body: Decide<Reject>) -> Decided {
    body.apply(service, of, |Reject { feedback }| Ok(Choice::Reject { feedback })).await
}

pub(super) async fn answer(service: Service, of: OfRun, body: Decide<Answer>) -> Decided {
    body.apply(service, of, |Answer { answer }| Ok(Choice::Answer(answer))).await
}

pub(super) async fn resolve(service: Service, of: OfRun, body: Decide<Resolve>) -> Decided {
    let choose = |Resolve { choice, result }| match (choice, result) {
        (Resolution::Done, result) => Ok(Choice::Done { result }),
        (Resolution::Retry, None) => Ok(Choice::Retry),
        (Resolution::Fail, None) => Ok(Choice::Fail),
        _ => Err(Code::Invalid.because("only `done` takes a `result`: leave it out")),
    };
    body.apply(service, of, choose).await
}

impl<How> Decide<How> {
    async fn apply(
        self,
        service: Service,
        of: OfRun,
        choose: impl FnOnce(How) -> Result<Choice>,
    ) -> Decided {
        let Self { job, on, by, how } = self;
        let run = service.run(&of.run).await?.id;
        if on.run != run {
            let why =
                format!("`on` is not of run {run}: take it from that run's entry in /api/inbox");
            return Err(Code::Stale.because(why));
        }
        let by = by.unwrap_or_else(|| "an API client".to_owned());
        service.decide(Decision { task: job, on, by, choice: choose(how)? }).await?;
        summary(&service, run).await
    }
}
