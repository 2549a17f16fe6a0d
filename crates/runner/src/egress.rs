//! A job's ways out besides the gate: a proxy for the hosts under `network`, and forwarded ports.
//!
//! Both listen on the cell's own loopback, and connect onwards from the Runner.

mod address;
mod proxy;
mod rules;

use std::{ffi::OsString, io, net::TcpListener, sync::Arc};

use sekisho_protocol::Event;
use sekisho_workflow::Network;
use tokio::{io::copy_bidirectional, net::TcpStream};

use self::{
    proxy::Proxy,
    rules::{Denial, Rules},
};
use crate::listening::{Listening, without_delay};

/// The `network` of one attempt. Dropping it closes every connection.
pub(crate) struct Egress {
    /// Absent if no host is allowed but this machine.
    proxy: Option<Arc<Proxy>>,
    forwarded_ports: Vec<u16>,
    listening: Listening,
}

impl Egress {
    pub(crate) fn new(network: &Network, provider_hosts: impl FnOnce() -> Vec<String>) -> Self {
        let rules = Rules::new(network);
        let forwarded_ports = rules.forwarded_ports();
        let proxy = rules.needs_proxy().then(|| Proxy::new(rules.refusing(&provider_hosts())));
        Self { proxy: proxy.map(Arc::new), forwarded_ports, listening: Listening::default() }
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
            self.listening.accept(listener, move |client| proxy.clone().serve(client))?;
        }
        for listener in listeners {
            let port = listener.local_addr()?.port();
            self.listening.accept(listener, move |client| forward(client, port))?;
        }
        Ok(variables)
    }

    /// Why the proxy turned requests away, each reason once.
    pub(crate) fn denials(&self) -> Vec<String> {
        self.proxy.iter().flat_map(|proxy| proxy.denials()).map(|it| it.to_string()).collect()
    }

    /// The same for the journal. A job may put a secret in a host's name, hence `masked`.
    pub(crate) fn blocked(&self, masked: impl Fn(&str) -> String) -> Vec<Event> {
        let event = |denial: Denial| {
            let (host, entry) = denial.host_and_entry();
            let (entry, reason) = (entry.as_deref().map(&masked), masked(&denial.to_string()));
            Event::Blocked { host: masked(host), entry, reason }
        };
        self.proxy.iter().flat_map(|proxy| proxy.denials()).map(event).collect()
    }
}

/// Either side learns of a failure by its connection closing.
async fn forward(mut client: TcpStream, port: u16) {
    if let Ok(mut server) = TcpStream::connect(("localhost", port)).await.and_then(without_delay) {
        let _ = copy_bidirectional(&mut client, &mut server).await;
    }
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
