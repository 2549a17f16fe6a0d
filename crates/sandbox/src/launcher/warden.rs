//! The process that keeps one cell: it starts the commands, watches the limits, and leaves nothing
//! running. At `full` it is the cell's first process, so the kernel ends the cell with it.

use std::{
    ffi::OsString,
    io,
    net::{Ipv4Addr, TcpListener},
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{CWD, renameat},
    io::retry_on_intr,
    net::{Shutdown, shutdown},
    process::{
        DumpableBehavior, Pid, PidfdFlags, WaitStatus, pidfd_open, set_dumpable_behavior, setsid,
    },
};

use super::{
    Launcher,
    command::{self, Started},
    deputy::Deputy,
    folders,
    processes::{self, Process},
    reduced::Rules,
    renewal::Pristine,
    report,
};
use crate::{
    Exit, Folder, Limit, Limits, Place,
    error::{Fault, Step},
    folder::slot,
    tree,
    wire::{self, Order, Report, Specification},
};

/// The limits are checked this often, or less if checking would take over a fiftieth of the time.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_WATCH_INTERVAL: Duration = Duration::from_secs(2);

struct Warden<'a> {
    channel: &'a OwnedFd,
    /// The one that holds the cell's folders.
    folder: OwnedFd,
    place: Place,
    limits: Limits,
    deputy: Option<Deputy>,
}

pub(super) fn serve(
    launcher: &Launcher,
    cell: &Specification,
    channel: &OwnedFd,
    template: Option<OwnedFd>,
) -> Result<(), Fault> {
    let slot_path = slot(&launcher.cells, cell.number);
    let place_of = |number| Place::of_cell(launcher.level, &slot_path, number);
    let place = place_of(cell.number);
    folders::make(&place.outside).step("make the cell's folders")?;
    // A process cannot join a group of another session, so cells stay apart.
    setsid().step("start a session")?;

    let Confinement { slot, in_memory, listeners, deputy } = match &launcher.namespaces {
        Some(namespaces) => {
            let template =
                template.ok_or(io::ErrorKind::InvalidInput).step("receive the mounts")?;
            namespaces.confine(cell, &slot_path, &place, template)?
        }
        None => Confinement::without_namespaces(cell, &slot_path, &place.outside)?,
    };
    let mut name = cell.number.to_string();
    let folder = tree::open_folder(slot.as_fd(), &name).step("open the cell's folder")?;
    // A cell serves only once if it has a listener, through which its holder could still be reached,
    // or if this machine hides something that would have to be checked.
    let note = || Pristine::note(folder.as_fd(), in_memory.as_deref()).ok();
    let pristine = cell.ports.is_empty().then(note).flatten();
    // Its descriptors and its memory are then closed to the commands.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("shield the warden")?;

    let mut warden = Warden { channel, folder, place, limits: cell.limits, deputy };
    warden.probe().step("write to staging from inside")?;
    // Below `full`, holding the ports keeps them from passing to a stranger.
    let handles = Vec::from_iter(listeners.iter().map(AsFd::as_fd));
    while wire::send(channel, &Report::Ready, &handles).is_ok()
        && let Some((number, kept_inputs)) = warden.obey()
        && pristine
            .as_ref()
            .is_some_and(|it| it.restore(warden.folder.as_fd(), &kept_inputs).unwrap_or(false))
        && renameat(&slot, &name, &slot, number.to_string()).is_ok()
    {
        (name, warden.place) = (number.to_string(), place_of(number));
    }
    // The Runner need not wait for the rest to learn that this cell is over.
    let _ = shutdown(channel, Shutdown::Both);
    folders::empty(warden.folder.as_fd()).step("empty the cell's folders")
}

pub(super) struct Confinement {
    /// The warden's folder, writable.
    pub slot: OwnedFd,
    /// At `full`, the cell's other writable folders.
    pub in_memory: Option<Vec<PathBuf>>,
    pub listeners: Vec<TcpListener>,
    pub deputy: Option<Deputy>,
}

impl Confinement {
    fn without_namespaces(cell: &Specification, slot: &Path, root: &Path) -> Result<Self, Fault> {
        processes::adopt_orphans()?;
        let slot = tree::open_folder(CWD, slot).step("open the warden's folder")?;
        let (free, mut ports): (Vec<_>, Vec<_>) = cell.ports.iter().partition(|&&port| port == 0);
        let listeners = listen(&free)?;
        ports.extend(listeners.iter().flat_map(TcpListener::local_addr).map(|at| at.port()));
        let rules = cell.layout.as_ref().map(|layout| Rules::new(layout, root, &ports));
        let deputy = rules.transpose()?.map(Deputy::Reduced);
        Ok(Self { slot, in_memory: None, listeners, deputy })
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
    fn probe(&self) -> io::Result<()> {
        let inside = &self.place.inside;
        match &self.deputy {
            Some(deputy @ Deputy::Reduced(_)) => {
                processes::in_child(|| deputy.enforce().and_then(|_| folders::probe(inside)))
            }
            _ => folders::probe(inside),
        }
    }

    /// Returns the particulars of a renewal, or nothing after a fault or once the Runner has hung up.
    fn obey(&self) -> Option<(u64, Vec<OsString>)> {
        loop {
            match wire::receive(self.channel).ok()?.0 {
                Order::Run => match self.run() {
                    Ok(exit) => report(self.channel, Report::Ended(exit)),
                    Err(fault) => {
                        report(self.channel, Report::Failed(fault));
                        return None;
                    }
                },
                // By the time that it is read, it has had its effect.
                Order::Kill => {}
                Order::Renew { number, kept_inputs } => return Some((number, kept_inputs)),
            }
        }
    }

    fn run(&self) -> Result<Exit, Fault> {
        let command = command::start(self.channel, self.deputy.as_ref())?;
        let mut exit = Exit::Signal(libc::SIGKILL);
        let mut note_end = |pid, status: WaitStatus| {
            if pid == command.pid {
                let signal = status.terminating_signal().map(Exit::Signal);
                exit = status.exit_status().map(Exit::Code).or(signal).unwrap_or(exit);
            }
        };
        let passed = self.watch(&command, &mut note_end);
        processes::kill_all(note_end);
        // The other folders are about to be thrown away.
        let passed = passed
            .step("watch the command")?
            .or_else(|| self.disk_limit_passed(&[Folder::Staging]));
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
                deputy.answer(calls.as_fd(), &self.place.outside);
            }
            let now = Instant::now();
            if now >= next_check {
                processes::reap(&mut note_end);
                let passed = self
                    .process_limit_passed()?
                    .or_else(|| self.disk_limit_passed(&Folder::WRITABLE));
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

    fn disk_limit_passed(&self, folders: &[Folder]) -> Option<Limit> {
        let sizes = folders.iter().map(|folder| tree::size(self.folder.as_fd(), folder.name()));
        let bytes = self.limits.disk_bytes();
        (sizes.fold(0, u64::saturating_add) > bytes).then_some(Limit::Disk(bytes))
    }
}
