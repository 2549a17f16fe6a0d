//! OpenAI Responses.

use serde_json::Value;

use super::{Reader, chat};
use crate::Unmeasured;
use crate::json::{items, text};
use crate::meter::Meter;
use crate::tally::Part;

pub(super) const FIELDS: &[(&str, Reader)] = &[
    ("instructions", |meter, instructions| {
        if instructions != "" {
            meter.message("system");
            meter.any(instructions);
        }
    }),
    ("tools", |meter, tools| items(tools).iter().for_each(|one| declared_tool(meter, one))),
    ("text", |meter, text| chat::output_format(meter, &text["format"])),
    ("conversation", |meter, _| meter.unmeasured(Unmeasured::Stored("a conversation"))),
    ("prompt", |meter, _| meter.unmeasured(Unmeasured::Stored("a prompt"))),
    ("context_management", |meter, entries| {
        if items(entries).iter().any(|entry| entry["type"] == "compaction") {
            meter.unmeasured(Unmeasured::Compaction);
        }
    }),
    ("reasoning", |meter, reasoning| {
        if reasoning["mode"] == "pro" {
            meter.unmeasured(Unmeasured::SeveralPasses);
        }
    }),
];

/// The server decides how much of a deferred tool to show before it is loaded.
fn declared_tool(meter: &mut Meter<'_>, declared: &Value) {
    if declared["defer_loading"] == true {
        meter.unmeasured(Unmeasured::server_tool("tool_search"));
    }
    tool(meter, declared);
}

fn tool(meter: &mut Meter<'_>, declared: &Value) {
    match text(&declared["type"]) {
        "function" | "custom" => chat::function(meter, declared),
        "tool_search" if declared["execution"] == "client" => chat::function(meter, declared),
        "namespace" => {
            meter.text(&format!(
                "## {0}\n\nnamespace {0} {{\n\n}} // namespace {0}\n\n",
                text(&declared["name"])
            ));
            meter.any(&declared["description"]);
            items(&declared["tools"]).iter().for_each(|inner| tool(meter, inner));
        }
        "shell" if text(&declared["environment"]["type"]).starts_with("container") => {
            meter.unmeasured(Unmeasured::server_tool("shell"));
        }
        kind => meter.typed_tool(kind, declared),
    }
}

pub(super) fn item(meter: &mut Meter<'_>, item: &Value) {
    match text(&item["type"]) {
        "message" | "" if item["role"].is_string() => {
            meter.message(text(&item["role"]));
            items(&item["content"]).iter().for_each(|one| part(meter, one));
            meter.rest(item, &["content"]);
        }
        "function_call" | "custom_tool_call" => {
            meter.call(text(&item["name"]), item.get("arguments").unwrap_or(&item["input"]));
        }
        "function_call_output" | "custom_tool_call_output" | "computer_call_output" => {
            items(&item["output"]).iter().for_each(|one| part(meter, one));
        }
        "reasoning" => reasoning(meter, item),
        "additional_tools" | "tool_search_output" => {
            meter.part(Part::LateTools);
            items(&item["tools"]).iter().for_each(|one| tool(meter, one));
        }
        "compaction" => {
            meter.unmeasured(Unmeasured::Compaction);
            let sealed = text(&item["encrypted_content"]);
            meter.item.tally.add_parts(Part::SealedCharacter, sealed.len());
        }
        "item_reference" | "image_generation_call" | "" if item["id"].is_string() => {
            meter.unmeasured(Unmeasured::Stored("an item"));
        }
        _ => {
            meter.part(Part::Message);
            meter.unknown(item);
        }
    }
}

fn reasoning(meter: &mut Meter<'_>, item: &Value) {
    let sealed = text(&item["encrypted_content"]);
    let content = items(&item["content"]);
    if sealed.is_empty() && content.is_empty() && item["id"].is_string() {
        meter.unmeasured(Unmeasured::Stored("reasoning"));
    }
    meter.reasoning(&content.iter().map(|part| text(&part["text"])).collect::<String>(), sealed);
}

fn part(meter: &mut Meter<'_>, part: &Value) {
    match text(&part["type"]) {
        "input_text" | "output_text" | "text" => meter.any(&part["text"]),
        "input_image" | "computer_screenshot" => match part["image_url"].as_str() {
            Some(url) => meter.linked(url, &part["detail"]),
            None => meter.unmeasured(Unmeasured::FileId),
        },
        "input_file" => chat::file(meter, part),
        "input_audio" => meter.inline("audio", text(&part["input_audio"]["data"]), &Value::Null),
        "refusal" => meter.any(&part["refusal"]),
        _ => meter.unknown(part),
    }
}
