//! Reads a reply as it passes: what it used, and how it ended.

use sekisho_estimate::Wire;
use sekisho_protocol::Json;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::usage::Usage;

/// Reasons for which a reply stops: OpenAI's and Anthropic's, then Gemini's.
const CUT_OFF: [&str; 6] = [
    "length",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "MAX_TOKENS",
    "CONTINUATION",
];
const FILTERS: [&str; 13] = [
    "content_filter",
    "BLOCKLIST",
    "ESCALATION",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "IMAGE_SAFETY",
    "JAILBREAK",
    "LANGUAGE",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "RECITATION",
    "SAFETY",
    "SPII",
];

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
            self.stopped |= !matches!(reason, "" | "FINISH_REASON_UNSPECIFIED");
            self.filter = self.filter.or(FILTERS.into_iter().find(|filter| *filter == reason));
            self.cut_off |= CUT_OFF.contains(&reason);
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

    /// What the provider has reported so far.
    pub(crate) fn usage(&self) -> Option<Usage> {
        Usage::reported(self.wire, self.reported.as_ref()?)
    }
}
