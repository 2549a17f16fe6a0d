//! What passes, in both directions.

use std::{collections::BTreeMap, io::Write};

use axum::{Json, Router, routing::post};
use reqwest::Method;
use sekisho_gate::{Gate, Login};
use sekisho_mock_provider::{MockProvider, Reply, Wire};
use sekisho_protocol::{SendOutcome, Usd};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn usage_is_read_on_every_api_whole_and_streamed() {
    let reply = Reply::text("hello there").usage(120, 7);
    let (job, provider) = Job::replying(reply, json!({ "max_total_tokens": 1_000_000 }));
    for (wire, stream) in forms() {
        job.send(wire, stream, "work", "hello").await.assert(200, "there");
        let send = job.last_send().await;
        assert_eq!(
            (send.outcome, send.input_tokens, send.output_tokens),
            (SendOutcome::Complete, Some(120), Some(7)),
            "{wire:?} {stream}"
        );
        let request = provider.requests().pop().unwrap();
        assert_eq!((request.key(), cap_of(&request.json)), (Some(REAL_KEY), Some(32_000)));
        assert!(!format!("{request:?}").contains(job.session.token()));
    }
    assert_eq!(job.session.settle().await, Default::default());
}

#[tokio::test]
async fn a_gemini_stream_may_be_one_array() {
    let chunks = json!([
        { "candidates": [{}], "usageMetadata": { "promptTokenCount": 9 } },
        { "candidates": [{ "finishReason": "STOP" }],
          "usageMetadata": { "promptTokenCount": 9, "candidatesTokenCount": 4 } },
    ]);
    let (job, _provider) = Job::replying(Reply::json(200, &chunks), json!({}));
    let request =
        job.post("/gemini/v1beta/models/work:streamGenerateContent", r#"{"contents":[]}"#);
    assert_eq!(Answer::to(request).await.text(), chunks.to_string());
    assert_eq!(job.last_send().await.spend().tokens, 13);
}

#[tokio::test]
async fn without_a_spend_limit_bodies_pass_byte_for_byte() {
    let stream =
        "data: {\"choices\": [ {\"finish_reason\":\"stop\"} ]}\r\n\r\n: ping\n\ndata: [DONE]\n\n";
    let reply = Reply::raw(200, "text/event-stream", stream).header("x-request-id", "7");
    let (job, provider) = Job::replying(reply, json!({ "max_input_tokens": 1000 }));
    let body = " {\"stream\" :true,\n\"model\":\"w\\u006frk\", \"top_p\": 1.0E0, \"messages\":[]} ";

    let request = job.post("/openai/v1/chat/completions?beta=true&key=x&model=other", body);
    let answer = Answer::to(request.header("anthropic-beta", "a,b")).await;

    assert_eq!((answer.text(), answer.headers["x-request-id"].as_bytes()), (stream, &b"7"[..]));
    let request = &provider.requests()[0];
    assert_eq!(request.body, body.as_bytes());
    assert_eq!(
        (&*request.path, request.query.as_deref()),
        ("/v1/chat/completions", Some("beta=true"))
    );
    assert_eq!(request.header("anthropic-beta"), Some("a,b"));
}

#[tokio::test]
async fn only_a_client_that_asked_for_the_usage_chunk_gets_it() {
    let (job, _provider) =
        Job::replying(Reply::text("ok").usage(5, 5), json!({ "max_total_tokens": 99_000 }));
    for asks in [false, true] {
        let body =
            json!({ "model": "work", "stream": true, "stream_options": { "include_usage": asks } });
        let answer = Answer::to(job.post("/openai/v1/chat/completions", body.to_string())).await;
        assert_eq!(answer.text().contains(r#""choices":[]"#), asks, "{}", answer.text());
        assert!(answer.text().ends_with("data: [DONE]\n\n"));
        assert_eq!(job.last_send().await.spend().tokens, 10);
    }
}

#[tokio::test]
async fn a_compressed_body_is_measured_and_sent_as_it_inflates() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    let body = json!({ "model": "work", "input": words(5000) }).to_string().into_bytes();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&body).unwrap();
    let zstd = zstd::encode_all(&body[..], 0).unwrap();

    for (encoding, compressed) in [("gzip", gzip.finish().unwrap()), ("ZSTD", zstd)] {
        let request =
            job.post("/openai/v1/responses", compressed).header("content-encoding", encoding);
        Answer::to(request).await.assert(200, "ok");
        assert!(job.last_send().await.estimate >= 5000);
        let request = provider.requests().pop().unwrap();
        assert_eq!((&request.body, request.header("content-encoding")), (&body, None));
        assert_eq!(job.records.bodies.lock().unwrap().last(), Some(&body));
    }
}

#[tokio::test]
async fn token_counts_and_model_lists_pass_unrecorded() {
    let (job, _provider) = Job::replying(Reply::text("ok"), json!({ "max_input_tokens": 1 }));
    let body = json!({ "model": "work", "messages": [{ "role": "user", "content": words(99) }] });
    for path in [
        "/anthropic/v1/messages/count_tokens?beta=true",
        "/openai/v1/responses/input_tokens",
        "/gemini/v1beta/models/work:countTokens",
    ] {
        Answer::to(job.post(path, body.to_string())).await.assert(200, "okens");
    }
    let models =
        job.request(Method::GET, &format!("/gemini/v1beta/models?key={}", job.session.token()));
    Answer::to(models).await.assert(200, "models");
    assert_eq!(job.sends().await, []);
}

#[tokio::test]
async fn a_login_stands_in_for_the_key() {
    let provider = MockProvider::sequence([Reply::text("ok").usage(9, 1)]);
    let mut gate = Gate::new(&BTreeMap::new(), &|_| None).unwrap();
    assert_eq!(
        gate.check_key("openai").unwrap_err().to_string(),
        "provider `openai` needs a key: set OPENAI_API_KEY"
    );
    for (name, header, value, path) in [
        ("openai", "chatgpt-account-id", "7", "/backend-api/codex"),
        ("anthropic", "anthropic-beta", "oauth", ""),
    ] {
        let login = Login {
            bearer: REAL_KEY.to_owned(),
            headers: vec![(header.to_owned(), value.to_owned())],
            base_url: Some(provider.url() + path),
            accepts_output_cap: name != "openai",
        };
        gate = gate.with_login(name, login).unwrap();
    }
    let job = Job::new(&gate, json!({ "max_cost": 5 }));

    for wire in [Wire::Responses, Wire::Messages] {
        let request = job.prompt(wire, true, "gpt-5", "hello").header("anthropic-beta", "own");
        Answer::to(request).await.assert(200, "ok");
    }

    let [chatgpt, claude] = &provider.requests()[..] else { panic!("two requests") };
    assert_eq!((&*chatgpt.path, cap_of(&chatgpt.json)), ("/backend-api/codex/responses", None));
    assert_eq!(chatgpt.header("chatgpt-account-id"), Some("7"));
    assert_eq!(
        (claude.header("anthropic-beta"), claude.header("x-api-key")),
        (Some("own,oauth"), None)
    );
    assert_eq!([chatgpt.key(), claude.key()], [Some(REAL_KEY); 2]);
    assert!(
        job.sends().await.iter().all(|send| send.cost_estimated && send.input_tokens == Some(9))
    );
    assert_eq!(gate.secrets(), [REAL_KEY; 2]);
}

#[tokio::test]
async fn a_hosted_model_is_free_and_has_its_own_window() {
    let gate = Gate::new(&BTreeMap::new(), &|_| None).unwrap();
    let reply =
        || async { Json(json!({ "usage": { "prompt_tokens": 9, "completion_tokens": 1 } })) };
    gate.host("local", Router::new().route("/v1/chat/completions", post(reply)), |_| Some(500));
    let job = Job::with(&gate, |config| config.own_model = Some("local/tiny".parse().unwrap()));
    let env: BTreeMap<_, _> = job.session.env(job.address).into_iter().collect();
    assert_eq!(env["OPENAI_BASE_URL"], format!("http://{}/local/v1", job.address));

    for (size, status) in [(600, 400), (10, 200)] {
        let body =
            json!({ "model": "tiny", "messages": [{ "role": "user", "content": words(size) }] });
        Answer::to(job.post("/local/v1/chat/completions", body.to_string()))
            .await
            .assert(status, "");
    }
    let send = job.last_send().await;
    assert_eq!((send.limit, send.cost, send.cost_estimated), (500, Some(Usd::ZERO), false));
}

#[tokio::test]
async fn a_list_of_models_can_be_paged_on_every_api() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    for (path, query) in [
        ("/openai/v1/models", "after=m&limit=2&order=asc"),
        ("/anthropic/v1/models", "after_id=m&lifecycle%5B%5D=active"),
        ("/gemini/v1beta/models", "pageSize=2&pageToken=m"),
    ] {
        let request = job.request(Method::GET, &format!("{path}?{query}"));
        Answer::to(request.bearer_auth(job.session.token())).await.assert(200, "");
        assert_eq!(provider.requests().pop().unwrap().query.as_deref(), Some(query));
    }
}

#[tokio::test]
async fn a_background_reply_that_could_never_be_fetched_is_not_paid_for() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({}));
    for (stream, status, words) in [(false, 400, "set `stream`"), (true, 200, "ok")] {
        let body = json!({ "model": "work", "background": true, "stream": stream });
        Answer::to(job.post("/openai/v1/responses", body.to_string())).await.assert(status, words);
    }
    assert_eq!(provider.requests().len(), 1);
}
