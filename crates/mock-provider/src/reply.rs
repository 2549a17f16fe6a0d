use std::time::Duration;

use serde_json::Value;

/// What to answer with. It is put into the wire format of the request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(crate) content: Content,
    pub(crate) usage: Usage,
    pub(crate) cut_off: bool,
    pub(crate) broken: bool,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Parts(Vec<Part>),
    Error { status: u16, message: String },
    TooLong { limit: u64 },
    Raw { status: u16, content_type: String, body: String },
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Tool { name: String, arguments: Value },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Usage {
    BySize,
    Chosen { input: u64, output: u64 },
    Missing,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Content::Parts(vec![Part::Text(text.into())]))
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::new(Content::Parts(Vec::new())).and_tool(name, arguments)
    }

    /// An HTTP error, in the provider's own shape.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::new(Content::Error { status, message: message.into() })
    }

    /// The provider's own error for a request over a context of `limit` tokens.
    pub fn too_long(limit: u64) -> Self {
        Self::new(Content::TooLong { limit })
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::raw(status, "application/json", body.to_string())
    }

    pub fn raw(status: u16, content_type: &str, body: impl Into<String>) -> Self {
        Self::new(Content::Raw { status, content_type: content_type.into(), body: body.into() })
    }

    /// Adds a tool call to a text or to another call.
    pub fn and_tool(mut self, name: &str, arguments: Value) -> Self {
        let Content::Parts(parts) = &mut self.content else { panic!("an error calls no tool") };
        parts.push(Part::Tool { name: name.to_owned(), arguments });
        self
    }

    /// Reports these token counts, in place of ones that follow from the sizes.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Usage::Chosen { input, output }, ..self }
    }

    pub fn without_usage(self) -> Self {
        Self { usage: Usage::Missing, ..self }
    }

    /// Says that the model stopped at its output cap.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// Hangs up halfway through the body.
    pub fn broken(self) -> Self {
        Self { broken: true, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Waits before answering, without holding up other requests.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits after each event of a stream.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    fn new(content: Content) -> Self {
        Self {
            content,
            usage: Usage::BySize,
            cut_off: false,
            broken: false,
            headers: Vec::new(),
            delay: Duration::ZERO,
            pace: Duration::ZERO,
        }
    }
}
