use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::Response,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::{sync::oneshot, task, time::sleep};

use crate::{Received, Reply, wire};

/// Serves on a thread of its own, on a free port of 127.0.0.1, until it is dropped.
pub struct MockProvider {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    script: Box<dyn Fn(&Received) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Received>>,
}

impl MockProvider {
    /// `script` may block: requests that overlap each get a thread.
    pub fn start(script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let address = listener.local_addr().expect("a bound socket");
        let shared = Arc::new(Shared { script: Box::new(script), requests: Mutex::default() });
        let router = Router::new().fallback(answer).with_state(Arc::clone(&shared));
        let (stop, stopped) = oneshot::channel();
        thread::spawn(move || serve(listener, router, stopped).expect("a running server"));
        Self { address, shared, _stop: stop }
    }

    /// Gives these replies in turn, and then repeats the last.
    pub fn sequence(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        let last = replies.len().checked_sub(1).expect("at least one reply");
        let next = AtomicUsize::new(0);
        Self::start(move |_| replies[next.fetch_add(1, Ordering::Relaxed).min(last)].clone())
    }

    /// `http://127.0.0.1:PORT`, with no path.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Everything that has arrived, in order.
    pub fn requests(&self) -> Vec<Received> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The requests that the script was asked about.
    pub fn generations(&self) -> Vec<Received> {
        self.requests().into_iter().filter(|request| request.wire.is_some()).collect()
    }
}

fn serve(listener: TcpListener, router: Router, stopped: oneshot::Receiver<()>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    listener.set_nonblocking(true)?;
    let listener =
        tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
    runtime.spawn(axum::serve(listener, router).into_future());
    _ = runtime.block_on(stopped);
    Ok(())
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return Response::default() };
    let request = Received::new(head, body.into());
    shared.requests.lock().unwrap().push(request.clone());

    let play = move || {
        let reply =
            if request.wire.is_some() { (shared.script)(&request) } else { aside(&request) };
        (wire::render(&request, &reply), reply)
    };
    let (rendered, reply) = task::spawn_blocking(play).await.expect("the script does not panic");
    if !reply.delay.is_zero() {
        sleep(reply.delay).await;
    }
    let mut response =
        Response::builder().status(rendered.status).header("content-type", rendered.content_type);
    for (name, value) in &reply.headers {
        response = response.header(name, value);
    }
    response.body(deliver(rendered.chunks, &reply)).expect("a valid status and headers")
}

fn deliver(chunks: Vec<String>, reply: &Reply) -> Body {
    if reply.broken {
        let mut bytes = chunks.concat().into_bytes();
        bytes.truncate(bytes.len() / 2);
        // The pause lets the first half out before the connection is dropped.
        let hang_up = async {
            sleep(Duration::from_millis(20)).await;
            Err(io::Error::other("broken on purpose"))
        };
        return Body::from_stream(stream::iter([Ok(bytes)]).chain(stream::once(hang_up)));
    }
    let pace = reply.pace;
    match <[String; 1]>::try_from(chunks) {
        Ok([whole]) => whole.into(),
        Err(events) => Body::from_stream(stream::iter(events.into_iter().enumerate()).then(
            move |(index, event)| async move {
                if index > 0 && !pace.is_zero() {
                    sleep(pace).await;
                }
                io::Result::Ok(event)
            },
        )),
    }
}

/// The answer to a request that is not for a generation.
fn aside(request: &Received) -> Reply {
    let path = &request.path;
    if path.ends_with("/count_tokens") || path.ends_with("/input_tokens") {
        Reply::json(200, &json!({ "input_tokens": request.tokens() }))
    } else if path.ends_with(":countTokens") {
        Reply::json(200, &json!({ "totalTokens": request.tokens() }))
    } else if path.ends_with("/models") {
        Reply::json(200, &json!({ "object": "list", "data": [], "models": [] }))
    } else {
        Reply::error(404, "not found")
    }
}
