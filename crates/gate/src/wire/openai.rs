//! OpenAI's Chat and Responses, which many other servers speak too.

use sekisho_estimate::{Request, Wire};
use sekisho_protocol::Json;
use serde_json::json;

use super::{Format, Vendor};
use crate::{
    edit::{Edits, Slot},
    reject::Rejection,
    route::{Call, Route, is_segment},
    usage::Usage,
};

pub(super) struct OpenAi;
pub(super) struct Chat;
pub(super) struct Responses;

impl Vendor for OpenAi {
    fn route(&self, method: &str, path: &str) -> Option<Route> {
        let path = path.strip_prefix("/v1").unwrap_or(path);
        let call = match (method, path) {
            ("POST", "/chat/completions") => Call::generate(Wire::Chat),
            ("POST", "/responses") => Call::generate(Wire::Responses),
            ("POST", "/responses/input_tokens") | ("GET", "/models") => Call::Free,
            // Ollama's models have a tag.
            ("GET", _) if path.strip_prefix("/models/")?.splitn(2, ':').all(is_segment) => {
                Call::Free
            }
            _ => return None,
        };
        Some(Route { call, path: path.to_owned() })
    }

    fn base_path<'a>(&self, path: &'a str) -> &'a str {
        if path.is_empty() { "/v1" } else { path }
    }

    fn key_header(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn error_body(&self, rejection: &Rejection) -> Json {
        let Rejection { code, message, param, .. } = rejection;
        let kind = rejection.kind();
        json!({ "error": { "message": message, "type": kind, "param": param, "code": code } })
    }
}

impl Format for Chat {
    fn edits(&self, request: &Request<'_>, host: Option<&str>, model: &str) -> Edits {
        let given = |key| Slot::given(request, key);
        let standard = ["max_completion_tokens", "max_tokens"].into_iter().filter_map(given);
        let mut caps: Vec<_> = standard.filter(|slot| slot.number().is_some()).collect();
        if caps.is_empty() {
            caps.push(Slot::top_level(request, cap_field(host, model)));
        }
        // llama.cpp lets its own `n_predict` override the standard fields.
        caps.extend(given("n_predict"));
        let include_usage = (request.stream())
            .then(|| Slot::nested(request, "stream_options", "include_usage"))
            .filter(|slot| !slot.is_true());
        Edits { caps, include_usage, ..Edits::default() }
    }

    fn usage(&self, reported: &Json) -> Option<Usage> {
        usage(reported, "prompt_tokens", "completion_tokens", "prompt_tokens_details")
    }

    fn too_long(&self, input: u64, limit: u64) -> String {
        format!(
            "This model's maximum context length is {limit} tokens. However, your messages \
             resulted in {input} tokens. Please reduce the length of the messages."
        )
    }
}

impl Format for Responses {
    fn edits(&self, request: &Request<'_>, _: Option<&str>, _: &str) -> Edits {
        Edits { caps: vec![Slot::top_level(request, "max_output_tokens")], ..Edits::default() }
    }

    fn usage(&self, reported: &Json) -> Option<Usage> {
        usage(reported, "input_tokens", "output_tokens", "input_tokens_details")
    }

    fn too_long(&self, _: u64, _: u64) -> String {
        "Your input exceeds the context window of this model. Please adjust your input and try \
         again."
            .to_owned()
    }
}

/// OpenAI's reasoning models reject `max_tokens`, and most other servers know nothing else.
fn cap_field(host: Option<&str>, model: &str) -> &'static str {
    let at_openai = host.is_some_and(|host| {
        host.ends_with("api.openai.com") || host.ends_with(".openai.azure.com")
    });
    let by_openai = matches!(
        model.to_ascii_lowercase().as_bytes(),
        [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'4'..=b'9', ..]
    );
    if at_openai || by_openai { "max_completion_tokens" } else { "max_tokens" }
}

fn usage(reported: &Json, input: &str, output: &str, details: &str) -> Option<Usage> {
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
