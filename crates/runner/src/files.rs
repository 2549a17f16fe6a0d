//! Moves files between the disk and the store.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use sekisho_protocol::FileRef;
use sekisho_store::Blobs;

use crate::{Error, error::Context};

pub(crate) fn store_file(
    mut file: File,
    name: String,
    blobs: &dyn Blobs,
) -> Result<FileRef, Error> {
    let executable =
        file.metadata().on("inspect", Path::new(&name))?.permissions().mode() & 0o100 != 0;
    let blob = blobs.put(&mut file)?;
    Ok(FileRef { name, sha256: blob.digest, size: blob.size, executable })
}

/// Makes a new file at `path`, and the folders above it.
pub(crate) fn restore_file(file: &FileRef, path: &Path, blobs: &dyn Blobs) -> Result<File, Error> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).on("create", folder)?;
    }
    let mode = if file.executable { 0o777 } else { 0o666 };
    let mut copy =
        File::options().write(true).create_new(true).mode(mode).open(path).on("create", path)?;
    blobs.copy(file.sha256, &mut copy)?;
    Ok(copy)
}

pub(crate) fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    removal
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
