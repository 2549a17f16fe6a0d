//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Answer, Part, Stop, halves, new_id, with};

pub(super) fn whole(answer: &Answer) -> Value {
    let message = json!({
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": answer.request.model,
        "content": answer.parts.iter().map(block).collect::<Value>(),
        "stop_reason": match answer.stop {
            Stop::Finished => "end_turn",
            Stop::ToolCall => "tool_use",
            Stop::CutOff => "max_tokens",
        },
    });
    let usage = answer
        .usage
        .map(|(input, output)| json!({ "input_tokens": input, "output_tokens": output }));
    with(&message, json!({ "usage": usage }))
}

pub(super) fn events(answer: &Answer) -> Vec<Value> {
    let message = whole(answer);
    let usage = answer.usage.map(|(input, _)| json!({ "input_tokens": input, "output_tokens": 1 }));
    let begun = with(&message, json!({ "content": [], "stop_reason": null, "usage": usage }));
    let mut events = vec![json!({ "type": "message_start", "message": begun })];
    for (index, part) in answer.parts.iter().enumerate() {
        let (empty, deltas) = match part {
            Part::Text(text) => (
                json!({ "text": "" }),
                halves(text).map(|text| json!({ "type": "text_delta", "text": text })),
            ),
            Part::Tool { arguments, .. } => (
                json!({ "input": {} }),
                halves(&arguments.to_string())
                    .map(|text| json!({ "type": "input_json_delta", "partial_json": text })),
            ),
        };
        let block = with(&message["content"][index], empty);
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let end =
        json!({ "type": "message_delta", "delta": { "stop_reason": message["stop_reason"] } });
    let usage = answer.usage.map(|(_, output)| json!({ "output_tokens": output }));
    events.extend([with(&end, json!({ "usage": usage })), json!({ "type": "message_stop" })]);
    events
}

pub(super) fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message } })
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Tool { name, arguments } => {
            json!({ "type": "tool_use", "id": new_id("toolu"), "name": name, "input": arguments })
        }
    }
}
