//! The ways of going wrong, which other tests rely on. The wire formats are proved by the real CLIs.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

const PATHS: [&str; 4] = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1beta/models/m:streamGenerateContent",
];

fn post(provider: &MockProvider, path: &str, body: &Value) -> String {
    let body = body.to_string();
    let mut socket = TcpStream::connect(("127.0.0.1", provider.port())).unwrap();
    let head = "host: mock\r\nconnection: close\r\nx-api-key: key";
    write!(
        socket,
        "POST {path} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

fn streamed() -> Value {
    json!({ "model": "m", "stream": true, "stream_options": { "include_usage": true } })
}

#[test]
fn usage_is_chosen_or_missing_and_a_stream_can_break() {
    for path in PATHS {
        let reply = Reply::text("hello").usage(7001, 9002);
        let provider =
            MockProvider::sequence([reply.clone(), reply.clone().without_usage(), reply.broken()]);

        let [chosen, missing, broken] = [(); 3].map(|()| post(&provider, path, &streamed()));

        assert!(chosen.contains(":7001") && chosen.contains(":9002"), "{chosen}");
        assert!(chosen.ends_with("\r\n0\r\n\r\n"), "{chosen}");
        assert!(!missing.contains("_tokens") && !missing.contains("TokenCount"), "{missing}");
        assert!(broken.contains("data: ") && !broken.ends_with("\r\n0\r\n\r\n"), "{broken}");
    }
}

#[test]
fn a_cut_off_is_told_in_each_format() {
    let provider = MockProvider::sequence([Reply::text("hel").cut_off()]);
    for (path, sign) in
        PATHS.into_iter().zip(["length", "response.incomplete", "max_tokens", "MAX_TOKENS"])
    {
        assert!(post(&provider, path, &streamed()).contains(&format!("\"{sign}\"")), "{path}");
    }
}

#[test]
fn an_error_has_its_status_and_headers_and_a_count_is_not_scripted() {
    let provider = MockProvider::sequence([Reply::error(429, "slow").header("retry-after", "3")]);

    let error = post(&provider, "/v1/messages", &json!({ "model": "m" }));
    let count = post(&provider, "/v1/messages/count_tokens", &json!({ "model": "m" }));

    assert!(error.starts_with("HTTP/1.1 429") && error.contains("retry-after: 3"), "{error}");
    assert!(error.contains("rate_limit_error"), "{error}");
    assert!(count.ends_with(r#"{"input_tokens":3}"#), "{count}");
    let [generation] = &provider.generations()[..] else { panic!("{:?}", provider.requests()) };
    assert_eq!((generation.model.as_str(), generation.key()), ("m", Some("key")));
}
