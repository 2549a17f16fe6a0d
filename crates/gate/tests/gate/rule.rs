//! Which sends are admitted.

use proptest::{
    option,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use sekisho_mock_provider::{MockProvider, Reply, Wire};
use sekisho_protocol::{Budget, Decision, Origin};
use serde_json::json;

use crate::rig::*;

fn any_budget() -> impl Strategy<Value = Budget> {
    let tokens = |most: u64| option::weighted(0.4, 0..most);
    (tokens(1200), tokens(1800), tokens(600)).prop_map(|(input, context, reserve)| Budget {
        max_input_tokens: input,
        context_tokens: context,
        output_reserve: reserve,
        ..Budget::default()
    })
}

#[test]
fn the_smallest_limit_and_the_largest_reserve_decide_every_send() {
    const MODELS: [&str; 3] = ["work", "review", "unlisted"];
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let provider = MockProvider::sequence([Reply::text("ok").without_usage()]);
    let gate = gate(&provider);
    let budgets = proptest::array::uniform2(proptest::array::uniform3(any_budget()));
    let sends = proptest::collection::vec((0..4usize, 0..3usize, 0..600usize), 1..5);
    let config = Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let decisions = std::cell::RefCell::new(Vec::new());

    let check = async |budgets: [[Budget; 3]; 2], sends: Vec<(usize, usize, usize)>| {
        let [workflow, job_budget] = budgets.clone().map(|[own, work, review]| Budget {
            models: [("work".to_owned(), work), ("review".to_owned(), review)].into(),
            ..own
        });
        let job = Job::with(&gate, |config| (config.workflow, config.job) = (workflow, job_budget));
        // A later session on the same gate, with other limits, changes nothing for this one.
        let _later = Job::new(&gate, json!({ "max_input_tokens": 0 }));

        let mut unanswered = Vec::new();
        for (wire, model, size) in sends {
            let seen_before = provider.requests().len();
            let answer = job.send(WIRES[wire], false, MODELS[model], &words(size)).await;
            let send = job.last_send().await;

            let layers = || budgets.iter().flat_map(|b| [b.first(), b.get(model + 1)]).flatten();
            let reserve = layers().filter_map(|b| b.output_reserve).max().unwrap_or(0);
            let input = send.estimate + send.estimate.div_ceil(20) + 64;
            let contexts = || layers().filter_map(|b| b.context_tokens);
            let fits = layers().filter_map(|b| b.max_input_tokens).all(|limit| input <= limit)
                && contexts().all(|context| input + reserve <= context);

            assert!(send.estimate >= size as u64, "{send:?}");
            assert_eq!(send.reserve, reserve);
            assert_eq!(send.decision == Decision::Admitted, fits, "{send:?}");
            assert_eq!(answer.status, if fits { 200 } else { 400 });
            assert_eq!(provider.requests().len() - seen_before, usize::from(fits));
            if let Some(context) = contexts().min().filter(|_| fits) {
                let cap = cap_of(&provider.requests().pop().unwrap().json).unwrap();
                assert_eq!(cap, (context - input).max(1));
            }
            let name = (send.provider, send.model);
            unanswered.retain(|other| *other != name);
            unanswered.extend((!fits).then_some(name));
            decisions.borrow_mut().push(fits);
        }
        assert_eq!(job.session.settle().await.budget.is_some(), !unanswered.is_empty());
    };
    let result = TestRunner::new(config).run(&(budgets, sends), |(budgets, sends)| {
        runtime.block_on(check(budgets, sends));
        Ok(())
    });

    result.unwrap();
    let admitted = decisions.borrow().iter().filter(|fits| **fits).count();
    assert!(admitted > 30 && decisions.borrow().len() - admitted > 30, "{admitted}");
}

#[tokio::test]
async fn a_refused_reviewer_decides_the_verdict_until_it_gets_through() {
    let limits = json!({ "models": { "review": { "max_input_tokens": 300 } } });
    let (job, provider) = Job::replying(Reply::text("ok"), limits);

    job.chat("work", &words(500)).await.assert(200, "ok");
    job.chat("REVIEW-2027-01-01", &words(500)).await.assert(400, "context_length_exceeded");
    job.chat("work", &words(500)).await.assert(200, "ok");

    let refusal = job.session.settle().await.budget.unwrap();
    assert_eq!((refusal.origin, &*refusal.code), (Origin::Budget, "input_too_large"));
    assert!(refusal.reason.contains("`openai/REVIEW-2027-01-01`"), "{}", refusal.reason);
    assert!(refusal.reason.contains("300 (`budget.models.review.max_input_tokens`)"));
    assert!(provider.requests().iter().all(|request| request.model == "work"));

    job.chat("REVIEW-2027-01-01", "shorter").await.assert(200, "ok");
    assert_eq!(job.session.settle().await.budget, None);
}

#[tokio::test]
async fn a_refusal_has_the_words_that_each_providers_clients_look_for() {
    let (job, _provider) = Job::replying(Reply::text("ok"), json!({ "max_input_tokens": 100 }));
    for (wire, phrase) in WIRES.into_iter().zip([
        "maximum context length is 100 tokens",
        "exceeds the context window",
        "tokens > 100 maximum",
        "exceeds the maximum number of tokens allowed (100)",
    ]) {
        job.send(wire, true, "work", &words(200)).await.assert(400, phrase);
    }
}

#[tokio::test]
async fn the_catalogue_or_a_default_limits_a_model_that_no_budget_names() {
    let (job, _provider) = Job::replying(Reply::text("ok"), json!({}));
    for (model, limit, from) in [
        ("gpt-5", 272_000, "catalogue.max_input_tokens"),
        ("unheard-of", 128_000, "default.max_input_tokens"),
    ] {
        job.chat(model, "hello").await.assert(200, "ok");
        let send = job.last_send().await;
        assert_eq!((send.limit, &*send.limit_from), (limit, from));
    }
}

#[tokio::test]
async fn the_input_limit_that_agents_are_told_leaves_room_for_margin_and_reserve() {
    let limits = json!({ "context_tokens": 11_564, "output_reserve": 1000 });
    let (job, _provider) = Job::replying(Reply::text("ok"), limits);
    assert_eq!(job.session.input_limit(&"openai/work".parse().unwrap()), 10_000);
}

#[tokio::test]
async fn allow_models_narrows_the_choice() {
    let (job, provider) =
        Job::replying(Reply::text("ok"), json!({ "allow_models": ["openai/gpt-5*"] }));
    job.chat("gpt-5-mini", "hello").await.assert(200, "ok");
    job.chat("gpt-4o", "hello").await.assert(400, "`budget.allow_models` allows only");
    job.send(Wire::Messages, false, "gpt-5", "hello").await.assert(400, "allows only");
    assert_eq!(provider.requests().len(), 1);
    assert_eq!(job.session.settle().await.budget.unwrap().code, "model_not_allowed");
}

#[tokio::test]
async fn max_sends_counts_admitted_sends_in_all_and_by_model() {
    let limits = json!({ "max_sends": 3, "models": { "review": { "max_sends": 1 } } });
    let (job, _provider) = Job::replying(Reply::text("ok"), limits);
    job.chat("review", "hello").await.assert(200, "ok");
    job.chat("review", "hello").await.assert(400, "`budget.models.review.max_sends`");
    job.chat("work", "hello").await.assert(200, "ok");
    job.chat("work", "hello").await.assert(200, "ok");
    job.chat("work", "hello").await.assert(400, "`budget.max_sends` allows 3");
}

#[tokio::test]
async fn input_that_cannot_be_measured_needs_allow_unmeasured() {
    for hidden in [
        json!({ "tools": [{ "type": "web_search" }] }),
        json!({ "previous_response_id": "resp_from_elsewhere" }),
        json!({ "models": ["another"] }),
    ] {
        let mut body = hidden;
        (body["model"], body["input"]) = ("work".into(), "hello".into());
        for (allow, status, words) in [(false, 400, "allow_unmeasured"), (true, 200, "ok")] {
            let (job, provider) =
                Job::replying(Reply::text("ok"), json!({ "allow_unmeasured": allow }));
            Answer::to(job.post("/openai/v1/responses", body.to_string()))
                .await
                .assert(status, words);
            assert_eq!(provider.requests().len(), usize::from(allow));
        }
    }
}

#[tokio::test]
async fn a_previous_response_counts_as_it_was_recorded() {
    for stream in [false, true] {
        let reply = Reply::text("ok").usage(700, 250);
        let (job, _provider) = Job::replying(reply, json!({ "max_input_tokens": 1000 }));
        let first = job.send(Wire::Responses, stream, "work", "hello").await;
        let id = first.text().split('"').find(|text| text.starts_with("resp_")).unwrap();

        let next = json!({ "model": "work", "input": "go on", "previous_response_id": id });
        Answer::to(job.post("/openai/v1/responses", next.to_string()))
            .await
            .assert(400, "context window");

        let estimate = job.last_send().await.estimate;
        assert!((950..1000).contains(&estimate), "{estimate}");
    }
}
