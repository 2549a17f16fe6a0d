//! What the commands that listen on a port have in common.

use std::{io, net::TcpListener};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Failure, Result};

pub(super) fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| {
        Failure::invalid(format_args!(
            "cannot listen on `{address}`: {error}; give `--listen` a free address, such as \
             127.0.0.1:0"
        ))
    })
}

/// Ctrl-C and SIGTERM, which no longer end the process once this is made.
pub(super) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
