//! Moves what attempts print from their files into the database, where every node reads it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use sekisho_protocol::MessageId;
use sekisho_store::{Lease, LogPiece};

use crate::{Error, store::StateFolder};

const INTERVAL: Duration = Duration::from_millis(500);
const PIECE_BYTES: u64 = 1 << 20;

pub(crate) struct LogShipper {
    lease: Lease,
    folder: StateFolder,
    /// How much of each log has been sent.
    sent: HashMap<MessageId, u64>,
    ended: Vec<MessageId>,
    sent_at: Instant,
}

impl LogShipper {
    pub(crate) fn new(lease: Lease, folder: StateFolder) -> Self {
        Self { lease, folder, sent: HashMap::new(), ended: Vec::new(), sent_at: Instant::now() }
    }

    pub(crate) fn begin(&mut self, attempt: MessageId) {
        self.sent.insert(attempt, 0);
    }

    pub(crate) fn end(&mut self, attempt: MessageId) {
        self.ended.extend(self.sent.contains_key(&attempt).then_some(attempt));
    }

    /// To be called before an attempt's end is made known, so that its log is whole by then.
    pub(crate) fn ship(&mut self) -> Result<(), Error> {
        let mut due = self.ended.clone();
        if self.sent_at.elapsed() >= INTERVAL {
            self.sent_at = Instant::now();
            due = self.sent.keys().copied().collect();
        }
        let (mut pieces, mut waiting_bytes) = (Vec::new(), 0);
        while let Some(attempt) = due.pop() {
            let sent = self.sent.entry(attempt).or_default();
            let bytes = self.folder.log(attempt).read(*sent, PIECE_BYTES)?;
            let length = bytes.len() as u64;
            pieces.extend((length > 0).then_some(LogPiece { attempt, offset: *sent, bytes }));
            (*sent, waiting_bytes) = (*sent + length, waiting_bytes + length);
            // A job that floods its log must not hold up the reports of the others for long.
            if length == PIECE_BYTES && self.ended.contains(&attempt) {
                due.push(attempt);
            }
            if waiting_bytes >= PIECE_BYTES || (due.is_empty() && waiting_bytes > 0) {
                self.lease.add_to_logs(&std::mem::take(&mut pieces))?;
                waiting_bytes = 0;
            }
        }
        for attempt in self.ended.drain(..) {
            if self.sent.remove(&attempt) > Some(0) {
                // A file that stays does no harm.
                let _ = self.folder.log(attempt).remove();
            }
        }
        Ok(())
    }
}
