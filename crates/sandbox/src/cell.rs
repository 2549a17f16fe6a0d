//! One confinement, as the Runner holds it.

use std::{
    ffi::OsString,
    mem,
    net::TcpListener,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Folder, Limit, Place,
    sandbox::{Shared, Warden},
    wire::{Invocation, Order, Report},
};

/// The streams should be pipes, sockets or memory files: a process can reopen a regular file that it
/// was given, with any access that the file's mode allows.
#[derive(Debug)]
pub struct Command {
    pub argv: Vec<OsString>,
    /// Added to, and overriding, `HOME`, `TMPDIR`, `PATH`, the locale and the toolchains' variables.
    pub env: Vec<(String, OsString)>,
    /// As seen from inside.
    pub cwd: PathBuf,
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    Exceeded(Limit),
}

/// Runs commands one after another, which share its folders and its loopback.
/// Dropping it kills what runs in it and empties its folders, without waiting for either.
pub struct Cell {
    shared: Arc<Shared>,
    warden: Arc<Warden>,
    root: Place,
    listeners: Vec<TcpListener>,
    writes_workdir: bool,
    running: bool,
    last_exit: Option<Exit>,
}

impl Cell {
    pub(crate) async fn new(
        shared: Arc<Shared>,
        warden: Warden,
        writes_workdir: bool,
    ) -> Result<Cell, Error> {
        let listeners = warden.channel.ready().await?.into_iter().map(Into::into).collect();
        let root = Place::of_cell(shared.level, &shared.cells, warden.number);
        let warden = Arc::new(warden);
        Ok(Cell {
            shared,
            warden,
            root,
            listeners,
            writes_workdir,
            running: false,
            last_exit: None,
        })
    }

    pub fn folder(&self, folder: Folder) -> Place {
        Place { outside: folder.under(&self.root.outside), inside: folder.under(&self.root.inside) }
    }

    /// Non-blocking listeners on the cell's loopback, in the order of the policy's `ports`.
    ///
    /// Below `full` that loopback is the machine's own, so a fixed port gets no listener: the cell
    /// reaches whatever listens there.
    pub fn take_listeners(&mut self) -> Vec<TcpListener> {
        mem::take(&mut self.listeners)
    }

    /// Starts a command, after killing any that still runs.
    pub async fn spawn(&mut self, command: Command) -> Result<(), Error> {
        self.kill().await;
        let Command { argv, env: own, cwd, stdin, stdout, stderr } = command;
        let mut env = self.shared.machine.environment.clone();
        env.push(("HOME".into(), Folder::Home.under(&self.root.inside).into()));
        env.push(("TMPDIR".into(), Folder::Tmp.under(&self.root.inside).into()));
        env.extend(own);
        let mut streams = vec![stdout.as_fd(), stderr.as_fd()];
        streams.extend(stdin.as_ref().map(AsFd::as_fd));
        let order = Order::Run(Invocation { argv, env, cwd: cwd.into() });
        self.warden.channel.send(&order, &streams).await?;
        (self.running, self.last_exit) = (true, None);
        self.follow().await
    }

    /// Returns once the command has ended and every other process in the cell has been killed.
    /// Cancel-safe.
    pub async fn wait(&mut self) -> Result<Exit, Error> {
        while self.running {
            self.follow().await?;
        }
        self.last_exit.ok_or(Error::Lost)
    }

    /// Returns once no process is left in the cell.
    pub async fn kill(&mut self) {
        if self.running {
            // Either fails only if the warden is gone, and then its processes go with it.
            let _ = self.warden.channel.send(&Order::Kill, &[]).await;
            let _ = self.wait().await;
        }
    }

    async fn follow(&mut self) -> Result<(), Error> {
        let report = self.warden.channel.receive().await.map(|(report, _)| report);
        self.running = matches!(report, Ok(Report::Started));
        match report? {
            Report::Started => {}
            Report::Ended(exit) => {
                self.shared.has_written.fetch_or(self.writes_workdir, Ordering::SeqCst);
                self.last_exit = Some(exit);
            }
            Report::Failed(fault) => return Err(fault.into()),
            Report::Ready | Report::Vacated => return Err(Error::Lost),
        }
        Ok(())
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.shared.retire(self.warden.clone());
    }
}
