//! Puts the gate's sends in the journal, so that a hold is durable before its send leaves.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use sekisho_engine::Input;
use sekisho_gate::{BoxFuture, Grant, Ledger, LedgerError, Shortfall, Wish};
use sekisho_protocol::{Event, MessageId, SendOutcome, SendRecord};
use tokio::sync::oneshot;

use super::{coverage::Coverage, keeper::Inlet};
use crate::{
    bodies::Side,
    sitting::{Report, Reporter},
};

pub(super) struct JournalLedger {
    pub(super) task: MessageId,
    pub(super) reporter: Reporter,
    pub(super) coverage: Option<Arc<Coverage>>,
    pub(super) keeper: Option<Inlet>,
}

impl JournalLedger {
    fn keep(&self, number: u64, side: Side, body: Bytes) {
        if let Some(keeper) = &self.keeper {
            let _ = keeper.send(Some((number, side, body)));
        }
    }
}

/// Dropping it gives back a hold that no send was recorded for.
struct Receipt {
    task: MessageId,
    number: u64,
    reporter: Reporter,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let _ = self.reporter.send(Report::Release { task: self.task, number: self.number });
    }
}

impl Ledger for JournalLedger {
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>> {
        let input = Input::Noted { task: self.task, event: Event::Send(Box::new(send.clone())) };
        if send.outcome != SendOutcome::InFlight {
            // Reports are committed in order, so whatever draws on a settlement comes after it.
            let _ = self.reporter.send(Report::Input(input));
            return Box::pin(async { Ok(()) });
        }
        let (committed, commit) = oneshot::channel();
        // If the sitting is over, this drops `committed`, which is the error below.
        let _ = self.reporter.send(Report::Durable(input, committed));
        Box::pin(async move { commit.await.map_err(|_| "the run's journal is closed".into()) })
    }

    fn hold(&self, wish: Wish) -> BoxFuture<'_, Result<Grant, Shortfall>> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let (task, number) = (self.task, NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));
        let (answer, answered) = oneshot::channel();
        let _ = self.reporter.send(Report::Hold { task, number, wish, answer });
        let receipt = Box::new(Receipt { task, number, reporter: self.reporter.clone() });
        Box::pin(async move {
            let cap = answered.await.unwrap_or_else(|_| Err(Shortfall::out_of_reach()))?;
            Ok(Grant { cap, receipt })
        })
    }

    fn saw(&self, body: &[u8]) {
        if let Some(coverage) = &self.coverage {
            coverage.saw(body);
        }
    }

    fn keeps_bodies(&self) -> bool {
        self.keeper.is_some()
    }

    fn keep_request(&self, number: u64, body: Bytes) {
        self.keep(number, Side::Request, body);
    }

    fn keep_reply(&self, number: u64, body: Bytes) {
        self.keep(number, Side::Reply, body);
    }
}
