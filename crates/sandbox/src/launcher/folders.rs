//! A cell's folders, as its warden keeps them.

use std::{
    fs::{self, DirBuilder},
    io,
    os::{fd::BorrowedFd, unix::fs::DirBuilderExt},
    path::Path,
};

use crate::{Folder, tree};

pub(super) fn make(root: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    Folder::ALL.iter().try_for_each(|folder| builder.create(folder.under(root)))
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
