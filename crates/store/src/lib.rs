//! What outlives a Runner: the journal and the files. Nothing here knows what a message means.

mod blobs;
#[cfg(test)]
mod contract_tests;
mod durable;
mod folder;
mod journal;
mod sqlite;

pub use blobs::{BlobError, Blobs, StoredBlob};
pub use durable::make_durable;
pub use folder::FolderBlobs;
pub use journal::{Append, Journal, JournalError, NewRun, Owner, RunFilter};
pub use sqlite::SqliteJournal;
