use super::{Dialect::*, *};

const ALL: [Dialect; 4] = [OpenAi, Anthropic, Gemini, Grammar];

fn adapt(dialect: Dialect, schema: &Json) -> Option<Json> {
    dialect.adapt(schema, schema)
}

#[test]
fn strict_mode_makes_an_optional_property_nullable_and_that_is_undone() {
    let schema = json!({
        "type": "object",
        "properties": {
            "title": { "type": "string" },
            "note": { "type": "string" },
            "due": { "type": ["string", "null"] },
        },
        "required": ["title"],
    });
    let expected = json!({
        "type": "object",
        "properties": {
            "title": { "type": "string" },
            "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            "due": { "type": ["string", "null"] },
        },
        "required": ["title", "note", "due"],
        "additionalProperties": false,
    });
    assert_eq!(adapt(OpenAi, &schema), Some(expected));

    let nulls = json!({ "title": null, "note": null, "due": null });
    assert_eq!(OpenAi.undo(nulls.clone(), &schema), json!({ "title": null, "due": null }));
    assert_eq!(Gemini.undo(nulls.clone(), &schema), nulls);
}

#[test]
fn nulls_are_undone_by_the_member_of_a_union_that_they_are_in() {
    let member = |kind: &str, size| json!({ "properties": { "kind": { "const": kind }, "size": { "type": size } }, "required": ["kind"] });
    let schema = json!({
        "type": "array",
        "items": { "oneOf": [{ "$ref": "#/definitions/box" }, member("bag", json!(["integer", "null"]))] },
        "definitions": { "box": member("box", json!("integer")) },
    });
    let result = json!([{ "kind": "box", "size": null }, { "kind": "bag", "size": null }]);

    assert_eq!(
        OpenAi.undo(result, &schema),
        json!([{ "kind": "box" }, { "kind": "bag", "size": null }])
    );
}

#[test]
fn each_dialect_gets_only_the_keywords_that_it_takes() {
    let number =
        json!({ "type": "number", "minimum": 1, "multipleOf": 2, "default": 4, "x-unit": "m" });
    let text = json!({ "type": "string", "pattern": "^a$", "maxLength": 80, "format": "iri" });
    let traps = json!({ "type": "string", "pattern": "a", "maxLength": 5000 });
    let list =
        json!({ "type": "array", "items": { "const": "a" }, "minItems": 2, "uniqueItems": true });
    let keywords = |dialect| {
        [&number, &text, &traps, &list].map(|schema| {
            let adapted = adapt(dialect, schema).unwrap();
            let keys = adapted.as_object().unwrap().keys().skip(1).map(String::as_str);
            keys.collect::<Vec<_>>().join(" ")
        })
    };
    assert_eq!(keywords(OpenAi), ["minimum multipleOf", "pattern", "pattern", "minItems items"]);
    assert_eq!(keywords(Anthropic), ["", "", "", "items"]);
    assert_eq!(keywords(Gemini), ["minimum", "", "", "minItems items"]);
    assert_eq!(keywords(Grammar), ["minimum", "pattern maxLength", "", "minItems items"]);
    assert_eq!(adapt(Grammar, &text).unwrap()["maxLength"], 81, "a text cut there must not pass");
}

#[test]
fn a_property_may_have_the_name_of_a_keyword() {
    let properties = json!({ "default": { "type": "string" }, "$ref": { "type": "string" } });
    let schema = json!({ "properties": properties, "required": ["default", "$ref"] });
    for dialect in ALL {
        assert_eq!(adapt(dialect, &schema).unwrap()["properties"], properties);
    }
}

#[test]
fn references_still_resolve_inside_the_wrapper() {
    let tree = json!({
        "properties": { "children": { "type": "array", "items": { "$ref": "#" } } },
        "required": ["children"],
    });
    let wrapper = json!({ "properties": { "result": tree }, "required": ["result"] });

    let adapted = OpenAi.adapt(&wrapper, &tree).unwrap();

    let result = &adapted["properties"]["result"];
    let reference = result["properties"]["children"]["items"]["$ref"].as_str().unwrap();
    assert_eq!(target(reference, &adapted), Some(result));
    assert_eq!(ALL.map(|it| it.adapt(&wrapper, &tree).is_some()), [true, false, false, true]);
}

#[test]
fn a_schema_is_not_enforced_where_that_would_forbid_what_it_asks_for() {
    let map = json!({ "type": "object", "additionalProperties": { "type": "integer" } });
    let tuple = json!({ "type": "array", "prefixItems": [{ "type": "integer" }] });
    for open in [map, tuple, json!({ "type": "object" }), json!({ "type": "array" }), json!(true)] {
        assert_eq!(ALL.map(|it| adapt(it, &open).is_some()), [false, false, true, true], "{open}");
    }
    let joined = json!({ "allOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    let unlisted = json!({ "properties": { "a": { "type": "string" } }, "required": ["b"] });
    for odd in [joined, unlisted, json!({ "$ref": "#anchor" })] {
        assert_eq!(ALL.map(|it| adapt(it, &odd)), [const { None }; 4], "{odd}");
    }
}
