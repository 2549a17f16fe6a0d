//! The processes under this one: adopting, measuring and killing them.

use std::{collections::BTreeMap, fs, io, iter};

use rustix::{
    io::Errno,
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus, getpid, getrlimit, kill_process,
        kill_process_group, set_child_subreaper, setrlimit, wait, waitpid,
    },
    thread::UnshareFlags,
};

use crate::{
    error::{Fault, Step},
    sys,
};

/// Makes a process whose parent ends a child of this one, so that none can slip away.
pub(super) fn adopt_orphans() -> Result<(), Fault> {
    set_child_subreaper(Some(getpid())).step("adopt orphans")
}

pub(super) fn lower_limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

/// Does something that changes a process for good, in a copy of this one.
pub(super) fn in_child(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let code_of = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
    let child = sys::fork(UnshareFlags::empty(), || work().map_or_else(code_of, |()| 0))?;
    match waitpid(Some(child), WaitOptions::empty())?.and_then(|(_, end)| end.exit_status()) {
        Some(0) => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EIO))),
    }
}

/// Collects the children that have ended, and returns whether any is left.
pub(super) fn reap(mut ended: impl FnMut(Pid, WaitStatus)) -> bool {
    // Without this, a child that was made to end with no signal would be overlooked.
    let every_kind = WaitOptions::from_bits_retain(libc::__WALL.unsigned_abs());
    loop {
        match wait(WaitOptions::NOHANG | every_kind) {
            Ok(Some((pid, status))) => ended(pid, status),
            Err(Errno::CHILD) => return false,
            Ok(None) | Err(_) => return true,
        }
    }
}

/// Returns once no process is left under this one.
pub(super) fn kill_all(mut ended: impl FnMut(Pid, WaitStatus)) {
    let own = getpid();
    // Signalling a process that has just ended fails, which is as good as success.
    while reap(&mut ended) {
        if own.is_init() {
            // For the first process of a pid namespace, "group 1" means all the others in it.
            let _ = kill_process_group(own, Signal::KILL);
        } else {
            // A child's number cannot pass to a stranger before it is collected here. Its own
            // children become ours, and go in the next round.
            for child in all().unwrap_or_default().iter().filter(|found| found.parent == own) {
                let _ = kill_process(child.pid, Signal::KILL);
                if child.group != own && !child.group.is_init() {
                    let _ = kill_process_group(child.group, Signal::KILL);
                }
            }
        }
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
}

pub(super) struct Process {
    pid: Pid,
    parent: Pid,
    group: Pid,
    pub threads: u64,
    pub resident_bytes: u64,
}

impl Process {
    fn read(pid: Pid) -> Option<Process> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name comes in brackets, and may hold any bytes.
        let rest = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let process = |index| Pid::from_raw(number(index)?.try_into().ok()?);
        Some(Process {
            pid,
            parent: process(1)?,
            group: process(2)?,
            threads: number(17)?,
            resident_bytes: number(21)? * rustix::param::page_size() as u64,
        })
    }

    /// Its share of the memory that no file backs. This is slower to learn than `resident_bytes`,
    /// which counts a shared page for each process that has it.
    pub(super) fn proportional_bytes(&self) -> u64 {
        let Ok(summary) = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)) else {
            return Process::read(self.pid).map_or(0, |still| still.resident_bytes);
        };
        let kibibytes = summary.lines().filter_map(|line| {
            let size = line.strip_prefix("Pss_Anon:").or(line.strip_prefix("Pss_Shmem:"))?;
            size.trim_end_matches("kB").trim().parse::<u64>().ok()
        });
        kibibytes.sum::<u64>() << 10
    }
}

pub(super) fn pid_of(entry: &fs::DirEntry) -> Option<Pid> {
    Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
}

fn all() -> io::Result<Vec<Process>> {
    let entries = fs::read_dir("/proc")?.flatten();
    Ok(entries.filter_map(|entry| Process::read(pid_of(&entry)?)).collect())
}

/// Whether a process or thread is under this one.
pub(super) fn is_descendant(pid: Pid) -> bool {
    let own = getpid();
    iter::successors(Process::read(pid), |process| Process::read(process.parent))
        .any(|process| process.parent == own)
}

pub(super) fn descendants() -> io::Result<Vec<Process>> {
    let mut by_parent = BTreeMap::<_, Vec<_>>::new();
    for process in all()? {
        by_parent.entry(process.parent.as_raw_nonzero()).or_default().push(process);
    }
    let (mut found, mut pending) = (Vec::new(), vec![getpid()]);
    while let Some(parent) = pending.pop() {
        let children = by_parent.remove(&parent.as_raw_nonzero()).unwrap_or_default();
        pending.extend(children.iter().map(|child| child.pid));
        found.extend(children);
    }
    Ok(found)
}
