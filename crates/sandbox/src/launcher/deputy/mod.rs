//! Calls that the warden judges, or makes, in a command's place: seccomp hands them over.
//!
//! No call is let through because of what its arguments point to, since the caller could change that
//! after the check. The warden reads them once, and makes the call itself.

mod reduced;
mod removal;

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::{reduced::Rules, seccomp};
use crate::sys::{self, Answer};

/// What the commands of a cell are held to, beyond what they inherit from the warden.
pub(super) enum Deputy {
    Reduced(Rules),
    /// At `full`, where mounts protect something in a writable folder.
    Removals,
}

impl Deputy {
    /// Confines this process for good, and returns the calls that it hands over.
    pub(super) fn enforce(&self) -> io::Result<OwnedFd> {
        match self {
            Deputy::Reduced(rules) => {
                rules.enforce().and_then(|()| seccomp::hand_over(&reduced::calls()))
            }
            Deputy::Removals => seccomp::hand_over(&removal::calls()),
        }
    }

    /// Answers the call that is waiting. `root` holds the cell's folders.
    pub(super) fn answer(&self, calls: BorrowedFd<'_>, root: &Path) {
        // Receiving and answering fail only if the caller has been interrupted or killed.
        let Ok(call) = sys::receive_call(calls) else { return };
        let caller = Caller { process: Path::new("/proc").join(call.pid.to_string()) };
        let (number, arguments) = (call.data.nr.into(), call.data.args);
        let answer = match self {
            Deputy::Reduced(rules) => {
                reduced::perform(&caller, &rules.writable(root), number, arguments)
            }
            Deputy::Removals => removal::perform(&caller, number, arguments),
        };
        if let Err(error) = answer.and_then(|answer| sys::answer_call(calls, call.id, answer)) {
            let error = Errno::from_io_error(&error).unwrap_or(Errno::PERM);
            let _ = sys::answer_call(calls, call.id, Answer::Failed(error));
        }
    }
}

struct Caller {
    /// Its folder in `/proc`.
    process: PathBuf,
}

impl Caller {
    /// A link to what one of its descriptors is open on.
    fn descriptor(&self, number: i32) -> PathBuf {
        match number {
            libc::AT_FDCWD => self.process.join("cwd"),
            _ => self.process.join(format!("fd/{number}")),
        }
    }

    fn memory(&self) -> io::Result<File> {
        File::open(self.process.join("mem"))
    }

    fn path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; 4096];
        let length = self.memory()?.read_at(&mut bytes, address)?;
        let path = CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the kernel reads an `int` argument so")]
fn int(argument: u64) -> i32 {
    argument as i32
}
