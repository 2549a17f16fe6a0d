//! Anthropic Messages.

use serde_json::Value;

use super::Reader;
use crate::Unmeasured;
use crate::json::{items, text};
use crate::meter::Meter;
use crate::notation::Function;
use crate::tally::Part;

pub(super) const FIELDS: &[(&str, Reader)] = &[
    ("system", blocks),
    ("tools", |meter, tools| items(tools).iter().for_each(|one| tool(meter, one))),
    ("tool_choice", |meter, choice| {
        meter.any(&choice["name"]);
        if choice["disable_parallel_tool_use"] == true {
            meter.part(Part::UnknownFeature);
        }
    }),
    ("thinking", |meter, thinking| match text(&thinking["type"]) {
        "disabled" => {}
        "enabled" => meter.part(Part::Thinking),
        "adaptive" => meter.part(Part::AdaptiveThinking),
        _ => meter.part(Part::UnknownFeature),
    }),
    ("output_format", output_format),
    ("output_config", |meter, config| {
        output_format(meter, &config["format"]);
        if config["task_budget"].is_object() {
            meter.part(Part::TaskBudget);
        }
        meter.rest(config, &["format"]);
    }),
    ("mcp_servers", |meter, servers| {
        if !items(servers).is_empty() {
            meter.unmeasured(Unmeasured::server_tool("mcp"));
        }
    }),
    ("container", |meter, _| meter.unmeasured(Unmeasured::Stored("a container"))),
    ("thread", |meter, thread| {
        if thread["type"] != "create" {
            meter.unmeasured(Unmeasured::Stored("a thread"));
        }
    }),
    ("resumption", |meter, resumption| {
        if !resumption["token"].is_null() {
            meter.unmeasured(Unmeasured::Stored("an unfinished reply"));
        }
    }),
    ("context_management", |meter, management| {
        if items(&management["edits"]).iter().any(|edit| text(&edit["type"]).starts_with("compact"))
        {
            meter.unmeasured(Unmeasured::Compaction);
        }
    }),
];

fn output_format(meter: &mut Meter<'_>, format: &Value) {
    if let Some(schema) = format.get("schema") {
        meter.output_schema(schema);
    }
}

fn tool(meter: &mut Meter<'_>, tool: &Value) {
    let function = Function {
        name: text(&tool["name"]),
        description: text(&tool["description"]),
        parameters: &tool["input_schema"],
        response: &Value::Null,
    };
    match text(&tool["type"]) {
        "" | "custom" if tool["defer_loading"] == true => meter.deferred_function(&function),
        "" | "custom" => {
            meter.function(&function);
            if !items(&tool["input_examples"]).is_empty() {
                meter.unknown(&tool["input_examples"]);
            }
            meter.rest(tool, &["description", "input_schema", "input_examples"]);
        }
        kind => meter.typed_tool(kind, tool),
    }
}

pub(super) fn message(meter: &mut Meter<'_>, message: &Value) {
    meter.message(text(&message["role"]));
    blocks(meter, &message["content"]);
    meter.rest(message, &["content"]);
}

fn blocks(meter: &mut Meter<'_>, content: &Value) {
    items(content).iter().for_each(|one| block(meter, one));
}

fn block(meter: &mut Meter<'_>, block: &Value) {
    if block["citations"]["enabled"] == true {
        meter.part(Part::Citations);
        meter.item.tally.add_parts(Part::CitableSentence, sentences(block));
    }
    match text(&block["type"]) {
        "text" => {
            meter.any(&block["text"]);
            meter.item.tally.add_parts(Part::Citation, items(&block["citations"]).len());
        }
        "image" | "document" => {
            source(meter, &block["source"]);
            meter.any(&block["title"]);
            meter.any(&block["context"]);
        }
        "tool_use" => meter.call(text(&block["name"]), &block["input"]),
        "tool_result" => {
            meter.item.starts_turn = false;
            blocks(meter, &block["content"]);
        }
        "thinking" => meter.reasoning(text(&block["thinking"]), text(&block["signature"])),
        "redacted_thinking" => meter.reasoning("", text(&block["data"])),
        "tool_reference" => meter.load_tool(text(&block["tool_name"])),
        "tool_addition" => {
            meter.part(Part::LateTools);
            match &block["tool"] {
                added if added["type"] == "tool_reference" => meter.load_tool(text(&added["name"])),
                added => tool(meter, added.get("definition").unwrap_or(added)),
            }
        }
        "container_upload" => meter.unmeasured(Unmeasured::FileId),
        kind => {
            if kind == "compaction" {
                meter.unmeasured(Unmeasured::Compaction);
            }
            meter.unknown(block);
        }
    }
}

/// Plain text is cited by the sentence, and other content by the block.
fn sentences(document: &Value) -> usize {
    let source = &document["source"];
    if source["type"] != "text" {
        return items(&source["content"]).len() + items(&document["content"]).len();
    }
    let words = text(&source["data"]).split_whitespace();
    let ends = words.filter(|word| word.ends_with(['.', '?', '!'])).count();
    (ends + text(&source["data"]).matches(['。', '？', '！']).count()).max(1)
}

fn source(meter: &mut Meter<'_>, source: &Value) {
    match text(&source["type"]) {
        "base64" => meter.inline(text(&source["media_type"]), text(&source["data"]), &Value::Null),
        "url" => meter.linked(text(&source["url"]), &Value::Null),
        "file" => meter.unmeasured(Unmeasured::FileId),
        "text" | "content" => {
            meter.part(Part::Document);
            meter.any(&source["data"]);
            blocks(meter, &source["content"]);
        }
        _ => meter.unknown(source),
    }
}
