//! A run's journal: a page of it, or a stream of server-sent events.

use axum::{
    Json,
    http::StatusCode,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use sekisho_protocol::Envelope;
use serde::Deserialize;
use serde_json::json;

use super::{openapi::Responses, table::Reply};
use crate::{Code, Result, Service, Update, service::has_ended};

const LARGEST_PAGE: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// The `seq` of the last message that is not wanted.
    #[serde(default)]
    after: u64,
    /// 1,000 by default and at most.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Follow {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// The `seq` of the last message that is not wanted.
    #[serde(default)]
    after: u64,
    /// Takes the place of `after` when a client connects again.
    #[serde(rename = "Last-Event-ID")]
    last_event: Option<u64>,
}

pub(super) struct Events(Response);

pub(super) async fn list_messages(service: Service, page: Page) -> Result<Json<Vec<Envelope>>> {
    let limit = page.limit.map_or(LARGEST_PAGE, |limit| limit.min(LARGEST_PAGE));
    let read = service.view(&page.run, move |store, run| {
        let messages = store.messages(run.id, page.after.min(run.last.seq)).take(limit);
        messages.map(|message| Ok(Envelope::from(&message?))).collect()
    });
    read.await.map(Json)
}

pub(super) async fn follow_run(service: Service, follow: Follow) -> Result<Events> {
    let run = service.run(&follow.run).await?;
    let (after, last) = (follow.last_event.unwrap_or(follow.after), run.last.seq);
    if after > last {
        let why = format!("run {} has only {last} messages: follow it from one of those", run.id);
        return Err(Code::Invalid.because(why));
    }
    if follow.last_event == Some(last) && has_ended(run.status) {
        // This is what keeps an `EventSource` from connecting again for ever.
        return Ok(Events(StatusCode::NO_CONTENT.into_response()));
    }
    let events = service.follow(run.id, after)?.map_ok(|update| match update {
        Update::Message { seq, line } => Event::default().id(seq.to_string()).data(line),
        Update::Status(status) => {
            let data = json!({ "status": status, "ended": has_ended(status) });
            Event::default().event("status").data(data.to_string())
        }
    });
    let unbuffered = [("x-accel-buffering", "no")];
    Ok(Events((unbuffered, Sse::new(events).keep_alive(KeepAlive::default())).into_response()))
}

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Reply for Events {
    fn describe(responses: &mut Responses) {
        let events = "An event for each message, with its `seq` as id and its envelope as data, \
                      and a `status` event on catching up and on each change. It ends with the run.";
        responses.other(200, Some("text/event-stream"), events);
        responses.other(204, None, "The run has ended, and `Last-Event-ID` is its last message");
    }
}
