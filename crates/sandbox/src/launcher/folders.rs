//! Making a cell's folders, or taking over those of an earlier cell.

use std::{
    fs::{self, DirBuilder},
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::DirBuilderExt,
    },
    path::Path,
};

use rustix::fs::{CWD, IFlags, Mode, flistxattr, fstat, ioctl_getflags, mkdirat};

use crate::{
    Folder, remove_tree,
    tree::{self, open_folder},
};

/// `vacated` must have been through [`empty`].
pub(super) fn prepare(path: &Path, vacated: Option<&Path>) -> io::Result<()> {
    match vacated {
        Some(vacated) => fs::rename(vacated, path)?,
        None => DirBuilder::new().mode(0o700).create(path)?,
    }
    let root = open_folder(CWD, path)?;
    let untouched = traits(root.as_fd())?;
    for folder in Folder::ALL {
        let found =
            open_folder(root.as_fd(), folder.name()).and_then(|found| traits(found.as_fd()));
        if found.ok().as_ref() != Some(&untouched) {
            remove_tree(folder.under(path))?;
            mkdirat(&root, folder.name(), Mode::RWXU)?;
        }
    }
    Ok(())
}

/// All that a process can set on a folder and that would affect its next user: the mode, the size
/// it grew to, extended attributes (access lists among them) and flags.
fn traits(folder: BorrowedFd<'_>) -> io::Result<(u32, bool, usize, Option<IFlags>)> {
    let found = fstat(folder)?;
    let attributes = flistxattr(folder, &mut [0u8; 0]).unwrap_or(0);
    Ok((found.st_mode, found.st_size > 4096, attributes, ioctl_getflags(folder).ok()))
}

pub(super) fn empty(root: BorrowedFd<'_>) -> io::Result<()> {
    Folder::ALL.iter().try_for_each(|folder| tree::empty(root, folder.name()))
}

/// Fails unless this process can write a file in staging.
pub(super) fn probe(root: &Path) -> io::Result<()> {
    let file = Folder::Staging.under(root).join("probe");
    fs::File::create_new(&file)?;
    fs::remove_file(file)
}
