//! The four model APIs, behind what the agent needs of them.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use sekisho_protocol::{Api, Brief, Json};

use crate::{
    Error,
    dialect::is_openai_model,
    tools::{Call, Definition, Output},
};

pub(crate) enum Part {
    Text(String),
    Media(Media),
}

/// An image or a PDF.
pub(crate) struct Media {
    pub(crate) name: String,
    pub(crate) mime: String,
    pub(crate) base64: String,
}

impl Media {
    pub(crate) const PDF: &str = "application/pdf";

    fn is_pdf(&self) -> bool {
        self.mime == Self::PDF
    }

    fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime, self.base64)
    }
}

pub(crate) struct Request<'a> {
    pub(crate) brief: &'a Brief,
    pub(crate) system: &'a str,
    pub(crate) messages: &'a [Json],
    pub(crate) tools: &'a [Definition],
    pub(crate) schema: Option<&'a Json>,
}

/// A turn that the model finished.
pub(crate) struct Reply {
    /// The turn as it is to be sent back.
    pub(crate) messages: Vec<Json>,
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
    /// The API's own way to say no.
    pub(crate) refusal: Option<String>,
}

pub(crate) trait Wire {
    /// What follows the base URL.
    fn path(&self, model: &str) -> String;
    fn body(&self, request: &Request) -> Json;
    fn user(&self, parts: &[Part]) -> Json;
    fn results(&self, results: &[(Call, Output)]) -> Vec<Json>;
    /// Fails unless the API says that the model ended the turn itself.
    fn reply(&self, body: &Json) -> Result<Reply, Error>;
}

pub(crate) fn of(brief: &Brief) -> &'static dyn Wire {
    match brief.api {
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
        Api::OpenAi if needs_responses(brief) => &responses::Responses,
        Api::OpenAi => &chat::Chat,
    }
}

/// Chat Completions is what every compatible server has, so it is left only where OpenAI requires.
fn needs_responses(brief: &Brief) -> bool {
    let model = brief.model.as_str();
    let has_no_chat = ["-pro", "codex", "deep-research"].iter().any(|it| model.contains(it));
    // From GPT-5.4 on, Chat Completions does not take tools together with reasoning.
    // On Azure, `gpt-35` is 3.5.
    let version = model.strip_prefix("gpt-").and_then(|it| it.split('-').next()?.parse().ok());
    let has_no_chat_tools = version.is_some_and(|version: f32| (5.4..35.0).contains(&version));
    // A router, which puts the maker before the name, translates for itself.
    let is_direct = is_openai_model(model) && !model.contains('/');
    is_direct && (has_no_chat || has_no_chat_tools && brief.has_tools())
}

fn list(json: &Json) -> impl Iterator<Item = &Json> + Clone {
    json.as_array().into_iter().flatten()
}

fn of_type<'a>(
    items: impl Iterator<Item = &'a Json>,
    kind: &str,
) -> impl Iterator<Item = &'a Json> {
    items.filter(move |item| item["type"] == kind)
}

fn text(json: &Json) -> String {
    json.as_str().unwrap_or_default().to_owned()
}

/// OpenAI sends arguments as JSON in a string. What does not parse goes to the tool, to be refused.
fn parsed(arguments: &Json) -> Json {
    let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
    parsed.unwrap_or_else(|| or_no_arguments(arguments))
}

/// For a call without arguments, Gemini leaves the field out, and some servers leave it empty.
fn or_no_arguments(arguments: &Json) -> Json {
    let is_empty = arguments.is_null() || arguments == "";
    if is_empty { Json::Object(Default::default()) } else { arguments.clone() }
}

/// For an API that cannot mark a result as an error.
fn labelled(output: &Output) -> String {
    output.clone().unwrap_or_else(|error| format!("Error: {error}"))
}

#[cfg(test)]
mod tests {
    use sekisho_protocol::Tools;
    use serde_json::json;

    use super::*;
    use crate::test_brief;

    #[test]
    fn a_call_without_arguments_has_an_empty_object_of_them() {
        let content = json!({ "parts": [{ "functionCall": { "name": "f" } }] });
        let gemini = json!({ "candidates": [{ "finishReason": "STOP", "content": content }] });
        let message = json!({ "tool_calls": [{ "function": { "name": "f", "arguments": "" } }] });
        let chat = json!({ "choices": [{ "finish_reason": "tool_calls", "message": message }] });
        for reply in [gemini::Gemini.reply(&gemini), chat::Chat.reply(&chat)] {
            assert_eq!(reply.unwrap().calls[0].arguments, json!({}));
        }
    }

    #[test]
    fn blank_text_is_not_sent_back_to_anthropic() {
        let call = json!({ "type": "tool_use", "id": "1", "name": "f", "input": {} });
        let content = json!([{ "type": "text", "text": "\n\n" }, call]);
        let body = json!({ "stop_reason": "tool_use", "content": content });
        let reply = anthropic::Anthropic.reply(&body).unwrap();
        assert_eq!(reply.messages[0]["content"], json!([call]));
    }

    #[test]
    fn responses_is_used_only_where_chat_will_not_do() {
        for (model, shell, path) in [
            ("gpt-5.5", false, "/chat/completions"),
            ("gpt-5-mini", true, "/chat/completions"),
            ("deepseek-v4-pro", true, "/chat/completions"),
            ("openai/gpt-5-pro", false, "/chat/completions"),
            ("gpt-5.5", true, "/responses"),
            ("gpt-5.3-codex", false, "/responses"),
            ("o3-pro", false, "/responses"),
        ] {
            let tools = Tools { shell, ..Tools::default() };
            let brief = Brief { model: model.to_owned(), tools, ..test_brief(None) };
            assert_eq!(of(&brief).path(model), path, "{model}");
        }
    }
}
