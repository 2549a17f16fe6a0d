//! Making a used cell as good as new, which costs a tenth of making another.
//!
//! Once its processes are dead, all that a command can have left is listed here. Files are removed.
//! If anything else differs from how it was made, the cell is not used again.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, IFlags, flistxattr, ioctl_getflags, statat};

use super::template::locate;
use crate::{
    Folder,
    tree::{self, open_folder},
};

/// Settings of the warden that a command may be able to write, and that the next would inherit.
const INHERITED: [&str; 2] = ["/proc/self/oom_score_adj", "/proc/self/autogroup"];
/// What a command without privileges can leave in its IPC and network namespaces: System V objects,
/// and the connections that linger after any packet.
const IN_NAMESPACES: [&str; 4] =
    ["/proc/sysvipc/msg", "/proc/sysvipc/sem", "/proc/sysvipc/shm", "/proc/self/net/dev"];
/// A socket can outlive its process by being sent to itself. The lines after the first count the
/// sockets of the whole machine.
const SOCKETS: (&str, usize) = ("/proc/self/net/sockstat", "sockets: used 0\n".len());
/// The commands own these, and so can change their modes.
const TERMINALS: [&str; 2] = ["/dev/pts", "/dev/pts/ptmx"];
const MAX_GAUGE_BYTES: usize = 4096;

/// A cell as it was made.
pub(super) struct Pristine {
    inputs: Node,
    /// The folders that a command can write to.
    writable: Vec<Node>,
    terminals: Vec<Node>,
    gauges: Vec<Gauge>,
}

impl Pristine {
    /// `root` holds the cell's folders. At `full` it also has folders `in_memory`.
    pub(super) fn note(root: BorrowedFd<'_>, in_memory: Option<&[PathBuf]>) -> io::Result<Self> {
        let own = |folder: Folder| folder.under(Path::new(""));
        let folder = |path: PathBuf| Node::note(root, open_folder(root, &path)?, path);
        let others = in_memory.into_iter().flatten().cloned();
        let writable = Folder::WRITABLE.map(own).into_iter().chain(others);
        let mut pristine = Self {
            inputs: folder(own(Folder::Inputs))?,
            writable: writable.map(folder).collect::<Result<_, _>>()?,
            terminals: Vec::new(),
            gauges: Vec::new(),
        };
        let mut gauges = Vec::from(INHERITED.map(|path| (path, MAX_GAUGE_BYTES)));
        if in_memory.is_some() {
            gauges.extend(IN_NAMESPACES.map(|path| (path, MAX_GAUGE_BYTES)));
            gauges.push(SOCKETS);
            for path in TERMINALS {
                pristine.terminals.push(Node::note(root, locate(path.as_ref())?, path.into())?);
            }
        }
        for (path, length) in gauges {
            match Gauge::note(path, length) {
                // A kernel without the file lacks the feature too.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                gauge => pristine.gauges.push(gauge?),
            }
        }
        Ok(pristine)
    }

    /// Returns whether the cell is again as it was made, but for `kept_inputs`.
    pub(super) fn restore(
        &self,
        root: BorrowedFd<'_>,
        kept_inputs: &[OsString],
    ) -> io::Result<bool> {
        let mut nodes = self.writable.iter().chain([&self.inputs]).chain(&self.terminals);
        if !(nodes.all(|node| node.is_unchanged(root))
            && self.gauges.iter().all(Gauge::is_unchanged))
        {
            return Ok(false);
        }
        tree::empty_except(self.inputs.file.as_fd(), kept_inputs)?;
        for folder in &self.writable {
            tree::empty_except(folder.file.as_fd(), &[])?;
        }
        Ok(true)
    }
}

struct Node {
    /// From the cell's root.
    path: PathBuf,
    file: OwnedFd,
    traits: Traits,
}

/// All that a process can set on a folder and that would affect its next user.
#[derive(PartialEq)]
struct Traits {
    /// Of what is at its path. At `none` a command can move a folder away, to keep what is in it.
    inode: u64,
    mode: u32,
    group: u32,
    has_grown: bool,
    /// Access lists are among them.
    attribute_bytes: Option<usize>,
    flags: Option<IFlags>,
}

impl Node {
    fn note(root: BorrowedFd<'_>, file: OwnedFd, path: PathBuf) -> io::Result<Self> {
        Ok(Self { traits: Traits::of(root, &path, file.as_fd())?, file, path })
    }

    fn is_unchanged(&self, root: BorrowedFd<'_>) -> bool {
        Traits::of(root, &self.path, self.file.as_fd()).is_ok_and(|traits| traits == self.traits)
    }
}

impl Traits {
    fn of(root: BorrowedFd<'_>, path: &Path, file: BorrowedFd<'_>) -> io::Result<Self> {
        let found = statat(root, path, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Self {
            inode: found.st_ino,
            mode: found.st_mode,
            group: found.st_gid,
            has_grown: found.st_size > 4096,
            attribute_bytes: flistxattr(file, &mut [0u8; 0]).ok(),
            flags: ioctl_getflags(file).ok(),
        })
    }
}

/// The start of a file in which the kernel reports something.
struct Gauge {
    file: File,
    length: usize,
    reading: Vec<u8>,
}

impl Gauge {
    fn note(path: &str, length: usize) -> io::Result<Self> {
        let mut gauge = Self { file: File::open(path)?, length, reading: Vec::new() };
        gauge.reading = gauge.read()?;
        Ok(gauge)
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = [0; MAX_GAUGE_BYTES];
        let length = self.file.read_at(&mut bytes[..self.length], 0)?;
        Ok(bytes[..length].to_vec())
    }

    fn is_unchanged(&self) -> bool {
        self.read().is_ok_and(|reading| reading == self.reading)
    }
}
