//! Puts the gate's sends in the journal, so that a hold is durable before its send leaves.

use std::sync::Arc;

use bytes::Bytes;
use sekisho_engine::Input;
use sekisho_gate::{BoxFuture, Ledger, LedgerError};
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

impl Ledger for JournalLedger {
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>> {
        let input = Input::Noted { task: self.task, event: Event::Send(Box::new(send.clone())) };
        let (committed, commit) = oneshot::channel();
        // If the sitting is over, this drops `committed`, which is the error below.
        let _ = self.reporter.send(Report::Durable(input, committed));
        // Reports are committed in order, so whatever draws on a settlement is committed after it.
        let must_wait = send.outcome == SendOutcome::InFlight;
        Box::pin(async move {
            if must_wait {
                commit.await.map_err(|_| "the run's journal is closed")?;
            }
            Ok(())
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
