//! Removing and renaming, in a writable folder that has mounts in it.
//!
//! The kernel keeps a mount point in place only against callers in whose own mount namespace it is
//! one. A command could nest a namespace, drop every mount there, and move `.git` away through a
//! handle that it kept. So for a nested caller the warden makes the call, from the cell's namespace.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use libc::{AT_FDCWD, c_long};
use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags, ResolveFlags, StatxAttributes, StatxFlags},
    io::Errno,
};

use super::{Caller, int};
use crate::sys::Answer;

pub(super) fn calls() -> Vec<c_long> {
    let mut calls = vec![libc::SYS_unlinkat, libc::SYS_renameat, libc::SYS_renameat2];
    #[cfg(target_arch = "x86_64")]
    calls.extend([libc::SYS_unlink, libc::SYS_rmdir, libc::SYS_rename]);
    calls
}

pub(super) fn perform(
    caller: &Caller,
    number: c_long,
    [a, b, c, d, e, _]: [u64; 6],
) -> io::Result<Answer> {
    // A thread that waits in a call cannot change its namespace.
    if fs::read_link(caller.process.join("ns/mnt"))? == fs::read_link("/proc/self/ns/mnt")? {
        return Ok(Answer::Proceed);
    }
    let at = |folder, address| Name::find(caller, folder, address);
    match number {
        libc::SYS_unlinkat => at(int(a), b)?.remove(int(c)),
        libc::SYS_renameat => at(int(a), b)?.rename(at(int(c), d)?, 0),
        libc::SYS_renameat2 => at(int(a), b)?.rename(at(int(c), d)?, int(e)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => at(AT_FDCWD, a)?.remove(0),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rmdir => at(AT_FDCWD, a)?.remove(libc::AT_REMOVEDIR),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => at(AT_FDCWD, a)?.rename(at(AT_FDCWD, b)?, 0),
        _ => Err(Errno::NOSYS),
    }?;
    Ok(Answer::Done)
}

/// An entry of a folder, which is open through the caller's own mounts: one that is read-only for
/// the caller stays so.
struct Name {
    folder: OwnedFd,
    name: OsString,
}

impl Name {
    fn find(caller: &Caller, start: i32, address: u64) -> io::Result<Name> {
        let path = caller.path(address)?;
        let (folder, name) = split(&path);
        let open = |from: &Path, folder: &Path, scope| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let from = rustix::fs::open(from, flags, Mode::empty())?;
            rustix::fs::openat2(from, folder, flags, Mode::empty(), scope)
        };
        let from_root =
            |folder: &Path| open(&caller.process.join("root"), folder, ResolveFlags::IN_ROOT);
        let start = caller.descriptor(start);
        let folder = match folder.is_absolute() {
            true => from_root(folder)?,
            false => match open(&start, folder, ResolveFlags::BENEATH) {
                // It goes up, or through an absolute link.
                Err(Errno::XDEV) => from_root(&fs::read_link(start)?.join(folder))?,
                folder => folder?,
            },
        };
        // The nested namespace may have mount points of its own to keep.
        let found =
            rustix::fs::statx(&folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
        if found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
            return Err(Errno::BUSY.into());
        }
        Ok(Name { folder, name: name.to_owned() })
    }

    fn remove(self, flags: i32) -> Result<(), Errno> {
        rustix::fs::unlinkat(
            self.folder,
            self.name,
            AtFlags::from_bits_retain(flags.cast_unsigned()),
        )
    }

    fn rename(self, to: Name, flags: i32) -> Result<(), Errno> {
        let flags = RenameFlags::from_bits_retain(flags.cast_unsigned());
        rustix::fs::renameat_with(self.folder, self.name, to.folder, to.name, flags)
    }
}

/// Unlike `Path::parent`, this keeps a final `.` or `/` in the name, where it has a meaning.
fn split(path: &Path) -> (&Path, &OsStr) {
    let bytes = path.as_os_str().as_bytes();
    match bytes.windows(2).rposition(|pair| pair[0] == b'/' && pair[1] != b'/') {
        Some(slash) => {
            (OsStr::from_bytes(&bytes[..=slash]).as_ref(), OsStr::from_bytes(&bytes[slash + 1..]))
        }
        None => (Path::new("."), path.as_os_str()),
    }
}
