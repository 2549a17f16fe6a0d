//! Lets a session's traffic be kept, or be answered from what was kept.

use std::mem;

use axum::{
    body::Body,
    http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE},
};
use bytes::Bytes;
use http_body_util::BodyExt;

use crate::{
    provider::Upstream,
    route::Call,
    scrub::Scrubber,
    session::Shared,
    transport::{Outgoing, Unanswered},
    wire,
};

/// Of one reply, since a stream may be endless.
const MAX_HEARD_BYTES: usize = 64 << 20;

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
    let route = wire::vendor(upstream.api).route(outgoing.method.as_str(), &outgoing.path);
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
    let (tap, status) = (tap.clone(), head.status.as_u16());
    let content_type = content_type.map(str::to_owned);
    let body = overheard(body, upstream, head.status, move |body| {
        tap.heard(&request, TappedReply { status, content_type, body })
    });
    Ok(Response::from_parts(head, body))
}

/// Gives the ledger a send's request, if it keeps them.
pub(crate) fn keep_request(session: &Shared, upstream: &Upstream, number: u64, body: &Bytes) {
    if session.ledger.keeps_bodies() {
        let body = Scrubber::new(upstream, StatusCode::OK).body(body.clone());
        session.ledger.keep_request(number, body);
    }
}

/// Passes a reply on, and gives it to the ledger too if that keeps them.
pub(crate) fn keep_reply(
    session: &Shared,
    upstream: &Upstream,
    number: u64,
    status: StatusCode,
    body: Body,
) -> Body {
    if !session.ledger.keeps_bodies() {
        return body;
    }
    let ledger = session.ledger.clone();
    overheard(body, upstream, status, move |body| ledger.keep_reply(number, body))
}

fn overheard(
    body: Body,
    upstream: &Upstream,
    status: StatusCode,
    report: impl FnOnce(Bytes) + Send + 'static,
) -> Body {
    let report = Some(Box::new(report) as _);
    let mut listener = Listener { upstream: upstream.clone(), status, body: Vec::new(), report };
    Body::new(body.map_frame(move |frame| {
        listener.hear(frame.data_ref());
        frame
    }))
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
    upstream: Upstream,
    status: StatusCode,
    body: Vec<u8>,
    report: Option<Box<dyn FnOnce(Bytes) + Send>>,
}

impl Listener {
    fn hear(&mut self, data: Option<&Bytes>) {
        if let Some(data) = data.filter(|_| self.body.len() < MAX_HEARD_BYTES) {
            self.body.extend_from_slice(data);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let body =
            Scrubber::new(&self.upstream, self.status).body(mem::take(&mut self.body).into());
        self.report.take().into_iter().for_each(|report| report(body.clone()));
    }
}
