//! Where each wire format keeps its input.

mod anthropic;
mod chat;
mod gemini;
mod marks;
mod responses;

use serde_json::Value;

use crate::json::{self, either, items, text};
use crate::media::image::Detail;
use crate::meter::Meter;
use crate::request::same_name;
use crate::{Request, Wire};

/// Reads one message or top-level field into a meter.
pub(crate) type Reader = fn(&mut Meter<'_>, &Value);

/// Fields that hold a list, an object or text, and are never shown to the model. The last ones are
/// those of other hosts.
const NOT_INPUT: &[&str] = &[
    "access_programs",
    "anthropic_beta",
    "audio",
    "background_options",
    "betas",
    "billing_policy",
    "cache_control",
    "client_metadata",
    "diagnostics",
    "fallback_credit_token",
    "fallbacks",
    "function_call",
    "image",
    "include",
    "labels",
    "logit_bias",
    "metadata",
    "modalities",
    "model",
    "moderation",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "safety_identifier",
    "safety_settings",
    "stop",
    "stop_sequences",
    "storage_routing",
    "stream_options",
    "tool_choice",
    "tool_config",
    "user",
    "chat_template_kwargs",
    "models",
    "options",
    "provider",
    "reasoning",
    "thinking",
    "transforms",
    "usage",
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

    /// `None` for a setting. A field that nothing knows is one only if it is a word or a number.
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
            None if matches!(json, "{}" | "[]") => None,
            None if !json.starts_with(['{', '[']) && !json::holds_text(json) => None,
            None if NOT_INPUT.iter().any(|setting| same_name(setting, name)) => None,
            None => Some(|meter, value| meter.unknown(value)),
        }
    }
}

/// The settings that change how the rest of a request counts.
pub(crate) struct Settings {
    pub forces_call: bool,
    pub names_tool: bool,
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
        let choice = choice.as_str().unwrap_or(text(&choice["type"]));
        let names_tool =
            matches!(choice, "tool" | "function" | "custom") || field("function_call").is_object();
        let management = field("context_management");
        let (thinking, other): (Vec<_>, Vec<_>) = items(&management["edits"])
            .iter()
            .partition(|edit| text(&edit["type"]).starts_with("clear_thinking"));
        Self {
            forces_call: names_tool || matches!(choice, "any" | "required"),
            names_tool,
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
