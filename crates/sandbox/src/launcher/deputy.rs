//! At `reduced`, the warden makes some calls in a command's place, because Landlock cannot judge them:
//! it limits TCP by port and not by address, and does not see a change of mode, owner or time.
//!
//! No call is ever let through after a check, since the caller could change its arguments in between.

use std::{
    ffi::{CStr, OsStr},
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use libc::c_long;
use rustix::{
    fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid},
    io::Errno,
};
use socket2::{Domain, Socket, Type};

use crate::sys;

// Newer than the `libc` crate's tables, and the same on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

/// Those that [`perform`] does not know are answered "not supported", which copying tools expect.
pub(super) fn calls() -> Vec<c_long> {
    use libc::*;
    let mut calls = vec![SYS_socket, SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2];
    calls.extend([SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_FILE_SETATTR]);
    calls.extend([SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_SETXATTRAT]);
    calls.extend([SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_REMOVEXATTRAT]);
    #[cfg(target_arch = "x86_64")]
    calls.extend([SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat]);
    calls
}

/// Answers the call that is waiting. Files can be changed only under `writable`.
pub(super) fn answer(calls: BorrowedFd<'_>, writable: &[PathBuf]) {
    // Receiving and answering fail only if the caller has been interrupted or killed.
    let Ok(call) = sys::receive_call(calls) else { return };
    let caller = Caller { process: Path::new("/proc").join(call.pid.to_string()), writable };
    let outcome = match c_long::from(call.data.nr) {
        libc::SYS_socket => match give_socket(calls, call.id, call.data.args) {
            Ok(()) => return,
            failed => failed,
        },
        number => perform(&caller, number, call.data.args),
    };
    let error = outcome.err().map(|error| Errno::from_io_error(&error).unwrap_or(Errno::PERM));
    let _ = sys::answer_call(calls, call.id, error);
}

/// A TCP socket tied to loopback, which only a privileged process can untie.
fn give_socket(calls: BorrowedFd<'_>, id: u64, [family, kind, ..]: [u64; 6]) -> io::Result<()> {
    let socket = Socket::new(Domain::from(int(family)), Type::STREAM, None)?;
    socket.bind_device(Some(b"lo"))?;
    socket.set_nonblocking(int(kind) & libc::SOCK_NONBLOCK != 0)?;
    let closes = int(kind) & libc::SOCK_CLOEXEC != 0;
    let flags = if closes { OFlags::CLOEXEC } else { OFlags::empty() };
    sys::answer_call_with(calls, id, socket.as_fd(), flags)
}

fn perform(caller: &Caller<'_>, number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> io::Result<()> {
    match number {
        libc::SYS_fchmod => set_mode(caller.open_descriptor(int(a))?, b),
        libc::SYS_fchmodat => set_mode(caller.open(int(a), b, 0)?, c),
        SYS_FCHMODAT2 => set_mode(caller.open(int(a), b, int(d))?, c),
        libc::SYS_fchown => set_owner(caller.open_descriptor(int(a))?, b, c),
        libc::SYS_fchownat => set_owner(caller.open(int(a), b, int(e))?, c, d),
        libc::SYS_utimensat if b == 0 => {
            set_times(caller.open_descriptor(int(a))?, caller.times(c)?)
        }
        libc::SYS_utimensat => set_times(caller.open(int(a), b, int(d))?, caller.times(c)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => set_mode(caller.open(libc::AT_FDCWD, a, 0)?, b),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => set_owner(caller.open(libc::AT_FDCWD, a, 0)?, b, c),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => {
            set_owner(caller.open(libc::AT_FDCWD, a, libc::AT_SYMLINK_NOFOLLOW)?, b, c)
        }
        _ => Err(Errno::NOTSUP.into()),
    }
}

fn set_mode(file: OwnedFd, mode: u64) -> io::Result<()> {
    Ok(rustix::fs::chmod(link_to(&file), Mode::from_bits_truncate(int(mode).cast_unsigned()))?)
}

fn set_owner(file: OwnedFd, user: u64, group: u64) -> io::Result<()> {
    let changed = |id| Some(int(id)).filter(|&id| id != -1).map(i32::cast_unsigned);
    let (user, group) = (changed(user).map(Uid::from_raw), changed(group).map(Gid::from_raw));
    Ok(rustix::fs::chownat(file, c"", user, group, AtFlags::EMPTY_PATH)?)
}

fn set_times(file: OwnedFd, times: Timestamps) -> io::Result<()> {
    Ok(rustix::fs::utimensat(file, c"", &times, AtFlags::EMPTY_PATH)?)
}

fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

#[expect(clippy::cast_possible_truncation, reason = "the kernel reads an `int` argument so")]
fn int(argument: u64) -> i32 {
    argument as i32
}

struct Caller<'a> {
    /// Its folder in `/proc`.
    process: PathBuf,
    writable: &'a [PathBuf],
}

impl Caller<'_> {
    fn descriptor(&self, number: i32) -> PathBuf {
        match number {
            libc::AT_FDCWD => self.process.join("cwd"),
            _ => self.process.join(format!("fd/{number}")),
        }
    }

    fn open_descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        self.open_writable(&self.descriptor(number), OFlags::empty())
    }

    fn open(&self, folder: i32, path_address: u64, flags: i32) -> io::Result<OwnedFd> {
        let mut bytes = [0; 4096];
        let length = self.memory()?.read_at(&mut bytes, path_address)?;
        let path = CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        if path.is_empty() {
            let is_meant = flags & libc::AT_EMPTY_PATH != 0;
            return if is_meant { self.open_descriptor(folder) } else { Err(Errno::NOENT.into()) };
        }
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        let path = match path.strip_prefix("/proc/self") {
            Ok(own) => self.process.join(own),
            Err(_) => self.descriptor(folder).join(path),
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

    fn times(&self, address: u64) -> io::Result<Timestamps> {
        let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
        if address != 0 {
            self.memory()?.read_exact_at(words.as_flattened_mut(), address)?;
        }
        let time = |at: usize| Timespec {
            tv_sec: i64::from_ne_bytes(words[at]),
            tv_nsec: i64::from_ne_bytes(words[at + 1]),
        };
        Ok(Timestamps { last_access: time(0), last_modification: time(2) })
    }

    fn memory(&self) -> io::Result<File> {
        File::open(self.process.join("mem"))
    }
}
