//! What outlives a Runner: the journal and the files. Nothing here knows what a message means.

mod background;
mod blobs;
#[cfg(test)]
mod contract_tests;
mod durable;
mod folder;
mod journal;
mod postgres;
mod s3;
mod sqlite;

pub use blobs::{BlobError, Blobs, StoredBlob};
pub use durable::make_durable;
pub use folder::FolderBlobs;
pub use journal::{Append, Journal, JournalError, NewRun, Owner, RunFilter};
pub use postgres::{
    Cluster, Dispatch, Exchange, Lease, LockId, LogPiece, News, Offer, Queued, Received, Said,
    Standing, Topic, Watch, Word,
};
pub use s3::S3Blobs;
pub use sqlite::SqliteJournal;
