//! Reading a request, with errors that say which part of it is wrong.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Code, Result};

const MAX_BODY_BYTES: usize = 32 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

/// For a handler that takes no parameters, or an empty body.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfRun {
    /// A run's id, the start of one, or `last`.
    pub(super) run: String,
}

/// A field whose name starts with a capital is a header. Any other is part of the path if the
/// route names it, and else of the query.
pub(super) fn is_header(field: &str) -> bool {
    field.starts_with(char::is_uppercase)
}

pub(super) async fn parameters<P: DeserializeOwned + JsonSchema>(head: &mut Parts) -> Result<P> {
    let path = RawPathParams::from_request_parts(head, &()).await;
    let path = path.map_err(|error| Code::Malformed.because(error))?;
    let mut form =
        form_urlencoded::Serializer::new(head.uri.query().unwrap_or_default().to_owned());
    form.extend_pairs(&path);
    let schema = P::json_schema(&mut Default::default());
    let fields = schema.get("properties").and_then(|fields| fields.as_object());
    for name in fields.into_iter().flat_map(|fields| fields.keys()).filter(|name| is_header(name)) {
        if let Some(value) = head.headers.get(name) {
            form.append_pair(name, &String::from_utf8_lossy(value.as_bytes()));
        }
    }
    let form = form.finish();
    let fields = serde_html_form::Deserializer::from_bytes(form.as_bytes());
    serde_path_to_error::deserialize(fields).map_err(|error| unfit("a parameter", error))
}

/// No body stands for `{}`.
pub(super) async fn json<B: DeserializeOwned>(body: Body) -> Result<B> {
    let too_large = || {
        let limit = MAX_BODY_BYTES >> 20;
        Code::TooLarge.because(format!(
            "a body may have at most {limit} MiB: give larger files to `sekisho run`, or as a default"
        ))
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let late =
        |_| Code::Malformed.because(format!("the body took over {BODY_TIMEOUT:?}: send it again"));
    // The other way to fail is a broken connection, which leaves nobody to tell.
    let bytes = read.map_err(late)?.map_err(|_| too_large())?;

    let not_json = |error: &dyn std::fmt::Display| {
        Code::Malformed.because(format!("the body must be a JSON object: {error}"))
    };
    let text = str::from_utf8(&bytes).map_err(|error| not_json(&error))?;
    let json = sekisho_contract::parse_json(if text.is_empty() { "{}" } else { text });
    let json = json.map_err(|error| not_json(&error))?;
    if !json.is_object() {
        return Err(not_json(&"put its fields in `{…}`"));
    }
    serde_path_to_error::deserialize(json).map_err(|error| unfit("the body", error))
}

fn unfit(part: &str, error: impl std::fmt::Display) -> crate::Error {
    let error = error.to_string();
    Code::Malformed.because(format!("{part} does not fit: {error:.500}; see /api/openapi.json"))
}
