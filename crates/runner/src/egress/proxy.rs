//! An HTTP proxy: `CONNECT` for TLS and other protocols, whole URLs for plain HTTP.

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::copy_bidirectional,
    net::{TcpStream, lookup_host},
    sync::mpsc,
    time::timeout,
};

use super::{
    address::is_public,
    rules::{Denial, Rules, normal},
    without_delay,
};

/// For each of a host's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DENIALS: usize = 10;
const MAX_HOST_LENGTH: usize = 255;

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Tunnel = (OnUpgrade, TcpStream);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("this is a proxy: send it CONNECT or a whole http:// URL")]
    NotForProxy,
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("the host could not be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("the host gave no proper reply: {0}")]
    BadReply(#[from] hyper::Error),
}

pub(super) struct Proxy {
    rules: Rules,
    denials: Mutex<Vec<Denial>>,
}

impl Proxy {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, denials: Mutex::default() }
    }

    pub(super) fn denials(&self) -> Vec<Denial> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A client that hangs up or talks nonsense harms only itself, so errors end here.
    pub(super) async fn serve(self: Arc<Self>, client: TcpStream) {
        let (tunnels, mut tunnel) = mpsc::unbounded_channel();
        let service = service_fn(|request| async {
            let reply = self.answer(request, &tunnels).await;
            Ok::<_, Infallible>(reply.unwrap_or_else(|failure| self.turn_away(failure)))
        });
        let server = hyper::server::conn::http1::Builder::new();
        let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
        if let Ok((client, mut server)) = tunnel.try_recv()
            && let Ok(client) = client.await
        {
            let _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        tunnels: &mpsc::UnboundedSender<Tunnel>,
    ) -> Result<Reply, Failure> {
        let (target, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let host = target.host().filter(|host| host.len() <= MAX_HOST_LENGTH);
        let port = match target.scheme_str() {
            None if is_tunnel => target.port_u16(),
            Some("http") if !is_tunnel => target.port_u16().or(Some(80)),
            _ => None,
        };
        let (host, port) = host.zip(port).ok_or(Failure::NotForProxy)?;
        let server = self.connect(&normal(host), port).await?;
        if !is_tunnel {
            return relay(request, server).await;
        }
        let _ = tunnels.send((hyper::upgrade::on(request), server));
        Ok(Response::new(Either::Right(Full::default())))
    }

    /// The address that was checked is the one connected to, so a second look-up cannot differ.
    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Failure> {
        self.rules.check_name(host, port)?;
        let (mut denial, mut error) = (None, None);
        for address in lookup_host((host, port)).await? {
            if (!is_public(address.ip()) || is_own(address))
                && let Err(denied) = self.rules.check_private(host, address.ip(), port)
            {
                denial = denial.or(Some(denied));
                continue;
            }
            match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(server)) => return Ok(without_delay(server)?),
                Ok(Err(failed)) => error = Some(failed),
                Err(elapsed) => error = Some(elapsed.into()),
            }
        }
        let failure = error.map(Failure::from).or(denial.map(Failure::from));
        Err(failure.unwrap_or(Failure::Unreachable(io::ErrorKind::NotFound.into())))
    }

    fn turn_away(&self, failure: Failure) -> Reply {
        let mut reply = Response::new(Either::Right(format!("sekisho: {failure}\n").into()));
        *reply.status_mut() = match failure {
            Failure::NotForProxy => StatusCode::BAD_REQUEST,
            Failure::Unreachable(_) | Failure::BadReply(_) => StatusCode::BAD_GATEWAY,
            Failure::Denied(denial) => {
                let mut denials = self.denials.lock().unwrap_or_else(PoisonError::into_inner);
                if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
                    denials.push(denial);
                }
                StatusCode::FORBIDDEN
            }
        };
        reply
    }
}

/// Whether a public address is this machine's. Connecting a UDP socket only picks a route.
fn is_own(address: SocketAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect(address).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address.ip())
}

async fn relay(mut request: Request<Incoming>, server: TcpStream) -> Result<Reply, Failure> {
    let target = std::mem::take(request.uri_mut());
    // A server may stand for many hosts: it must answer as the one that was checked.
    let host = target.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let host =
        host.and_then(|host| HeaderValue::from_str(host).ok()).ok_or(Failure::NotForProxy)?;
    *request.uri_mut() = target.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let headers = request.headers_mut();
    headers.insert(HOST, host);
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");

    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
    // It ends once the reply has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}
