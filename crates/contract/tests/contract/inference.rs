use insta::assert_snapshot;
use proptest::prelude::*;
use sekisho_contract::{Expr, ProblemKind, Shape};
use serde_json::json;

use crate::{fields, lines, schema, seeded, table};

fn roots() -> [(&'static str, Shape); 3] {
    let result = fields(
        "{ title: string, count: integer, 'ok?': boolean, size: { enum: [s, m] }, lines: [{ price: number, 'note?': string }] }",
    );
    [("result", result.shape()), ("files", Shape::map(Shape::File)), ("any", Shape::Any)]
}

#[test]
fn definite_mistakes_are_reported_where_they_are() {
    let sources = [
        "reslt.title",
        "result.titel + result['cont']",
        "result.lines.filter(l, l.price > 0).map(l, l.prise)",
        "files['a.md'].path",
        "result.lines.price",
        "result.title.first",
        "result.count == '3'",
        "result.size == 'l' || result.size in ['s', 'xl']",
        "(result.count + 1) * result.title",
        "result.title && !result.count",
        "sum(result.lines)",
        "result.count.all(x, x)",
        "result.title.startsWith()",
    ];
    assert_snapshot!(table(&sources, |source| {
        lines(Expr::parse(source).unwrap().infer(&roots()).1.iter().map(|problem| {
            let candidates: Vec<_> = problem.candidates().collect();
            format!(
                "[{}] {:?}: {problem} {candidates:?}",
                &source[problem.range.clone()],
                problem.kind
            )
        }))
    }));
}

#[test]
fn an_unknown_function_has_candidates() {
    let (_, problems) = Expr::parse("result.title.startswith('a')").unwrap().infer(&roots());

    assert_eq!(
        (problems[0].kind, problems[0].range.clone()),
        (ProblemKind::UnknownFunction, 13..23)
    );
    assert!(problems[0].candidates().any(|name| name == "startsWith"));
}

#[test]
fn sound_expressions_have_their_shape_and_no_problem() {
    for (source, expected) in [
        ("result.lines.map(l, l.price * 2).sum()", Shape::Number),
        ("result.?ok.orValue(false) && result.title != null", Shape::Bool),
        ("files.map(name, files[name])", Shape::list(Shape::File)),
        ("result.ok ? result.size : 'other'", Shape::String),
        ("any.a[0] == 1", Shape::Bool),
        ("timestamp(result.title) - duration('1h') < timestamp(any)", Shape::Bool),
        ("{'n': result.count}.n", Shape::Number),
        ("([] + result.lines)[0].anything", Shape::Any),
    ] {
        let (shape, problems) = Expr::parse(source).unwrap().infer(&roots());
        assert_eq!((shape, lines(problems)), (expected, String::new()), "{source}");
    }
}

#[test]
fn a_union_has_the_fields_of_all_its_cases() {
    let case = |name| {
        format!(
            "{{ type: object, properties: {{ {name}: {{ type: string }} }}, required: [{name}], additionalProperties: false }}"
        )
    };
    let shape =
        schema(&format!("anyOf: [{}, {}, {{ type: 'null' }}]", case("a"), case("b"))).shape();

    assert_eq!(
        ["a", "b", "c"].map(|name| shape.field(name)),
        [Some(Shape::String), Some(Shape::String), None]
    );
}

fn expression() -> impl Strategy<Value = String> {
    let leaves = vec![
        "result.title",
        "result.count",
        "result.ok",
        "result.size",
        "result.lines",
        "result",
        "any",
        "1",
        "0",
        "'s'",
        "null",
        "[]",
        "{}",
    ];
    let forms = vec![
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A < B)",
        "(A in B)",
        "!A",
        "A[B]",
        "[A, B]",
        "{'price': A}",
        "A.price",
        "size(A)",
        "sum(A)",
        "string(A)",
        "A.reverse()",
        "A.flatten()",
        "A.contains(B)",
        "A.join(B)",
        "A.map(x, x)",
        "(true ? A : B)",
        "A.?price.orValue(B)",
    ];
    prop::sample::select(leaves).prop_map(String::from).prop_recursive(3, 8, 2, move |inner| {
        (prop::sample::select(forms.clone()), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

proptest! {
    #![proptest_config(seeded(1_500))]

    #[test]
    fn a_value_has_the_shape_that_was_inferred(source in expression()) {
        let result = json!({ "title": "s", "count": 0, "ok": true, "size": "s", "lines": [{ "price": 1.5 }] });
        let expr = Expr::parse(&source).unwrap();
        if let Ok(value) = expr.eval(&[("result", result.into()), ("any", json!([1]).into())]) {
            let (shape, value) = (expr.infer(&roots()).0, value.to_json());
            prop_assert!(value.is_null() || shape.may_be(&Shape::like(&value)), "{value} is not {shape:?}");
        }
    }
}
