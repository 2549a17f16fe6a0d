//! What a cell is asked to be.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Namespaces and seccomp.
    Full,
    /// Landlock and seccomp, for machines that forbid user namespaces.
    Reduced,
    /// Private folders, a clean environment, limits and no process left over, but no confinement.
    None,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Level::Full => "full",
            Level::Reduced => "reduced",
            Level::None => "none",
        })
    }
}

/// What a cell may reach besides its own folders, the system's programs and public settings, and
/// the toolchains on `PATH`. Paths are the same inside as outside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Readable, less `.env*` at any depth. The home folder, or one above it, appears empty.
    pub workdir: Option<PathBuf>,
    /// Every `.git` in it stays read-only.
    pub workdir_writable: bool,
    pub read: Vec<PathBuf>,
    /// Neither readable nor writable, even under `workdir` or `read`. A `workdir` that is itself
    /// at or under one of these stays readable. One that does not exist can be made from inside.
    pub hidden: Vec<PathBuf>,
    /// Stay read-only and in place under a writable `workdir`.
    pub protected: Vec<PathBuf>,
    /// Folders that some cell may write to. A link in one cannot lead `workdir` or `read` out of it.
    pub untrusted: Vec<PathBuf>,
    /// Whether a command will start [`Cell::executable`](crate::Cell::executable).
    pub runs_sekisho: bool,
    /// Loopback ports that the cell can connect to, where 0 stands for any free one.
    pub ports: Vec<u16>,
    pub limits: Limits,
}

/// Where unset, a generous default applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Threads count too.
    pub processes: Option<u64>,
    pub memory_bytes: Option<u64>,
    /// In all of its own folders.
    pub disk_bytes: Option<u64>,
}

impl Limits {
    pub(crate) fn processes(&self) -> u64 {
        self.processes.unwrap_or(4096)
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.memory_bytes.unwrap_or_else(|| {
            let machine = rustix::system::sysinfo();
            machine.totalram * u64::from(machine.mem_unit) / 5 * 4
        })
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.disk_bytes.unwrap_or(32 << 30)
    }
}

/// A limit that was passed, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Processes(u64),
    Memory(u64),
    Disk(u64),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::Processes(count) => write!(f, "{count} processes and threads"),
            Limit::Memory(bytes) => write!(f, "{} of memory", size(*bytes)),
            Limit::Disk(bytes) => write!(f, "{} on disk", size(*bytes)),
        }
    }
}

/// In the largest unit that it is a whole number of, which is most likely how it was written.
fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB")];
    let unit = units.into_iter().find(|&(unit, _)| bytes.is_multiple_of(unit));
    unit.map_or(format!("{bytes} bytes"), |(unit, name)| format!("{}{name}", bytes / unit))
}
