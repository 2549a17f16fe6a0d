//! The gate's own error replies, in the shape that each provider's clients expect.

use axum::{
    body::Body,
    http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE},
};
use sekisho_estimate::Wire;
use sekisho_protocol::Api;
use serde_json::json;

#[derive(Debug)]
pub(crate) struct Rejection {
    status: StatusCode,
    code: String,
    message: String,
    param: Option<&'static str>,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, code: &str, message: impl AsRef<str>) -> Self {
        let message = format!("Sekisho: {}", message.as_ref());
        Self { status, code: code.to_owned(), message, param: None }
    }

    pub(crate) fn malformed(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message.to_string())
    }

    /// Clients recognise this error by the provider's own words, and compact when they see them.
    pub(crate) fn too_long(wire: Wire, input: u64, limit: u64, reason: &str) -> Self {
        let words = match wire {
            Wire::Chat => format!(
                "This model's maximum context length is {limit} tokens. However, your messages \
                 resulted in {input} tokens. Please reduce the length of the messages."
            ),
            Wire::Responses => "Your input exceeds the context window of this model. Please \
                 adjust your input and try again."
                .to_owned(),
            Wire::Anthropic => format!("prompt is too long: {input} tokens > {limit} maximum"),
            Wire::Gemini => format!(
                "The input token count ({input}) exceeds the maximum number of tokens allowed \
                 ({limit})."
            ),
        };
        Self {
            status: StatusCode::BAD_REQUEST,
            code: "context_length_exceeded".to_owned(),
            message: format!("{words} (Sekisho: {reason})"),
            param: Some(if wire == Wire::Responses { "input" } else { "messages" }),
        }
    }

    pub(crate) fn into_response(self, api: Api) -> Response<Body> {
        let Self { status, code, message, param } = self;
        let (kind, google_status) = match status.as_u16() {
            401 => ("authentication_error", "UNAUTHENTICATED"),
            404 => ("not_found_error", "NOT_FOUND"),
            413 => ("request_too_large", "INVALID_ARGUMENT"),
            500.. => ("api_error", "UNAVAILABLE"),
            _ => ("invalid_request_error", "INVALID_ARGUMENT"),
        };
        let body = match api {
            Api::OpenAi => {
                json!({ "error": { "message": message, "type": kind, "param": param, "code": code } })
            }
            Api::Anthropic => {
                json!({ "type": "error", "error": { "type": kind, "message": message } })
            }
            Api::Gemini => json!({
                "error": { "code": status.as_u16(), "message": message, "status": google_status }
            }),
        };
        let mut response = Response::new(Body::from(body.to_string()));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
