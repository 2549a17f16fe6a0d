//! Gemini `generateContent`, which takes camelCase and snake_case keys mixed in one body.

use serde_json::Value;

use super::Reader;
use crate::Unmeasured;
use crate::json::{either, entries, items, text};
use crate::meter::Meter;
use crate::notation::Function;
use crate::request::same_name;

pub(super) const FIELDS: &[(&str, Reader)] = &[
    ("systemInstruction", content),
    ("tools", |meter, tools| items(tools).iter().for_each(|one| tool(meter, one))),
    ("generationConfig", |meter, config| {
        items(either(config, "responseSchema"))
            .iter()
            .for_each(|schema| meter.output_schema(schema));
    }),
    ("cachedContent", |meter, _| meter.unmeasured(Unmeasured::Stored("cached content"))),
    ("continuationToken", |meter, _| meter.unmeasured(Unmeasured::Stored("an unfinished reply"))),
];

fn tool(meter: &mut Meter<'_>, tool: &Value) {
    for (kind, declared) in entries(tool).filter(|(_, declared)| !declared.is_null()) {
        if !same_name(kind, "functionDeclarations") {
            meter.unmeasured(Unmeasured::server_tool(kind));
            continue;
        }
        for function in items(declared) {
            let schema = |plain, json| match either(function, plain) {
                Value::Null => either(function, json),
                schema => schema,
            };
            meter.function(&Function {
                name: text(&function["name"]),
                description: text(&function["description"]),
                parameters: schema("parameters", "parametersJsonSchema"),
                response: schema("response", "responseJsonSchema"),
            });
        }
    }
}

pub(super) fn content(meter: &mut Meter<'_>, content: &Value) {
    meter.message(content["role"].as_str().unwrap_or("user"));
    let parts = if content.is_object() { &content["parts"] } else { content };
    items(parts).iter().for_each(|one| part(meter, one));
    meter.rest(content, &["parts"]);
}

fn part(meter: &mut Meter<'_>, part: &Value) {
    if !part.is_object() {
        return meter.any(part);
    }
    for (key, value) in entries(part).filter(|(_, value)| !value.is_null()) {
        match key.replace('_', "").to_ascii_lowercase().as_str() {
            "text" => meter.any(value),
            "thoughtsignature" => meter.reasoning("", text(value)),
            "inlinedata" => {
                let resolution = &either(part, "mediaResolution")["level"];
                meter.frames_a_second =
                    either(part, "videoMetadata")["fps"].as_f64().unwrap_or(1.0);
                meter.inline(text(either(value, "mimeType")), text(&value["data"]), resolution);
            }
            "filedata" => meter.unmeasured(Unmeasured::Url),
            "functioncall" => meter.call(text(&value["name"]), &value["args"]),
            "functionresponse" => {
                meter.item.starts_turn = false;
                meter.any(&value["name"]);
                meter.value(&value["response"]);
                items(&value["parts"]).iter().for_each(|inner| self::part(meter, inner));
            }
            "thought" | "mediaresolution" | "videometadata" | "partmetadata" => {}
            "executablecode" | "codeexecutionresult" => meter.any(value),
            _ => meter.unknown(value),
        }
    }
}
