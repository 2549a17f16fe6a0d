//! What passes through the gate, in both directions and in all four wire formats.

use std::{
    net::TcpListener,
    sync::{Arc, LazyLock},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use sekisho_estimate::{Estimator, Request, Wire};
use sekisho_gate::{
    Account, BoxFuture, Gate, Ledger, LedgerError, SessionConfig, Tap, TappedReply, TappedRequest,
};
use sekisho_protocol::{Budget, SendRecord, Spend};
use serde_json::{json, value::RawValue};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::{Builder, Runtime},
};

use crate::pick;

const PATHS: [&str; 4] = [
    "/openai/v1/chat/completions",
    "/openai/v1/responses",
    "/anthropic/v1/messages",
    "/gemini/v1beta/models/gemini-2.5-flash:streamGenerateContent",
];

/// A job's request is measured and given an output cap, and is still JSON after that.
pub(crate) fn request(input: &[u8]) {
    let (path, body) = pick(&PATHS, input);
    exchange(path, body, Provider { content_type: "application/json", reply: b"{}".into() });
}

/// A provider's reply, whole or streamed, is read for its usage and its faults.
pub(crate) fn usage(input: &[u8]) {
    let (path, rest) = pick(&PATHS, input);
    let (content_type, reply) = pick(&["application/json", "text/event-stream"], rest);
    let body = json!({ "model": "gpt-5-mini", "stream": content_type == "text/event-stream" });
    exchange(path, body.to_string().as_bytes(), Provider { content_type, reply: reply.into() });
}

/// An attachment is read for its size, length or pages.
pub(crate) fn media(input: &[u8]) {
    let (kind, bytes) = pick(&["image/png", "application/pdf", "audio/wav", "video/mp4"], input);
    let data = BASE64_STANDARD.encode(bytes);
    let url = format!("data:{kind};base64,{data}");
    let source = json!({ "type": "base64", "media_type": kind, "data": data });
    let message = |part| json!({ "messages": [{ "role": "user", "content": [part] }] });
    let inline = json!({ "inline_data": { "mime_type": kind, "data": data } });
    for (wire, model, body) in [
        (
            Wire::Chat,
            "gpt-4o",
            message(json!({ "type": "image_url", "image_url": { "url": url } })),
        ),
        (Wire::Chat, "gpt-5.5", message(json!({ "type": "file", "file": { "file_data": url } }))),
        (
            Wire::Anthropic,
            "claude-opus-5",
            message(json!({ "type": "document", "source": source })),
        ),
        (Wire::Gemini, "gemini-2.0-flash", json!({ "contents": [{ "parts": [inline] }] })),
    ] {
        let body = body.to_string();
        Estimator::new().estimate(&Request::parse(wire, body.as_bytes()).unwrap(), "", model);
    }
}

struct Provider {
    content_type: &'static str,
    reply: Vec<u8>,
}

impl Tap for Provider {
    fn answer(&self, request: &TappedRequest) -> Option<TappedReply> {
        serde_json::from_slice::<&RawValue>(&request.body).unwrap();
        let content_type = Some(self.content_type.to_owned());
        Some(TappedReply { status: 200, content_type, body: self.reply.clone().into() })
    }
}

impl Ledger for Provider {
    fn record(&self, _: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>> {
        Box::pin(async { Ok(()) })
    }
}

/// The gate is offline, so only `provider` can answer.
fn exchange(path: &str, body: &[u8], provider: Provider) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    static GATE: LazyLock<Gate> = LazyLock::new(|| Gate::offline(&Default::default()).unwrap());
    static LISTENER: LazyLock<TcpListener> =
        LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());

    let provider = Arc::new(provider);
    let budget: Budget = serde_json::from_value(json!({ "max_total_tokens": 20_000 })).unwrap();
    let config = SessionConfig {
        providers: ["openai", "anthropic", "gemini"].map(String::from).into(),
        own_model: None,
        accounts: vec![Account::new("the run", &budget, Spend::default())],
        workflow: budget,
        job: Budget::default(),
        ledger: provider.clone(),
    };
    // Unlike a job's session, a standing one does not wait to try a send again.
    let session = GATE.standing_session(config, "token".to_owned(), Default::default());
    session.tap(provider);
    RUNTIME.block_on(async {
        session.serve(LISTENER.try_clone().unwrap()).unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer token\r\n\
             connection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let mut client = TcpStream::connect(LISTENER.local_addr().unwrap()).await.unwrap();
        client.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        // The gate breaks off a stream that its provider broke off.
        let _ = client.read_to_end(&mut Vec::new()).await;
        session.close().await;
    });
}
