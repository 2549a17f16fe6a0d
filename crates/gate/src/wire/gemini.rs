//! Google's Gemini API.

use sekisho_estimate::{Request, Wire};
use sekisho_protocol::Json;
use serde_json::json;

use super::{Format, Vendor};
use crate::{
    edit::{Edits, Slot},
    reject::Rejection,
    route::{Call, Generation, Route, is_segment},
    usage::{Usage, sum},
};

const VERSIONS: [&str; 3] = ["/v1beta", "/v1alpha", "/v1"];

pub(super) struct Gemini;

impl Vendor for Gemini {
    fn route(&self, method: &str, path: &str) -> Option<Route> {
        let call = match (method, VERSIONS.iter().find_map(|it| path.strip_prefix(it))?) {
            ("GET", "/models") => Call::Free,
            ("GET", rest) if is_segment(rest.strip_prefix("/models/")?) => Call::Free,
            ("POST", rest) => {
                let (model, verb) = rest.strip_prefix("/models/")?.split_once(':')?;
                let model = Some(is_segment(model).then(|| model.to_owned())?);
                let generate =
                    |stream| Call::Generate(Generation { wire: Wire::Gemini, model, stream });
                match verb {
                    "generateContent" => generate(false),
                    "streamGenerateContent" => generate(true),
                    "countTokens" => Call::Free,
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(Route { call, path: path.to_owned() })
    }

    fn key_header(&self, _: &str) -> Option<&'static str> {
        Some("x-goog-api-key")
    }

    fn error_body(&self, rejection: &Rejection) -> Json {
        let code = rejection.status.as_u16();
        let status = match code {
            401 => "UNAUTHENTICATED",
            404 => "NOT_FOUND",
            500.. => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        };
        json!({ "error": { "code": code, "message": rejection.message, "status": status } })
    }
}

impl Format for Gemini {
    fn edits(&self, request: &Request<'_>, _: Option<&str>, _: &str) -> Edits {
        let cap = Slot::nested(request, "generationConfig", "maxOutputTokens");
        Edits { caps: vec![cap], ..Edits::default() }
    }

    fn usage(&self, reported: &Json) -> Option<Usage> {
        let count = |key: &str| reported[key].as_u64();
        Some(Usage {
            input: sum([count("promptTokenCount"), count("toolUsePromptTokenCount")]),
            output: sum([count("candidatesTokenCount"), count("thoughtsTokenCount")]),
            cache_read: count("cachedContentTokenCount").unwrap_or(0),
            ..Usage::default()
        })
    }

    fn too_long(&self, input: u64, limit: u64) -> String {
        format!(
            "The input token count ({input}) exceeds the maximum number of tokens allowed ({limit})."
        )
    }
}
