//! Accepts a session's connections, and takes each request from its first byte to its reply.

use std::{convert::Infallible, io, mem, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{Method, Request, Response, StatusCode, header, request::Parts},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use sekisho_protocol::Api;
use subtle::ConstantTimeEq;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tower_service::Service;

use crate::{
    admit,
    body::{self, Encoding},
    measure::{self, Unread},
    provider::Upstream,
    reject::Rejection,
    relay,
    route::{self, Call, Route},
    session::Shared,
    transport::Outgoing,
    wire,
};

/// Further clients wait in the listener's queue.
const MAX_CONNECTIONS: usize = 2048;
/// Of a burst that is larger than this queue, the rest would try again only after a second.
const BACKLOG: i32 = 2048;
/// Longer than clients keep an unused connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Dropping it closes the listener and its connections.
pub(crate) struct Server(mpsc::UnboundedSender<oneshot::Sender<()>>);

impl Server {
    pub(crate) fn start(session: Arc<Shared>, listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        rustix::net::listen(&listener, BACKLOG)?;
        let (sender, hang_ups) = mpsc::unbounded_channel();
        tokio::spawn(accept(session, TcpListener::from_std(listener)?, hang_ups));
        Ok(Self(sender))
    }

    /// Resolves once no request that has arrived so far can still become a send.
    pub(crate) fn hang_up(&self) -> impl Future<Output = ()> + use<> {
        let (done, wait) = oneshot::channel();
        // If the server has ended, so have its connections.
        let _ = self.0.send(done);
        async { _ = wait.await }
    }
}

async fn accept(
    session: Arc<Shared>,
    listener: TcpListener,
    mut hang_ups: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            hang_up = hang_ups.recv() => {
                let Some(done) = hang_up else { return };
                // A process that has ended may have left whole requests in the queue.
                for _ in std::iter::from_fn(|| rustix::net::accept(&listener).ok()).take(BACKLOG as usize + 1) {}
                connections.shutdown().await;
                let _ = done.send(());
            }
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(session.clone(), stream))),
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            },
        }
    }
}

async fn converse(session: Arc<Shared>, stream: TcpStream) {
    // Without it, a streamed token would wait for the one before to be acknowledged.
    let _ = stream.set_nodelay(true);
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(answer(&session, request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    // A broken connection is the client's affair: its send notices, and settles.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(session: &Arc<Shared>, request: Request<Incoming>) -> Response<Body> {
    let (mut head, mut body) = request.into_parts();
    let uri = head.uri.clone();
    let path = uri.path().strip_prefix('/').unwrap_or_default();
    let (provider, path) = path.split_at(path.find('/').unwrap_or(path.len()));
    let upstream = session.upstream(provider);

    let reply = match upstream {
        _ if !has_token(&head, &session.token) => Err(Rejection::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "wrong API key: the gate wants its own token (SEKISHO_GATE_TOKEN), not a provider's key",
        )),
        Some(upstream) => call(session, upstream, &mut head, path, &mut body).await,
        None => page(session, &head).await,
    };
    body::discard(body);
    reply.unwrap_or_else(|rejection| {
        rejection.into_response(upstream.map_or(Api::OpenAi, |upstream| upstream.api))
    })
}

fn has_token(head: &Parts, token: &str) -> bool {
    let value = |name: &str| head.headers.get(name)?.to_str().ok();
    let bearer = value("authorization")
        .and_then(|value| value.split_once(' '))
        .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token.trim()));
    let in_query = route::parameters(head.uri.query()).find(|(name, _)| *name == "key");
    let offered = [bearer, in_query.map(|(_, key)| key)]
        .into_iter()
        .chain(["x-api-key", "x-goog-api-key", "api-key"].into_iter().map(value));
    offered.flatten().any(|offered| offered.as_bytes().ct_eq(token.as_bytes()).into())
}

async fn page(session: &Shared, head: &Parts) -> Result<Response<Body>, Rejection> {
    if let Some(pages) = &session.pages {
        let Ok(page) = pages.clone().call(Request::from_parts(head.clone(), Body::empty())).await;
        if page.status() != StatusCode::NOT_FOUND {
            return Ok(page);
        }
    }
    let mut names: Vec<_> = session.upstreams.iter().map(|it| format!("/{}", it.name)).collect();
    names.dedup();
    let message =
        format!("a path starts with a provider that this client may use: [{}]", names.join(", "));
    Err(Rejection::new(StatusCode::NOT_FOUND, "unknown_provider", message))
}

async fn call(
    session: &Arc<Shared>,
    upstream: &Arc<Upstream>,
    head: &mut Parts,
    path: &str,
    body: &mut Incoming,
) -> Result<Response<Body>, Rejection> {
    let upgrade = head.headers.get(header::UPGRADE);
    if upgrade.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        // This status makes Codex fall back to HTTP at once.
        let message = "a WebSocket hides the size of a conversation: use HTTP";
        return Err(Rejection::new(StatusCode::UPGRADE_REQUIRED, "websocket_unsupported", message));
    }
    let Route { call, path } =
        wire::vendor(upstream.api).route(head.method.as_str(), path).ok_or_else(|| {
            let message = "only generation, token-count and model-list calls pass the gate";
            Rejection::new(StatusCode::NOT_FOUND, "unknown_url", message)
        })?;
    upstream.ready().map_err(|error| {
        Rejection::new(StatusCode::BAD_REQUEST, "provider_unavailable", error.to_string())
    })?;

    let encoding = Encoding::of(&head.headers)?;
    let body = match head.method {
        Method::POST => session.allowance.read(body).await?,
        _ => bytes::Bytes::new(),
    };
    let busy = session.busy();
    let outgoing = Outgoing {
        method: head.method.clone(),
        path,
        query: route::forwarded_query(head.uri.query()),
        headers: mem::take(&mut head.headers),
        body: measure::inflate(&session.services, &session.allowance, encoding, body).await?,
    };
    let Call::Generate(generation) = call else {
        return relay::free_call(session, upstream, &outgoing).await;
    };

    let (services, body) = (session.services.clone(), outgoing.body.clone());
    let send = Unread { services, upstream: upstream.clone(), generation, body }.measure().await?;
    // From here on there is something to record, so the work goes on if the client hangs up.
    match admit::decide(session, upstream, &send).await {
        Ok(admitted) => relay::start(busy, upstream.clone(), send, admitted, outgoing).await,
        Err(refused) => {
            if let Some(record) = refused.record {
                crate::tap::keep_request(session, upstream, record.number, &outgoing.body);
                // The send is refused whether or not that can be written down.
                let _ =
                    tokio::spawn(async move { busy.session().ledger.record(&record).await }).await;
            }
            Err(refused.rejection)
        }
    }
}
