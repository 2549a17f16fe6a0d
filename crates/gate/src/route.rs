//! The calls that pass: generation, token counts and model lists.

use axum::http::Method;
use sekisho_estimate::Wire;
use sekisho_protocol::Api;

/// Any other parameter is dropped: it could carry a key, or change what the body says.
const QUERY_PARAMETERS: [&str; 13] = [
    "after",
    "after_id",
    "alt",
    "api-version",
    "before_id",
    "beta",
    "client_version",
    "lifecycle%5B%5D",
    "lifecycle[]",
    "limit",
    "order",
    "pageSize",
    "pageToken",
];

#[derive(Debug, PartialEq)]
pub(crate) struct Route {
    pub call: Call,
    /// Below the provider's base URL.
    pub path: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Call {
    Generate(Generation),
    /// It costs nothing and reaches no model, so it is neither measured nor recorded.
    Free,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Generation {
    pub wire: Wire,
    /// Gemini names the model, and asks for a stream, in the path.
    pub model: Option<String>,
    pub stream: bool,
}

impl Route {
    /// `path` is what follows `/<provider>`.
    pub(crate) fn find(api: Api, method: &Method, path: &str) -> Option<Self> {
        let versions: &[&str] = match api {
            Api::OpenAi => &["/v1", ""],
            Api::Anthropic => &["/v1"],
            Api::Gemini => &["/v1beta", "/v1alpha", "/v1"],
        };
        let rest = versions.iter().find_map(|version| path.strip_prefix(version))?;
        let generate = |wire| Call::Generate(Generation { wire, model: None, stream: false });
        let call = match (api, method.as_str(), rest) {
            (Api::OpenAi, "POST", "/chat/completions") => generate(Wire::Chat),
            (Api::OpenAi, "POST", "/responses") => generate(Wire::Responses),
            (Api::Anthropic, "POST", "/messages") => generate(Wire::Anthropic),
            (Api::OpenAi, "POST", "/responses/input_tokens")
            | (Api::Anthropic, "POST", "/messages/count_tokens")
            | (_, "GET", "/models") => Call::Free,
            (_, "GET", _) => {
                let model = rest.strip_prefix("/models/")?;
                let tagged = if api == Api::OpenAi { model.split_once(':') } else { None };
                let plain =
                    tagged.map_or(is_segment(model), |(a, b)| is_segment(a) && is_segment(b));
                plain.then_some(Call::Free)?
            }
            (Api::Gemini, "POST", _) => {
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
        Some(Self { call, path: if api == Api::OpenAi { rest } else { path }.to_owned() })
    }
}

/// One segment that every server reads alike: no escape, and no way up.
fn is_segment(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub(crate) fn parameters(query: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
    query.unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='))
}

pub(crate) fn forwarded_query(query: Option<&str>) -> Option<String> {
    let kept = parameters(query)
        .filter(|(name, value)| QUERY_PARAMETERS.contains(name) && !value.contains(';'));
    let kept: Vec<_> = kept.map(|(name, value)| format!("{name}={value}")).collect();
    (!kept.is_empty()).then(|| kept.join("&"))
}
