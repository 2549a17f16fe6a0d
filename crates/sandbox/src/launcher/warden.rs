//! The process that keeps one cell: it starts the commands, watches the limits, and leaves nothing
//! running. At `full` it is the cell's first process, so the kernel ends the cell with it.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    os::fd::{AsFd, OwnedFd},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::CWD,
    io::retry_on_intr,
    process::{
        DumpableBehavior, Pid, PidfdFlags, WaitStatus, pidfd_open, set_dumpable_behavior, setsid,
    },
};

use super::{
    Launcher,
    command::{self, Started},
    deputy::Deputy,
    folders, full,
    processes::{self, Process},
    reduced::Rules,
    report,
};
use crate::{
    Exit, Folder, Limit, Limits, Place,
    error::{Fault, Step},
    tree,
    wire::{self, Invocation, Order, Report, Specification},
};

/// The limits are checked this often, or less if checking would take over a fiftieth of the time.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_WATCH_INTERVAL: Duration = Duration::from_secs(2);

struct Warden<'a> {
    channel: &'a OwnedFd,
    folder: OwnedFd,
    limits: Limits,
    deputy: Option<Arc<Deputy>>,
}

pub(super) fn serve(
    launcher: &Launcher,
    cell: Specification,
    channel: &OwnedFd,
    mut prepared: impl Iterator<Item = OwnedFd>,
) -> Result<(), Fault> {
    let place_of = |number| Place::of_cell(launcher.level, &launcher.cells, number);
    let place = place_of(cell.number);
    let vacated = cell.successor_to.map(|number| place_of(number).outside);
    folders::prepare(&place.outside, vacated.as_deref()).step("make the cell's folders")?;
    // A process cannot join a group of another session, so cells stay apart.
    setsid().step("start a session")?;

    let Confinement { folder, listeners, deputy } = match &launcher.namespaces {
        Some(namespaces) => {
            let template =
                prepared.next().ok_or(io::ErrorKind::InvalidInput).step("receive the mounts")?;
            namespaces.confine(&cell, &place, template, prepared.next())?
        }
        None => Confinement::without_namespaces(&cell, &place.outside)?,
    };
    // Its descriptors and its memory are then closed to the commands.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("shield the warden")?;

    let warden = Warden { channel, folder, limits: cell.limits, deputy: deputy.map(Arc::new) };
    warden.probe(&place.inside).step("write to staging from inside")?;
    let handles = Vec::from_iter(listeners.iter().map(AsFd::as_fd));
    if wire::send(channel, &Report::Ready, &handles).is_ok() {
        // Below `full`, holding the ports keeps them from passing to a stranger.
        warden.obey();
    }
    folders::empty(warden.folder.as_fd()).step("empty the cell's folders")?;
    let network = launcher.namespaces.as_ref().and_then(|_| full::unused_network());
    wire::send(channel, &Report::Vacated, network.as_ref().map(AsFd::as_fd).as_slice())
        .step("hand the cell's folders on")
}

pub(super) struct Confinement {
    /// The one that holds the cell's folders.
    pub folder: OwnedFd,
    pub listeners: Vec<TcpListener>,
    pub deputy: Option<Deputy>,
}

impl Confinement {
    fn without_namespaces(cell: &Specification, path: &Path) -> Result<Confinement, Fault> {
        processes::adopt_orphans()?;
        let folder = tree::open_folder(CWD, path).step("open the cell's folder")?;
        let (free, mut ports): (Vec<_>, Vec<_>) = cell.ports.iter().partition(|&&port| port == 0);
        let listeners = listen(&free)?;
        ports.extend(listeners.iter().flat_map(TcpListener::local_addr).map(|at| at.port()));
        let rules = cell.layout.as_ref().map(|layout| Rules::new(layout, path, &ports));
        Ok(Confinement { folder, listeners, deputy: rules.transpose()?.map(Deputy::Reduced) })
    }
}

/// Listens on loopback, in the order given.
pub(super) fn listen(ports: &[u16]) -> Result<Vec<TcpListener>, Fault> {
    // Fixed ports go first, so that a free one is never one of them.
    let mut ports = Vec::from_iter(ports.iter().copied().enumerate());
    ports.sort_by_key(|&(_, port)| port == 0);
    let mut listeners = Vec::new();
    for (index, port) in ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .step(format_args!("listen on port {port}"))?;
        listeners.push((index, listener));
    }
    listeners.sort_by_key(|&(index, _)| index);
    Ok(listeners.into_iter().map(|(_, listener)| listener).collect())
}

impl Warden<'_> {
    fn probe(&self, inside: &Path) -> io::Result<()> {
        match &self.deputy {
            Some(deputy) if matches!(**deputy, Deputy::Reduced(_)) => {
                processes::in_child(|| deputy.enforce().and_then(|_| folders::probe(inside)))
            }
            _ => folders::probe(inside),
        }
    }

    /// Returns when the Runner hangs up or is gone.
    fn obey(&self) {
        while let Ok((order, streams)) = wire::receive(self.channel) {
            // By the time that a `Kill` is read, it has had its effect.
            if let Order::Run(invocation) = order {
                let ended = self.run(invocation, streams);
                report(self.channel, ended.map_or_else(Report::Failed, Report::Ended));
            }
        }
    }

    fn run(&self, invocation: Invocation, streams: Vec<OwnedFd>) -> Result<Exit, Fault> {
        let command = command::start(invocation, streams, self.deputy.clone())?;
        report(self.channel, Report::Started);
        let mut exit = Exit::Signal(libc::SIGKILL);
        let mut note_end = |pid, status: WaitStatus| {
            if pid == command.pid {
                let signal = status.terminating_signal().map(Exit::Signal);
                exit = status.exit_status().map(Exit::Code).or(signal).unwrap_or(exit);
            }
        };
        let passed = self.watch(&command, &mut note_end);
        processes::kill_all(note_end);
        let passed = passed.step("watch the command")?.or_else(|| self.staging_limit_passed());
        Ok(passed.map_or(exit, Exit::Exceeded))
    }

    /// Returns when the command ends, a limit is passed, or the Runner has something to say.
    fn watch(
        &self,
        command: &Started,
        mut note_end: impl FnMut(Pid, WaitStatus),
    ) -> io::Result<Option<Limit>> {
        let process = pidfd_open(command.pid, PidfdFlags::empty())?;
        let sources = [&process, self.channel].into_iter().chain(&command.calls);
        let mut events = Vec::from_iter(sources.map(|source| PollFd::new(source, PollFlags::IN)));
        let mut next_check = Instant::now() + WATCH_INTERVAL;
        loop {
            let timeout = next_check.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
            retry_on_intr(|| poll(&mut events, Some(&timeout)))?;
            if events[..2].iter().any(|event| !event.revents().is_empty()) {
                return Ok(None);
            }
            if let Some((calls, deputy)) = events.get(2).zip(self.deputy.as_ref())
                && calls.revents().contains(PollFlags::IN)
            {
                deputy.answer(calls.as_fd());
            }
            let now = Instant::now();
            if now >= next_check {
                processes::reap(&mut note_end);
                let passed = self.process_limit_passed()?.or_else(|| self.staging_limit_passed());
                if passed.is_some() {
                    return Ok(passed);
                }
                let pause = (now.elapsed() * 50).clamp(WATCH_INTERVAL, LONGEST_WATCH_INTERVAL);
                next_check = Instant::now() + pause;
            }
        }
    }

    fn process_limit_passed(&self) -> io::Result<Option<Limit>> {
        let processes = processes::descendants()?;
        let total = |measure: fn(&Process) -> u64| processes.iter().map(measure).sum::<u64>();
        let (count, bytes) = (self.limits.processes(), self.limits.memory_bytes());
        Ok(if total(|process| process.threads) > count {
            Some(Limit::Processes(count))
        } else if total(|process| process.resident_bytes) > bytes
            && total(Process::proportional_bytes) > bytes
        {
            Some(Limit::Memory(bytes))
        } else {
            None
        })
    }

    fn staging_limit_passed(&self) -> Option<Limit> {
        let bytes = self.limits.staging_bytes();
        (tree::size(self.folder.as_fd(), Folder::Staging.name()) > bytes)
            .then_some(Limit::Staging(bytes))
    }
}
