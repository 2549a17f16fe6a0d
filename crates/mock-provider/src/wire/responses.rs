//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Answer, Part, Stop, halves, new_id, with};

pub(super) fn whole(answer: &Answer) -> Value {
    let cut_off = answer.stop == Stop::CutOff;
    json!({
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": answer.request.model,
        "status": if cut_off { "incomplete" } else { "completed" },
        "incomplete_details": cut_off.then(|| json!({ "reason": "max_output_tokens" })),
        "output": answer.parts.iter().map(item).collect::<Value>(),
        "usage": answer.usage.map(|(input, output)| {
            json!({ "input_tokens": input, "output_tokens": output, "total_tokens": input + output })
        }),
    })
}

pub(super) fn events(answer: &Answer) -> Vec<Value> {
    let response = whole(answer);
    let begun =
        json!({ "status": "in_progress", "output": [], "usage": null, "incomplete_details": null });
    let mut events =
        vec![json!({ "type": "response.created", "response": with(&response, begun) })];
    for (index, part) in answer.parts.iter().enumerate() {
        let item = &response["output"][index];
        let (empty, kind, text) = match part {
            Part::Text(text) => {
                (json!({ "content": [] }), "response.output_text.delta", text.clone())
            }
            Part::Tool { arguments, .. } => (
                json!({ "arguments": "" }),
                "response.function_call_arguments.delta",
                arguments.to_string(),
            ),
        };
        let about = |kind, item| json!({ "type": kind, "output_index": index, "item": item });
        events.push(about("response.output_item.added", with(item, empty)));
        events.extend(halves(&text).map(|delta| {
            json!({ "type": kind, "output_index": index, "content_index": 0, "item_id": item["id"], "delta": delta })
        }));
        events.push(about("response.output_item.done", item.clone()));
    }
    let end =
        if answer.stop == Stop::CutOff { "response.incomplete" } else { "response.completed" };
    events.push(json!({ "type": end, "response": response }));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events
}

fn item(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({
            "type": "message",
            "id": new_id("msg"),
            "role": "assistant",
            "status": "completed",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        }),
        Part::Tool { name, arguments } => json!({
            "type": "function_call",
            "id": new_id("fc"),
            "call_id": new_id("call"),
            "status": "completed",
            "name": name,
            "arguments": arguments.to_string(),
        }),
    }
}
