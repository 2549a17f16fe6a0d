//! Copies of the folders that jobs would write to. Each is made just before its first writer runs.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, error::Context};

const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 2 << 30;

pub(crate) struct Copies {
    /// The copy of `/a/b` is `<root>/a/b`.
    root: PathBuf,
    originals: Mutex<Vec<PathBuf>>,
}

impl Copies {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, originals: Mutex::default() }
    }

    /// Where a file of the user's is for the jobs of this run.
    pub(crate) fn place_of(&self, path: PathBuf) -> PathBuf {
        let originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if !self.hold(&real) && is_within(&real, &originals) { self.copy_of(&real) } else { path }
    }

    pub(crate) fn hold(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// What no job may read is left out: `hidden`, `.env*`, and a home folder that is the `folder`.
    pub(crate) fn make(&self, folder: &Path, hidden: &[PathBuf]) -> Result<(), Error> {
        let mut originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        // If it is missing, the sandbox says so.
        let Ok(folder) = folder.canonicalize() else { return Ok(()) };
        if self.hold(&folder) || is_within(&folder, &originals) {
            return Ok(());
        }
        let real = |path: &PathBuf| path.canonicalize().ok();
        let mut left_out: Vec<_> = hidden.iter().filter_map(real).collect();
        left_out.extend(originals.iter().chain([&self.root]).cloned());
        let home = std::env::home_dir().as_ref().and_then(real);
        let depth = if home.is_some_and(|home| home.starts_with(&folder)) { 0 } else { usize::MAX };
        let is_wanted = |entry: &DirEntry| {
            let is_secret = entry.file_name().as_encoded_bytes().starts_with(b".env");
            entry.depth() == 0 || !(is_secret || left_out.iter().any(|path| path == entry.path()))
        };
        let entries = WalkDir::new(&folder).max_depth(depth).into_iter().filter_entry(is_wanted);
        let entries = entries.take(MAX_FILES + 1).collect::<Result<Vec<_>, _>>();
        let entries = entries.on("read", &folder)?;
        let sizes = entries.iter().filter_map(|entry| Some(entry.metadata().ok()?.len()));
        if entries.len() > MAX_FILES || sizes.sum::<u64>() > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "a test writes to a copy of {}, which has more than {MAX_FILES} files or 2 GiB: \
                 mock the job that has `workspace: write`",
                folder.display()
            )));
        }
        for entry in entries {
            self.copy(&entry).on("copy", entry.path())?;
        }
        originals.push(folder);
        Ok(())
    }

    fn copy(&self, entry: &DirEntry) -> std::io::Result<()> {
        let (from, to) = (entry.path(), self.copy_of(entry.path()));
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(to),
            kind if kind.is_symlink() => symlink(fs::read_link(from)?, to),
            kind if kind.is_file() => fs::copy(from, to).map(drop),
            _ => Ok(()),
        }
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.root.components().chain(path.components().skip(1)).collect()
    }
}

fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
