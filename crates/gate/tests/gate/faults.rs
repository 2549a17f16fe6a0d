//! What comes of a provider's errors.

use std::time::Instant;

use jiff::Timestamp;
use sekisho_gate::Fault;
use sekisho_mock_provider::{MockProvider, Reply, Wire};
use sekisho_protocol::{Origin, SendOutcome, Spend};
use serde_json::json;

use crate::rig::*;

async fn fault(wire: Wire, stream: bool, reply: Reply) -> Fault {
    let (job, _provider) = Job::replying(reply, json!({}));
    job.send(wire, stream, "work", "hello").await;
    job.session.settle().await.fault.expect("a fault")
}

#[tokio::test]
async fn retry_after_is_honoured_under_one_hold() {
    let busy = Reply::error(429, "slow down").header("retry-after", "1");
    let provider = MockProvider::sequence([busy, Reply::text("ok")]);
    let job = Job::new(&gate(&provider), json!({}));
    let start = Instant::now();

    job.chat("work", "hello").await.assert(200, "ok");

    assert!(start.elapsed().as_millis() >= 1000);
    let [send] = &job.sends().await[..] else { panic!("one send") };
    assert_eq!((send.tries, send.status), (2, Some(200)));
    assert_eq!(job.session.settle().await.fault, None);
}

#[tokio::test]
async fn a_clients_own_retries_add_to_the_gates_and_do_not_multiply_them() {
    let (job, provider) =
        Job::replying(Reply::error(529, "We are overloaded"), json!({ "max_cost": 1 }));
    for _ in 0..3 {
        job.send(Wire::Messages, false, "work", "hello").await.assert(529, "We are overloaded");
    }
    assert_eq!(provider.requests().len(), 4 + 1 + 1);

    let Fault { refusal, passing, .. } = job.session.settle().await.fault.unwrap();
    assert_eq!(
        (refusal.origin, &*refusal.code, passing),
        (Origin::Provider, "provider_error", true)
    );
    assert_eq!(refusal.reason, "`anthropic/work` answered with HTTP 529: We are overloaded");
    assert!(job.sends().await.iter().all(|send| send.spend() == Spend::default()));
}

#[tokio::test]
async fn an_exhausted_quota_is_told_from_a_rate_limit() {
    let in_an_hour = Timestamp::now().as_second() + 3600;
    let error = |status, error| Reply::json(status, &json!({ "error": error }));
    let gemini = |quota: &str| {
        let details = json!([{ "violations": [{ "quotaId": quota }] }, { "retryDelay": "90s" }]);
        let message =
            "You exceeded your current quota, please check your plan and billing details.";
        error(
            429,
            json!({ "code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details }),
        )
    };
    let plan = Reply::error(429, "This request would exceed your account's rate limit.")
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-reset", &in_an_hour.to_string());
    let (quota, rate) = ("quota_exhausted", "rate_limited");
    for (wire, reply, code, resets_within) in [
        (Wire::Chat, error(429, json!({ "code": "insufficient_quota" })), quota, None),
        (Wire::Chat, Reply::error(402, "Insufficient credits"), quota, None),
        (Wire::Chat, Reply::error(429, "slow").header("retry-after-ms", "90000"), rate, Some(90)),
        (Wire::Chat, Reply::error(429, "per day").header("retry-after", "7200"), quota, Some(7200)),
        (
            Wire::Responses,
            error(429, json!({ "type": "usage_limit_reached", "resets_at": in_an_hour })),
            quota,
            Some(3600),
        ),
        (Wire::Messages, Reply::error(400, "Your credit balance is too low"), quota, None),
        (Wire::Messages, plan, quota, Some(3600)),
        (Wire::Messages, Reply::error(429, "slow").header("retry-after", "90"), rate, Some(90)),
        (Wire::Gemini, gemini("GenerateRequestsPerDayPerProjectPerModel"), quota, Some(25 * 3600)),
        (Wire::Gemini, gemini("GenerateRequestsPerMinutePerProjectPerModel"), rate, Some(90)),
        (Wire::Chat, Reply::error(401, "Incorrect API key"), "key_rejected", None),
        (Wire::Gemini, Reply::error(400, "API key expired. Renew it."), "key_rejected", None),
        (Wire::Chat, Reply::error(429, "Request too large for gpt-4o"), "provider_error", None),
        (Wire::Chat, Reply::error(404, "No such model"), "provider_error", None),
    ] {
        let fault = fault(wire, false, reply).await;
        assert_eq!((&*fault.refusal.code, fault.passing), (code, code == rate), "{fault:?}");
        let wait = fault.resets_at.map(|at| at.duration_since(Timestamp::now()).as_secs());
        assert!(wait <= resets_within && wait.is_some() == resets_within.is_some(), "{fault:?}");
    }
}

#[tokio::test]
async fn the_providers_own_context_error_is_a_budget_refusal() {
    for wire in WIRES {
        let (job, _provider) = Job::replying(Reply::too_long(10), json!({}));
        assert_eq!(job.send(wire, false, "work", "hello").await.status, 400);
        let verdict = job.session.settle().await;
        assert_eq!((verdict.budget.unwrap().origin, verdict.fault), (Origin::Budget, None));
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_is_a_fault() {
    let events = |event: serde_json::Value| {
        Reply::raw(200, "text/event-stream", format!("data: {event}\n\n"))
    };
    let overloaded =
        json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Busy" } });
    let failed = json!({ "type": "response.failed", "response": { "error": { "code": "server_error", "message": "Busy" } } });
    let flat = json!({ "type": "error", "code": "server_error", "message": "Busy" });
    for (wire, event) in
        [(Wire::Messages, overloaded), (Wire::Responses, failed), (Wire::Responses, flat)]
    {
        let fault = fault(wire, true, events(event)).await;
        assert!(fault.passing && fault.refusal.reason.ends_with(": Busy"), "{fault:?}");
    }
}

#[tokio::test]
async fn a_reply_that_stops_at_its_cap_is_cut_off() {
    for (wire, stream) in forms() {
        let fault = fault(wire, stream, Reply::text("half a").cut_off()).await;
        assert_eq!((&*fault.refusal.code, fault.passing), ("cut_off", false), "{wire:?} {stream}");
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_never_looks_whole() {
    for (wire, stream) in forms() {
        let (job, provider) = Job::replying(Reply::text("ok ".repeat(500)).broken(), json!({}));
        let answer = job.send(wire, stream, "work", "hello").await;
        assert!(answer.body.is_none() || answer.status == 502);
        assert_eq!(job.last_send().await.outcome, SendOutcome::Interrupted);
        assert!(job.session.settle().await.fault.unwrap().passing);
        assert_eq!(provider.requests().len(), 1, "what may be billed is not repeated");
    }
}

#[tokio::test]
async fn the_providers_advice_on_retrying_outranks_its_status() {
    for (status, advice, tries) in [(400, "true", 2), (500, "false", 1)] {
        let error = Reply::error(status, "no").header("x-should-retry", advice);
        let provider = MockProvider::sequence([error, Reply::text("ok")]);
        let job = Job::new(&gate(&provider), json!({}));
        job.chat("work", "hello").await;
        assert_eq!(job.last_send().await.tries, tries);
    }
}

#[tokio::test]
async fn geminis_reasons_to_stop_are_told_apart() {
    for (reason, code) in [
        ("IMAGE_SAFETY", "filtered"),
        ("CONTINUATION", "cut_off"),
        ("FINISH_REASON_UNSPECIFIED", "provider_error"),
    ] {
        let chunk = json!({ "candidates": [{ "finishReason": reason }] });
        let reply = Reply::raw(200, "text/event-stream", format!("data: {chunk}\n\n"));
        assert_eq!(fault(Wire::Gemini, true, reply).await.refusal.code, code);
    }
}
