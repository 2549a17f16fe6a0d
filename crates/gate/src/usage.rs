//! What a send used.

use sekisho_estimate::Wire;
use sekisho_protocol::Json;

use crate::wire;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// With what was read from the cache or written to it.
    pub input: u64,
    /// With reasoning.
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub hour_cache_write: u64,
}

impl Usage {
    /// A count of no input is a server's way of not saying.
    pub(crate) fn reported(wire: Wire, reported: &Json) -> Option<Self> {
        wire::format(wire).usage(reported).filter(|usage| usage.input > 0)
    }
}

pub(crate) fn sum(counts: impl IntoIterator<Item = Option<u64>>) -> u64 {
    counts.into_iter().flatten().fold(0, u64::saturating_add)
}
