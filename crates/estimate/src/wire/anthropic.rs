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
        if choice["type"] == "tool" {
            meter.part(Part::NamedTool);
            meter.any(&choice["name"]);
        }
    }),
    ("thinking", |meter, thinking| match text(&thinking["type"]) {
        "enabled" => meter.part(Part::Thinking),
        "adaptive" => meter.part(Part::AdaptiveThinking),
        _ => {}
    }),
    ("output_format", output_format),
    ("output_config", |meter, config| {
        output_format(meter, &config["format"]);
        if config["task_budget"].is_object() {
            meter.part(Part::TaskBudget);
        }
    }),
    ("mcp_servers", |meter, servers| {
        if !items(servers).is_empty() {
            meter.unmeasured(Unmeasured::server_tool("mcp"));
        }
    }),
    ("container", |meter, _| meter.unmeasured(Unmeasured::Stored("a container"))),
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
            meter.any(&tool["input_examples"]);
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
    }
    match text(&block["type"]) {
        "text" => meter.any(&block["text"]),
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
        "tool_addition" if block["tool"]["type"] == "tool_reference" => {
            meter.part(Part::LateTools);
            meter.load_tool(text(&block["tool"]["name"]));
        }
        "container_upload" => meter.unmeasured(Unmeasured::FileId),
        kind => {
            if kind == "compaction" {
                meter.unmeasured(Unmeasured::Compaction);
            }
            meter.any(block);
        }
    }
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
        _ => meter.any(source),
    }
}
