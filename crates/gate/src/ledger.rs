//! Where sends are written down.

use futures_util::future::BoxFuture;
use sekisho_protocol::SendRecord;

pub type LedgerError = Box<dyn std::error::Error + Send + Sync>;

pub trait Ledger: Send + Sync {
    /// Called for an admitted send before anything leaves, and again with the same `number` once
    /// it has settled; for a refused send, once. The future is always driven to its end. If the
    /// first call for an admitted send fails, the send does not leave.
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>>;

    /// The decoded body of each admitted send. Called on an async thread.
    fn saw(&self, _body: &[u8]) {}
}
