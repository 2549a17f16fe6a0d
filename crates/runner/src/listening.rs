//! Serves the listeners that the Runner holds on a cell's loopback.

use std::{io, net::TcpListener, time::Duration};

use tokio::{net::TcpStream, task::JoinSet};

/// For each listener. Further connections wait in its queue.
const MAX_CONNECTIONS: usize = 256;

/// Dropping it closes every connection.
#[derive(Default)]
pub(crate) struct Listening(JoinSet<()>);

impl Listening {
    pub(crate) fn accept<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        listener: TcpListener,
        handle: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        self.0.spawn(async move {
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

/// The sender has already chosen how to batch its writes.
pub(crate) fn without_delay(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true).map(|()| stream)
}
