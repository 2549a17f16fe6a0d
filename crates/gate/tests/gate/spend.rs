//! Holds, charges and the output cap.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::future::join_all;
use sekisho_gate::Account;
use sekisho_mock_provider::{MockProvider, Received, Reply, Wire};
use sekisho_protocol::{Decision, Origin, SendOutcome, SendRecord, Spend, Usd};
use serde_json::json;

use crate::rig::*;

fn usd(dollars: &str) -> Usd {
    dollars.parse().unwrap()
}

/// A token of input costs $0.000001, and one of output $0.00001.
fn one_dollar() -> serde_json::Value {
    json!({ "max_cost": 1, "price": { "input": 1, "output": 10 } })
}

/// 64 jobs under one dollar, on all wires, none of which sets an output cap that fits.
async fn crowd(reply: fn(&Received) -> Reply) -> (Vec<SendRecord>, MockProvider) {
    let provider =
        MockProvider::start(move |request| reply(request).delay(Duration::from_millis(5)));
    let (gate, limits) = (gate(&provider), budget(one_dollar()));
    let run = Account::new("the run", &limits, Spend::default());
    let jobs = forms().cycle().take(64).map(async |(wire, stream)| {
        let job = Job::with(&gate, |config| {
            let task =
                Account::new("the task", &budget(json!({ "max_cost": 0.3 })), Spend::default());
            (config.workflow, config.accounts) = (limits.clone(), vec![run.clone(), task]);
        });
        job.send(wire, stream, "work", "hello").await;
        job.last_send().await
    });
    let sends = join_all(jobs).await;
    (sends, provider)
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_jobs_are_not_refused_while_there_is_room() {
    let (sends, _provider) = crowd(|_| Reply::text("ok").usage(10, 1000)).await;
    assert!(sends.iter().all(|send| send.outcome == SendOutcome::Complete), "{sends:?}");
    assert!(sends.iter().all(|send| send.output_cap > Some(29_000)), "{sends:?}");
    assert_eq!(sends.iter().map(SendRecord::spend).sum::<Spend>().cost, usd("0.64064"));
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_jobs_never_spend_past_the_limit_even_without_usage() {
    fn all_it_may(request: &Received) -> Reply {
        Reply::text("ok ".repeat(100)).usage(10, cap_of(&request.json).unwrap())
    }
    let replies: [fn(&Received) -> Reply; 3] =
        [all_it_may, |it| all_it_may(it).without_usage(), |it| all_it_may(it).broken()];
    for reply in replies {
        let (sends, provider) = crowd(reply).await;

        let requests = provider.requests();
        let billed = requests.iter().map(|request| 10 + 10 * cap_of(&request.json).unwrap());
        let millionths: u64 = billed.sum();
        assert!((990_000..=1_000_000).contains(&millionths), "{millionths}");
        let charged = sends.iter().map(SendRecord::spend).sum::<Spend>().cost;
        assert!(charged <= usd("1") && charged.nanos() >= millionths * 1000, "{charged}");
        let admitted = sends.iter().filter(|send| send.decision == Decision::Admitted);
        assert_eq!(admitted.count(), requests.len());
    }
}

#[tokio::test]
async fn the_hold_is_recorded_before_anything_leaves() {
    let (job, provider) = Job::replying(Reply::text("ok").usage(10, 20), one_dollar());
    job.records.full.store(true, Ordering::Relaxed);
    for _ in 0..4 {
        job.chat("work", "hello").await.assert(500, "the disk is full");
    }
    assert_eq!(provider.requests().len(), 0);
    assert_eq!(job.session.settle().await.fault.unwrap().refusal.origin, Origin::Runner);

    job.records.full.store(false, Ordering::Relaxed);
    job.chat("work", "hello").await.assert(200, "ok");
    job.session.settle().await;
    let [held, settled] = &job.records.written.lock().unwrap()[..] else { panic!("two records") };
    assert_eq!((held.number, held.outcome), (settled.number, SendOutcome::InFlight));
    assert_eq!(held.spend().tokens, held.estimate + held.margin + 32_000);
    assert_eq!(settled.spend(), Spend { cost: usd("0.00021"), tokens: 30 });
}

#[tokio::test]
async fn the_cap_shrinks_to_what_is_left_but_never_below_the_reserve() {
    let limits = json!({ "max_total_tokens": 3000, "output_reserve": 500 });
    let (job, provider) = Job::replying(Reply::text("ok").usage(100, 1150).cut_off(), limits);
    for left in [3000, 1750] {
        job.chat("work", "hello").await.assert(200, "ok");
        let send = job.last_send().await;
        let cap = cap_of(&provider.requests().pop().unwrap().json);
        assert_eq!(cap, Some(left - send.estimate - send.margin));
    }
    let cut_short = job.session.settle().await.fault.unwrap().refusal;
    assert_eq!((cut_short.origin, &*cut_short.code), (Origin::Budget, "spend_limit"));

    job.chat("work", "hello")
        .await
        .assert(400, "the run has used 2500 of its `max_total_tokens` of 3000");
    assert_eq!(provider.requests().len(), 2);
}

#[tokio::test]
async fn a_reply_that_the_gates_own_cap_cut_off_decides_the_attempt() {
    for (limits, own_cap, code) in [
        (json!({ "max_total_tokens": 3000 }), None, Some("spend_limit")),
        (one_dollar(), None, Some("cut_off")),
        (one_dollar(), Some(64_000), Some("cut_off")),
        (one_dollar(), Some(100), None),
        (json!({}), None, None),
    ] {
        let (job, _provider) = Job::replying(Reply::text("half a").cut_off(), limits);
        let body = json!({ "model": "work", "max_tokens": own_cap, "messages": [] });
        Answer::to(job.post("/openai/v1/chat/completions", body.to_string()))
            .await
            .assert(200, "half a");
        let refusal = job.session.settle().await.budget;
        assert_eq!(refusal.map(|it| it.code).as_deref(), code, "{own_cap:?}");
    }
}

#[tokio::test]
async fn every_candidate_is_held_for() {
    let (job, provider) = Job::replying(Reply::text("ok"), json!({ "max_total_tokens": 4000 }));
    let body = json!({ "model": "work", "n": 4, "messages": [] });
    Answer::to(job.post("/openai/v1/chat/completions", body.to_string())).await.assert(200, "ok");
    assert!((900..1000).contains(&cap_of(&provider.requests()[0].json).unwrap()));
}

#[tokio::test]
async fn limits_on_a_model_hold_across_a_resume() {
    let provider = MockProvider::sequence([Reply::text("ok")]);
    let limits = budget(json!({ "models": { "review": { "max_total_tokens": 1000 } } }));
    let earlier = ["openai/review", "openai/work"]
        .map(|model| (model.parse().unwrap(), Spend { cost: Usd::ZERO, tokens: 990 }));
    let job = Job::with(&gate(&provider), |config| {
        config.accounts = vec![Account::resume("the run", &limits, earlier)];
    });
    job.chat("review", "hello")
        .await
        .assert(400, "used 990 of its `max_total_tokens` for `review`");
    job.chat("work", "hello").await.assert(200, "ok");
    assert_eq!(cap_of(&provider.requests()[0].json), None);
}

#[tokio::test]
async fn a_model_without_a_price_is_charged_as_the_jobs_own() {
    let provider = MockProvider::sequence([Reply::text("ok").usage(1000, 100)]);
    let job = Job::with(&gate(&provider), |config| {
        config.own_model = Some("openai/work".parse().unwrap());
        config.workflow =
            budget(json!({ "models": { "work": { "price": { "input": 2, "output": 8 } } } }));
    });
    for (model, estimated) in [("work", false), ("review", true)] {
        job.chat(model, "hello").await;
        let send = job.last_send().await;
        assert_eq!((send.cost, send.cost_estimated), (Some(usd("0.0028")), estimated));
    }
}

#[tokio::test]
async fn a_model_that_nothing_prices_cannot_slip_under_max_cost() {
    let (job, _provider) =
        Job::replying(Reply::text("ok").usage(1000, 100), json!({ "max_cost": 1 }));
    job.chat("unheard-of", "hello").await.assert(200, "ok");
    let send = job.last_send().await;
    assert_eq!((send.cost, send.cost_estimated), (Some(usd("0.0075")), true));
}

#[tokio::test]
async fn a_free_model_lends_its_price_to_no_other_provider() {
    let provider = MockProvider::sequence([Reply::text("ok").usage(1000, 100)]);
    let job = Job::with(&gate(&provider), |config| {
        config.own_model = Some("ollama/qwen3".parse().unwrap());
        config.workflow = budget(json!({ "max_cost": 1 }));
        config.accounts = vec![Account::new("the run", &config.workflow, Spend::default())];
    });
    job.chat("unheard-of", "hello").await.assert(200, "ok");
    assert_eq!(job.last_send().await.cost, Some(usd("0.0075")));
}

#[tokio::test]
async fn cached_input_and_reasoning_are_read_as_each_api_reports_them() {
    let price = json!({ "input": 1000, "output": 10_000, "cache_read": 100, "cache_write": 1250 });
    for (wire, reply, input, cost) in [
        (
            Wire::Chat,
            json!({ "usage": { "prompt_tokens": 100, "completion_tokens": 4, "total_tokens": 110,
                "prompt_tokens_details": { "cached_tokens": 80 } } }),
            100,
            "0.128",
        ),
        (
            Wire::Responses,
            json!({ "usage": { "input_tokens": 100, "output_tokens": 10,
                "input_tokens_details": { "cached_tokens": 80 } } }),
            100,
            "0.128",
        ),
        (
            Wire::Messages,
            json!({ "usage": { "input_tokens": 20, "output_tokens": 10, "cache_read_input_tokens": 80,
                "cache_creation_input_tokens": 50, "cache_creation": { "ephemeral_1h_input_tokens": 10 } } }),
            150,
            "0.198",
        ),
        (
            Wire::Messages,
            json!({ "usage": { "input_tokens": 20, "output_tokens": 4, "iterations": [
                { "input_tokens": 180, "output_tokens": 6 }, { "input_tokens": 20, "output_tokens": 4 }] } }),
            200,
            "0.3",
        ),
        (
            Wire::Gemini,
            json!({ "usageMetadata": { "promptTokenCount": 100, "cachedContentTokenCount": 80,
                "candidatesTokenCount": 3, "thoughtsTokenCount": 7 } }),
            100,
            "0.128",
        ),
    ] {
        let (job, _provider) = Job::replying(Reply::json(200, &reply), json!({ "price": price }));
        job.send(wire, false, "work", "hello").await;
        let send = job.last_send().await;
        assert_eq!(
            (send.input_tokens, send.output_tokens, send.cost),
            (Some(input), Some(10), Some(usd(cost))),
            "{wire:?}"
        );
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_is_charged_the_hold() {
    let slow = Reply::text("ok").pace(Duration::from_secs(600));
    let (job, _provider) = Job::replying(slow, one_dollar());
    let mut response = job.prompt(Wire::Messages, true, "work", "hello").send().await.unwrap();
    let first = response.chunk().await.unwrap().unwrap();
    assert!(first.starts_with(b"event: message_start"), "the stream is not held back");
    assert_eq!(job.session.idle_for(), Duration::ZERO);

    drop(response);
    while job.session.idle_for().is_zero() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    let send = job.last_send().await;
    assert_eq!(
        (send.outcome, send.spend(), send.cost_estimated),
        (SendOutcome::Interrupted, send.hold, true)
    );
    assert_eq!(job.session.settle().await.fault, None);
}

#[tokio::test]
async fn settling_ends_what_is_in_flight_and_the_session_goes_on() {
    let provider = MockProvider::sequence([
        Reply::text("late").delay(Duration::from_secs(600)),
        Reply::text("ok"),
    ]);
    let job = Job::new(&gate(&provider), one_dollar());
    let abandoned = tokio::spawn(job.prompt(Wire::Chat, false, "work", "hello").send());
    while provider.requests().is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    let send = job.last_send().await;

    assert_eq!((send.outcome, send.spend()), (SendOutcome::Interrupted, send.hold));
    assert!(abandoned.await.unwrap().is_err());
    job.chat("work", "hello").await.assert(200, "ok");
}

#[tokio::test]
async fn usage_from_the_start_of_a_stream_does_not_pass_for_its_total() {
    let anthropic = [
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9, "output_tokens": 1 } } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
    ];
    let gemini = [
        json!({ "candidates": [{}], "usageMetadata": { "promptTokenCount": 9 } }),
        json!({ "candidates": [{ "finishReason": "STOP" }] }),
    ];
    for (wire, [first, last]) in [(Wire::Messages, anthropic), (Wire::Gemini, gemini)] {
        let reply =
            Reply::raw(200, "text/event-stream", format!("data: {first}\n\ndata: {last}\n\n"));
        let (job, _provider) = Job::replying(reply, one_dollar());
        job.send(wire, true, "work", "hello").await;
        let send = job.last_send().await;
        assert_eq!((send.outcome, send.spend()), (SendOutcome::Complete, send.hold));
    }
}
