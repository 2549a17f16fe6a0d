use sekisho_estimate::{Estimator, Request, Wire};
use serde_json::{Value, json};

use crate::{ask, estimate_with, history, tokens, words};

const WIRE: Wire = Wire::Anthropic;
const MODEL: &str = "claude-sonnet-4-5";

fn say(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

/// An estimator that has heard the provider count `first` as `beyond` more than the estimate.
fn having_heard(wire: Wire, first: &Value, beyond: i64) -> Estimator {
    let estimator = Estimator::new();
    let estimate = estimate_with(&estimator, wire, MODEL, first);
    estimator.observe(estimate.fingerprint, estimate.tokens.strict_add_signed(beyond));
    estimator
}

fn correction(estimator: &Estimator, wire: Wire, body: &Value) -> i64 {
    let anchored = estimate_with(estimator, wire, MODEL, body).tokens;
    anchored.checked_signed_diff(tokens(wire, MODEL, body)).unwrap()
}

#[test]
fn only_what_was_added_is_estimated() {
    let question = say("user", &words(1000));
    let second = history(WIRE, json!([question, say("assistant", "Yes"), say("user", "More")]));
    for beyond in [300, -100] {
        let estimator = having_heard(WIRE, &history(WIRE, json!([question])), beyond);
        assert_eq!(correction(&estimator, WIRE, &second), beyond);

        // The latest count replaces the earlier one, and does not add to it.
        let estimate = estimate_with(&estimator, WIRE, MODEL, &second);
        estimator.observe(estimate.fingerprint, 1111);
        assert_eq!(estimate_with(&estimator, WIRE, MODEL, &second).tokens, 1111);
    }
}

#[test]
fn moving_a_cache_marker_keeps_the_anchor() {
    let marked =
        |text| json!([{ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } }]);
    let estimator = having_heard(
        WIRE,
        &history(WIRE, json!([{ "role": "user", "content": marked("One") }])),
        40,
    );
    let next =
        history(WIRE, json!([say("user", "One"), { "role": "user", "content": marked("Two") }]));
    assert_eq!(correction(&estimator, WIRE, &next), 40);
}

#[test]
fn an_anchor_holds_for_one_conversation_model_and_provider() {
    let first = ask(WIRE, "One");
    let estimator = having_heard(WIRE, &first, 40);
    assert_eq!(correction(&estimator, WIRE, &ask(WIRE, "Two")), 0);
    assert_eq!(
        correction(
            &estimator,
            WIRE,
            &json!({ "system": "Be brief", "messages": first["messages"] })
        ),
        0
    );

    let (body, plain) = (first.to_string(), tokens(WIRE, MODEL, &first));
    let request = Request::parse(WIRE, body.as_bytes()).unwrap();
    assert_eq!(estimator.estimate(&request, "provider", MODEL).tokens, plain + 40);
    assert_eq!(estimator.estimate(&request, "another", MODEL).tokens, plain);
    assert_eq!(estimator.estimate(&request, "provider", "claude-haiku-4-5").tokens, plain);
}

#[test]
fn a_count_that_covers_more_or_less_than_the_body_is_no_anchor() {
    let wire = Wire::Responses;
    for (field, value) in [
        ("tools", json!([{ "type": "web_search" }])),
        ("previous_response_id", json!("r")),
        ("truncation", json!("auto")),
    ] {
        let body = json!({ "input": "Go", field: value });
        assert_eq!(correction(&having_heard(wire, &body, 5000), wire, &body), 0, "{field}");
    }
    let long = ask(WIRE, &words(1000));
    assert_eq!(correction(&having_heard(WIRE, &long, -900), WIRE, &long), 0);
}

#[test]
fn a_count_that_included_forgotten_reasoning_is_no_anchor() {
    let thought = json!({ "role": "assistant", "content": [{ "type": "thinking", "signature": "x".repeat(9000) }] });
    let estimator = having_heard(WIRE, &history(WIRE, json!([say("user", "Go"), thought])), -400);
    let next_turn = history(WIRE, json!([say("user", "Go"), thought, say("user", "Again")]));
    assert_eq!(correction(&estimator, WIRE, &next_turn), 0);
}

#[test]
fn a_known_history_can_be_counted_inline() {
    let estimator = Estimator::new();
    let inline = |body: &Value| {
        let body = body.to_string();
        let request = Request::parse(WIRE, body.as_bytes()).unwrap();
        estimator.estimate_inline(&request, "provider", MODEL).map(|estimate| estimate.tokens)
    };
    let long = say("user", &words(10_000));
    let next = history(WIRE, json!([long, say("assistant", "Yes")]));
    assert_eq!(inline(&next), None);
    estimate_with(&estimator, WIRE, MODEL, &history(WIRE, json!([long])));
    assert_eq!(inline(&next), Some(tokens(WIRE, MODEL, &next)));
}

#[test]
fn a_cached_count_serves_only_models_that_count_alike() {
    let (estimator, body) = (Estimator::new(), ask(Wire::Chat, "Küstenzug 2027, पहली बार"));
    for model in ["gpt-4o", "claude-opus-5", "gemini-2.5-pro", "mystery", "gpt-4o"] {
        assert_eq!(
            estimate_with(&estimator, Wire::Chat, model, &body).tokens,
            tokens(Wire::Chat, model, &body)
        );
    }
}
