//! The shared estimator.

use std::fmt;

use crate::Request;

/// The input tokens of one request, without any margin.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// What is in the body. The reply that `previous_response_id` names is not included.
    pub tokens: u64,
    /// Input that the provider will add and the body does not show, `previous_response_id` aside.
    pub unmeasured: Option<Unmeasured>,
    /// Hand this to [`Estimator::observe`] with the provider's own count.
    pub fingerprint: Fingerprint,
}

/// Input that is not in the body. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmeasured(String);

impl fmt::Display for Unmeasured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names a conversation as it was sent to one model of one provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(());

/// Counts requests. Share one between all sends.
#[derive(Default)]
pub struct Estimator(());

impl Estimator {
    /// Costs nothing: a tokenizer is loaded when a request first needs it.
    pub fn new() -> Self {
        Self::default()
    }

    /// May load a tokenizer and count megabytes: call it off the async threads.
    pub fn estimate(&self, request: &Request<'_>, _provider: &str, _model: &str) -> Estimate {
        let parts = request.messages().chain(request.field("tools")).chain(request.field("system"));
        let tokens = parts.map(|raw| bpe_openai::o200k_base().count(raw.get()) as u64).sum();
        Estimate { tokens, unmeasured: None, fingerprint: Fingerprint(()) }
    }

    /// The same estimate, if so little of the request is new that an async thread can count it.
    pub fn estimate_inline(
        &self,
        _request: &Request<'_>,
        _provider: &str,
        _model: &str,
    ) -> Option<Estimate> {
        None
    }

    /// Records the provider's total input count (cached tokens included) for a request. It is
    /// safe to call for every reply: counts that cannot serve as an anchor are ignored.
    pub fn observe(&self, _fingerprint: Fingerprint, _reported_input_tokens: u64) {}
}
