//! OpenAI Responses, with nothing stored at the provider, so that the gate sees all the input.

use sekisho_protocol::Json;
use serde_json::json;

use super::{Part, Reply, Request, Wire, labelled, list, of_type, parsed, text};
use crate::{
    Error,
    tools::{Call, Definition, Output},
};

pub(super) struct Responses;

impl Wire for Responses {
    fn path(&self, _: &str) -> String {
        "/responses".to_owned()
    }

    fn body(&self, request: &Request) -> Json {
        let mut body = json!({
            "model": request.brief.model,
            "instructions": request.system,
            "input": request.messages,
            "store": false,
            "include": ["reasoning.encrypted_content"],
        });
        if !request.tools.is_empty() {
            let tool = |Definition { name, description, parameters }: &_| {
                json!({
                    "type": "function",
                    "name": name,
                    "description": description,
                    "parameters": parameters,
                    "strict": false,
                })
            };
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(schema) = request.schema {
            body["text"]["format"] = json!({ "type": "json_schema", "name": "answer", "strict": true, "schema": schema });
        }
        body
    }

    fn user(&self, parts: &[Part]) -> Json {
        let part = |part: &Part| match part {
            Part::Text(text) => json!({ "type": "input_text", "text": text }),
            Part::Media(pdf) if pdf.is_pdf() => {
                json!({ "type": "input_file", "filename": pdf.name, "file_data": pdf.data_url() })
            }
            Part::Media(image) => json!({ "type": "input_image", "image_url": image.data_url() }),
        };
        json!({ "role": "user", "content": parts.iter().map(part).collect::<Json>() })
    }

    fn results(&self, results: &[(Call, Output)]) -> Vec<Json> {
        let item = |(call, output): &(Call, Output)| json!({ "type": "function_call_output", "call_id": call.id, "output": labelled(output) });
        results.iter().map(item).collect()
    }

    fn reply(&self, body: &Json) -> Result<Reply, Error> {
        match (&body["status"], &body["incomplete_details"]["reason"]) {
            (status, _) if status == "completed" => {}
            (_, reason) if reason == "max_output_tokens" => return Err(Error::CutOff),
            (status, reason) => {
                return Err(Error::Unfinished(format!("status is {status}, for {reason}")));
            }
        }
        let output = list(&body["output"]);
        // Earlier messages of a turn are commentary.
        let last = of_type(output.clone(), "message").last().unwrap_or(&Json::Null);
        let content = list(&last["content"]);
        let call = |call: &Json| Call {
            id: call["call_id"].clone(),
            name: text(&call["name"]),
            arguments: parsed(&call["arguments"]),
        };
        Ok(Reply {
            messages: output.clone().cloned().collect(),
            text: of_type(content.clone(), "output_text").map(|part| text(&part["text"])).collect(),
            calls: of_type(output, "function_call").map(call).collect(),
            refusal: of_type(content, "refusal").next().map(|part| text(&part["refusal"])),
        })
    }
}
