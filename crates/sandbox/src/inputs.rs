//! Small files in a cell's inputs.
//!
//! Making and deleting a file can take as long as a trivial command, and the next user of a cell
//! mostly wants the same names. So these are left for it to overwrite, or else to remove.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use crate::remove_tree;

const MAX_KEPT_BYTES: usize = 4096;
const MAX_KEPT_FILES: usize = 32;
const MODE: u32 = 0o600;

pub struct Inputs {
    folder: PathBuf,
    left_over: Vec<OsString>,
    written: Vec<OsString>,
}

impl Inputs {
    pub(crate) fn new(folder: PathBuf, left_over: Vec<OsString>) -> Self {
        Self { folder, left_over, written: Vec::new() }
    }

    /// Writes a file at a relative `path`, in a folder that exists.
    pub fn write(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        let (name, place) = (path.as_os_str(), self.folder.join(path));
        let is_left_over = self.left_over.extract_if(.., |other| other == name).count() > 0;
        if !(is_left_over && overwrite(&place, content).is_ok()) {
            if is_left_over {
                remove_tree(&place)?;
            }
            open(&place, OFlags::CREATE | OFlags::EXCL)?.write_all(content)?;
        }
        let is_at_top = path.file_name() == Some(name);
        if is_at_top && content.len() <= MAX_KEPT_BYTES && self.written.len() < MAX_KEPT_FILES {
            self.written.push(name.to_owned());
        }
        Ok(())
    }

    /// Must come before any command starts.
    pub(crate) fn remove_left_over(&mut self) -> io::Result<()> {
        self.left_over.drain(..).try_for_each(|name| remove_tree(self.folder.join(name)))
    }

    pub(crate) fn take_kept(&mut self) -> Vec<OsString> {
        std::mem::take(&mut self.written)
    }
}

fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = open(path, OFlags::NOFOLLOW | OFlags::NONBLOCK)?;
    let found = file.metadata()?;
    // Without confinement, a command may have changed it or linked to it.
    if found.mode() != libc::S_IFREG | MODE || found.nlink() != 1 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    file.write_all(content)?;
    let length = content.len() as u64;
    if found.len() > length { file.set_len(length) } else { Ok(()) }
}

fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::WRONLY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::from_raw_mode(MODE))?.into())
}
