//! A Chat Completions request, and the ways in which one is rejected.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::{LocalModel, generate::Generation};

#[derive(Deserialize)]
pub(crate) struct Request {
    pub(crate) model: String,
    pub(crate) stream: Option<bool>,
    #[serde(default)]
    pub(crate) stream_options: Json,
    messages: Vec<Message>,
    response_format: Option<Format>,
    max_completion_tokens: Option<usize>,
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    seed: Option<i64>,
    tools: Option<Vec<Json>>,
    stop: Option<Json>,
    n: Option<u64>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Json,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    JsonObject,
    JsonSchema { json_schema: NamedSchema },
}

#[derive(Deserialize)]
struct NamedSchema {
    schema: Json,
}

pub(crate) struct Rejection {
    pub(crate) status: StatusCode,
    pub(crate) code: &'static str,
    pub(crate) message: String,
}

impl Rejection {
    pub(crate) fn invalid(code: &'static str, message: impl ToString) -> Self {
        Self { status: StatusCode::BAD_REQUEST, code, message: message.to_string() }
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            ..Self::invalid("generation_failed", message)
        }
    }

    pub(crate) fn body(&self) -> Json {
        let kind =
            if self.status.is_client_error() { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": self.message, "type": kind, "param": null, "code": self.code } })
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (self.status, axum::Json(self.body())).into_response()
    }
}

impl Message {
    fn role_and_text(&self) -> Result<(&str, String), Rejection> {
        let role = match self.role.as_str() {
            "developer" => "system",
            role @ ("system" | "user" | "assistant") => role,
            other => return Err(unsupported(&format!("messages with the role `{other}`"))),
        };
        let texts: Option<Vec<_>> = match &self.content {
            Json::Array(parts) => parts.iter().map(|part| part["text"].as_str()).collect(),
            text => text.as_str().map(|text| vec![text]),
        };
        let texts = texts.ok_or_else(|| unsupported("images, files or other content than text"))?;
        Ok((role, texts.join("\n\n")))
    }
}

fn unsupported(what: &str) -> Rejection {
    Rejection::invalid("unsupported_parameter", format!("A `local` model does not take {what}."))
}

impl Request {
    /// Blocks while it tokenises the prompt and compiles the schema.
    pub(crate) fn prepare(&self, model: LocalModel) -> Result<Generation, Rejection> {
        // To ignore these would be to answer a different request.
        for (asked, what) in [
            (self.tools.as_ref().is_some_and(|tools| !tools.is_empty()), "`tools`"),
            (self.stop.as_ref().is_some_and(|stop| *stop != json!([])), "`stop`"),
            (self.n.is_some_and(|n| n != 1), "an `n` other than 1"),
        ] {
            if asked {
                return Err(unsupported(what));
            }
        }
        let messages: Vec<_> =
            self.messages.iter().map(Message::role_and_text).collect::<Result<_, _>>()?;
        let prompt = (model.vocabulary.prompt(&messages))
            .map_err(|cause| Rejection::invalid("invalid_value", cause))?;
        if messages.is_empty() || prompt.is_empty() {
            return Err(Rejection::invalid("empty_array", "`messages` is empty."));
        }
        let (window, used) = (model.llama.context_tokens(), prompt.len());
        if used >= window {
            // Clients know this error by its wording.
            let message = format!(
                "This model's maximum context length is {window} tokens. However, your messages \
                 resulted in {used} tokens. Please reduce the length of the messages."
            );
            return Err(Rejection::invalid("context_length_exceeded", message));
        }
        let schema = match &self.response_format {
            None | Some(Format::Text) => None,
            Some(Format::JsonObject) => Some(&json!({ "type": "object" })),
            Some(Format::JsonSchema { json_schema }) => Some(&json_schema.schema),
        };
        let grammar = schema.map(|schema| model.vocabulary.grammar(schema)).transpose();
        let grammar = grammar.map_err(|cause| {
            Rejection::invalid(
                "invalid_json_schema",
                format!("Invalid schema for response_format: {cause}"),
            )
        })?;
        let cap = self.max_completion_tokens.or(self.max_tokens).unwrap_or(usize::MAX);
        Ok(Generation {
            model,
            prompt,
            grammar,
            max_tokens: cap.min(window - used),
            temperature: self.temperature.unwrap_or(0.0),
            random: (self.seed.map(i64::cast_unsigned))
                .map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
        })
    }
}
