//! Puts the gate's sends in the journal, so that a hold is durable before its send leaves.

use std::sync::Arc;

use sekisho_engine::Input;
use sekisho_gate::{BoxFuture, Ledger, LedgerError};
use sekisho_protocol::{Event, MessageId, SendOutcome, SendRecord};
use tokio::sync::oneshot;

use super::coverage::Coverage;
use crate::sitting::{Report, Reporter};

pub(super) struct JournalLedger {
    pub(super) task: MessageId,
    pub(super) reporter: Reporter,
    pub(super) coverage: Option<Arc<Coverage>>,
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
}
