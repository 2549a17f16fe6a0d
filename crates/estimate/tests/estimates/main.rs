//! The estimator through its public interface.

mod anchors;
mod caution;
mod hostile;
mod media;
mod requests;
mod text;
mod unmeasured;

use sekisho_estimate::{Estimate, Estimator, Request, Wire};
use serde_json::{Value, json};

/// A model for each way of writing tools out, on the wire that it usually speaks.
const MODELS: [(Wire, &str); 8] = [
    (Wire::Chat, "gpt-4o"),
    (Wire::Chat, "llama3.3"),
    (Wire::Chat, "mystery"),
    (Wire::Responses, "gpt-5.6"),
    (Wire::Anthropic, "claude-sonnet-4-5"),
    (Wire::Gemini, "gemini-2.0-flash"),
    (Wire::Gemini, "gemini-2.5-flash"),
    (Wire::Gemini, "gemini-3-flash-preview"),
];

fn estimate_with(estimator: &Estimator, wire: Wire, model: &str, body: &Value) -> Estimate {
    let body = body.to_string();
    estimator.estimate(&Request::parse(wire, body.as_bytes()).unwrap(), "provider", model)
}

fn estimate(wire: Wire, model: &str, body: &Value) -> Estimate {
    estimate_with(&Estimator::new(), wire, model, body)
}

fn tokens(wire: Wire, model: &str, body: &Value) -> u64 {
    estimate(wire, model, body).tokens
}

/// A body with these messages or items.
fn history(wire: Wire, messages: Value) -> Value {
    match wire {
        Wire::Chat | Wire::Anthropic => json!({ "messages": messages }),
        Wire::Responses => json!({ "input": messages }),
        Wire::Gemini => json!({ "contents": messages }),
    }
}

/// A body whose one message, from the user, has this one part.
fn part(wire: Wire, part: Value) -> Value {
    let parts = if wire == Wire::Gemini { "parts" } else { "content" };
    history(wire, json!([{ "role": "user", parts: [part] }]))
}

fn ask(wire: Wire, text: &str) -> Value {
    match wire {
        Wire::Chat | Wire::Anthropic => part(wire, json!({ "type": "text", "text": text })),
        Wire::Responses => part(wire, json!({ "type": "input_text", "text": text })),
        Wire::Gemini => part(wire, json!({ "text": text })),
    }
}

/// A body with a question and one tool.
fn with_tool(wire: Wire, parameters: Value) -> Value {
    let mut body = ask(wire, "Go");
    body["tools"] = match wire {
        Wire::Chat => {
            json!([{ "type": "function", "function": { "name": "f", "parameters": parameters } }])
        }
        Wire::Responses => json!([{ "type": "function", "name": "f", "parameters": parameters }]),
        Wire::Anthropic => json!([{ "name": "f", "input_schema": parameters }]),
        Wire::Gemini => {
            json!([{ "function_declarations": [{ "name": "f", "parameters": parameters }] }])
        }
    };
    body
}

/// About this many tokens in every tokenizer.
fn words(count: usize) -> String {
    "the ".repeat(count)
}
