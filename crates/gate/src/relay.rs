//! Puts an admitted request to its provider, and passes the reply back past the meter.

use std::{io, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, Response, StatusCode, header::CONTENT_TYPE, response::Parts},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use jiff::Timestamp;
use sekisho_estimate::Wire;
use sekisho_protocol::Origin;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use crate::{
    Fault,
    admit::Admitted,
    code, errand,
    measure::Measured,
    meter::{Content, Meter},
    provider::Upstream,
    reject::Rejection,
    scrub::Scrubber,
    session::{Busy, Shared},
    settle::{Ending, Flight},
    stream::{Framing, Splitter},
    tap,
    transport::{Outgoing, Unanswered, causes},
};

/// Of a reply that is not streamed, and of one line of a stream.
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A client would give up on a longer one. The fault says when to come back instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(65);

type Reply = Result<Response<Body>, Rejection>;

/// The send settles whatever becomes of the client.
pub(crate) async fn start(
    busy: Busy,
    upstream: Arc<Upstream>,
    send: Measured,
    admitted: Admitted,
    mut outgoing: Outgoing,
) -> Reply {
    let answered = errand::run(|client| async move {
        let session = busy.session();
        if let Err(error) = session.ledger.record(&admitted.record).await {
            let reason = format!("the send was not made, as it could not be recorded: {error}");
            let rejection =
                Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, code::SEND_NOT_RECORDED, &reason);
            let fault = Fault::new(Origin::Runner, code::SEND_NOT_RECORDED, &send.model, reason);
            session.note_fault(Some(fault));
            return drop(client.send(Err(rejection)));
        }
        session.ledger.saw(&send.body);
        drop(send.body);
        if let Some(cap) = admitted.enforced_cap {
            outgoing.body = send.edits.apply(outgoing.body, cap);
        }
        tap::keep_request(session, &upstream, admitted.record.number, &outgoing.body);
        let relay = Relay {
            upstream: &upstream,
            wire: send.wire,
            stream: send.stream,
            hide_usage: admitted.enforced_cap.is_some() && send.edits.asks_for_usage(),
            flight: Flight {
                session,
                fingerprint: send.unmeasured.is_none().then_some(send.fingerprint),
                meter: Meter::new(send.wire),
                model: send.model,
                admitted,
                started: Instant::now(),
            },
        };
        relay.run(outgoing, client).await;
    });
    answered.await.unwrap_or_else(|| Err(bad_gateway("the gate is shutting down")))
}

pub(crate) async fn free_call(session: &Shared, upstream: &Upstream, outgoing: &Outgoing) -> Reply {
    let fetched = fetch(session, upstream, outgoing).await;
    let (head, body) = fetched.map_err(|unanswered| bad_gateway(&unanswered.reason))?;
    let body = collect(upstream, &head, body).await.map_err(|reason| bad_gateway(&reason))?;
    Ok(Response::from_parts(head, body.into()))
}

struct Relay<'a> {
    upstream: &'a Upstream,
    wire: Wire,
    stream: bool,
    hide_usage: bool,
    flight: Flight<'a>,
}

/// What one try came to.
enum Answer {
    Whole(Ending, Reply),
    Stream(Parts, Body, Framing),
}

impl Relay<'_> {
    async fn run(mut self, outgoing: Outgoing, mut client: oneshot::Sender<Reply>) {
        let answer = loop {
            let answer = tokio::select! {
                biased;
                () = client.closed() => return self.settle(Ending::HungUp, async {}).await,
                answer = self.try_once(&outgoing) => answer,
            };
            let Some(pause) = self.pause_after(&answer) else { break answer };
            if tokio::time::timeout(pause, client.closed()).await.is_ok() {
                break answer;
            }
        };
        drop(outgoing);
        match answer {
            Answer::Whole(ending, reply) => {
                self.settle(ending, async { _ = client.send(reply) }).await
            }
            Answer::Stream(head, body, framing) => {
                let splitter = Splitter::new(framing, Scrubber::new(self.upstream, head.status));
                let (chunks, mut receiver) = mpsc::channel(8);
                let stream =
                    futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
                let _ = client.send(Ok(Response::from_parts(head, Body::from_stream(stream))));
                self.stream(body, splitter, chunks).await;
            }
        }
    }

    async fn try_once(&mut self, outgoing: &Outgoing) -> Answer {
        self.flight.admitted.record.tries += 1;
        self.flight.admitted.record.status = None;
        let (head, body) = match fetch(self.flight.session, self.upstream, outgoing).await {
            Ok(response) => response,
            Err(unanswered) => return self.failed(unanswered),
        };
        self.flight.admitted.record.status = Some(head.status.as_u16());
        let number = self.flight.admitted.record.number;
        let body = tap::keep_reply(self.flight.session, self.upstream, number, head.status, body);
        if let Some(framing) = self.framing(&head) {
            return Answer::Stream(head, body, framing);
        }

        let success = head.status.is_success();
        let body = match collect(self.upstream, &head, body).await {
            Ok(body) => body,
            Err(reason) => return self.failed(Unanswered { reason, left: success, passing: true }),
        };
        let Flight { model, meter, .. } = &mut self.flight;
        let ending = if !success {
            Ending::Declined(Fault::from_reply(model, head.status.as_u16(), &head.headers, &body))
        } else if meter.read(&body) == Content::Unreadable {
            Ending::Broke(Fault::broken(model, "the reply is not what this API sends"))
        } else {
            meter.stopped = true;
            Ending::Replied
        };
        Answer::Whole(ending, Ok(Response::from_parts(head, body.into())))
    }

    fn framing(&self, head: &Parts) -> Option<Framing> {
        let is = |media_type| has_type(&head.headers, media_type);
        if !head.status.is_success() {
            None
        } else if is("application/json") {
            // Some servers ignore `stream`.
            (self.stream && self.wire == Wire::Gemini).then_some(Framing::Array)
        } else {
            // ChatGPT's backend streams without saying so.
            let events = Framing::Events { hide_usage: self.hide_usage };
            (self.stream || is("text/event-stream")).then_some(events)
        }
    }

    fn failed(&self, Unanswered { reason, left, passing }: Unanswered) -> Answer {
        let fault = Fault { passing, ..Fault::broken(&self.flight.model, &reason) };
        let reply = Err(bad_gateway(&fault.refusal.reason));
        Answer::Whole(if left { Ending::Broke(fault) } else { Ending::Declined(fault) }, reply)
    }

    /// Only a try that cost nothing is repeated, so one hold covers them all.
    fn pause_after(&self, answer: &Answer) -> Option<Duration> {
        let Answer::Whole(Ending::Declined(fault), _) = answer else { return None };
        let tries = self.flight.admitted.record.tries;
        if !fault.passing || tries >= MAX_TRIES || !self.flight.session.may_retry() {
            return None;
        }
        let backoff = FIRST_PAUSE * 2u32.pow(tries - 1);
        let asked = fault.resets_at.map(|at| at.duration_since(Timestamp::now()));
        let pause = asked.map_or(backoff / 2, |asked| asked.try_into().unwrap_or_default());
        // The jitter keeps parallel jobs from all coming back at once.
        (pause <= LONGEST_PAUSE).then(|| pause + backoff.mul_f64(fastrand::f64() / 2.0))
    }

    async fn stream(mut self, mut body: Body, mut splitter: Splitter<'_>, chunks: Chunks) {
        let (ending, last) = loop {
            let meter = &mut self.flight.meter;
            let frame = tokio::select! {
                frame = body.frame() => frame,
                () = chunks.closed() => return self.settle(Ending::HungUp, async {}).await,
            };
            let ready = match frame {
                Some(Ok(_)) if splitter.unread_bytes() > MAX_REPLY_BYTES => {
                    break self.broken(format!("the reply is over {} MiB", MAX_REPLY_BYTES >> 20));
                }
                Some(Ok(frame)) => splitter.push(frame.into_data().unwrap_or_default(), meter),
                Some(Err(error)) => break self.broken(causes(&error)),
                None => break (Ending::Replied, Ok(splitter.finish(meter))),
            };
            if meter.closed {
                // Reading to the end lets the connection be used again.
                let rest = pass_on(ready, body, splitter, chunks, Meter::new(self.wire));
                return self.settle(Ending::Replied, rest).await;
            }
            // If the client has left, the next turn of the loop finds out.
            let _ = chunks.send(Ok(ready)).await;
        };
        self.settle(ending, async move { _ = chunks.send(last).await }).await;
    }

    /// The client's connection breaks as well, so that it cannot take half a reply for a whole one.
    fn broken(&self, reason: String) -> (Ending, io::Result<Bytes>) {
        (Ending::Broke(Fault::broken(&self.flight.model, &reason)), Err(io::Error::other(reason)))
    }

    /// The send settles before `tell_client` runs, as the client's next one may depend on it. The
    /// client need not wait for the ledger: a hold that is never settled there is charged in full.
    async fn settle(mut self, ending: Ending, tell_client: impl Future<Output = ()>) {
        let record = self.flight.settle(ending);
        let _ = tokio::join!(biased; self.flight.session.ledger.record(&record), tell_client);
    }
}

type Chunks = mpsc::Sender<io::Result<Bytes>>;

/// Relays a stream's last event and whatever follows it, which no longer counts.
async fn pass_on(
    last: Bytes,
    mut body: Body,
    mut splitter: Splitter<'_>,
    chunks: Chunks,
    mut meter: Meter,
) {
    let relay = async {
        chunks.send(Ok(last)).await?;
        while splitter.unread_bytes() <= MAX_REPLY_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            chunks
                .send(Ok(splitter.push(frame.into_data().unwrap_or_default(), &mut meter)))
                .await?;
        }
        chunks.send(Ok(splitter.finish(&mut meter))).await
    };
    tokio::select! {
        _ = relay => {}
        () = chunks.closed() => {}
    }
}

async fn fetch(
    session: &Shared,
    upstream: &Upstream,
    outgoing: &Outgoing,
) -> Result<(Parts, Body), Unanswered> {
    let (mut head, body) = tap::send(session, upstream, outgoing).await?.into_parts();
    if head.status.is_redirection() {
        let reason = format!(
            "the provider redirects (HTTP {}), and the gate takes its key nowhere else: set its \
             base URL to the final address",
            head.status.as_u16()
        );
        return Err(Unanswered { reason, left: false, passing: false });
    }
    Scrubber::new(upstream, head.status).headers(&mut head.headers);
    // The version and reason phrase were those of the provider's connection.
    head.version = Default::default();
    head.extensions.clear();
    Ok((head, body))
}

async fn collect(upstream: &Upstream, head: &Parts, body: Body) -> Result<Bytes, String> {
    let body = axum::body::to_bytes(body, MAX_REPLY_BYTES).await.map_err(|error| causes(&error))?;
    Ok(Scrubber::new(upstream, head.status).body(body))
}

fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
}

fn bad_gateway(reason: &str) -> Rejection {
    Rejection::new(StatusCode::BAD_GATEWAY, code::PROVIDER_ERROR, reason)
}
