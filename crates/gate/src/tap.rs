//! Lets a session's traffic be kept, or be answered from what was kept.

use std::{mem, sync::Arc};

use axum::{
    body::Body,
    http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE},
};
use bytes::Bytes;
use http_body_util::BodyExt;

use crate::{
    provider::Upstream,
    route::{Call, Route},
    scrub::Scrubber,
    session::Shared,
    transport::{Outgoing, Unanswered},
};

/// Sits behind every limit, in front of the provider. It never sees a header or the real key.
pub trait Tap: Send + Sync {
    /// A reply to give in the provider's place.
    fn answer(&self, _request: &TappedRequest) -> Option<TappedReply> {
        None
    }

    /// As much of the provider's reply as was read. It is called before the session settles.
    fn heard(&self, _request: &TappedRequest, _reply: TappedReply) {}
}

pub struct TappedRequest {
    pub provider: String,
    /// Below the provider's base URL.
    pub path: String,
    /// It is no token count or list of models.
    pub generates: bool,
    pub body: Bytes,
}

pub struct TappedReply {
    pub status: u16,
    pub content_type: Option<String>,
    pub body: Bytes,
}

/// Puts a request to its provider, by way of the session's tap if it has one.
pub(crate) async fn send(
    session: &Shared,
    upstream: &Upstream,
    outgoing: &Outgoing,
) -> Result<Response<Body>, Unanswered> {
    let send = session.services.transport.send(upstream, outgoing);
    let Some(tap) = session.tap.get() else { return send.await };
    let route = Route::find(upstream.api, &outgoing.method, &outgoing.path);
    let request = TappedRequest {
        provider: upstream.name.clone(),
        path: outgoing.path.clone(),
        generates: route.is_none_or(|route| route.call != Call::Free),
        body: Scrubber::new(upstream, StatusCode::OK).body(outgoing.body.clone()),
    };
    if let Some(reply) = tap.answer(&request) {
        return Ok(reply.into_response());
    }
    let (head, body) = send.await?.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let mut listener = Listener {
        tap: tap.clone(),
        upstream: upstream.clone(),
        request,
        status: head.status,
        content_type: content_type.map(str::to_owned),
        body: Vec::new(),
    };
    let body = body.map_frame(move |frame| {
        listener.hear(frame.data_ref());
        frame
    });
    Ok(Response::from_parts(head, Body::new(body)))
}

impl TappedReply {
    fn into_response(self) -> Response<Body> {
        let mut response = Response::new(Body::from(self.body));
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let content_type = self.content_type.and_then(|text| HeaderValue::try_from(text).ok());
        response.headers_mut().extend(content_type.map(|value| (CONTENT_TYPE, value)));
        response
    }
}

/// It reports when it is dropped, since a client may leave before a stream has ended.
struct Listener {
    tap: Arc<dyn Tap>,
    upstream: Upstream,
    request: TappedRequest,
    status: StatusCode,
    content_type: Option<String>,
    body: Vec<u8>,
}

impl Listener {
    fn hear(&mut self, data: Option<&Bytes>) {
        self.body.extend_from_slice(data.map_or(&[], |data| data));
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let reply = TappedReply {
            status: self.status.as_u16(),
            content_type: self.content_type.take(),
            body: Scrubber::new(&self.upstream, self.status).body(mem::take(&mut self.body).into()),
        };
        self.tap.heard(&self.request, reply);
    }
}
