//! Reads a generation request: which model it names, and how large it is.

use std::sync::Arc;

use axum::http::StatusCode;
use bytes::Bytes;
use sekisho_estimate::{Estimate, Fingerprint, Request, Wire, same_name};
use sekisho_protocol::ModelName;

use crate::{
    body::{Allowance, Encoding},
    edit::Edits,
    gate::Services,
    provider::Upstream,
    reject::Rejection,
    route::Generation,
    wire,
};

/// Up to this size, a body takes less time to parse than to hand to another thread.
const INLINE_BYTES: usize = 32 << 10;
const MAX_MODEL_NAME_BYTES: usize = 256;

/// The fields that decide what a send is and costs. Servers written in Go ignore the case of a
/// key, so another spelling would be served as one thing after being measured as another.
const DECISIVE_FIELDS: [&str; 22] = [
    "conversation",
    "fallbacks",
    "functions",
    "input",
    "instructions",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "messages",
    "model",
    "models",
    "n",
    "n_predict",
    "previous_response_id",
    "prompt",
    "response_format",
    "stream",
    "stream_options",
    "system",
    "text",
    "thinking",
    "tools",
];

/// With these, a router may serve the request with a model other than `model`.
const OTHER_MODEL_FIELDS: [&str; 2] = ["models", "fallbacks"];

pub(crate) struct Measured {
    /// Inflated.
    pub body: Bytes,
    pub wire: Wire,
    pub model: ModelName,
    pub stream: bool,
    pub output_cap: Option<u64>,
    pub candidates: u64,
    pub estimate: u64,
    /// Why `estimate` may miss some of the input.
    pub unmeasured: Option<String>,
    pub names_other_models: bool,
    pub caches_for_an_hour: bool,
    pub fingerprint: Fingerprint,
    pub edits: Edits,
}

/// A body on its way to being measured.
pub(crate) struct Unread {
    pub services: Arc<Services>,
    pub upstream: Arc<Upstream>,
    pub generation: Generation,
    pub body: Bytes,
}

impl Unread {
    pub(crate) async fn measure(self) -> Result<Measured, Rejection> {
        let (services, provider) = (self.services.clone(), &self.upstream.name);
        if self.body.len() <= INLINE_BYTES {
            let (request, model) = self.parse()?;
            if let Some(estimate) = services.estimator.estimate_inline(&request, provider, &model) {
                return Ok(self.measured(&request, model, estimate));
            }
        }
        off_thread(&services, move || {
            let (request, model) = self.parse()?;
            let estimate = self.services.estimator.estimate(&request, &self.upstream.name, &model);
            Ok(self.measured(&request, model, estimate))
        })
        .await
    }

    fn parse(&self) -> Result<(Request<'_>, String), Rejection> {
        let request =
            Request::parse(self.generation.wire, &self.body).map_err(Rejection::malformed)?;
        check_spelling(&request)?;
        if request.field("background").is_some_and(|it| it.get() == "true") && !request.stream() {
            return Err(Rejection::malformed(
                "a `background` reply is fetched later, where the gate cannot read its usage: \
                 set `stream` as well, or leave `background` out",
            ));
        }
        let model = match (self.generation.model.as_deref(), request.model()) {
            (Some(path), Some(body)) if body.strip_prefix("models/").unwrap_or(body) != path => {
                return Err(Rejection::malformed("the path and the body name different models"));
            }
            (Some(model), _) | (None, Some(model)) => model,
            (None, None) => {
                return Err(Rejection::malformed("the request has no `model`: name one"));
            }
        };
        let plain = model.trim() == model && !model.contains(char::is_control);
        if !plain || !(1..=MAX_MODEL_NAME_BYTES).contains(&model.len()) {
            return Err(Rejection::malformed(format!(
                "`model` must be 1 to {MAX_MODEL_NAME_BYTES} bytes, with no control characters \
                 and no space at either end"
            )));
        }
        let model = model.to_owned();
        Ok((request, model))
    }

    fn measured(&self, request: &Request<'_>, model: String, estimate: Estimate) -> Measured {
        let (wire, provider) = (request.wire(), &self.upstream.name);
        let earlier = request.previous_response_id();
        let earlier = earlier.map(|id| self.services.stored_replies.tokens(provider, id));
        let other_models = OTHER_MODEL_FIELDS.into_iter().find(|field| {
            request.field(field).is_some_and(|value| !["null", "[]"].contains(&value.get()))
        });
        let unmeasured = match (other_models, earlier) {
            (Some(field), _) => Some(format!("`{field}` lets the provider choose another model")),
            (_, Some(None)) => {
                Some("`previous_response_id` names a reply that the gate has not seen".to_owned())
            }
            _ => estimate.unmeasured.map(|unmeasured| unmeasured.to_string()),
        };
        let host = self.upstream.url().and_then(|url| url.host_str());
        Measured {
            body: self.body.clone(),
            wire,
            stream: if wire == Wire::Gemini { self.generation.stream } else { request.stream() },
            output_cap: request.output_cap().filter(|cap| *cap > 0),
            candidates: request.candidates(),
            estimate: estimate.tokens.saturating_add(earlier.flatten().unwrap_or(0)),
            unmeasured,
            names_other_models: other_models.is_some(),
            caches_for_an_hour: wire == Wire::Anthropic
                && memchr::memmem::find(&self.body, br#""1h""#).is_some(),
            fingerprint: estimate.fingerprint,
            edits: wire::format(wire).edits(request, host, &model),
            model: ModelName { provider: provider.clone(), name: model },
        }
    }
}

fn check_spelling(request: &Request<'_>) -> Result<(), Rejection> {
    for (name, _) in request.fields() {
        // Go also takes `ſ` for `s`.
        if !name.is_ascii() {
            return Err(Rejection::malformed("the request has a field whose name is not ASCII"));
        }
        let misspelled = |field: &&str| *field != name && same_name(field, name);
        if request.wire() != Wire::Gemini
            && let Some(field) = DECISIVE_FIELDS.into_iter().find(misspelled)
        {
            return Err(Rejection::malformed(format!("write the field `{field}` exactly so")));
        }
    }
    Ok(())
}

pub(crate) async fn inflate(
    services: &Services,
    allowance: &Allowance,
    encoding: Option<Encoding>,
    body: Bytes,
) -> Result<Bytes, Rejection> {
    let Some(encoding) = encoding else { return Ok(body) };
    let allowance = allowance.clone();
    off_thread(services, move || allowance.decode(encoding, &body)).await
}

async fn off_thread<T: Send + 'static>(
    services: &Services,
    work: impl FnOnce() -> Result<T, Rejection> + Send + 'static,
) -> Result<T, Rejection> {
    let permit = Arc::clone(&services.counters).acquire_owned().await;
    let finished = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    finished.await.unwrap_or_else(|error| {
        Err(Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", error.to_string()))
    })
}
