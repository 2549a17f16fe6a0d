//! The bytes that jobs made: their files and their logs.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use sekisho_protocol::{Body, Digest, FileRef, MessageId, TaskName};
use sekisho_runner::Store;
use serde::{Deserialize, Serialize};

use super::{
    openapi::Responses,
    request::OfRun,
    table::Reply,
    views::{OfJob, tell},
};
use crate::{
    Code, Result, Service,
    download::{self, Part},
};

#[derive(Serialize, JsonSchema)]
pub(super) struct JobFile {
    job: TaskName,
    /// Its path within the run's published folder.
    path: String,
    #[serde(flatten)]
    file: FileRef,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Log {
    /// The message that holds the attempt's task.
    id: MessageId,
    job: TaskName,
    round: u32,
    attempt: u32,
    /// In bytes, so far.
    size: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfFile {
    /// A run's id, the start of one, or `last`.
    run: String,
    sha256: Digest,
    /// One range of bytes.
    #[serde(rename = "Range")]
    range: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfLog {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// The `id` in the list of logs.
    attempt: MessageId,
    /// One range of bytes. `bytes=-4096` is the tail.
    #[serde(rename = "Range")]
    range: Option<String>,
}

pub(super) struct Content(Response);

pub(super) async fn list_files(service: Service, of: OfRun) -> Result<Json<Vec<JobFile>>> {
    let list = service.view(&of.run, |_, run| {
        let files = run.tasks().flat_map(|task| {
            let listed = |(path, file): (_, &FileRef)| JobFile {
                job: task.name.clone(),
                path,
                file: file.clone(),
            };
            task.published_files().map(listed)
        });
        Ok(files.collect())
    });
    list.await.map(Json)
}

pub(super) async fn get_file(service: Service, of: OfFile) -> Result<Content> {
    download::file(&service, &of.run, of.sha256, of.range.as_deref()).await.map(Content)
}

pub(super) async fn list_logs(service: Service, of: OfJob) -> Result<Json<Vec<Log>>> {
    tell(service, of.run, move |store, history| {
        let attempts = history.messages.iter().filter_map(|message| match &message.body {
            Body::Task(task) => Some((message.id, message.subject()?, task)),
            _ => None,
        });
        attempts
            .filter(|(_, name, _)| of.job.as_ref().is_none_or(|job| job.covers(name)))
            .map(|(id, name, task)| {
                let (job, size) = (name.clone(), store.log_size(id)?);
                Ok(Log { id, job, round: task.round, attempt: task.attempt, size })
            })
            .collect()
    })
    .await
}

pub(super) async fn get_log(
    service: Service,
    OfLog { run, attempt, range }: OfLog,
) -> Result<Content> {
    let size = service.view(&run, move |store, run| {
        let is_of_run = attempt.run == run.id && (1..=run.last.seq).contains(&attempt.seq);
        let message = is_of_run.then(|| store.messages(run.id, attempt.seq - 1).next()).flatten();
        match message.transpose()?.map(|message| message.body) {
            Some(Body::Task(_)) => Ok(store.log_size(attempt)?),
            _ => Err(Code::NotFound.because(format!(
                "run {0} has no attempt {attempt}: /api/runs/{0}/logs lists them",
                run.id
            ))),
        }
    });
    let part = match Part::asked(range.as_deref(), size.await?) {
        Ok(part) => part,
        Err(refusal) => return Ok(Content(refusal.into_response())),
    };
    let read = move |store: &Store, offset, limit| Ok(store.read_log(attempt, offset, limit)?);
    part.reply(service, &format!("{attempt}.log"), read).await.map(Content)
}

impl IntoResponse for Content {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Reply for Content {
    fn describe(responses: &mut Responses) {
        responses.other(200, Some("*/*"), "The bytes, under a type that no browser will run");
        responses.other(206, Some("*/*"), "The range that was asked for");
    }
}
