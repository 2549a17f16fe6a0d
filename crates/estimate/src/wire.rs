//! Where each wire format keeps its input.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::Value;

use crate::json::{self, either, items, text};
use crate::media::image::Detail;
use crate::meter::{LARGEST_SETTING, Meter};
use crate::request::same_name;
use crate::{Request, Wire};

/// Reads one message or top-level field into a meter.
pub(crate) type Reader = fn(&mut Meter<'_>, &Value);

/// Fields that can be large and are never shown to the model.
const NOT_INPUT: [&str; 14] = [
    "metadata",
    "client_metadata",
    "labels",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "safety_settings",
    "stop",
    "stop_sequences",
    "logit_bias",
    "prediction",
    "include",
    "provider",
    "tool_config",
];

impl Wire {
    pub(crate) fn message_reader(self, json: &str) -> Reader {
        match self {
            _ if !json.starts_with('{') => |meter, text| {
                meter.message("user");
                meter.any(text);
            },
            Self::Chat => chat::message,
            Self::Responses => responses::item,
            Self::Anthropic => anthropic::message,
            Self::Gemini => gemini::content,
        }
    }

    /// `None` for a setting. A large field that nothing knows is counted as it stands.
    pub(crate) fn field_reader(self, name: &str, json: &str) -> Option<Reader> {
        let known = match self {
            Self::Chat => chat::FIELDS,
            Self::Responses => responses::FIELDS,
            Self::Anthropic => anthropic::FIELDS,
            Self::Gemini => gemini::FIELDS,
        };
        match known.iter().find(|(known, _)| same_name(known, name)) {
            _ if json == "null" => None,
            Some((_, reader)) => Some(*reader),
            None if json.len() <= LARGEST_SETTING => None,
            None if NOT_INPUT.iter().any(|setting| same_name(setting, name)) => None,
            None => Some(|meter, value| meter.any(value)),
        }
    }
}

/// The settings that change how the rest of a request counts.
pub(crate) struct Settings {
    pub forces_call: bool,
    /// Overrides the model's habit.
    pub keeps_reasoning: Option<bool>,
    pub detail: Detail,
    /// The server may drop input, so that its count says nothing of the next request.
    pub may_shorten: bool,
}

impl Settings {
    pub(crate) fn of(request: &Request<'_>) -> Self {
        let field =
            |name| request.field(name).and_then(|raw| json::parse(raw.get())).unwrap_or_default();
        let choice = field("tool_choice");
        let management = field("context_management");
        let (thinking, other): (Vec<_>, Vec<_>) = items(&management["edits"])
            .iter()
            .partition(|edit| text(&edit["type"]).starts_with("clear_thinking"));
        Self {
            forces_call: matches!(
                choice.as_str().unwrap_or(text(&choice["type"])),
                "any" | "required" | "tool" | "function"
            ),
            keeps_reasoning: match text(&field("reasoning")["context"]) {
                "all_turns" => Some(true),
                "current_turn" => Some(false),
                _ => (!thinking.is_empty()).then_some(true),
            },
            detail: Detail::named(text(either(&field("generationConfig"), "mediaResolution"))),
            may_shorten: !other.is_empty() || field("truncation") == "auto",
        }
    }
}
