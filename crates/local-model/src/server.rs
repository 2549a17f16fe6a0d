//! The part of OpenAI's API that a local model serves.

use std::{convert::Infallible, sync::Arc, time::UNIX_EPOCH};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value as Json, json};
use tokio::{
    sync::{Mutex, mpsc},
    task::spawn_blocking,
};

use crate::{
    LocalModel,
    generate::Event,
    request::{Rejection, Request},
};

struct Server {
    models: Vec<(String, LocalModel)>,
    /// One reply uses every core, so requests take turns, in the order of their arrival.
    turn: Arc<Mutex<()>>,
}

/// Serves each model under its name. To drop a response, or its future, stops the generation.
pub fn router(models: Vec<(String, LocalModel)>) -> Router {
    Router::new()
        .route("/v1/models", get(list_models))
        .route("/v1/chat/completions", post(complete))
        .fallback(async |uri: Uri| {
            let message = format!("`local` serves /v1/chat/completions, not {}.", uri.path());
            Rejection { status: StatusCode::NOT_FOUND, code: "unknown_url", message }
        })
        .with_state(Arc::new(Server { models, turn: Arc::default() }))
}

async fn list_models(State(server): State<Arc<Server>>) -> axum::Json<Json> {
    let entry = |(id, _): &(_, _)| json!({ "id": id, "object": "model", "created": 0, "owned_by": "local" });
    let models: Vec<_> = server.models.iter().map(entry).collect();
    axum::Json(json!({ "object": "list", "data": models }))
}

async fn complete(State(server): State<Arc<Server>>, body: Bytes) -> Result<Response, Rejection> {
    let request: Request =
        serde_json::from_slice(&body).map_err(|cause| Rejection::invalid("invalid_json", cause))?;
    let model = server.model(&request.model)?;
    let prepared = spawn_blocking(move || request.prepare(model).map(|it| (request, it))).await;
    let (request, generation) = prepared.map_err(Rejection::internal)??;
    let reply = Reply {
        id: format!("chatcmpl-{:016x}", fastrand::u64(..)),
        created: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        prompt_tokens: generation.prompt.len(),
        request,
    };

    let turn = server.turn.clone().lock_owned().await;
    // The window bounds a reply, and a client that reads slowly must not hold the turn.
    let (sender, events) = mpsc::unbounded_channel();
    spawn_blocking(move || {
        generation.run(&sender);
        drop(turn);
    });
    if reply.request.stream == Some(true) {
        Ok(reply.streamed(events))
    } else {
        reply.whole(events).await
    }
}

impl Server {
    fn model(&self, name: &str) -> Result<LocalModel, Rejection> {
        let found = self.models.iter().find(|(known, _)| known == name);
        found.map(|(_, model)| model.clone()).ok_or_else(|| {
            let loaded: Vec<_> = self.models.iter().map(|(name, _)| name).collect();
            let message = format!("The model `{name}` is not loaded. These are: {loaded:?}.");
            Rejection { status: StatusCode::NOT_FOUND, code: "model_not_found", message }
        })
    }
}

struct Reply {
    id: String,
    created: u64,
    prompt_tokens: usize,
    request: Request,
}

impl Reply {
    async fn whole(
        self,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) -> Result<Response, Rejection> {
        let mut content = String::new();
        loop {
            match events.recv().await.ok_or_else(|| Rejection::internal("the model stopped"))? {
                Event::Text(text) => content += &text,
                Event::Failed(cause) => return Err(Rejection::internal(cause)),
                Event::Finished { cut_off, tokens } => {
                    let message = json!({ "role": "assistant", "content": content });
                    let choices = choices("message", message, Some(cut_off));
                    let body = self.object("chat.completion", choices, Some(tokens));
                    return Ok(axum::Json(body).into_response());
                }
            }
        }
    }

    fn streamed(self, mut events: mpsc::UnboundedReceiver<Event>) -> Response {
        let opening = self.chunk(json!({ "role": "assistant", "content": "" }), None);
        let rest = stream::poll_fn(move |context| events.poll_recv(context))
            .flat_map(move |event| stream::iter(self.chunks(event)));
        let chunks = stream::iter([opening]).chain(rest);
        Sse::new(chunks.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data))))
            .into_response()
    }

    fn chunks(&self, event: Event) -> Vec<String> {
        match event {
            Event::Text(text) => vec![self.chunk(json!({ "content": text }), None)],
            Event::Failed(cause) => vec![Rejection::internal(cause).body().to_string()],
            Event::Finished { cut_off, tokens } => {
                let mut chunks = vec![self.chunk(json!({}), Some(cut_off))];
                if self.request.stream_options["include_usage"] == true {
                    chunks.push(self.object(CHUNK, json!([]), Some(tokens)).to_string());
                }
                chunks.push("[DONE]".to_owned());
                chunks
            }
        }
    }

    fn chunk(&self, delta: Json, cut_off: Option<bool>) -> String {
        self.object(CHUNK, choices("delta", delta, cut_off), None).to_string()
    }

    fn object(&self, kind: &str, choices: Json, completion_tokens: Option<usize>) -> Json {
        let usage = completion_tokens.map(|tokens| {
            json!({
                "prompt_tokens": self.prompt_tokens,
                "completion_tokens": tokens,
                "total_tokens": self.prompt_tokens + tokens,
            })
        });
        json!({
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.request.model,
            "choices": choices,
            "usage": usage,
        })
    }
}

const CHUNK: &str = "chat.completion.chunk";

/// `cut_off` is known only once the reply has ended.
fn choices(key: &str, content: Json, cut_off: Option<bool>) -> Json {
    let finish_reason = cut_off.map(|cut_off| if cut_off { "length" } else { "stop" });
    json!([{ "index": 0, key: content, "finish_reason": finish_reason }])
}
