//! The contract of a content-addressed store.

use std::io::{self, Read, Write};

use sekisho_protocol::Digest;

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

pub trait Blobs: Send + Sync {
    /// The blob is on disk when this returns. Storing it again mends a damaged copy.
    fn put(&self, content: &mut dyn Read) -> Result<StoredBlob, BlobError>;

    /// Checks the content against its hash on the way. After an error, `to` holds nothing of use.
    fn copy(&self, digest: Digest, to: &mut dyn Write) -> Result<(), BlobError>;

    fn list(&self) -> Result<Vec<StoredBlob>, BlobError>;

    fn remove(&self, digest: Digest) -> Result<(), BlobError>;
}
