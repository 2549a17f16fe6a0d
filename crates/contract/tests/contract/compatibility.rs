use insta::assert_snapshot;
use proptest::prelude::*;
use sekisho_contract::{Compatibility, Schema};
use sekisho_protocol::Json;
use serde_json::json;

use crate::{schema, seeded, table};

fn said(compatibility: Compatibility) -> String {
    match compatibility {
        Compatibility::Proven => "yes".into(),
        Compatibility::Broken { reason, example } => format!(
            "no, {}: {reason}",
            example.map_or("no example".into(), |value| value.to_string())
        ),
        Compatibility::Undecided { reason } => format!("unknown: {reason}"),
    }
}

#[test]
fn a_no_has_a_sentence_and_a_value() {
    let pairs = [
        "type: integer => type: number",
        "type: number => type: integer",
        "enum: [s, m, l] => enum: [s, m]",
        "{ type: object, properties: { a: { type: string } } } => required: [a]",
        "type: object => properties: { note: { type: string } }",
        "{ type: object, additionalProperties: false } => properties: { note: { type: string } }",
        r"{ type: string, pattern: '^[A-Z]{2}-\d+$' } => maxLength: 6",
        "{ type: array, uniqueItems: true, items: { type: integer } } => maxItems: 4",
        "{ type: integer, multipleOf: 6, minimum: 100 } => multipleOf: 4",
        "{ type: object, additionalProperties: false, properties: { next: { $ref: '#' }, n: { type: number } } } => properties: { next: { properties: { n: { minimum: 0 } } } }",
        "type: string => maxLength: 2000000000",
        "type: string => format: date",
        "{ type: string, pattern: '^aa*$' } => pattern: '^(a|aa)+$'",
    ];
    assert_snapshot!(table(&pairs, |pair| {
        let (producer, consumer) = pair.split_once(" => ").unwrap();
        said(schema(consumer).covers(&schema(producer)))
    }));
}

#[test]
fn an_answer_that_turns_on_format_is_not_given_for_other_validators() {
    let (text, date) = (schema("type: string"), schema("{ type: string, format: date }"));

    assert!(
        said(date.covers_for_any_validator(&text)).starts_with("unknown: it turns on `format`")
    );
    assert_eq!(text.covers_for_any_validator(&date), Compatibility::Proven);
}

fn any_schema() -> impl Strategy<Value = Json> {
    let leaves = json!([
        {}, { "type": "string" }, { "type": "integer" }, { "type": ["number", "null"] }, { "enum": [1, "a"] },
        { "minimum": 1 }, { "maxLength": 1 }, { "pattern": "^a" }, { "required": ["a"] }, { "maxItems": 1 },
    ]);
    prop::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(2, 6, 2, |inner| {
        (0..8usize, inner.clone(), inner).prop_map(|(form, a, b)| {
            json!([
                { "anyOf": [a, b] }, { "allOf": [a, b] }, { "oneOf": [a, b] }, { "not": a }, { "type": "array", "items": a },
                { "type": "object", "properties": { "a": a }, "additionalProperties": b },
                { "type": "object", "properties": { "a": a, "b": b }, "required": ["b"], "additionalProperties": false },
                { "properties": { "a": a }, "description": "open" },
            ])[form].take()
        })
    })
}

fn small_values() -> Vec<Json> {
    let mut values = json!([null, 0, 1, 1.5, "a", "b", "ab", [], {}]).as_array().unwrap().clone();
    for a in values.clone() {
        values.extend([
            json!([a]),
            json!([a, a]),
            json!([[a]]),
            json!({ "a": a }),
            json!({ "b": a }),
            json!({ "a": a, "b": 1 }),
            json!({ "a": { "a": a } }),
        ]);
    }
    values
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn only_a_no_is_given_where_a_small_value_breaks(producer in any_schema(), consumer in any_schema()) {
        let (producer, consumer) = (Schema::inline(producer).unwrap(), Schema::inline(consumer).unwrap());
        let breaks = |value: &Json| producer.validate(value).is_empty() && !consumer.validate(value).is_empty();
        match consumer.covers(&producer) {
            Compatibility::Broken { example, .. } => prop_assert!(example.as_ref().is_some_and(breaks)),
            _ => prop_assert_eq!(small_values().into_iter().find(breaks), None),
        }
    }
}

#[test]
fn a_long_chain_of_references_can_be_compared() {
    let chain = |limit: usize| {
        let link = |at: usize| json!({ "type": "object", "required": ["a"], "properties": { "a": { "$ref": format!("#/$defs/d{}", at + 1) } } });
        let definitions: Json = (0..400)
            .map(|at| (format!("d{at}"), link(at)))
            .chain([("d400".into(), json!({}))])
            .collect();
        Schema::inline(
            json!({ "$ref": "#/$defs/d0", "$defs": definitions, "maxProperties": limit }),
        )
        .unwrap()
    };

    assert_ne!(chain(1).covers(&chain(2)), Compatibility::Proven);
}

/// With only the keywords that `fields` expands to, for which there is a shorter proof.
fn plain_schema() -> impl Strategy<Value = Json> {
    let leaves = prop::sample::select(&["string", "integer", "number", "object", "array"][..]);
    leaves.prop_map(|name| json!({ "type": name })).prop_recursive(2, 4, 2, |inner| {
        let field = prop::option::of(inner.clone());
        let required = prop::sample::subsequence(&["a", "b"][..], 0..=2);
        let object = (field.clone(), field, required, prop::bool::weighted(0.2));
        prop_oneof![
            1 => inner.prop_map(|items| json!({ "type": "array", "items": items })),
            4 => object.prop_map(|(a, b, required, is_open)| {
                let fields = [("a", a), ("b", b)].into_iter().filter_map(|(name, it)| Some((name, it?)));
                json!({ "type": "object", "properties": Json::from_iter(fields), "required": required, "additionalProperties": is_open })
            }),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_short_proof_agrees_with_the_library(producer in plain_schema(), consumer in plain_schema()) {
        let mut described = consumer.clone();
        described["description"] = "A keyword that the short proof does not know.".into();
        let producer = Schema::inline(producer).unwrap();
        let [short, long] = [consumer, described].map(|it| Schema::inline(it).unwrap().covers(&producer));
        prop_assert_eq!(short == Compatibility::Proven, long == Compatibility::Proven);
    }
}
