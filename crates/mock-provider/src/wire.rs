//! Putting a [`Reply`] into the format of the request that it answers.

mod chat;
mod gemini;
mod messages;
mod responses;

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::{
    Received, Reply,
    reply::{Content, Part, Usage},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Chat,
    Responses,
    Messages,
    Gemini,
}

impl Wire {
    pub(crate) fn of(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, wire)| wire)
    }

    fn whole(self, answer: &Answer) -> Value {
        match self {
            Self::Chat => chat::whole(answer),
            Self::Responses => responses::whole(answer),
            Self::Messages => messages::whole(answer),
            Self::Gemini => gemini::whole(answer),
        }
    }

    fn events(self, answer: &Answer) -> Vec<String> {
        let bare = |event: Value| format!("data: {event}\n\n");
        let named = |event: Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        };
        match self {
            Self::Chat => {
                let chunks = chat::events(answer).into_iter().map(bare);
                chunks.chain(["data: [DONE]\n\n".to_owned()]).collect()
            }
            Self::Responses => responses::events(answer).into_iter().map(named).collect(),
            Self::Messages => messages::events(answer).into_iter().map(named).collect(),
            Self::Gemini => gemini::events(answer).into_iter().map(bare).collect(),
        }
    }

    fn error(self, status: u16, code: Option<&str>, message: &str) -> Value {
        match self {
            Self::Chat | Self::Responses => {
                let kind = if status >= 500 { "server_error" } else { "invalid_request_error" };
                json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
            }
            Self::Messages => messages::error(status, message),
            Self::Gemini => gemini::error(status, message),
        }
    }

    fn too_long(self, tokens: u64, limit: u64) -> Value {
        let message = match self {
            Self::Chat | Self::Responses => {
                format!("Your input exceeds the context window of this model: {tokens} > {limit}.")
            }
            Self::Messages => format!("prompt is too long: {tokens} tokens > {limit} maximum"),
            Self::Gemini => format!(
                "The input token count ({tokens}) exceeds the maximum number of tokens allowed \
                 ({limit})."
            ),
        };
        self.error(400, Some("context_length_exceeded"), &message)
    }
}

pub(crate) struct Rendered {
    pub(crate) status: u16,
    pub(crate) content_type: String,
    pub(crate) chunks: Vec<String>,
}

pub(crate) fn render(request: &Received, reply: &Reply) -> Rendered {
    let wire = request.wire.unwrap_or(Wire::Chat);
    let json = |status, body: Value| (status, "application/json", vec![body.to_string()]);
    let (status, content_type, chunks) = match &reply.content {
        Content::Parts(parts) if request.is_streamed() => {
            (200, "text/event-stream", wire.events(&Answer::new(request, reply, parts)))
        }
        Content::Parts(parts) => json(200, wire.whole(&Answer::new(request, reply, parts))),
        Content::Error { status, message } => json(*status, wire.error(*status, None, message)),
        Content::TooLong { limit } => json(400, wire.too_long(request.tokens(), *limit)),
        Content::Raw { status, content_type, body } => {
            (*status, &**content_type, vec![body.clone()])
        }
    };
    Rendered { status, content_type: content_type.to_owned(), chunks }
}

/// A successful generation, in no format yet.
struct Answer<'a> {
    request: &'a Received,
    parts: &'a [Part],
    /// Input and output tokens.
    usage: Option<(u64, u64)>,
    stop: Stop,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Finished,
    ToolCall,
    CutOff,
}

impl<'a> Answer<'a> {
    fn new(request: &'a Received, reply: &Reply, parts: &'a [Part]) -> Self {
        let size = |part: &Part| match part {
            Part::Text(text) => text.len() as u64,
            Part::Tool { arguments, .. } => arguments.to_string().len() as u64,
        };
        let usage = match reply.usage {
            Usage::BySize => {
                Some((request.tokens(), parts.iter().map(size).sum::<u64>().div_ceil(4)))
            }
            Usage::Chosen { input, output } => Some((input, output)),
            Usage::Missing => None,
        };
        let stop = match parts.last() {
            _ if reply.cut_off => Stop::CutOff,
            Some(Part::Tool { .. }) => Stop::ToolCall,
            _ => Stop::Finished,
        };
        Self { request, parts, usage, stop }
    }
}

fn new_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_mock{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Streams carry text in pieces, so that a client has to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

/// `object` with the fields of `changes` set, and without those that are then null.
fn with(object: &Value, changes: Value) -> Value {
    let fields = [object, &changes].into_iter().filter_map(Value::as_object).flatten();
    let mut merged: serde_json::Map<_, _> =
        fields.map(|(key, value)| (key.clone(), value.clone())).collect();
    merged.retain(|_, value| !value.is_null());
    merged.into()
}
