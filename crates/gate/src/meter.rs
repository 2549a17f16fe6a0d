//! Reads a reply as it passes: what it used, and how it ended.

use sekisho_estimate::Wire;
use sekisho_protocol::Json;
use serde::Deserialize;
use serde_json::value::RawValue;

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

const FILTERS: [&str; 6] =
    ["content_filter", "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"];

pub(crate) struct Meter {
    wire: Wire,
    /// The provider's latest word on usage.
    reported: Option<Json>,
    /// The model has stopped, so the usage that is known or follows is final.
    pub stopped: bool,
    /// The last event of a stream has passed.
    pub closed: bool,
    pub cut_off: bool,
    /// The provider's name for the content filter that stopped the reply.
    pub filter: Option<&'static str>,
    /// An error that came with a successful status.
    pub error: Option<Json>,
    /// Under which a Responses reply is stored.
    pub id: Option<String>,
}

/// What the gate reads of a reply, or of an event in a stream, on any API.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Json,
    #[serde(alias = "usageMetadata")]
    usage: Json,
    error: Json,
    #[serde(alias = "candidates")]
    choices: Option<Vec<Choice>>,
    #[serde(rename = "promptFeedback")]
    prompt_feedback: Json,
    stop_reason: Json,
    status: Json,
    incomplete_details: Json,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "finishReason")]
    finish_reason: Option<String>,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Content {
    Unreadable,
    /// The chunk that a Chat stream ends with only if it is asked to.
    UsageAlone,
    Other,
}

impl Meter {
    pub(crate) fn new(wire: Wire) -> Self {
        Self {
            wire,
            reported: None,
            stopped: false,
            closed: false,
            cut_off: false,
            filter: None,
            error: None,
            id: None,
        }
    }

    /// Reads the data of one event, or a whole reply.
    pub(crate) fn read(&mut self, json: &[u8]) -> Content {
        if json == b"[DONE]" {
            (self.stopped, self.closed) = (true, true);
            return Content::Other;
        }
        let Ok(event) = serde_json::from_slice::<Event<'_>>(json) else {
            return Content::Unreadable;
        };
        let no_choices = event.choices.as_ref().is_none_or(Vec::is_empty);
        let usage_alone = no_choices && event.usage.is_object() && event.error.is_null();

        let inner = match (self.wire, event.kind.as_str().unwrap_or_default()) {
            (Wire::Responses, "response.completed" | "response.incomplete" | "response.failed") => {
                (self.stopped, self.closed) = (true, true);
                event.response
            }
            (Wire::Anthropic, "message_start") => event.message,
            (Wire::Anthropic, "message_delta") => event.delta,
            (Wire::Anthropic, "message_stop") => {
                (self.stopped, self.closed) = (true, true);
                None
            }
            // The Responses API puts the fields of this error in the event itself.
            (_, "error") if event.error.is_null() => {
                self.error = serde_json::from_slice(json).ok();
                None
            }
            _ => None,
        };
        if let Some(inner) = inner.and_then(|raw| serde_json::from_str(raw.get()).ok()) {
            self.note(inner);
        }
        if event.kind == "message_start"
            && let Some(Json::Object(usage)) = &mut self.reported
        {
            // It counts the first token or so, and must not pass for the total if none follows.
            usage.remove("output_tokens");
        }
        if self.wire == Wire::Gemini && !no_choices && !self.stopped {
            // An earlier chunk's count does not cover what this one adds.
            self.reported = None;
        }
        self.note(event);
        if usage_alone { Content::UsageAlone } else { Content::Other }
    }

    fn note(&mut self, event: Event<'_>) {
        let finishes = event.choices.iter().flatten().filter_map(|it| it.finish_reason.as_deref());
        let stops = [
            &event.stop_reason,
            &event.incomplete_details["reason"],
            &event.prompt_feedback["blockReason"],
        ];
        for reason in finishes.chain(stops.into_iter().filter_map(Json::as_str)) {
            self.stopped |= !reason.is_empty();
            self.filter = self.filter.or(FILTERS.into_iter().find(|filter| *filter == reason));
            self.cut_off |= matches!(
                reason,
                "length"
                    | "max_output_tokens"
                    | "max_tokens"
                    | "model_context_window_exceeded"
                    | "MAX_TOKENS"
            );
        }
        if self.wire == Wire::Responses && event.status.is_string() {
            self.id = event.id.and_then(|raw| serde_json::from_str(raw.get()).ok());
        }
        let described = event.error.as_object().is_some_and(|fields| !fields.is_empty());
        if described || event.error.as_str().is_some_and(|words| !words.is_empty()) {
            self.error = Some(event.error);
        }
        match (&mut self.reported, event.usage) {
            // Anthropic's counts are running totals, and a later event may leave some out.
            (Some(Json::Object(earlier)), Json::Object(later)) if self.wire == Wire::Anthropic => {
                earlier.extend(later.into_iter().filter(|(_, count)| !count.is_null()));
            }
            (_, usage @ Json::Object(_)) => self.reported = Some(usage),
            _ => {}
        }
    }

    /// What the provider has reported so far. A count of no input is a server's way of not saying.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let reported = self.reported.as_ref()?;
        let count = |key: &str| reported[key].as_u64();
        let usage = match self.wire {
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
