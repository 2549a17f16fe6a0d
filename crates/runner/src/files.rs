//! Moves files between the disk and the store.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use sekisho_protocol::FileRef;
use sekisho_store::{Blobs, StoredBlob};

use crate::{Error, error::Context};

/// Below this, a copy costs little, and is checked against its hash each time.
const MIN_SHARED_BYTES: u64 = 1 << 20;

/// Stores the files at these paths, under these names.
pub(crate) fn store_files(
    files: Vec<(PathBuf, String)>,
    blobs: &dyn Blobs,
) -> Result<Vec<FileRef>, Error> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let stored = blobs.put_files(&Vec::from_iter(files.iter().map(|(path, _)| &**path)))?;
    describe_files(files, stored)
}

/// Like [`store_files`], and stores nothing.
pub(crate) fn hash_files(files: Vec<(PathBuf, String)>) -> Result<Vec<FileRef>, Error> {
    let hashed = files.iter().map(|(path, _)| StoredBlob::of_file(path));
    let hashed = hashed.collect::<Result<_, _>>()?;
    describe_files(files, hashed)
}

fn describe_files(
    files: Vec<(PathBuf, String)>,
    stored: Vec<StoredBlob>,
) -> Result<Vec<FileRef>, Error> {
    let describe = |((path, name), blob): ((PathBuf, String), StoredBlob)| {
        let executable =
            fs::metadata(&path).on("inspect", &path)?.permissions().mode() & 0o100 != 0;
        Ok(FileRef { name, sha256: blob.digest, size: blob.size, executable })
    };
    files.into_iter().zip(stored).map(describe).collect()
}

/// Like [`restore_file`], for a place where nothing can change the file.
pub(crate) fn share_file(file: &FileRef, path: &Path, blobs: &dyn Blobs) -> Result<(), Error> {
    // All the links to a file have one mode.
    if file.size >= MIN_SHARED_BYTES && !file.executable {
        make_folder_for(path)?;
        if blobs.share(file.sha256, path)? {
            return Ok(());
        }
    }
    restore_file(file, path, blobs)
}

/// Makes a new file at `path`, and the folders above it.
pub(crate) fn restore_file(file: &FileRef, path: &Path, blobs: &dyn Blobs) -> Result<(), Error> {
    make_folder_for(path)?;
    let mode = if file.executable { 0o777 } else { 0o666 };
    let mut copy =
        File::options().write(true).create_new(true).mode(mode).open(path).on("create", path)?;
    Ok(blobs.copy(file.sha256, &mut copy)?)
}

fn make_folder_for(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), |folder| fs::create_dir_all(folder).on("create", folder))
}

pub(crate) fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    removal
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
