//! Tells when a body is plainly one for another API. Hosts take much that their API does not
//! define, so a mark counts only if the other API alone has it.

use serde_json::Value;

use crate::json::{self, items, text};
use crate::{Request, RequestError, Wire};

impl Request<'_> {
    /// For a body whose API was named by hand. Read as another's, it would be counted wrongly.
    pub fn check_wire(&self) -> Result<(), RequestError> {
        let body = str::from_utf8(self.body()).ok().and_then(json::parse).unwrap_or_default();
        let found = match self.wire() {
            wire if self.messages().len() == 0 => {
                by_history(&body).filter(|(found, _)| *found != wire)
            }
            Wire::Chat => anthropic_mark(&body).map(|mark| (Wire::Anthropic, mark)),
            Wire::Anthropic => chat_mark(&body).map(|mark| (Wire::Chat, mark)),
            Wire::Responses | Wire::Gemini => None,
        };
        found.map_or(Ok(()), |(wire, mark)| Err(RequestError::OtherWire { wire, mark }))
    }
}

type Mark = &'static str;

fn by_history(body: &Value) -> Option<(Wire, Mark)> {
    let has = |field| !items(&body[field]).is_empty();
    match anthropic_mark(body) {
        _ if has("contents") => Some((Wire::Gemini, "`contents`")),
        _ if has("input") => Some((Wire::Responses, "`input`")),
        _ if !has("messages") => None,
        Some(mark) => Some((Wire::Anthropic, mark)),
        None => Some((Wire::Chat, "`messages`")),
    }
}

fn anthropic_mark(body: &Value) -> Option<Mark> {
    let is_own = |block: &Value| match text(&block["type"]) {
        "tool_use" | "tool_result" => true,
        "image" | "document" => block["source"].is_object(),
        _ => false,
    };
    first([
        ("`system` beside `max_tokens`", !body["system"].is_null() && body["max_tokens"].is_u64()),
        ("a tool with `input_schema`", any_has(&body["tools"], "input_schema")),
        ("content in Anthropic's blocks", blocks(body).any(is_own)),
    ])
}

fn chat_mark(body: &Value) -> Option<Mark> {
    let messages = &body["messages"];
    first([
        ("a tool with `function`", any_has(&body["tools"], "function")),
        ("a message with `tool_calls`", any_has(messages, "tool_calls")),
        ("a message with `tool_call_id`", any_has(messages, "tool_call_id")),
        ("an `image_url` part", blocks(body).any(|part| part["type"] == "image_url")),
        ("`response_format`", !body["response_format"].is_null()),
        ("`max_completion_tokens`", !body["max_completion_tokens"].is_null()),
    ])
}

fn first<const N: usize>(marks: [(Mark, bool); N]) -> Option<Mark> {
    marks.into_iter().find_map(|(mark, is_there)| is_there.then_some(mark))
}

fn any_has(list: &Value, key: &str) -> bool {
    items(list).iter().any(|item| !item[key].is_null())
}

fn blocks(body: &Value) -> impl Iterator<Item = &Value> {
    items(&body["messages"]).iter().flat_map(|message| items(&message["content"]))
}
