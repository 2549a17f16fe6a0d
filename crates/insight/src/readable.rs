//! A request or a reply as a person would read it, in any of the APIs that pass the gate.

use schemars::JsonSchema;
use sekisho_protocol::Json;
use sekisho_runner::documents;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Turn {
    /// `system`, `user`, `assistant`, `tool` and the like.
    pub role: String,
    pub text: String,
}

const INSTRUCTIONS: [&str; 4] =
    ["system", "instructions", "systemInstruction", "system_instruction"];
const CONVERSATIONS: [&str; 3] = ["messages", "input", "contents"];
/// The fields of a message or of a part that hold what it says.
const SAYINGS: [&str; 12] = [
    "thinking",
    "summary",
    "text",
    "content",
    "parts",
    "refusal",
    "output",
    "tool_calls",
    "function",
    "functionCall",
    "functionResponse",
    "partial_json",
];
/// The fields of a tool call, or of Gemini's answer to one, that go with its name.
const ARGUMENTS: [&str; 4] = ["arguments", "input", "args", "response"];

pub(super) fn prompt(request: &str) -> Vec<Turn> {
    let request: Json = serde_json::from_str(request).unwrap_or_default();
    let instructions = INSTRUCTIONS.iter().map(|key| turn("system", &request[key]));
    let messages = CONVERSATIONS.iter().flat_map(|key| match &request[key] {
        Json::Array(messages) => messages.iter().map(message).collect(),
        one => vec![turn("user", one)],
    });
    instructions.chain(messages).filter(|turn| !turn.text.is_empty()).collect()
}

pub(super) fn answer(reply: &str) -> Vec<Turn> {
    let (mut said, mut turns) = (String::new(), Vec::new());
    for event in documents(reply) {
        let error =
            [&event["error"], &event["response"]["error"]].into_iter().find(|it| !it.is_null());
        turns.extend(error.map(|error| turn("error", error.get("message").unwrap_or(error))));
        let choice = &event["choices"][0];
        let piece = match event["type"].as_str() {
            Some("content_block_start") => &event["content_block"],
            Some("content_block_delta") => &event["delta"],
            Some("response.output_item.done") => &event["item"],
            Some("message") | None => {
                [&choice["message"], &choice["delta"], &event["candidates"][0]]
                    .into_iter()
                    .find(|piece| !piece.is_null())
                    .unwrap_or(&event)
            }
            _ => continue,
        };
        if event["type"] != "content_block_delta" && event["type"].is_string() {
            begin_line(&mut said);
        }
        write(piece, &mut said);
    }
    turns.insert(0, Turn { role: "assistant".to_owned(), text: said });
    turns.retain(|turn| !turn.text.is_empty());
    turns
}

fn message(message: &Json) -> Turn {
    let role = match (message["role"].as_str(), message["type"].as_str()) {
        (Some(role), _) => role,
        (None, Some(kind)) if kind.ends_with("_output") => "tool",
        (None, Some(_)) => "assistant",
        (None, None) => "user",
    };
    turn(role, message)
}

fn turn(role: &str, content: &Json) -> Turn {
    let mut text = String::new();
    write(content, &mut text);
    Turn { role: role.to_owned(), text }
}

fn write(content: &Json, text: &mut String) {
    match content {
        Json::String(said) => text.push_str(said),
        Json::Array(parts) => {
            for (position, part) in parts.iter().enumerate() {
                if position > 0 {
                    begin_line(text);
                }
                write(part, text);
            }
        }
        Json::Object(part) => {
            let arguments = ARGUMENTS.iter().find_map(|key| part.get(*key));
            if let (Some(name), Some(_)) = (content["name"].as_str(), arguments) {
                begin_line(text);
                text.push_str(&format!("[{name}] "));
            }
            match arguments {
                Some(Json::String(piece)) => text.push_str(piece),
                // A stream opens a call with empty arguments, and brings them in pieces.
                Some(Json::Object(empty)) if empty.is_empty() => {}
                Some(arguments) => text.push_str(&arguments.to_string()),
                None => {}
            }
            let mut sayings = SAYINGS.iter().filter_map(|key| part.get(*key)).peekable();
            if sayings.peek().is_none() && arguments.is_none() {
                let kind = content["type"].as_str().or(content["inlineData"]["mimeType"].as_str());
                text.extend(
                    kind.filter(|it| !it.ends_with("_delta")).map(|kind| format!("[{kind}]")),
                );
            }
            sayings.for_each(|saying| write(saying, text));
        }
        _ => {}
    }
}

fn begin_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
}
