//! What users write.

use std::collections::BTreeMap;

use sekisho_contract::{Compatibility, Expr, Schema, Template, parse_json, parse_yaml};
use sekisho_protocol::{Json, Value};
use sekisho_workflow::{Options, load};
use serde_json::json;

const INNER: &str = "inputs: { x: { default: a } }
jobs: { a: { run: 'true' } }
outputs: { y: jobs.a.result }";

/// A workflow has a plan or says why not, and either can be shown.
pub(crate) fn workflow(input: &[u8]) {
    let files = [
        ("workflow.yaml", &*String::from_utf8_lossy(input)),
        ("inner.yaml", INNER),
        ("prompt.md", "Use ${{ inputs.tone }}."),
        ("schemas/note/1.yaml", "{ type: object, properties: { text: { type: string } } }"),
    ];
    let files = BTreeMap::from(files.map(|(name, text)| (name.to_owned(), text.to_owned())));
    let loaded = load("workflow.yaml", &files, &Options::default());
    let rendered = loaded.render("", false);
    match loaded.plan {
        Some(plan) => drop((plan.to_mermaid(), plan.to_dot())),
        None => assert!(!rendered.is_empty()),
    }
}

/// `[producer, consumer, value]`. No value may refute a proof, and a counterexample must be one.
pub(crate) fn schema(input: &[u8]) {
    let Ok(json) = parse_yaml(&String::from_utf8_lossy(input)) else { return };
    let read = |json: &Json| Schema::inline(json.clone()).or_else(|_| Schema::from_fields(json));
    let (Ok(producer), Ok(consumer)) = (read(&json[0]), read(&json[1])) else { return };
    let (value, example) = (&json[2], producer.example());
    let _ = (producer.grade(), producer.shape(), producer.undeclared_fields(value));

    let fits = |schema: &Schema, value| schema.validate(value).is_empty();
    assert!(example.iter().all(|example| fits(&producer, example)));
    let refutes = |value| fits(&producer, value) && !fits(&consumer, value);
    match &consumer.covers(&producer) {
        Compatibility::Proven => assert!(!example.iter().chain([value]).any(refutes)),
        Compatibility::Broken { example, .. } => assert!(example.iter().all(refutes)),
        Compatibility::Undecided { .. } => {}
    }
}

/// An error points at whole characters of the source.
pub(crate) fn expression(input: &[u8]) {
    let source = &*String::from_utf8_lossy(input);
    let item = json!({ "n": 3, "x": -0.5, "s": "関所 a,b", "l": [1, 2, 3], "m": { "k": null } });
    let fields = r#"{"n": "integer", "x": "number", "s": "string", "l": ["integer"]}"#;
    let shape = Schema::from_fields(&parse_json(fields).unwrap()).unwrap().shape();
    let roots = [("item", Value::from(item))];
    match Expr::parse(source) {
        Ok(expr) => drop((expr.reads(), expr.infer(&[("item", shape)]), expr.eval(&roots))),
        Err(error) => assert!(source.get(error.range).is_some()),
    }
    match Template::parse(source) {
        Ok(template) => drop(template.render(&roots)),
        Err(error) => assert!(source.get(error.range).is_some()),
    }
}
