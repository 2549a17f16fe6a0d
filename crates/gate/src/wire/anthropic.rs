//! Anthropic's Messages.

use sekisho_estimate::{Request, Wire};
use sekisho_protocol::Json;
use serde_json::json;

use super::{Format, Vendor};
use crate::{
    edit::{Edits, Slot},
    reject::Rejection,
    route::{Call, Route, is_segment},
    usage::{Usage, sum},
};

/// Anthropic's clients send this one as a bearer token.
pub(crate) const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

pub(super) struct Anthropic;

impl Vendor for Anthropic {
    fn route(&self, method: &str, path: &str) -> Option<Route> {
        let call = match (method, path.strip_prefix("/v1")?) {
            ("POST", "/messages") => Call::generate(Wire::Anthropic),
            ("POST", "/messages/count_tokens") | ("GET", "/models") => Call::Free,
            ("GET", rest) if is_segment(rest.strip_prefix("/models/")?) => Call::Free,
            _ => return None,
        };
        Some(Route { call, path: path.to_owned() })
    }

    fn key_header(&self, variable: &str) -> Option<&'static str> {
        (variable != BEARER_VARIABLE).then_some("x-api-key")
    }

    fn error_body(&self, rejection: &Rejection) -> Json {
        let error = json!({ "type": rejection.kind(), "message": rejection.message });
        json!({ "type": "error", "error": error })
    }
}

impl Format for Anthropic {
    fn edits(&self, request: &Request<'_>, _: Option<&str>, _: &str) -> Edits {
        let thinking_budget = Slot::nested(request, "thinking", "budget_tokens");
        Edits {
            caps: vec![Slot::top_level(request, "max_tokens")],
            thinking_budget: Some(thinking_budget).filter(|slot| slot.number().is_some()),
            ..Edits::default()
        }
    }

    fn usage(&self, reported: &Json) -> Option<Usage> {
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

    fn too_long(&self, input: u64, limit: u64) -> String {
        format!("prompt is too long: {input} tokens > {limit} maximum")
    }
}
