//! Turns the way a send ended into its charge, its final record and the session's verdict.

use sekisho_estimate::Fingerprint;
use sekisho_protocol::{ModelName, Origin, SendOutcome, SendRecord, Usd};
use tokio::time::Instant;

use crate::{
    Fault,
    admit::{Admitted, CappedBy},
    code,
    meter::Meter,
    session::Shared,
};

/// Longer than any provider's, so that a server cannot make the gate keep much.
const MAX_REPLY_ID_BYTES: usize = 2048;

/// An admitted send that has not settled.
pub(crate) struct Flight<'a> {
    pub session: &'a Shared,
    pub model: ModelName,
    pub admitted: Admitted,
    /// Missing where the provider's count would be of more than the body.
    pub fingerprint: Option<Fingerprint>,
    pub meter: Meter,
    pub started: Instant,
}

pub(crate) enum Ending {
    /// The reply came to its end, and the meter has read it.
    Replied,
    /// The provider generated nothing: it was not reached, or it answered with an error status.
    Declined(Fault),
    /// The provider may have been generating when the connection to it failed.
    Broke(Fault),
    HungUp,
}

impl Flight<'_> {
    /// Frees the hold for other sends, and returns the record for the ledger.
    pub(crate) fn settle(&mut self, ending: Ending) -> SendRecord {
        let (outcome, fault, billed) = self.judge(ending);
        // Until the model has stopped, what it has reported may be far from all that it bills.
        let usage = self.meter.usage().filter(|_| self.meter.stopped);
        let Admitted { record, hold, tariff, price_is_estimated, capped_by, .. } =
            &mut self.admitted;
        (record.cost, record.cost_estimated) = match usage {
            Some(usage) => (Some(tariff.cost(&usage)), *price_is_estimated),
            None if billed => (Some(hold.amount.cost), true),
            None => (Some(Usd::ZERO), false),
        };
        record.input_tokens = usage.map(|usage| usage.input);
        record.output_tokens = usage.map(|usage| usage.output);
        record.outcome = outcome;
        record.duration_ms = self.started.elapsed().as_millis().try_into().ok();
        record.reason = fault.as_ref().map(|fault| fault.refusal.reason.clone());
        hold.settle(record.spend());

        let services = &self.session.services;
        if let Some(usage) = usage {
            if let Some(fingerprint) = self.fingerprint {
                services.estimator.observe(fingerprint, usage.input);
            }
            if let Some(id) = self.meter.id.take().filter(|id| id.len() <= MAX_REPLY_ID_BYTES) {
                services.stored_replies.remember(&self.model.provider, id, record.spend().tokens);
            }
        }
        match fault {
            Some(fault) if fault.refusal.code == code::INPUT_TOO_LARGE => {
                self.session.note_unanswered(&self.model, fault.refusal);
                self.session.note_fault(None);
            }
            // A client that set no such cap has no reason to look for a cut.
            Some(fault) if outcome == SendOutcome::CutOff && *capped_by != CappedBy::Client => {
                self.session.note_unanswered(&self.model, fault.refusal.clone());
                self.session.note_fault(Some(fault));
            }
            // The client left, which says nothing about the provider.
            None if outcome == SendOutcome::Interrupted => {}
            fault => self.session.note_fault(fault),
        }
        record.clone()
    }

    /// The outcome, what went wrong, and whether the provider may bill for the send.
    fn judge(&self, ending: Ending) -> (SendOutcome, Option<Fault>, bool) {
        if let Some(error) = &self.meter.error {
            let fault = Fault::from_error(&self.model, None, &Default::default(), error);
            // The others are ways of turning a request down before any work is done.
            let billed = fault.refusal.code == code::PROVIDER_ERROR;
            return (SendOutcome::Failed, Some(fault), billed);
        }
        match ending {
            Ending::Declined(fault) => (SendOutcome::Failed, Some(fault), false),
            _ if self.meter.cut_off => (SendOutcome::CutOff, Some(self.cut_off()), true),
            Ending::Replied | Ending::HungUp if self.meter.stopped => {
                (SendOutcome::Complete, self.filtered(), true)
            }
            Ending::Replied => {
                let fault = Fault::broken(&self.model, "the reply ended before the model did");
                (SendOutcome::Interrupted, Some(fault), true)
            }
            Ending::Broke(fault) => (SendOutcome::Interrupted, Some(fault), true),
            Ending::HungUp => (SendOutcome::Interrupted, None, self.admitted.record.tries > 0),
        }
    }

    fn filtered(&self) -> Option<Fault> {
        let (model, filter) = (&self.model, self.meter.filter?);
        let reason = format!("the provider's filter stopped the reply of `{model}` ({filter})");
        Some(Fault::new(Origin::Provider, code::FILTERED, model, reason))
    }

    fn cut_off(&self) -> Fault {
        let Admitted { record, capped_by, .. } = &self.admitted;
        let reply = format!("the reply of `{}` was cut off", self.model);
        let (origin, code, reason) = match record.output_cap {
            Some(cap) if *capped_by == CappedBy::SpendLimit => (
                Origin::Budget,
                code::SPEND_LIMIT,
                format!("{reply} at {cap} tokens, all that `max_cost` or `max_total_tokens` left"),
            ),
            Some(cap) if *capped_by == CappedBy::SizeLimit => (
                Origin::Provider,
                code::CUT_OFF,
                format!(
                    "{reply} at {cap} tokens, the most that `max_output_tokens` and the model's window allow"
                ),
            ),
            Some(cap) => (
                Origin::Provider,
                code::CUT_OFF,
                format!("{reply} (its output cap was {cap} tokens)"),
            ),
            None => (Origin::Provider, code::CUT_OFF, format!("{reply} at the model's own limit")),
        };
        Fault::new(origin, code, &self.model, reason)
    }
}
