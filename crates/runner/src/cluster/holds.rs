//! What the sends of workers hold of the run's account, which only the run's owner keeps.
//!
//! A hold is granted before its send is recorded, and the send leaves only after that. So the
//! journal has every hold that can cost anything, and the next owner takes them from there.

use std::{collections::HashMap, sync::Arc};

use sekisho_engine::Run;
use sekisho_gate::{Account, Hold, Shortfall, Wish};
use sekisho_protocol::{MessageId, ModelName, SendOutcome, SendRecord};
use tokio::{runtime::Handle, task::AbortHandle};

use crate::sitting::{Report, Reporter};

pub(super) struct Holds {
    account: Arc<Account>,
    runtime: Handle,
    reporter: Reporter,
    of: HashMap<MessageId, OfAttempt>,
}

#[derive(Default)]
struct OfAttempt {
    /// These two by the number that the worker gave the wish.
    waiting: HashMap<u64, Waiting>,
    granted: HashMap<u64, (ModelName, Hold)>,
    /// By the number of the send.
    sent: HashMap<u64, Hold>,
}

struct Waiting {
    report: i64,
    model: ModelName,
    waiter: AbortHandle,
}

impl Holds {
    pub(super) fn new(account: Arc<Account>, runtime: Handle, reporter: Reporter) -> Self {
        Self { account, runtime, reporter, of: HashMap::new() }
    }

    /// The account was opened with every unsettled send as spent, and some will yet settle.
    pub(super) fn adopt(&mut self, run: &Run, is_adopted: impl Fn(MessageId) -> bool) {
        for (&(attempt, number), sent) in &run.sends {
            if sent.send.outcome == SendOutcome::InFlight && is_adopted(attempt) {
                let hold = self.account.reopen(&sent.send.model_name(), sent.send.hold);
                self.of.entry(attempt).or_default().sent.insert(number, hold);
            }
        }
    }

    /// The outcome comes as [`Report::Granted`].
    pub(super) fn ask(&mut self, task: MessageId, number: u64, report: i64, wish: Wish) {
        let (model, reporter) = (wish.model(), self.reporter.clone());
        let granted = self.account.clone().grant(wish);
        let waiter = self.runtime.spawn(async move {
            drop(reporter.send(Report::Granted { task, number, hold: granted.await }))
        });
        let waiting = Waiting { report, model, waiter: waiter.abort_handle() };
        self.of.entry(task).or_default().waiting.insert(number, waiting);
    }

    /// The report that asked, and its answer. `None` if nobody waits any more.
    pub(super) fn granted(
        &mut self,
        task: MessageId,
        number: u64,
        hold: Result<Hold, Shortfall>,
    ) -> Option<(i64, Result<u64, Shortfall>)> {
        let attempt = self.of.get_mut(&task)?;
        let Waiting { report, model, .. } = attempt.waiting.remove(&number)?;
        let keep = |hold: Hold| {
            let cap = hold.cap;
            attempt.granted.insert(number, (model, hold));
            cap
        };
        Some((report, hold.map(keep)))
    }

    /// Returns the report that asked, if it has had no answer.
    pub(super) fn release(&mut self, task: MessageId, number: u64) -> Option<i64> {
        let attempt = self.of.get_mut(&task)?;
        attempt.granted.remove(&number);
        let waiting = attempt.waiting.remove(&number)?;
        waiting.waiter.abort();
        Some(waiting.report)
    }

    /// Whether the send may leave.
    pub(super) fn cover(&mut self, task: MessageId, send: &SendRecord) -> bool {
        let (attempt, model) = (self.of.entry(task).or_default(), send.model_name());
        let fits =
            |_: &u64, (of, hold): &mut (ModelName, Hold)| *of == model && hold.amount == send.hold;
        let granted = attempt.granted.extract_if(fits).next().map(|(_, (_, hold))| hold);
        // An earlier owner may have granted it.
        let hold = granted.or_else(|| self.account.try_hold(&model, send.hold));
        hold.map(|hold| attempt.sent.insert(send.number, hold)).is_some()
    }

    pub(super) fn settle(&mut self, task: MessageId, send: &SendRecord) {
        if let Some(mut hold) = self.of.get_mut(&task).and_then(|it| it.sent.remove(&send.number)) {
            hold.settle(send.spend());
        }
    }

    /// A send whose usage never arrives is charged its whole hold.
    pub(super) fn close(&mut self, task: MessageId) {
        let OfAttempt { waiting, sent, .. } = self.of.remove(&task).unwrap_or_default();
        waiting.values().for_each(|waiting| waiting.waiter.abort());
        sent.into_values().for_each(|mut hold| hold.settle(hold.amount));
    }
}
