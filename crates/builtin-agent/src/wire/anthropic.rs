//! Anthropic Messages.

use sekisho_estimate::catalogue;
use sekisho_protocol::Json;
use serde_json::json;

use super::{Part, Reply, Request, Wire, list, of_type, text};
use crate::{
    Error,
    tools::{Call, Definition, Output},
};

/// The API wants a cap, and rejects one above the model's own.
const MAX_OUTPUT_TOKENS: u64 = 32_000;
const OUTPUT_TOKENS_IF_UNKNOWN: u64 = 8_192;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, _: &str) -> String {
        "/v1/messages".to_owned()
    }

    fn body(&self, request: &Request) -> Json {
        let facts = catalogue::lookup(&request.brief.provider, &request.brief.model);
        let cap =
            facts.and_then(|facts| facts.max_output_tokens).unwrap_or(OUTPUT_TOKENS_IF_UNKNOWN);
        let mut body = json!({
            "model": request.brief.model,
            "max_tokens": cap.min(MAX_OUTPUT_TOKENS),
            "system": request.system,
            "messages": request.messages,
        });
        if !request.tools.is_empty() {
            let tool = |Definition { name, description, parameters }: &_| json!({ "name": name, "description": description, "input_schema": parameters });
            body["tools"] = request.tools.iter().map(tool).collect();
            // Each turn of a tool loop repeats the last, and Anthropic caches only when asked.
            let last = format!("/messages/{}/content/0", request.messages.len() - 1);
            if let Some(block) = body.pointer_mut(&last) {
                block["cache_control"] = json!({ "type": "ephemeral" });
            }
        }
        if let Some(schema) = request.schema {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        body
    }

    fn user(&self, parts: &[Part]) -> Json {
        let block = |part: &Part| match part {
            Part::Text(text) => json!({ "type": "text", "text": text }),
            Part::Media(media) => json!({
                "type": if media.is_pdf() { "document" } else { "image" },
                "source": { "type": "base64", "media_type": media.mime, "data": media.base64 },
            }),
        };
        json!({ "role": "user", "content": parts.iter().map(block).collect::<Json>() })
    }

    fn results(&self, results: &[(Call, Output)]) -> Vec<Json> {
        let block = |(call, output): &(Call, Output)| {
            let (Ok(content) | Err(content)) = output;
            json!({
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": content,
                "is_error": output.is_err(),
            })
        };
        vec![json!({ "role": "user", "content": results.iter().map(block).collect::<Json>() })]
    }

    fn reply(&self, body: &Json) -> Result<Reply, Error> {
        let refusal = match body["stop_reason"].as_str() {
            Some("end_turn" | "tool_use") => None,
            Some("refusal") => {
                let explanation = body["stop_details"]["explanation"].as_str();
                Some(explanation.unwrap_or("the model declined the task").to_owned())
            }
            Some("max_tokens" | "model_context_window_exceeded") => return Err(Error::CutOff),
            _ => return Err(Error::Unfinished(format!("stop_reason is {}", body["stop_reason"]))),
        };
        // The API may send an empty turn or a blank text, but takes neither back.
        let is_blank = |block: &Json| block["text"].as_str().is_some_and(|it| it.trim().is_empty());
        let blocks: Vec<_> = list(&body["content"]).filter(|block| !is_blank(block)).collect();
        let turn = (!blocks.is_empty()).then(|| json!({ "role": "assistant", "content": blocks }));
        let call = |call: &Json| Call {
            id: call["id"].clone(),
            name: text(&call["name"]),
            arguments: call["input"].clone(),
        };
        Ok(Reply {
            messages: turn.into_iter().collect(),
            text: of_type(list(&body["content"]), "text")
                .map(|block| text(&block["text"]))
                .collect(),
            calls: of_type(list(&body["content"]), "tool_use").map(call).collect(),
            refusal,
        })
    }
}
