//! What Landlock cannot judge: it limits TCP by port and not by address, and does not see a change
//! of a file's mode, owner or time, or of a process's priority.

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
};

use libc::{AT_FDCWD, c_long};
use rustix::{
    fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid},
    io::Errno,
    process::Pid,
};
use socket2::{Domain, Socket, Type};

use super::{Caller, int};
use crate::{launcher::processes, sys::Answer};

// Newer than the `libc` crate's tables, and the same on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

/// How `setpriority` and `ioprio_set` name one process, and not a group or all of a user's.
const PRIO_PROCESS: i32 = 0;
const IOPRIO_WHO_PROCESS: i32 = 1;

/// Those that [`perform`] does not know are answered "not supported", which copying tools expect.
pub(super) fn calls() -> Vec<c_long> {
    use libc::*;
    let mut calls = vec![SYS_socket, SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2];
    calls.extend([SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_FILE_SETATTR]);
    calls.extend([SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_SETXATTRAT]);
    calls.extend([SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_REMOVEXATTRAT]);
    calls.extend([SYS_setpriority, SYS_ioprio_set, SYS_sched_setaffinity]);
    calls.extend([SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr]);
    #[cfg(target_arch = "x86_64")]
    calls.extend([SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat]);
    calls
}

/// Files can be changed only under `writable`.
pub(super) fn perform(
    caller: &Caller,
    writable: &[PathBuf],
    number: c_long,
    [a, b, c, d, e, _]: [u64; 6],
) -> io::Result<Answer> {
    let files = Files { caller, writable };
    match number {
        libc::SYS_socket => return loopback_socket(int(a), int(b)),
        libc::SYS_setpriority if int(a) == PRIO_PROCESS => return reschedule(int(b)),
        libc::SYS_ioprio_set if int(a) == IOPRIO_WHO_PROCESS => return reschedule(int(b)),
        libc::SYS_sched_setaffinity
        | libc::SYS_sched_setscheduler
        | libc::SYS_sched_setparam
        | libc::SYS_sched_setattr => return reschedule(int(a)),
        libc::SYS_fchmod => set_mode(files.open_descriptor(int(a))?, b),
        libc::SYS_fchmodat => set_mode(files.open(int(a), b, 0)?, c),
        SYS_FCHMODAT2 => set_mode(files.open(int(a), b, int(d))?, c),
        libc::SYS_fchown => set_owner(files.open_descriptor(int(a))?, b, c),
        libc::SYS_fchownat => set_owner(files.open(int(a), b, int(e))?, c, d),
        libc::SYS_utimensat if b == 0 => set_times(files.open_descriptor(int(a))?, caller, c),
        libc::SYS_utimensat => set_times(files.open(int(a), b, int(d))?, caller, c),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => set_mode(files.open(AT_FDCWD, a, 0)?, b),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => set_owner(files.open(AT_FDCWD, a, 0)?, b, c),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => set_owner(files.open(AT_FDCWD, a, libc::AT_SYMLINK_NOFOLLOW)?, b, c),
        _ => Err(Errno::NOTSUP.into()),
    }?;
    Ok(Answer::Done)
}

/// A TCP socket tied to loopback, which only a privileged process can untie.
fn loopback_socket(family: i32, kind: i32) -> io::Result<Answer> {
    let socket = Socket::new(Domain::from(family), Type::STREAM, None)?;
    socket.bind_device(Some(b"lo"))?;
    socket.set_nonblocking(kind & libc::SOCK_NONBLOCK != 0)?;
    let flags = if kind & libc::SOCK_CLOEXEC != 0 { OFlags::CLOEXEC } else { OFlags::empty() };
    Ok(Answer::Descriptor(socket.into(), flags))
}

/// Only the cell's own processes may be slowed down. The warden would pass that on to later jobs.
fn reschedule(target: i32) -> io::Result<Answer> {
    // 0 is the caller, and the kernel refuses less.
    let is_own = Pid::from_raw(target.max(0)).is_none_or(processes::is_descendant);
    if is_own { Ok(Answer::Proceed) } else { Err(Errno::PERM.into()) }
}

fn set_mode(file: OwnedFd, mode: u64) -> io::Result<()> {
    Ok(rustix::fs::chmod(link_to(&file), Mode::from_bits_truncate(int(mode).cast_unsigned()))?)
}

fn set_owner(file: OwnedFd, user: u64, group: u64) -> io::Result<()> {
    let changed = |id| Some(int(id)).filter(|&id| id != -1).map(i32::cast_unsigned);
    let (user, group) = (changed(user).map(Uid::from_raw), changed(group).map(Gid::from_raw));
    Ok(rustix::fs::chownat(file, c"", user, group, AtFlags::EMPTY_PATH)?)
}

fn set_times(file: OwnedFd, caller: &Caller, address: u64) -> io::Result<()> {
    let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        caller.memory()?.read_exact_at(words.as_flattened_mut(), address)?;
    }
    let [last_access, last_modification] = [0, 2].map(|at| Timespec {
        tv_sec: i64::from_ne_bytes(words[at]),
        tv_nsec: i64::from_ne_bytes(words[at + 1]),
    });
    let times = Timestamps { last_access, last_modification };
    Ok(rustix::fs::utimensat(file, c"", &times, AtFlags::EMPTY_PATH)?)
}

fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

struct Files<'a> {
    caller: &'a Caller,
    writable: &'a [PathBuf],
}

impl Files<'_> {
    fn open_descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        self.open_writable(&self.caller.descriptor(number), OFlags::empty())
    }

    fn open(&self, folder: i32, path_address: u64, flags: i32) -> io::Result<OwnedFd> {
        let path = self.caller.path(path_address)?;
        if path.as_os_str().is_empty() {
            let is_meant = flags & libc::AT_EMPTY_PATH != 0;
            return if is_meant { self.open_descriptor(folder) } else { Err(Errno::NOENT.into()) };
        }
        let path = match path.strip_prefix("/proc/self") {
            Ok(own) => self.caller.process.join(own),
            Err(_) => self.caller.descriptor(folder).join(path),
        };
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        self.open_writable(&path, if follows { OFlags::empty() } else { OFlags::NOFOLLOW })
    }

    /// The place is checked after opening, so no link or rename can redirect the change.
    fn open_writable(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let file = rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let place = fs::read_link(link_to(&file))?;
        let is_writable = self.writable.iter().any(|folder| place.starts_with(folder));
        if is_writable { Ok(file) } else { Err(Errno::PERM.into()) }
    }
}
