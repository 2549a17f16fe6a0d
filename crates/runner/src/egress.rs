//! A job's ways out besides the gate: a proxy for the hosts under `network`, and forwarded ports.
//!
//! Both listen on the cell's own loopback, and connect onwards from the Runner.

mod address;
mod proxy;
mod rules;

use std::{ffi::OsString, io, net::TcpListener, sync::Arc, time::Duration};

use sekisho_workflow::Network;
use tokio::{io::copy_bidirectional, net::TcpStream, task::JoinSet};

use self::{proxy::Proxy, rules::Rules};

/// For each listener. Further connections wait in its queue.
const MAX_CONNECTIONS: usize = 256;

/// The `network` of one attempt. Dropping it closes every connection.
pub(crate) struct Egress {
    /// Absent if no host is allowed but this machine.
    proxy: Option<Arc<Proxy>>,
    forwarded_ports: Vec<u16>,
    listening: JoinSet<()>,
}

impl Egress {
    pub(crate) fn new(network: &Network, provider_hosts: impl FnOnce() -> Vec<String>) -> Self {
        let rules = Rules::new(network);
        let forwarded_ports = rules.forwarded_ports();
        let proxy = rules.needs_proxy().then(|| Proxy::new(rules.refusing(&provider_hosts())));
        Self { proxy: proxy.map(Arc::new), forwarded_ports, listening: JoinSet::new() }
    }

    /// The ports to ask the sandbox for.
    pub(crate) fn ports(&self) -> impl Iterator<Item = u16> {
        self.proxy.iter().map(|_| 0).chain(self.forwarded_ports.iter().copied())
    }

    /// Takes the listeners for [`Egress::ports`], and returns the variables that lead to the proxy.
    pub(crate) fn serve(
        &mut self,
        mut listeners: impl Iterator<Item = TcpListener>,
    ) -> io::Result<Vec<(String, OsString)>> {
        let mut variables = Vec::new();
        if let Some(proxy) = self.proxy.clone() {
            let listener = listeners.next().ok_or(io::ErrorKind::NotConnected)?;
            variables = proxy_variables(&format!("http://{}", listener.local_addr()?));
            self.accept(listener, move |client| proxy.clone().serve(client))?;
        }
        for listener in listeners {
            let port = listener.local_addr()?.port();
            self.accept(listener, move |client| forward(client, port))?;
        }
        Ok(variables)
    }

    /// Why the proxy turned requests away, each reason once.
    pub(crate) fn denials(&self) -> Vec<String> {
        self.proxy.as_ref().map(|proxy| proxy.denials()).unwrap_or_default()
    }

    fn accept<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        listener: TcpListener,
        handle: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        self.listening.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                if connections.len() == MAX_CONNECTIONS {
                    connections.join_next().await;
                }
                match listener.accept().await.and_then(|(client, _)| without_delay(client)) {
                    Ok(client) => drop(connections.spawn(handle(client))),
                    // Out of descriptors, most likely: some will be closed.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(())
    }
}

/// Either side learns of a failure by its connection closing.
async fn forward(mut client: TcpStream, port: u16) {
    if let Ok(mut server) = TcpStream::connect(("localhost", port)).await.and_then(without_delay) {
        let _ = copy_bidirectional(&mut client, &mut server).await;
    }
}

/// The sender has already chosen how to batch its writes.
fn without_delay(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true).map(|()| stream)
}

fn proxy_variables(url: &str) -> Vec<(String, OsString)> {
    let own_loopback = "localhost,127.0.0.1,::1";
    [("HTTP_PROXY", url), ("HTTPS_PROXY", url), ("NO_PROXY", own_loopback)]
        .into_iter()
        // Clients differ in which case they read.
        .flat_map(|(name, value)| [(name.to_owned(), value), (name.to_lowercase(), value)])
        .chain([("NODE_USE_ENV_PROXY".to_owned(), "1")])
        .map(|(name, value)| (name, value.into()))
        .collect()
}
