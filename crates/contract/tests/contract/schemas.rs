use insta::assert_snapshot;
use sekisho_contract::{Check, Expr, Grade, Level, Schema};
use sekisho_protocol::Json;
use serde_json::json;

use crate::{fields, lines, schema, table, yaml};

#[test]
fn fields_expand_to_a_strict_schema() {
    let schema = fields("{ title: string, 'tags?': [string], by: { size: { enum: [s, m] } } }");

    assert_snapshot!(format!("{:#}", schema.json()));
    assert_eq!(schema.grade().level, Level::Strict);
}

#[test]
fn mistakes_in_fields_and_schemas_are_named() {
    let shorthand = [
        "[a]",
        "a: str",
        "a: string?",
        "a: [s, m]",
        "a: [{ b: }]",
        "a: { enum: [] }",
        "a: {}",
        "{ a: string, 'a?': string }",
    ];
    let full = [
        "text",
        "type: strng",
        "properties: { a: string }",
        "properties: { a: { required: true } }",
        "requird: [a]",
        "items: { additional_properties: false }",
        "x-check: []",
        "pattern: '('",
        "$ref: '#/$defs/gone'",
        "$ref: 'https://schemas.invalid/a.json'",
        "$ref: 'file:///a.json'",
        "x-checks: [{ tht: a }]",
        "{ type: object, properties: { total: {} }, additionalProperties: false, x-checks: [result.totl > 0] }",
        "not: { x-checks: [result > 0] }",
        "{ properties: { next: { $ref: '#' } }, x-checks: [result.a] }",
    ];
    assert_snapshot!(
        table(&shorthand, |text| Schema::from_fields(&yaml(text)).unwrap_err().to_string())
            + &table(&full, |text| Schema::inline(yaml(text)).unwrap_err().to_string())
    );
}

#[test]
fn violations_say_what_to_mend() {
    let schema = schema(
        "
        type: object
        additionalProperties: false
        required: [title]
        $defs:
          cat: { type: object, properties: { kind: { const: cat }, lives: { maximum: 9 } }, required: [lives], additionalProperties: false }
        properties:
          title: { type: string, maxLength: 3 }
          day: { type: string, format: date }
          size: { enum: [s, m, l] }
          note: { anyOf: [{ type: string }, { type: 'null' }] }
          '0': { items: { type: [integer, boolean] } }
          pet: { oneOf: [{ $ref: '#/$defs/cat' }, { type: object, properties: { kind: { const: dog } } }] }
        ",
    );
    let values = [
        "[]",
        "{ titel: a }",
        "{ title: 関所です, day: yesterday, size: xl, note: 1, '0': [1, '2'] }",
        "{ title: a, pet: { kind: cat, lives: 10, bark: true } }",
    ];
    assert_snapshot!(table(&values, |value| lines(schema.validate(&yaml(value)))));
}

#[test]
fn violations_are_bounded() {
    let violations =
        fields("a: [integer]").validate(&json!({ "a": vec!["x".repeat(1_000); 1_000] }));

    assert_eq!(violations.len(), 20);
    assert!(violations.iter().all(|violation| violation.to_string().len() < 200));
}

#[test]
fn the_level_is_derived_with_what_holds_it_down() {
    let closed = |property| {
        format!("{{ type: object, additionalProperties: false, properties: {{ a: {property} }} }}")
    };
    let schemas = [
        "true".into(),
        "type: object".into(),
        closed("{ description: anything }"),
        closed("{ type: array }"),
        closed("{ type: array, items: { anyOf: [{ type: 'null' }, { type: object }] } }"),
        closed("{ type: array, prefixItems: [{ type: string }], maxItems: 1 }"),
        closed("{ $ref: '#' }"),
        "{ type: object, allOf: [{ properties: { a: { enum: [1] } } }], unevaluatedProperties: false }".into(),
        "{ type: number, x-checks: ['true'] }".into(),
        "{ type: number, x-checks: [result > 0] }".into(),
        "{ x-checks: [result > 0] }".into(),
    ];
    assert_snapshot!(table(&schemas.each_ref().map(String::as_str), |text| {
        let grade = schema(text).grade();
        format!("{}: {}", grade.level, lines(grade.shortfall))
    }));

    let checks =
        [Check { that: Expr::parse("result.a > 0").unwrap(), message: None, repair: false }];
    assert_eq!(Grade::of(Some(&fields("a: number")), &checks).level, Level::Checked);
    assert_eq!(Grade::of(None, &checks).level, Level::None);
}

#[test]
fn fields_that_an_open_object_let_through_are_listed() {
    let schema = schema(
        "properties: { lines: { items: { properties: { price: {} } } }, counts: { additionalProperties: { type: integer } } }",
    );
    let value = yaml(
        "{ lines: [{ price: 1, tax: 1 }, { tax: 2, '値 段': 3 }], counts: { a: 1 }, mood: { deep: 1 } }",
    );

    assert_eq!(schema.undeclared_fields(&value), ["lines[].tax", "lines[][\"値 段\"]", "mood"]);
}

#[test]
fn shared_parts_do_not_multiply_the_work() {
    let mut definitions = json!({ "d40": { "type": "string" } });
    for level in 0..40 {
        let next = json!({ "$ref": format!("#/$defs/d{}", level + 1) });
        definitions[format!("d{level}")] = json!({ "type": "object", "properties": { "a": next, "b": next }, "additionalProperties": false });
    }
    let schema = Schema::inline(json!({ "$ref": "#/$defs/d0", "$defs": definitions })).unwrap();

    assert_eq!(schema.grade().level, Level::Strict);
    assert!(schema.shape().field("a").is_some());
}

#[test]
fn a_reference_that_only_leads_back_to_itself_does_no_harm() {
    for text in ["$ref: '#'", "anyOf: [{ $ref: '#' }, { $ref: '#' }]"] {
        if let Ok(schema) = Schema::inline(yaml(text)) {
            schema.validate(&json!(1));
            assert_eq!(schema.grade().level, Level::Weak);
        }
    }
}

#[test]
fn a_schema_that_would_stall_the_validator_is_refused() {
    let chain = |length: usize, link: fn(Json) -> Json| {
        let links = (0..length)
            .map(|at| (format!("d{at}"), link(json!({ "$ref": format!("#/$defs/d{}", at + 1) }))));
        let definitions: Json = links.chain([(format!("d{length}"), json!({}))]).collect();
        Schema::inline(json!({ "$ref": "#/$defs/d0", "$defs": definitions }))
    };

    assert!(chain(30, |next| next).is_ok());
    for refused in [
        chain(5_000, |next| next),
        chain(14, |next| json!({ "anyOf": [next, next] })),
        chain(6_000, |next| json!({ "items": next })),
    ] {
        assert!(refused.unwrap_err().message.contains("at most 10000 subschemas"));
    }
}

#[test]
fn a_mistake_deep_in_a_recursive_union_is_found() {
    let node = |kind| json!({ "properties": { "next": { "$ref": "#" }, "kind": { "const": kind }, "n": { "type": "integer" } } });
    let tree = |n: Json| {
        (0..50).fold(json!({ "kind": "d", "n": n }), |next, _| json!({ "next": next, "kind": "d" }))
    };

    for union in ["anyOf", "oneOf"] {
        let schema = Schema::inline(json!({ union: (["a", "b", "c", "d"].map(node)) })).unwrap();
        assert_eq!(schema.validate(&tree(1.into())), []);
        assert_eq!(
            lines(schema.validate(&tree("1".into()))),
            format!("`{}n` must be an integer, but is \"1\"", "next.".repeat(50))
        );
    }
    assert!(lines(schema("oneOf: [{}, {}]").validate(&json!(1))).contains("more than one"));
}

#[test]
fn strings_that_only_look_alike_are_told_apart() {
    let violations = schema("const: Café").validate(&json!("Cafe\u{301}"));

    assert_eq!(violations[0].message, r#"must be "Café", but is "Cafe\u0301""#);
}

#[test]
fn fields_have_the_shape_and_level_of_their_expansion() {
    let short = fields(
        "{ a: string, b?: [{ c: integer, d: [[number]], e?: boolean }], f: { enum: [x, y] }, g: { enum: [1, x, null] } }",
    );
    let long = sekisho_contract::Schema::inline(short.json().clone()).unwrap();

    assert_eq!((short.shape(), short.grade()), (long.shape(), long.grade()));
}
