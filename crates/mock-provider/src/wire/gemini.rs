//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{Answer, Part, Stop, halves, with};

pub(super) fn whole(answer: &Answer) -> Value {
    last_chunk(answer, answer.parts.iter().map(part).collect())
}

pub(super) fn events(answer: &Answer) -> Vec<Value> {
    let pieces = answer.parts.iter().flat_map(|whole| match whole {
        Part::Text(text) => halves(text).map(|text| json!({ "text": text })).to_vec(),
        Part::Tool { .. } => vec![part(whole)],
    });
    let mut pieces: Vec<_> = pieces.collect();
    let last = last_chunk(answer, pieces.pop().into_iter().collect());
    let chunk = |piece| json!({ "candidates": [candidate(vec![piece])] });
    pieces.into_iter().map(chunk).chain([last]).collect()
}

pub(super) fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    json!({ "error": { "code": status, "message": message, "status": kind } })
}

fn last_chunk(answer: &Answer, parts: Vec<Value>) -> Value {
    let reason = if answer.stop == Stop::CutOff { "MAX_TOKENS" } else { "STOP" };
    let candidate = with(&candidate(parts), json!({ "finishReason": reason }));
    let usage = answer.usage.map(|(input, output)| {
        json!({ "promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output })
    });
    let chunk = json!({ "candidates": [candidate], "modelVersion": answer.request.model });
    with(&chunk, json!({ "usageMetadata": usage }))
}

fn candidate(parts: Vec<Value>) -> Value {
    json!({ "index": 0, "content": { "role": "model", "parts": parts } })
}

fn part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({ "text": text }),
        Part::Tool { name, arguments } => {
            json!({ "functionCall": { "name": name, "args": arguments } })
        }
    }
}
