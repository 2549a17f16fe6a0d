//! The calls that pass: generation, token counts and model lists.

use sekisho_estimate::Wire;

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

impl Call {
    /// With all its particulars in the body.
    pub(crate) fn generate(wire: Wire) -> Self {
        Self::Generate(Generation { wire, model: None, stream: false })
    }
}

/// One segment that every server reads alike: no escape, and no way up.
pub(crate) fn is_segment(text: &str) -> bool {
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
