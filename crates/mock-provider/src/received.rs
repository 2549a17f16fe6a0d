use axum::http::{HeaderMap, request::Parts};
use serde_json::Value;

use crate::Wire;

/// A request, as it arrived.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Null if the body is not JSON.
    pub json: Value,
    /// From the body or, for Gemini, from the path. Empty if there is none.
    pub model: String,
    /// `None` unless it asks for a generation.
    pub wire: Option<Wire>,
}

impl Received {
    pub(crate) fn new(head: Parts, body: Vec<u8>) -> Self {
        let path = head.uri.path().to_owned();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let in_path = || Some(path.rsplit_once("/models/")?.1.rsplit_once(':')?.0);
        Self {
            method: head.method.to_string(),
            query: head.uri.query().map(str::to_owned),
            model: in_path().or(json["model"].as_str()).unwrap_or_default().to_owned(),
            wire: Wire::of(&path).filter(|_| head.method == "POST"),
            headers: head.headers,
            path,
            body,
            json,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The API key or bearer token, in whichever header it came.
    pub fn key(&self) -> Option<&str> {
        let bearer = self.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        bearer.or(self.header("x-api-key")).or(self.header("x-goog-api-key"))
    }

    pub fn is_streamed(&self) -> bool {
        self.json["stream"] == true || self.path.ends_with(":streamGenerateContent")
    }

    /// Every string in the body, unescaped, one after another on lines of their own.
    pub fn text(&self) -> String {
        fn strings(value: &Value) -> Vec<&str> {
            match value {
                Value::String(text) => vec![text],
                Value::Array(items) => items.iter().flat_map(strings).collect(),
                Value::Object(map) => map.values().flat_map(strings).collect(),
                _ => Vec::new(),
            }
        }
        strings(&self.json).join("\n")
    }

    /// Whether [`Self::text`] holds `needle`.
    pub fn contains(&self, needle: &str) -> bool {
        self.text().contains(needle)
    }

    /// The input tokens that are reported unless the reply chooses: one for every four bytes.
    pub fn tokens(&self) -> u64 {
        self.body.len() as u64 / 4
    }
}
