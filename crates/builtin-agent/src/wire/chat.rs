//! OpenAI Chat Completions, and the many servers that copy it.

use sekisho_protocol::Json;
use serde_json::json;

use super::{Part, Reply, Request, Wire, labelled, list, parsed, text};
use crate::{
    Error,
    dialect::Dialect,
    tools::{Call, Output},
};

pub(super) struct Chat;

impl Wire for Chat {
    fn path(&self, _: &str) -> String {
        "/chat/completions".to_owned()
    }

    fn body(&self, request: &Request) -> Json {
        let system = json!({ "role": "system", "content": request.system });
        let messages: Vec<_> = [&system].into_iter().chain(request.messages).collect();
        let mut body = json!({ "model": request.brief.model, "messages": messages });
        if !request.tools.is_empty() {
            let tool = |tool| json!({ "type": "function", "function": tool });
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(schema) = request.schema {
            let strict = Dialect::of(request.brief) == Dialect::OpenAi;
            let format = json!({ "name": "answer", "strict": strict, "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        body
    }

    fn user(&self, parts: &[Part]) -> Json {
        let part = |part: &Part| match part {
            Part::Text(text) => json!({ "type": "text", "text": text }),
            Part::Media(pdf) if pdf.is_pdf() => {
                json!({ "type": "file", "file": { "filename": pdf.name, "file_data": pdf.data_url() } })
            }
            Part::Media(image) => {
                json!({ "type": "image_url", "image_url": { "url": image.data_url() } })
            }
        };
        let parts: Vec<_> = parts.iter().map(part).collect();
        // Servers for text-only models may take nothing but a string.
        let texts: Option<Vec<_>> = parts.iter().map(|part| part["text"].as_str()).collect();
        let content = texts.map_or_else(|| json!(parts), |texts| texts.join("\n\n").into());
        json!({ "role": "user", "content": content })
    }

    fn results(&self, results: &[(Call, Output)]) -> Vec<Json> {
        let message = |(call, output): &(Call, Output)| json!({ "role": "tool", "tool_call_id": call.id, "content": labelled(output) });
        results.iter().map(message).collect()
    }

    fn reply(&self, body: &Json) -> Result<Reply, Error> {
        let choice = &body["choices"][0];
        match choice["finish_reason"].as_str() {
            Some("stop" | "tool_calls" | "eos") => {}
            Some("length") => return Err(Error::CutOff),
            _ => {
                return Err(Error::Unfinished(format!(
                    "finish_reason is {}",
                    choice["finish_reason"]
                )));
            }
        }
        let message = &choice["message"];
        let call = |call: &Json| Call {
            id: call["id"].clone(),
            name: text(&call["function"]["name"]),
            arguments: parsed(&call["function"]["arguments"]),
        };
        let calls: Vec<_> = list(&message["tool_calls"]).map(call).collect();
        let in_parts = list(&message["content"]).map(|part| text(&part["text"]));
        let content: String = in_parts.chain([text(&message["content"])]).collect();
        // Between tool calls, some servers need their reasoning back, in fields of their own.
        let sent_back = if calls.is_empty() {
            json!({ "role": "assistant", "content": content })
        } else {
            message.clone()
        };
        let refusal = Some(text(&message["refusal"])).filter(|reason| !reason.is_empty());
        Ok(Reply { messages: vec![sent_back], text: content, calls, refusal })
    }
}
