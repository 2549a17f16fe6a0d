//! The only changes that the gate makes to a body: its output cap, and a request for usage.
//! They are spliced in, so every other byte stays as it was.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use sekisho_estimate::{Request, same_name};
use serde_json::value::RawValue;

/// Anthropic's smallest `thinking.budget_tokens`.
const MIN_THINKING_BUDGET: u64 = 1024;

/// Where a value is, or would go, with the text that has to be written around it.
#[derive(Clone)]
pub(crate) struct Slot {
    span: Range<usize>,
    before: String,
    after: String,
    /// What is there now.
    value: Option<String>,
}

impl Slot {
    /// Only if the request has that field.
    pub(crate) fn given(request: &Request<'_>, key: &str) -> Option<Self> {
        request.field(key).map(|value| Self::existing(request.body(), value))
    }

    pub(crate) fn top_level(request: &Request<'_>, key: &str) -> Self {
        let body = request.body();
        let opening_brace = body.len() - body.trim_ascii_start().len();
        Self::given(request, key).unwrap_or_else(|| Self::first_in_object(body, opening_brace, key))
    }

    pub(crate) fn nested(request: &Request<'_>, outer: &str, key: &str) -> Self {
        let (body, object) = (request.body(), request.field(outer));
        let fields = object.and_then(|raw| serde_json::from_str(raw.get()).ok());
        let Some((object, fields)): Option<(_, BTreeMap<String, &RawValue>)> = object.zip(fields)
        else {
            let Self { span, before, after, .. } = Self::top_level(request, outer);
            let (before, after) = (format!("{before}{{\"{key}\":"), format!("}}{after}"));
            return Self { span, before, after, value: None };
        };
        match fields.iter().find(|(name, _)| same_name(name, key)) {
            Some((_, value)) => Self::existing(body, value),
            None => Self::first_in_object(body, Self::existing(body, object).span.start, key),
        }
    }

    /// `value` is borrowed from `body`.
    fn existing(body: &[u8], value: &RawValue) -> Self {
        let text = value.get();
        let start = text.as_ptr().addr() - body.as_ptr().addr();
        let value = Some(text.to_owned());
        Self { span: start..start + text.len(), before: String::new(), after: String::new(), value }
    }

    fn first_in_object(body: &[u8], opening_brace: usize, key: &str) -> Self {
        let at = opening_brace + 1;
        let after = if body[at..].trim_ascii_start().starts_with(b"}") { "" } else { "," };
        Self { span: at..at, before: format!("\"{key}\":"), after: after.to_owned(), value: None }
    }

    pub(crate) fn number(&self) -> Option<u64> {
        self.value.as_ref()?.trim_end_matches(".0").parse().ok()
    }

    pub(crate) fn is_true(&self) -> bool {
        self.value.as_deref() == Some("true")
    }
}

/// The places in one body that the gate may have to write to.
#[derive(Default)]
pub(crate) struct Edits {
    pub caps: Vec<Slot>,
    /// It is spent from the cap, and must stay below it.
    pub thinking_budget: Option<Slot>,
    /// Set where a stream would end without its usage.
    pub include_usage: Option<Slot>,
}

impl Edits {
    /// The lowest cap that the provider would accept for this request.
    pub(crate) fn lowest_cap(&self) -> u64 {
        // The Responses API takes no less than 16, and no reply worth its input is shorter.
        self.thinking_budget.as_ref().map_or(16, |_| MIN_THINKING_BUDGET + 1)
    }

    pub(crate) fn asks_for_usage(&self) -> bool {
        self.include_usage.is_some()
    }

    pub(crate) fn apply(&self, body: Bytes, cap: u64) -> Bytes {
        // Some servers read a cap of 0 as no cap.
        let too_high = |slot: &&Slot| slot.number().is_none_or(|own| own == 0 || own > cap);
        let mut writes: Vec<_> =
            self.caps.iter().filter(too_high).map(|slot| (slot, cap.to_string())).collect();
        let thinking = self.thinking_budget.as_ref();
        let thinking = thinking.filter(|slot| !writes.is_empty() && slot.number() >= Some(cap));
        writes.extend(thinking.map(|slot| (slot, cap.saturating_sub(1).to_string())));
        writes.extend(self.include_usage.iter().map(|slot| (slot, "true".to_owned())));
        if writes.is_empty() {
            return body;
        }

        writes.sort_by_key(|(slot, _)| slot.span.start);
        let mut edited = Vec::with_capacity(body.len() + 128);
        let mut copied = 0;
        for (slot, value) in writes {
            edited.extend_from_slice(&body[copied..slot.span.start]);
            edited.extend([&slot.before, &value, &slot.after].into_iter().flat_map(|s| s.bytes()));
            copied = slot.span.end;
        }
        edited.extend_from_slice(&body[copied..]);
        edited.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cap_and_the_request_for_usage_change() {
        use sekisho_estimate::Wire::*;
        for (wire, body, expected) in [
            (Chat, r#" { "a" : 1.50 }"#, r#" {"max_tokens":2000, "a" : 1.50 }"#),
            (Chat, r#"{"max_tokens": 9}"#, r#"{"max_tokens": 9}"#),
            (Chat, r#"{"max_tokens": 0}"#, r#"{"max_tokens": 2000}"#),
            (Chat, r#"{"max_tokens":null}"#, r#"{"max_tokens":2000}"#),
            (Chat, r#"{"max_tokens":9,"n_predict":-1}"#, r#"{"max_tokens":9,"n_predict":2000}"#),
            (
                Chat,
                r#"{"max_tokens":9,"max_completion_tokens":9000}"#,
                r#"{"max_tokens":9,"max_completion_tokens":2000}"#,
            ),
            (
                Chat,
                r#"{"stream":true}"#,
                r#"{"max_tokens":2000,"stream_options":{"include_usage":true},"stream":true}"#,
            ),
            (
                Chat,
                r#"{"stream":true,"max_tokens":9,"stream_options":{"include_usage":false}}"#,
                r#"{"stream":true,"max_tokens":9,"stream_options":{"include_usage":true}}"#,
            ),
            (Responses, r#"{"input":"é"}"#, r#"{"max_output_tokens":2000,"input":"é"}"#),
            (
                Anthropic,
                r#"{"thinking":{"budget_tokens":8000},"max_tokens":9000}"#,
                r#"{"thinking":{"budget_tokens":1999},"max_tokens":2000}"#,
            ),
            (Gemini, "{}", r#"{"generationConfig":{"maxOutputTokens":2000}}"#),
            (
                Gemini,
                r#"{"generationConfig":null}"#,
                r#"{"generationConfig":{"maxOutputTokens":2000}}"#,
            ),
            (
                Gemini,
                r#"{"generationConfig":{ }}"#,
                r#"{"generationConfig":{"maxOutputTokens":2000 }}"#,
            ),
            (
                Gemini,
                r#"{"generation_config":{"max_output_tokens":9000}}"#,
                r#"{"generation_config":{"max_output_tokens":2000}}"#,
            ),
        ] {
            let request = Request::parse(wire, body.as_bytes()).unwrap();
            let edits = crate::wire::format(wire).edits(&request, None, "llama");
            assert_eq!(edits.apply(Bytes::from(body), 2000), expected);
        }
    }
}
