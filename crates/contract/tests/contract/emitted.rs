//! Schemas as Pydantic and Zod emit them. The scripts in `tests/emitted` made the cases.

use insta::assert_snapshot;
use sekisho_contract::{Compatibility, Registry, Schema};
use sekisho_protocol::Json;

use crate::lines;

fn cases() -> impl Iterator<Item = (String, Schema, Json)> {
    let text =
        concat!(include_str!("../emitted/pydantic.jsonl"), include_str!("../emitted/zod.jsonl"));
    text.lines().map(|line| {
        let case: Json = line.parse().unwrap();
        let name = format!("{}: {}", case["by"].as_str().unwrap(), case["name"].as_str().unwrap());
        let (registry, problems) =
            Registry::new([("schemas/a/1.json", case["schema"].to_string())]);
        assert_eq!(problems, [], "{name}");
        (name, registry.get("a@1").unwrap().clone(), case)
    })
}

#[test]
fn they_accept_and_reject_what_their_library_does() {
    for (name, schema, case) in cases() {
        assert_eq!(schema.json(), &case["schema"]);
        for value in case["valid"].as_array().unwrap() {
            assert_eq!(schema.validate(value), [], "{name}");
            assert_eq!(schema.undeclared_fields(value), [""; 0], "{name}");
        }
        for value in case["invalid"].as_array().unwrap() {
            assert_ne!(schema.validate(value), [], "{name}: {value}");
        }
    }
}

#[test]
fn they_have_levels() {
    assert_snapshot!(lines(cases().map(|(name, schema, _)| {
        let grade = schema.grade();
        format!("{name}: {}, {}", grade.level, lines(grade.shortfall))
    })));
}

#[test]
fn they_can_be_compared() {
    let nothing = Schema::inline(false.into()).unwrap();
    for (name, schema, case) in cases() {
        let mut retitled = case["schema"].clone();
        retitled["description"] = "Another version".into();

        assert_eq!(
            Schema::inline(retitled).unwrap().covers(&schema),
            Compatibility::Proven,
            "{name}"
        );
        assert!(
            matches!(nothing.covers(&schema), Compatibility::Broken { example: Some(_), .. }),
            "{name}"
        );
    }
}

#[test]
fn each_has_an_example() {
    for (name, schema, _) in cases() {
        let example = schema.example().unwrap_or_else(|| panic!("{name}"));
        assert_eq!(schema.validate(&example), [], "{name}");
    }
    let fields = r#"{"done": "boolean", "lines": [{"cents": "integer", "note?": "string"}]}"#;
    let example = Schema::from_fields(&fields.parse().unwrap()).unwrap().example().unwrap();
    assert_eq!(example.to_string(), r#"{"done":true,"lines":[{"cents":1,"note":"example"}]}"#);
}
