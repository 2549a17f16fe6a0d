//! Bad requests, and the real key.

use std::{collections::BTreeMap, io::Write};

use reqwest::Method;
use sekisho_gate::Gate;
use sekisho_mock_provider::{MockProvider, Reply, Wire};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::rig::*;

const CHAT: &str = "/openai/v1/chat/completions";

#[tokio::test]
async fn a_body_that_could_be_read_in_two_ways_is_refused() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    let gemini = "/gemini/v1beta/models/small:generateContent";
    let deep =
        format!(r#"{{"model":"m","messages":[{}{}]}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (path, body, words) in [
        (CHAT, "", "cannot be read as JSON"),
        (CHAT, r#"{"model":"m"} {"model":"n"}"#, "cannot be read as JSON"),
        (CHAT, &deep, "deep"),
        (CHAT, r#"{"messages":[]}"#, "no `model`"),
        (CHAT, r#"{"model":"m\n"}"#, "control characters"),
        (CHAT, r#"{"model":"small","mod\u0065l":"large"}"#, "twice"),
        (CHAT, r#"{"model":"small","MODEL":"large"}"#, "twice"),
        (CHAT, r#"{"model":"m","Messages":[]}"#, "`messages` exactly"),
        (CHAT, r#"{"model":"m","Max_Tokens":1}"#, "`max_tokens` exactly"),
        (CHAT, r#"{"model":"m","messages":[],"meſſages":[]}"#, "not ASCII"),
        (gemini, r#"{"model":"models/large"}"#, "different models"),
        (gemini, r#"{"generationConfig":{},"generation_config":{}}"#, "twice"),
    ] {
        Answer::to(job.post(path, body.to_owned())).await.assert(400, words);
    }
    assert_eq!(provider.requests().len(), 0);
}

#[tokio::test]
async fn a_second_key_inside_a_message_hides_nothing() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({ "max_input_tokens": 500 }));
    let long = words(2000);
    for message in [
        format!(r#""content":"short","content":"{long}""#),
        format!(r#""content":"{long}","content":"short""#),
        format!(r#""content":"short","Content":"{long}""#),
    ] {
        let body = format!(r#"{{"model":"m","messages":[{{"role":"user",{message}}}]}}"#);
        Answer::to(job.post(CHAT, body)).await.assert(400, "");
    }
    assert_eq!(provider.requests().len(), 0);
}

#[tokio::test]
async fn too_large_a_body_is_refused_before_or_while_it_inflates() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    Answer::to(job.post(CHAT, vec![b' '; 51 << 20])).await.assert(413, "over 50 MiB");

    let mut megabyte = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    megabyte.write_all(&[b' '; 1 << 20]).unwrap();
    let ten_gigabytes = megabyte.finish().unwrap().repeat(10_000);
    for (encoding, status, words) in
        [("gzip", 413, "over 50 MiB"), ("zstd", 400, "Content-Encoding"), ("br", 415, "use gzip")]
    {
        let request = job.post(CHAT, ten_gigabytes.clone()).header("content-encoding", encoding);
        Answer::to(request).await.assert(status, words);
    }
    assert_eq!(provider.requests().len(), 0);
}

#[tokio::test]
async fn only_the_sessions_own_token_opens_it() {
    let provider = MockProvider::sequence([Reply::text("ok")]);
    let gate = gate(&provider);
    let (job, other) = (Job::new(&gate, json!({})), Job::new(&gate, json!({})));
    let with =
        |key| job.request(Method::POST, CHAT).header("x-api-key", key).body(r#"{"model":"m"}"#);
    for wrong in ["", REAL_KEY, other.session.token()] {
        Answer::to(with(wrong)).await.assert(401, "wrong API key");
    }
    assert_eq!(provider.requests().len(), 0);
    Answer::to(with(job.session.token())).await.assert(200, "ok");
}

#[tokio::test]
async fn an_unlisted_path_or_provider_does_not_pass() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    // Written by hand, since a client library would tidy these paths.
    for (request, status) in [
        ("POST /openai/v1/files", 404),
        ("POST /openai/v1/embeddings", 404),
        ("POST /anthropic/v1/messages/batches", 404),
        ("DELETE /openai/v1/models/m", 404),
        ("GET /openai/v1/models/../files", 404),
        ("GET /openai/v1/models/%2e%2e", 404),
        ("POST /gemini/v1beta/models/small/../large:generateContent", 404),
        ("POST /gemini/v1beta/models/l%61rge:generateContent", 404),
        ("POST /openrouter/v1/chat/completions", 404),
        ("GET /metrics", 404),
        ("GET /openai/v1/responses", 426),
    ] {
        let upgrade = if status == 426 { "upgrade: WebSocket\r\n" } else { "" };
        let head =
            format!("{request} HTTP/1.1\r\nx-api-key: {}\r\n{upgrade}\r\n", job.session.token());
        let mut stream = TcpStream::connect(job.address).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut line = [0; 12];
        stream.read_exact(&mut line).await.unwrap();
        assert_eq!(line, format!("HTTP/1.1 {status}").as_bytes(), "{request}");
    }
    assert_eq!(provider.requests().len(), 0);
}

#[tokio::test]
async fn a_provider_that_quotes_the_key_does_not_reveal_it() {
    let quote = format!("Incorrect API key: {REAL_KEY}");
    let in_stream = format!("data: {}\n\n", json!({ "error": { "message": quote } }));
    for reply in [Reply::error(401, &quote), Reply::raw(200, "text/event-stream", in_stream)] {
        let (job, _provider) = Job::replying(reply.header("x-echo", REAL_KEY), json!({}));
        let answer = job.send(Wire::Chat, true, "work", "hello").await;
        let (verdict, sends) = (job.session.settle().await, job.sends().await);

        let env = job.session.env(job.address);
        let everything = format!("{:?}", (answer.text(), &answer.headers, verdict, sends, env));
        assert_eq!(everything.matches("Incorrect API key: ***").count(), 3, "{everything}");
        assert!(!everything.contains(REAL_KEY));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = MockProvider::sequence([Reply::text("ok")]);
    let redirect = Reply::raw(307, "text/plain", "").header("location", &(elsewhere.url() + CHAT));
    let (job, _provider) = Job::replying(redirect, json!({}));
    job.chat("work", "hello").await.assert(502, "redirects");
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn a_mistake_in_a_providers_settings_names_the_setting_and_not_its_value() {
    let env = |name: &str| match name {
        "OPENAI_BASE_URL" => Some("user:secret@host".to_owned()),
        "ANTHROPIC_API_KEY" => Some("sk-“pasted”".to_owned()),
        "GOOGLE_API_KEY" => Some(" pasted-with-its-line-end\r\n".to_owned()),
        "OLLAMA_HOST" => Some("gpu-box".to_owned()),
        _ => None,
    };
    let gate = Gate::new(&BTreeMap::new(), &env).unwrap();
    let problem = |provider| gate.check_key(provider).unwrap_err().to_string();
    assert!(problem("openai").starts_with("OPENAI_BASE_URL is not a URL"));
    assert_eq!(
        problem("anthropic"),
        "ANTHROPIC_API_KEY holds characters that no key has: set it again"
    );
    assert_eq!(gate.secrets(), ["pasted-with-its-line-end"]);
    assert_eq!((gate.check_key("gemini"), gate.check_key("ollama")), (Ok(()), Ok(())));
    assert!(
        ["gpu-box", "api.openai.com"]
            .iter()
            .all(|host| gate.provider_hosts().iter().any(|it| it == host))
    );
}
