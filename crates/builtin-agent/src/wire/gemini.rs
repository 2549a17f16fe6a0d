//! Gemini's `generateContent`.

use sekisho_protocol::Json;
use serde_json::json;

use super::{Part, Reply, Request, Wire, list, or_no_arguments, text};
use crate::{
    Error,
    tools::{Call, Definition, Output},
};

pub(super) struct Gemini;

impl Wire for Gemini {
    fn path(&self, model: &str) -> String {
        format!("/v1beta/models/{}:generateContent", model.trim_start_matches("models/"))
    }

    fn body(&self, request: &Request) -> Json {
        let system = json!({ "parts": [{ "text": request.system }] });
        let mut body = json!({ "systemInstruction": system, "contents": request.messages });
        if !request.tools.is_empty() {
            let tool = |Definition { name, description, parameters }: &_| json!({ "name": name, "description": description, "parametersJsonSchema": parameters });
            let tools: Json = request.tools.iter().map(tool).collect();
            body["tools"] = json!([{ "functionDeclarations": tools }]);
        }
        if let Some(schema) = request.schema {
            body["generationConfig"] =
                json!({ "responseMimeType": "application/json", "responseJsonSchema": schema });
        }
        body
    }

    fn user(&self, parts: &[Part]) -> Json {
        let part = |part: &Part| match part {
            Part::Text(text) => json!({ "text": text }),
            Part::Media(media) => {
                json!({ "inlineData": { "mimeType": media.mime, "data": media.base64 } })
            }
        };
        json!({ "role": "user", "parts": parts.iter().map(part).collect::<Json>() })
    }

    fn results(&self, results: &[(Call, Output)]) -> Vec<Json> {
        let part = |(call, output): &(Call, Output)| {
            let response = match output {
                Ok(output) => json!({ "output": output }),
                Err(error) => json!({ "error": error }),
            };
            let mut result = json!({ "name": call.name, "response": response });
            if !call.id.is_null() {
                result["id"] = call.id.clone();
            }
            json!({ "functionResponse": result })
        };
        vec![json!({ "role": "user", "parts": results.iter().map(part).collect::<Json>() })]
    }

    fn reply(&self, body: &Json) -> Result<Reply, Error> {
        let candidate = &body["candidates"][0];
        match candidate["finishReason"].as_str().or(body["promptFeedback"]["blockReason"].as_str())
        {
            Some("STOP") => {}
            Some("MAX_TOKENS" | "CONTINUATION") => return Err(Error::CutOff),
            reason => {
                return Err(Error::Unfinished(reason.unwrap_or("it gave no reason").to_owned()));
            }
        }
        let parts = list(&candidate["content"]["parts"]);
        let turn = parts.clone().next().map(|_| candidate["content"].clone());
        let call = |call: &Json| Call {
            id: call["id"].clone(),
            name: text(&call["name"]),
            arguments: or_no_arguments(&call["args"]),
        };
        let spoken = parts.clone().filter(|part| part["thought"] != true);
        Ok(Reply {
            messages: turn.into_iter().collect(),
            text: spoken.map(|part| text(&part["text"])).collect(),
            calls: parts.filter_map(|part| part.get("functionCall")).map(call).collect(),
            refusal: None,
        })
    }
}
