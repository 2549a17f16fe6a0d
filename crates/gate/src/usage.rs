//! What a send used, as each API reports it.

use sekisho_estimate::Wire;
use sekisho_protocol::Json;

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
        let count = |key: &str| reported[key].as_u64();
        let usage = match wire {
            Wire::Chat => openai_usage(
                reported,
                "prompt_tokens",
                "completion_tokens",
                "prompt_tokens_details",
            )?,
            Wire::Responses => {
                openai_usage(reported, "input_tokens", "output_tokens", "input_tokens_details")?
            }
            Wire::Anthropic => anthropic_usage(reported)?,
            Wire::Gemini => Usage {
                input: sum([count("promptTokenCount"), count("toolUsePromptTokenCount")]),
                output: sum([count("candidatesTokenCount"), count("thoughtsTokenCount")]),
                cache_read: count("cachedContentTokenCount").unwrap_or(0),
                ..Usage::default()
            },
        };
        (usage.input > 0).then_some(usage)
    }
}

fn openai_usage(reported: &Json, input: &str, output: &str, details: &str) -> Option<Usage> {
    let input = reported[input].as_u64()?;
    // Some servers count reasoning in the total alone.
    let rest_of_total = reported["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
    Some(Usage {
        input,
        output: reported[output].as_u64().max(rest_of_total)?,
        cache_read: reported[details]["cached_tokens"].as_u64().unwrap_or(0),
        cache_write: reported[details]["cache_write_tokens"].as_u64().unwrap_or(0),
        hour_cache_write: 0,
    })
}

fn anthropic_usage(reported: &Json) -> Option<Usage> {
    reported["output_tokens"].as_u64()?;
    // A pass that compacts the conversation is billed, and appears only among the iterations.
    let passes = reported["iterations"].as_array().map_or(&[][..], Vec::as_slice);
    let total = |pointer: &str| {
        let count = |usage: &Json| usage.pointer(pointer).and_then(Json::as_u64);
        sum(passes.iter().map(count)).max(count(reported).unwrap_or(0))
    };
    let cache_read = total("/cache_read_input_tokens");
    let cache_write = total("/cache_creation_input_tokens");
    Some(Usage {
        input: sum([total("/input_tokens"), cache_read, cache_write].map(Some)),
        output: total("/output_tokens"),
        cache_read,
        cache_write,
        hour_cache_write: total("/cache_creation/ephemeral_1h_input_tokens"),
    })
}

fn sum(counts: impl IntoIterator<Item = Option<u64>>) -> u64 {
    counts.into_iter().flatten().fold(0, u64::saturating_add)
}
