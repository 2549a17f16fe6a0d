//! What a send costs.

use sekisho_estimate::catalogue::Facts;
use sekisho_protocol::{Price, Usd};

use crate::{
    limits::{Layers, Scope},
    usage::Usage,
};

/// Under a `max_cost`, a model whose price nothing knows is charged like a flagship.
pub(crate) const STAND_IN_PRICE: Price = Price {
    input: Usd::from_nanos(5_000_000_000),
    output: Usd::from_nanos(25_000_000_000),
    cache_read: None,
    cache_write: None,
};

#[derive(Clone, Copy)]
pub(crate) enum Tariff {
    Flat(Price),
    /// It may rise with the size of the input.
    Published(Facts),
}

impl Tariff {
    pub(crate) fn of(layers: &Layers<'_>, facts: Option<Facts>) -> Option<Self> {
        (layers.price(Scope::ThisModel).map(Self::Flat))
            .or(facts.filter(|facts| facts.price.is_some()).map(Self::Published))
            .or_else(|| layers.price(Scope::AllModels).map(Self::Flat))
    }

    fn at(&self, input_tokens: u64) -> Price {
        match self {
            Self::Flat(price) => *price,
            Self::Published(facts) => facts.price_at(input_tokens).unwrap_or_default(),
        }
    }

    /// The highest rates, for input and for output, that a send of this size can be billed at.
    pub(crate) fn dearest(&self, input_tokens: u64, caches_for_an_hour: bool) -> (Usd, Usd) {
        let price = self.at(input_tokens);
        let hour = caches_for_an_hour.then(|| hour_cache_write(&price));
        let cached = [price.cache_read, price.cache_write, hour].into_iter().flatten();
        (cached.fold(price.input, Usd::max), price.output)
    }

    pub(crate) fn cost(&self, usage: &Usage) -> Usd {
        let price = self.at(usage.input);
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let short_write = usage.cache_write.saturating_sub(usage.hour_cache_write);
        price.input.for_tokens(fresh)
            + price.cache_read.unwrap_or(price.input).for_tokens(usage.cache_read)
            + price.cache_write.unwrap_or(price.input).for_tokens(short_write)
            + hour_cache_write(&price).for_tokens(usage.hour_cache_write)
            + price.output.for_tokens(usage.output)
    }
}

/// Anthropic bills a cache entry that lasts an hour at twice the input rate.
fn hour_cache_write(price: &Price) -> Usd {
    price.input + price.input
}
