//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::{Answer, Part, Stop, halves, new_id, with};

pub(super) fn whole(answer: &Answer) -> Value {
    let calls = tool_calls(answer);
    let calls = json!({ "tool_calls": (!calls.is_empty()).then_some(calls) });
    let mut message = with(&json!({ "role": "assistant" }), calls);
    message["content"] = text(answer).into();
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason(answer) });
    with(&head(answer, "chat.completion"), json!({ "choices": [choice], "usage": usage(answer) }))
}

pub(super) fn events(answer: &Answer) -> Vec<Value> {
    let head = head(answer, "chat.completion.chunk");
    let chunk = |delta: Value, reason: Option<&str>| {
        with(&head, json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] }))
    };
    let mut deltas = vec![json!({ "role": "assistant" })];
    deltas.extend(text(answer).into_iter().flat_map(halves).map(|text| json!({ "content": text })));
    deltas.extend(tool_calls(answer).iter().map(|call| json!({ "tool_calls": [call] })));

    let mut chunks: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
    chunks.push(chunk(json!({}), Some(finish_reason(answer))));
    // Like the real API, a stream tells its usage only when asked.
    if answer.usage.is_some() && answer.request.json["stream_options"]["include_usage"] == true {
        chunks.push(with(&head, json!({ "choices": [], "usage": usage(answer) })));
    }
    chunks
}

fn head(answer: &Answer, object: &str) -> Value {
    json!({ "id": new_id("chatcmpl"), "object": object, "created": 1, "model": answer.request.model })
}

fn text<'a>(answer: &Answer<'a>) -> Option<&'a str> {
    match answer.parts.first()? {
        Part::Text(text) => Some(text),
        Part::Tool { .. } => None,
    }
}

fn tool_calls(answer: &Answer) -> Vec<Value> {
    let functions = answer.parts.iter().filter_map(|part| match part {
        Part::Tool { name, arguments } => {
            Some(json!({ "name": name, "arguments": arguments.to_string() }))
        }
        Part::Text(_) => None,
    });
    let call = |(index, function)| json!({ "index": index, "id": new_id("call"), "type": "function", "function": function });
    functions.enumerate().map(call).collect()
}

fn finish_reason(answer: &Answer) -> &'static str {
    match answer.stop {
        Stop::Finished => "stop",
        Stop::ToolCall => "tool_calls",
        Stop::CutOff => "length",
    }
}

fn usage(answer: &Answer) -> Option<Value> {
    let (input, output) = answer.usage?;
    Some(
        json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output }),
    )
}
