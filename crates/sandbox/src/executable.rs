//! This process's own program, which an upgrade may replace while it runs.

use std::{
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// Leads to the running program even when no other path does any more.
pub(crate) const RUNNING: &str = "/proc/self/exe";

pub(crate) struct Executable {
    pub installed: PathBuf,
    /// Made only once the installed one has been replaced or removed.
    copy: OnceLock<PathBuf>,
}

impl Executable {
    pub(crate) fn find() -> io::Result<Self> {
        Ok(Self { installed: env::current_exe()?, copy: OnceLock::new() })
    }

    /// Where cells find it.
    pub(crate) fn path(&self) -> &Path {
        self.copy.get().unwrap_or(&self.installed)
    }

    pub(crate) fn needs_copy(&self) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        self.copy.get().is_none() && identity(&self.installed) != identity(RUNNING.as_ref())
    }

    /// Only one caller at a time.
    pub(crate) fn copy_to(&self, folder: &Path) -> io::Result<()> {
        let copy = folder.join("sekisho");
        fs::copy(RUNNING, &copy)?;
        self.copy.get_or_init(|| copy);
        Ok(())
    }
}
