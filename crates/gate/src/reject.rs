//! The gate's own error replies, in the shape that each provider's clients expect.

use axum::{
    body::Body,
    http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE},
};
use sekisho_estimate::Wire;
use sekisho_protocol::Api;

use crate::wire;

#[derive(Debug)]
pub(crate) struct Rejection {
    pub status: StatusCode,
    pub code: String,
    pub message: String,
    pub param: Option<&'static str>,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, code: &str, message: impl AsRef<str>) -> Self {
        let message = format!("Sekisho: {}", message.as_ref());
        Self { status, code: code.to_owned(), message, param: None }
    }

    pub(crate) fn malformed(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message.to_string())
    }

    pub(crate) fn too_long(wire: Wire, input: u64, limit: u64, reason: &str) -> Self {
        let words = wire::format(wire).too_long(input, limit);
        Self {
            status: StatusCode::BAD_REQUEST,
            code: "context_length_exceeded".to_owned(),
            message: format!("{words} (Sekisho: {reason})"),
            param: Some(wire.history_field()),
        }
    }

    /// As OpenAI and Anthropic name it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.status.as_u16() {
            401 => "authentication_error",
            404 => "not_found_error",
            413 => "request_too_large",
            500.. => "api_error",
            _ => "invalid_request_error",
        }
    }

    pub(crate) fn into_response(self, api: Api) -> Response<Body> {
        let body = wire::vendor(api).error_body(&self);
        let mut response = Response::new(Body::from(body.to_string()));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
