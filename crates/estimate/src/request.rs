//! One cheap pass over a request body: its top-level fields and messages, still as raw JSON.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Levels of arrays and objects inside one field or message.
pub const MAX_DEPTH: usize = 100;
/// Top-level fields of one body.
const MAX_FIELDS: usize = 256;
/// Anthropic's own limit, and more than any window holds.
const MAX_MESSAGES: usize = 100_000;

/// The shape of a generation request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Wire {
    /// OpenAI Chat Completions.
    #[serde(rename = "openai_chat")]
    #[strum(to_string = "openai_chat")]
    Chat,
    /// OpenAI Responses.
    #[serde(rename = "openai_responses")]
    #[strum(to_string = "openai_responses")]
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

impl Wire {
    /// The field that holds the conversation.
    pub fn history_field(self) -> &'static str {
        match self {
            Self::Chat | Self::Anthropic => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request body cannot be read as JSON: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the request body has the field {0:?} twice: send it once")]
    Duplicate(String),
    #[error("the request body nests arrays and objects more than {MAX_DEPTH} deep: flatten it")]
    TooDeep,
    #[error("`{field}` must be {expected}")]
    WrongType { field: &'static str, expected: &'static str },
    #[error("the request has {mark}, so it is one for `{wire}`: give that as its `api`")]
    OtherWire { wire: Wire, mark: &'static str },
}

/// A generation request, borrowed from its body.
#[derive(Debug)]
pub struct Request<'a> {
    wire: Wire,
    body: &'a [u8],
    object: Object<'a>,
    model: Option<String>,
    stream: bool,
    output_cap: Option<u64>,
    candidates: u64,
    previous_response_id: Option<String>,
}

impl<'a> Request<'a> {
    pub fn parse(wire: Wire, body: &'a [u8]) -> Result<Self, RequestError> {
        let object = Object::parse(wire, body)?;
        let (output_cap, candidates) = match wire {
            Wire::Chat => (
                object.count("max_completion_tokens")?.max(object.count("max_tokens")?),
                object.count("n")?,
            ),
            Wire::Responses => (object.count("max_output_tokens")?, None),
            Wire::Anthropic => (object.count("max_tokens")?, None),
            Wire::Gemini => {
                match object.get("generationConfig").filter(|raw| raw.get() != "null") {
                    Some(raw) => {
                        let config = Object::parse(wire, raw.get().as_bytes())?;
                        (config.count("maxOutputTokens")?, config.count("candidateCount")?)
                    }
                    None => (None, None),
                }
            }
        };
        Ok(Self {
            wire,
            body,
            model: object.typed("model", "a string")?,
            stream: object.typed("stream", "true or false")?.unwrap_or(false),
            output_cap,
            candidates: candidates.unwrap_or(1).max(1),
            previous_response_id: match wire {
                Wire::Responses => object.typed("previous_response_id", "a string")?,
                _ => None,
            },
            object,
        })
    }

    pub fn wire(&self) -> Wire {
        self.wire
    }

    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The body's `model`. Gemini names its model in the path instead.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The body's `stream`. Gemini asks for a stream in the path instead.
    pub fn stream(&self) -> bool {
        self.stream
    }

    /// The most output tokens for each candidate; the larger one where Chat's two fields are both set.
    pub fn output_cap(&self) -> Option<u64> {
        self.output_cap
    }

    /// How many replies are asked for (`n`, `candidateCount`); at least 1.
    pub fn candidates(&self) -> u64 {
        self.candidates
    }

    /// The stored reply that this request continues. No estimate includes its tokens.
    pub fn previous_response_id(&self) -> Option<&str> {
        self.previous_response_id.as_deref()
    }

    /// A top-level field other than the conversation, `null` included. On Gemini, a camelCase
    /// name also finds its snake_case spelling.
    pub fn field(&self, name: &str) -> Option<&'a RawValue> {
        self.object.get(name)
    }

    /// Every top-level field other than the conversation, in the body's order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.object.fields.iter().map(|(name, raw)| (name.as_ref(), *raw))
    }

    /// The conversation, a message or item at a time.
    pub fn messages(&self) -> impl ExactSizeIterator<Item = &RawValue> {
        self.object.history.iter().map(AsRef::as_ref)
    }
}

#[derive(Debug)]
struct Object<'a> {
    wire: Wire,
    fields: Vec<(Cow<'a, str>, &'a RawValue)>,
    history: Vec<Cow<'a, RawValue>>,
    histories: usize,
}

impl<'a> Object<'a> {
    fn parse(wire: Wire, json: &'a [u8]) -> Result<Self, RequestError> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let empty = Self { wire, fields: Vec::new(), history: Vec::new(), histories: 0 };
        let object = parser.deserialize_map(empty)?;
        parser.end()?;

        // Servers differ on which of two fields wins, and some ignore case, so the gate could
        // measure one while the provider reads the other.
        let mut names = vec![wire.history_field(); object.histories];
        names.extend(object.fields.iter().map(|(name, _)| name.as_ref()));
        for (index, name) in names.iter().enumerate() {
            if names[..index].iter().any(|earlier| same_name(earlier, name)) {
                return Err(RequestError::Duplicate(name.chars().take(64).collect()));
            }
        }
        let fields = object.fields.iter().map(|(_, raw)| *raw);
        if fields.chain(object.history.iter().map(AsRef::as_ref)).any(too_deep) {
            return Err(RequestError::TooDeep);
        }
        Ok(object)
    }

    fn get(&self, name: &str) -> Option<&'a RawValue> {
        let matches = |key: &str| key == name || self.wire == Wire::Gemini && same_name(key, name);
        self.fields.iter().find(|(key, _)| matches(key)).map(|(_, raw)| *raw)
    }

    fn typed<T: Deserialize<'a>>(
        &self,
        field: &'static str,
        expected: &'static str,
    ) -> Result<Option<T>, RequestError> {
        let raw = self.get(field).map_or("null", RawValue::get);
        serde_json::from_str(raw).map_err(|_| RequestError::WrongType { field, expected })
    }

    fn count(&self, field: &'static str) -> Result<Option<u64>, RequestError> {
        let Some(raw) = self.get(field).map(RawValue::get).filter(|raw| *raw != "null") else {
            return Ok(None);
        };
        // Clients whose only number is a float write `1024.0`.
        let count = raw.strip_suffix(".0").unwrap_or(raw).parse();
        count.map(Some).map_err(|_| RequestError::WrongType { field, expected: "a whole number" })
    }
}

/// Whether two keys differ only in case and underscores, as `maxTokens` and `max_tokens` do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// `raw` is valid JSON, so only quotes and brackets need a look.
fn too_deep(raw: &RawValue) -> bool {
    let json = raw.get().as_bytes();
    // Counting one byte is vectorised; stepping from match to match is not.
    let count = |byte| memchr::memchr_iter(byte, json).count();
    if count(b'[') + count(b'{') <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut at) = (0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => at += string_length(&json[at..]),
            _ => {}
        }
    }
    false
}

/// The length of a string's remainder, its closing quote included.
pub(crate) fn string_length(rest: &[u8]) -> usize {
    let escaped = |at: usize| rest[..at].iter().rev().take_while(|b| **b == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', rest).find(|at| !escaped(*at)).map_or(rest.len(), |at| at + 1)
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(name)) = map.next_key()? {
            if self.fields.len() + self.histories == MAX_FIELDS {
                return Err(serde::de::Error::custom(format!("more than {MAX_FIELDS} fields")));
            }
            if name == self.wire.history_field() {
                self.history = map.next_value::<History<'a>>()?.0;
                self.histories += 1;
            } else {
                self.fields.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}

/// A list of messages, split in the same pass that finds its end. A lone string or object is a
/// list of one.
struct History<'a>(Vec<Cow<'a, RawValue>>);

impl<'a> Deserialize<'a> for History<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl History<'_> {
    fn lone<E: serde::de::Error>(message: impl serde::Serialize) -> Result<Self, E> {
        let raw = serde_json::value::to_raw_value(&message).map_err(E::custom)?;
        Ok(Self(vec![Cow::Owned(raw)]))
    }
}

impl<'a> Visitor<'a> for History<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of messages")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MAX_MESSAGES {
                return Err(serde::de::Error::custom(format!("more than {MAX_MESSAGES} messages")));
            }
            self.0.push(Cow::Borrowed(item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<Self, A::Error> {
        Self::lone(serde_json::Value::deserialize(serde::de::value::MapAccessDeserializer::new(
            map,
        ))?)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self, E> {
        Self::lone(text)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}
