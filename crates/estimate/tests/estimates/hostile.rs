use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sekisho_estimate::{Estimator, Request, Unmeasured, Wire};
use serde_json::{Map, Value, json};

use crate::media::{attach, png};
use crate::{MODELS, estimate, tokens, with_tool};

fn estimate_text(body: &str) -> sekisho_estimate::Estimate {
    Estimator::new().estimate(&Request::parse(Wire::Chat, body.as_bytes()).unwrap(), "", "gpt-4o")
}

#[test]
fn references_that_multiply_or_loop_are_cut_off() {
    let level = |next: usize| {
        let next = json!({ "$ref": format!("#/$defs/{next}") });
        json!({ "properties": { "a": next, "b": next, "self": { "$ref": "#" } } })
    };
    let mut schema = level(0);
    schema["$defs"] =
        (0..60).map(|at| (at.to_string(), level(at + 1))).collect::<Map<_, _>>().into();
    for (wire, model) in MODELS {
        let counted = tokens(wire, model, &with_tool(wire, schema.clone()));
        assert!((1000..200_000).contains(&counted), "{model}: {counted}");
    }
}

#[test]
fn half_a_surrogate_pair_hides_nothing() {
    let body = r#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "cut \ud83d"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a"}}]}]}"#;
    assert_eq!(estimate_text(body).unmeasured, Some(Unmeasured::Url));
}

#[test]
fn a_message_that_cannot_be_taken_apart_is_counted_whole_and_flagged() {
    let estimate = estimate_text(r#"{"messages": [{"content": "one two three", "n": 1e999}]}"#);
    assert!(estimate.tokens > 10);
    assert_eq!(estimate.unmeasured, Some(Unmeasured::Unreadable));
}

/// JSON of any shape, made of the words that the readers look for.
fn json_jumble() -> impl Strategy<Value = Value> {
    let keys = "messages|input|contents|tools|system|type|role|content|parts|text|function|source|data|\
        image_url|url|tool_calls|arguments|parameters|input_schema|functionDeclarations|properties|items|\
        anyOf|enum|\\$ref|description|inlineData|functionCall|response_format|json_schema|schema";
    let words = "user|tool|text|image|image_url|function|tool_use|base64|array|reasoning|namespace|#|#/items|data:|é|";
    let leaf = prop_oneof![
        words.prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        Just(Value::Null)
    ];
    leaf.prop_recursive(6, 60, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((keys, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn json_of_any_shape_gets_an_estimate(jumble in json_jumble()) {
        for (wire, model) in MODELS {
            let mut body = with_tool(wire, jumble.clone());
            let alone = tokens(wire, model, &body);
            let (_, messages) = body.as_object_mut().unwrap().iter_mut().next().unwrap();
            messages.as_array_mut().unwrap().push(jumble.clone());
            prop_assert!(estimate(wire, model, &body).tokens + 4 >= alone);
        }
    }

    #[test]
    fn a_damaged_image_costs_no_more_than_the_largest(
        start in prop::sample::select(vec![
            png(u32::MAX, 1),
            b"GIF89a".to_vec(),
            b"\xff\xd8\xff\xe0\0\x02\xff\xc0".to_vec(),
            b"RIFF\0\0\0\0WEBPVP8X".to_vec(),
            b"RIFF\0\0\0\0WEBPVP8L".to_vec(),
            b"\0\0\0\x10ftypheic\0\0\0\0\0\0\0\x40meta\0\0\0\0\0\0\0\x30iprp\0\0\0\x28ipco".to_vec(),
        ]),
        rest in prop::collection::vec(prop_oneof![Just(0), Just(255), any::<u8>()], 0..60),
    ) {
        for (wire, model) in MODELS {
            let counted = tokens(wire, model, &attach(wire, "image/x", &[&start[..], &rest].concat()));
            prop_assert!(counted < 40_000, "{model}: {counted}");
        }
    }
}
