//! Where sends are written down.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use sekisho_protocol::SendRecord;

use crate::{Grant, Shortfall, Wish};

pub type LedgerError = Box<dyn std::error::Error + Send + Sync>;

pub trait Ledger: Send + Sync {
    /// Called for an admitted send before anything leaves, and again with the same `number` once
    /// it has settled; for a refused send, once. The future is always driven to its end. If the
    /// first call for an admitted send fails, the send does not leave.
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>>;

    /// Asks for a hold on an [`crate::Account::elsewhere`]. The future may be dropped.
    fn hold(&self, _wish: Wish) -> BoxFuture<'_, Result<Grant, Shortfall>> {
        Box::pin(async { Err(Shortfall::out_of_reach()) })
    }

    /// The decoded body of each admitted send. Called on an async thread.
    fn saw(&self, _body: &[u8]) {}

    /// Whether it is to be given the two below, which cost a copy of each reply.
    fn keeps_bodies(&self) -> bool {
        false
    }

    /// The request of the send with this `number` as it left or, if refused, as it came. Like a
    /// reply, it is without the real key. Neither call may block.
    fn keep_request(&self, _number: u64, _body: Bytes) {}

    /// As much of the provider's reply as was read, for each try and before the session settles.
    fn keep_reply(&self, _number: u64, _body: Bytes) {}
}
