//! Finding what must be covered in a folder that is shown, and noticing when that may have changed.

use std::{
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Leaves room for one more name within the kernel's limit on a path.
const MAX_FOLDER_PATH: usize = 3800;
/// File times may come from a clock that ticks this seldom.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    Dotenv,
    Repository,
    /// A socket or a pipe, which a read-only mount leaves usable, or a folder that might hide one.
    Unsafe,
}

pub(super) fn walk(root: &Path, skip: &[PathBuf], stamps: &mut Stamps) -> Vec<(PathBuf, Finding)> {
    let mut findings = Vec::new();
    let mut pending = Vec::from_iter(root.is_dir().then(|| root.to_owned()));
    while let Some(folder) = pending.pop() {
        stamps.watch_entries(&folder);
        let listed = list(&folder, |entry, kind| {
            let name = entry.file_name();
            if name.as_bytes().starts_with(b".env") {
                findings.push((entry.path(), Finding::Dotenv));
            } else if name == ".git" {
                findings.push((entry.path(), Finding::Repository));
            }
            if kind.is_socket() || kind.is_fifo() {
                findings.push((entry.path(), Finding::Unsafe));
            } else if kind.is_dir() {
                pending.extend(Some(entry.path()).filter(|path| !skip.contains(path)));
            }
        });
        if listed.is_err() {
            findings.push((folder, Finding::Unsafe));
        }
    }
    findings
}

pub(super) fn list(
    folder: &Path,
    mut visit: impl FnMut(&fs::DirEntry, fs::FileType),
) -> io::Result<()> {
    if folder.as_os_str().len() > MAX_FOLDER_PATH {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        visit(&entry, entry.file_type()?);
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Stamps(Vec<(PathBuf, Stamp)>);

enum Stamp {
    /// Which file a path leads to, if any.
    Identity(Option<(u64, u64)>),
    /// When a folder's entries last changed.
    Entries(Option<Duration>),
    /// The folder changed so lately that it could change again with no new time.
    Unsure,
}

impl Stamps {
    pub(super) fn watch_identity(&mut self, path: &Path) {
        self.0.push((path.to_owned(), Stamp::Identity(identity(path))));
    }

    fn watch_entries(&mut self, folder: &Path) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let stamp = match change_time(folder) {
            Some(time) if time.abs_diff(now) < CLOCK_TICK => Stamp::Unsure,
            time => Stamp::Entries(time),
        };
        self.0.push((folder.to_owned(), stamp));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn hold(&self) -> bool {
        self.0.iter().all(|(path, stamp)| match stamp {
            Stamp::Identity(then) => identity(path) == *then,
            Stamp::Entries(then) => change_time(path) == *then,
            Stamp::Unsure => false,
        })
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}

fn change_time(path: &Path) -> Option<Duration> {
    let found = fs::metadata(path).ok()?;
    Some(Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?))
}
