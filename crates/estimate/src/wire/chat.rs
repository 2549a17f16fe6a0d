//! OpenAI Chat Completions, and the hosts that imitate it.

use serde_json::Value;

use super::Reader;
use crate::Unmeasured;
use crate::json::{items, text};
use crate::meter::Meter;
use crate::notation::Function;

pub(super) const FIELDS: &[(&str, Reader)] = &[
    ("tools", |meter, tools| items(tools).iter().for_each(|one| tool(meter, one))),
    ("functions", |meter, functions| items(functions).iter().for_each(|one| function(meter, one))),
    ("response_format", |meter, format| output_format(meter, &format["json_schema"])),
    ("web_search_options", |meter, _| meter.unmeasured(Unmeasured::server_tool("web_search"))),
    // OpenRouter's.
    ("plugins", |meter, plugins| {
        if items(plugins).iter().any(|plugin| plugin["id"] == "web") {
            meter.unmeasured(Unmeasured::server_tool("web"));
        }
    }),
];

fn tool(meter: &mut Meter<'_>, tool: &Value) {
    match text(&tool["type"]) {
        "function" | "" => function(meter, tool.get("function").unwrap_or(tool)),
        "custom" => function(meter, &tool["custom"]),
        kind => meter.typed_tool(kind, tool),
    }
}

pub(super) fn function(meter: &mut Meter<'_>, function: &Value) {
    meter.function(&Function {
        name: text(&function["name"]),
        description: text(&function["description"]),
        parameters: &function["parameters"],
        response: &Value::Null,
    });
    meter.rest(function, &["name", "description", "parameters"]);
}

pub(super) fn output_format(meter: &mut Meter<'_>, format: &Value) {
    if let Some(schema) = format.get("schema") {
        meter.output_schema(schema);
        meter.any(&format["name"]);
        meter.any(&format["description"]);
    }
}

pub(super) fn message(meter: &mut Meter<'_>, message: &Value) {
    let content = &message["content"];
    let calls = items(&message["tool_calls"]).iter().chain(items(&message["function_call"]));
    match text(&message["role"]) {
        "tool" | "function" => {
            let texts =
                items(content).iter().map(|part| part.as_str().unwrap_or(text(&part["text"])));
            let is_escaped = |byte: &u8| *byte < b' ' || b"\"\\".contains(byte);
            meter.item.escapes = texts.flat_map(str::bytes).filter(is_escaped).count();
        }
        _ if calls.clone().next().is_some() && (content.is_null() || content == "") => {}
        role => {
            meter.message(role);
            if let Some(name) = message["name"].as_str() {
                meter.text(&format!(":\n{name}"));
            }
        }
    }
    items(content).iter().for_each(|one| part(meter, one));
    for call in calls {
        let called = call.get("function").or(call.get("custom")).unwrap_or(call);
        meter.call(text(&called["name"]), called.get("arguments").unwrap_or(&called["input"]));
        meter.reasoning("", text(&call["extra_content"]["google"]["thought_signature"]));
    }
    reasoning(meter, message);
    meter.any(&message["refusal"]);
    if message["audio"]["id"].is_string() {
        meter.unmeasured(Unmeasured::Stored("an earlier audio reply"));
    }
    let known = [
        "content",
        "tool_calls",
        "function_call",
        "refusal",
        "annotations",
        "reasoning",
        "reasoning_content",
        "reasoning_details",
    ];
    meter.rest(message, &known);
}

/// Other hosts take reasoning back, under these names.
fn reasoning(meter: &mut Meter<'_>, message: &Value) {
    let details = items(&message["reasoning_details"]);
    for detail in details {
        meter.reasoning(
            text(&detail["text"]),
            text(detail.get("data").unwrap_or(&detail["signature"])),
        );
    }
    if details.is_empty() {
        meter
            .reasoning(text(message.get("reasoning_content").unwrap_or(&message["reasoning"])), "");
    }
}

fn part(meter: &mut Meter<'_>, part: &Value) {
    let kind = text(&part["type"]);
    let inner = &part[kind];
    match kind {
        "text" | "refusal" => meter.any(inner),
        "image_url" | "video_url" | "audio_url" => {
            meter.linked(text(inner.get("url").unwrap_or(inner)), &inner["detail"]);
        }
        "input_audio" => meter.inline("audio", text(&inner["data"]), &Value::Null),
        "file" => file(meter, inner),
        _ => return meter.unknown(part),
    }
    meter.rest(part, &[kind]);
}

pub(super) fn file(meter: &mut Meter<'_>, file: &Value) {
    meter.any(&file["filename"]);
    match text(&file["file_data"]) {
        "" if file["file_url"].is_string() => meter.linked(text(&file["file_url"]), &Value::Null),
        "" => meter.unmeasured(Unmeasured::FileId),
        url if url.contains(':') => meter.linked(url, &Value::Null),
        base64 => meter.inline("", base64, &Value::Null),
    }
}
