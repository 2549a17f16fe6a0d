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

use serde::{Deserialize, Serialize};

/// Leaves room for one more name within the kernel's limit on a path.
const MAX_FOLDER_PATH: usize = 3800;
/// File times may come from a clock that ticks this seldom.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// `.env*`, or settings of git that hold a credential.
    Secrets,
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
            if name.as_bytes().starts_with(b".env")
                || (name == "config" && kind.is_file() && is_git_credential(&entry.path()))
            {
                findings.push((entry.path(), Finding::Secrets));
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

/// Checkouts in CI leave a token in `.git/config`, as does cloning from a URL with one in it.
fn is_git_credential(config: &Path) -> bool {
    config.ancestors().any(|folder| folder.ends_with(".git"))
        && fs::read(config).is_ok_and(|text| String::from_utf8_lossy(&text).lines().any(has_token))
}

fn has_token(setting: &str) -> bool {
    /// A token can stand in the place of the user's name, and is longer than one.
    const MIN_TOKEN_BYTES: usize = 32;
    let user = || Some(setting.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0);
    setting.trim_start().to_ascii_lowercase().starts_with("extraheader")
        || user().is_some_and(|user| user.contains(':') || user.len() >= MIN_TOKEN_BYTES)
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
    Identity(Option<Identity>),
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

/// Tells a file from one that has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    /// A new file often gets the number of the one that was just removed.
    since: Option<Duration>,
}

impl Identity {
    pub(super) fn of(found: &fs::Metadata) -> Self {
        // Not every file system records a birth, but a folder changes with each of its entries.
        let since = match found.is_dir() {
            true => {
                found.created().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok())
            }
            false => changed(found),
        };
        Self { device: found.dev(), inode: found.ino(), since }
    }
}

fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().as_ref().map(Identity::of)
}

fn change_time(path: &Path) -> Option<Duration> {
    changed(&fs::metadata(path).ok()?)
}

fn changed(found: &fs::Metadata) -> Option<Duration> {
    Some(Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?))
}
