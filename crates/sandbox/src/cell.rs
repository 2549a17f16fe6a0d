//! One confinement, as the Runner holds it.

use std::{
    ffi::OsString,
    mem,
    net::TcpListener,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    Error, Folder, Inputs, Limit, Place, Policy,
    error::Step,
    sandbox::Shared,
    wire::{Channel, Invocation, Order, Report},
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

/// The process that keeps one cell. It ends when this is dropped.
pub(crate) struct Warden {
    pub slot: PathBuf,
    pub number: u64,
    pub channel: Channel,
    /// What the cell's last user left in its inputs.
    pub kept_inputs: Vec<OsString>,
}

/// Runs commands one after another, which share its folders and its loopback.
/// Dropping it kills what runs in it and empties its folders, without waiting for either.
pub struct Cell {
    shared: Arc<Shared>,
    /// Present until this is dropped.
    warden: Option<Warden>,
    /// Where the warden goes then, if the cell may be used again.
    back: Option<UnboundedSender<Warden>>,
    root: Place,
    executable: PathBuf,
    inputs: Inputs,
    listeners: Vec<TcpListener>,
    writes_workdir: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// A process waits to be told what to run.
    StandingBy,
    Running,
    /// Without an exit, the command did not start.
    Idle(Option<Exit>),
}

impl Cell {
    pub(crate) async fn new(
        shared: Arc<Shared>,
        mut warden: Warden,
        policy: &Policy,
        executable: &Path,
        back: UnboundedSender<Warden>,
    ) -> Result<Cell, Error> {
        let listeners = warden.channel.ready().await?.into_iter().map(Into::into).collect();
        warden.channel.send(&Order::Run, &[]).await?;
        let root = Place::of_cell(shared.level, &warden.slot, warden.number);
        let left_over = mem::take(&mut warden.kept_inputs);
        Ok(Cell {
            shared,
            warden: Some(warden),
            back: policy.ports.is_empty().then_some(back),
            inputs: Inputs::new(Folder::Inputs.under(&root.outside), left_over),
            root,
            executable: executable.to_owned(),
            listeners,
            writes_workdir: policy.workdir_writable,
            state: State::StandingBy,
        })
    }

    /// The Runner's own program, if the policy `runs_sekisho`.
    pub fn executable(&self) -> &Path {
        &self.executable
    }

    pub fn inputs(&mut self) -> &mut Inputs {
        &mut self.inputs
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

    /// Starts a command, after killing any that still runs. If it cannot start, [`Cell::wait`] says why.
    pub async fn spawn(&mut self, command: Command) -> Result<(), Error> {
        self.kill().await;
        self.inputs.remove_left_over().step("clear the inputs")?;
        let Command { argv, env: own, cwd, stdin, stdout, stderr } = command;
        let mut env = self.shared.machine.environment.clone();
        env.push(("HOME".into(), Folder::Home.under(&self.root.inside).into()));
        env.push(("TMPDIR".into(), Folder::Tmp.under(&self.root.inside).into()));
        env.extend(own);
        let mut streams = vec![stdout.as_fd(), stderr.as_fd()];
        streams.extend(stdin.as_ref().map(AsFd::as_fd));
        if self.state != State::StandingBy {
            self.channel()?.send(&Order::Run, &[]).await?;
            self.state = State::StandingBy;
        }
        self.channel()?.send(&Invocation { argv, env, cwd: cwd.into() }, &streams).await?;
        self.state = State::Running;
        Ok(())
    }

    /// Returns once the command has ended and every other process in the cell has been killed.
    /// Cancel-safe.
    pub async fn wait(&mut self) -> Result<Exit, Error> {
        if self.state == State::Running {
            let report = self.channel()?.receive().await;
            self.state = State::Idle(None);
            self.shared.has_written.fetch_or(self.writes_workdir, Ordering::SeqCst);
            match report?.0 {
                Report::Ended(exit) => self.state = State::Idle(Some(exit)),
                Report::Failed(fault) => return Err(fault.into()),
                Report::Ready => {}
            }
        }
        match self.state {
            State::Idle(Some(exit)) => Ok(exit),
            _ => Err(Error::Lost),
        }
    }

    /// Returns once no process is left in the cell.
    pub async fn kill(&mut self) {
        if let Some(warden) = self.warden.as_ref().filter(|_| self.state == State::Running) {
            // Either fails only if the warden is gone, and then its processes go with it.
            let _ = warden.channel.send(&Order::Kill, &[]).await;
            let _ = self.wait().await;
        }
    }

    fn channel(&self) -> Result<&Channel, Error> {
        self.warden.as_ref().map(|warden| &warden.channel).ok_or(Error::Lost)
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        let (Some(warden), Some(back), State::Idle(Some(_))) =
            (self.warden.take(), &self.back, self.state)
        else {
            return;
        };
        let (number, kept_inputs) = (self.shared.next_number(), self.inputs.take_kept());
        if warden
            .channel
            .try_send(&Order::Renew { number, kept_inputs: kept_inputs.clone() })
            .is_ok()
        {
            // Its policy may no longer be prepared.
            let _ = back.send(Warden { number, kept_inputs, ..warden });
        }
    }
}
