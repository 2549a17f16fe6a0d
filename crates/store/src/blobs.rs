//! The contract of a content-addressed store.

use std::{
    fs::File,
    io::{self, Read, Write},
    ops::Range,
    path::Path,
};

use sekisho_protocol::Digest;

use crate::folder::copy_hashed;

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("the stored file {place} is missing or damaged")]
    Damaged { place: String },
    #[error("cannot {action} {place}: {cause}")]
    Io { action: &'static str, place: String, cause: io::Error },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredBlob {
    pub digest: Digest,
    pub size: u64,
}

impl StoredBlob {
    /// What the file would be stored as.
    pub fn of_file(path: &Path) -> Result<Self, BlobError> {
        copy_hashed(&mut open(path)?, &mut io::sink()).map_err(failed_to("read", path))
    }
}

pub trait Blobs: Send + Sync {
    /// The blob is on disk when this returns. Storing it again mends a damaged copy.
    fn put(&self, content: &mut dyn Read) -> Result<StoredBlob, BlobError>;

    /// Like [`Self::put`] for each, but they may share a sync. Only one is open at a time.
    fn put_files(&self, paths: &[&Path]) -> Result<Vec<StoredBlob>, BlobError> {
        paths.iter().map(|path| self.put(&mut open(path)?)).collect()
    }

    /// Makes the checked blob appear at `path` without copying it, if this store can. Whoever could
    /// write to that file would damage the blob.
    fn share(&self, _digest: Digest, _path: &Path) -> Result<bool, BlobError> {
        Ok(false)
    }

    /// Checks the content against its hash on the way. After an error, `to` holds nothing of use.
    fn copy(&self, digest: Digest, to: &mut dyn Write) -> Result<(), BlobError>;

    /// A part that is not empty and lies within the blob. No part can be checked against the hash.
    fn read(&self, digest: Digest, part: Range<u64>) -> Result<Vec<u8>, BlobError>;

    fn list(&self) -> Result<Vec<StoredBlob>, BlobError>;

    fn remove(&self, digest: Digest) -> Result<(), BlobError>;

    /// Removes what a crash left half stored. Nothing may be being stored meanwhile.
    fn remove_partial(&self) -> Result<(), BlobError> {
        Ok(())
    }
}

pub(crate) fn open(path: &Path) -> Result<File, BlobError> {
    File::open(path).map_err(failed_to("read", path))
}

pub(crate) fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> BlobError {
    move |cause| BlobError::Io { action, place: path.display().to_string(), cause }
}
