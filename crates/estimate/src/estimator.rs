//! The shared estimator: a cache of measured messages, and the providers' own counts as anchors.

use std::sync::Arc;

use ahash::RandomState;

use crate::conversation::Conversation;
use crate::memo::Memo;
use crate::meter::{Item, Meter};
use crate::profile::Model;
use crate::tally::Tally;
use crate::wire::{Reader, Settings};
use crate::{Request, Unmeasured, json};

/// New bytes that take well under a millisecond to count.
const INLINE_BYTES: usize = 16 << 10;
/// What can unfold to far more than its size: a PDF in base64, and a schema with references.
const UNFOLDING: [&str; 2] = ["JVBER", "\"$ref\""];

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

/// Names a conversation as it was sent to one model of one provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// `None` if the provider's count will cover more or less than the body.
    conversation: Option<u64>,
    /// The estimate before any anchor.
    unanchored: u64,
}

/// Counts requests. Share one between all sends.
#[derive(Default)]
pub struct Estimator {
    /// Random, so that a job cannot make a long message pass for a short one.
    keys: RandomState,
    items: Memo<Arc<Item>>,
    /// What the provider counted beyond our estimate, by conversation.
    anchors: Memo<i64>,
}

/// A message or top-level field that is still JSON.
struct Source<'a> {
    json: &'a str,
    reader: Reader,
    key: u64,
}

impl Estimator {
    /// Costs nothing: a tokenizer is loaded when a request first needs it.
    pub fn new() -> Self {
        Self::default()
    }

    /// May load a tokenizer and count megabytes: call it off the async threads.
    pub fn estimate(&self, request: &Request<'_>, provider: &str, model: &str) -> Estimate {
        let lookup = self.look_up(request, model);
        self.conclude(request, provider, model, lookup)
    }

    /// The same estimate, if so little of the request is new that an async thread can count it.
    pub fn estimate_inline(
        &self,
        request: &Request<'_>,
        provider: &str,
        model: &str,
    ) -> Option<Estimate> {
        let lookup = self.look_up(request, model);
        lookup.is_quick().then(|| self.conclude(request, provider, model, lookup))
    }

    /// Records the provider's total input count (cached tokens included) for a request. It is
    /// safe to call for every reply: counts that cannot serve as an anchor are ignored.
    pub fn observe(&self, fingerprint: Fingerprint, reported_input_tokens: u64) {
        let Fingerprint { conversation, unanchored } = fingerprint;
        // A host that cuts a prompt short, or leaves cached tokens out, reports far too few.
        if reported_input_tokens >= unanchored / 3 * 2
            && let Some(conversation) = conversation
            && let Some(correction) = reported_input_tokens.checked_signed_diff(unanchored)
        {
            self.anchors.lock().insert(conversation, correction);
        }
    }

    pub(crate) fn look_up<'a>(&self, request: &'a Request<'_>, model: &str) -> Lookup<'a> {
        let (wire, model, settings) = (request.wire(), Model::named(model), Settings::of(request));
        let source = |field: Option<&str>, json: &'a str, reader| {
            let key = self.keys.hash_one((wire, model.row, settings.detail, field, json));
            Source { json, reader, key }
        };
        let fields = request.fields().filter_map(|(name, raw)| {
            Some(source(Some(name), raw.get(), wire.field_reader(name, raw.get())?))
        });
        let messages =
            request.messages().map(|raw| source(None, raw.get(), wire.message_reader(raw.get())));
        let sources: Vec<_> = fields.chain(messages).collect();
        let mut items = self.items.lock();
        let cached = sources.iter().map(|source| items.get(source.key)).collect();
        Lookup { model, settings, sources, cached }
    }

    pub(crate) fn measure(&self, lookup: Lookup<'_>) -> Conversation {
        let Lookup { model: Model { profile, .. }, settings, sources, cached } = lookup;
        let measure = |source: Source<'_>| {
            let mut meter = Meter::new(profile, settings.detail, &self.keys);
            match json::parse(source.json) {
                Some(value) => (source.reader)(&mut meter, &value),
                None => {
                    meter.text(source.json);
                    meter.unmeasured(Unmeasured::Unreadable);
                }
            }
            let item = Arc::new(meter.finish());
            self.items.lock().insert(source.key, Arc::clone(&item));
            item
        };
        let items = sources.into_iter().zip(cached);
        let items =
            items.map(|(source, cached)| cached.unwrap_or_else(|| measure(source))).collect();
        Conversation { profile, settings, items }
    }

    fn conclude(
        &self,
        request: &Request<'_>,
        provider: &str,
        model: &str,
        lookup: Lookup<'_>,
    ) -> Estimate {
        let searches = lookup.model.searches;
        let conversation = self.measure(lookup);
        let unanchored = conversation.tally().tokens(conversation.profile.frame_on(request.wire()));
        let unmeasured = conversation.items.iter().find_map(|item| item.unmeasured.clone());
        let unmeasured = unmeasured.or(searches.then_some(Unmeasured::SearchingModel));

        // A prefix that has lost reasoning since it was sent gets a new name, and so no anchor.
        let start = self.keys.hash_one((provider, model, request.wire()));
        let prefixes = conversation.seen().scan(start, |prefix, (item, reasons)| {
            let lost_reasoning = !reasons && item.reasoning != Tally::default();
            *prefix = self.keys.hash_one((*prefix, item.digest, lost_reasoning));
            Some(*prefix)
        });
        let prefixes: Vec<u64> = prefixes.collect();
        let mut anchors = self.anchors.lock();
        let correction = prefixes.iter().rev().find_map(|prefix| anchors.get(*prefix));

        let whole = unmeasured.is_none()
            && request.previous_response_id().is_none()
            && !conversation.settings.may_shorten;
        Estimate {
            tokens: unanchored.saturating_add_signed(correction.unwrap_or(0)),
            unmeasured,
            fingerprint: Fingerprint {
                conversation: prefixes.last().copied().filter(|_| whole),
                unanchored,
            },
        }
    }
}

/// A request's input, and what the cache holds of it.
pub(crate) struct Lookup<'a> {
    model: Model,
    settings: Settings,
    sources: Vec<Source<'a>>,
    cached: Vec<Option<Arc<Item>>>,
}

impl Lookup<'_> {
    fn is_quick(&self) -> bool {
        let sources = self.sources.iter().zip(&self.cached);
        let mut new = sources.filter(|(_, cached)| cached.is_none()).map(|(source, _)| source.json);
        self.model.profile.tokenizer.is_loaded()
            && new.clone().map(str::len).sum::<usize>() <= INLINE_BYTES
            && !new.any(|json| UNFOLDING.iter().any(|mark| json.contains(mark)))
    }
}
