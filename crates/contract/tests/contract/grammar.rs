//! Sekisho's parser beside that of the `cel` crate, which is generated from CEL's own grammar.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr as Tree, LiteralValue},
};
use proptest::prelude::*;
use sekisho_contract::Expr;
use serde_json::json;

use crate::seeded;

/// The crate's reading of a text, written so that it can be read only one way.
fn spelt_out(tree: &IdedExpr) -> String {
    let all = |trees: &[IdedExpr]| trees.iter().map(spelt_out).collect::<Vec<_>>();
    match &tree.expr {
        Tree::Literal(LiteralValue::Null) => "null".into(),
        Tree::Literal(LiteralValue::Boolean(value)) => value.inner().to_string(),
        Tree::Literal(LiteralValue::Int(value)) => format!("({})", value.inner()),
        Tree::Literal(LiteralValue::UInt(value)) => format!("{}u", value.inner()),
        Tree::Literal(LiteralValue::Double(value)) => format!("({:?})", value.inner()),
        Tree::Literal(LiteralValue::String(value)) => {
            let escaped = value.inner().chars().map(|c| format!("\\U{:08x}", u32::from(c)));
            format!("'{}'", escaped.collect::<String>())
        }
        Tree::Ident(name) => name.clone(),
        Tree::Select(select) => format!("{}['{}']", spelt_out(&select.operand), select.field),
        Tree::List(list) => format!("[{}]", all(&list.elements).join(", ")),
        Tree::Map(map) => {
            let entries = map.entries.iter().map(|entry| match &entry.expr {
                EntryExpr::MapEntry(it) => {
                    format!("{}: {}", spelt_out(&it.key), spelt_out(&it.value))
                }
                other => panic!("{other:?}"),
            });
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Tree::Call(call) => match (call.func_name.as_str(), &all(&call.args)[..], &call.target) {
            (name, rest, Some(of)) => format!("{}.{name}({})", spelt_out(of), rest.join(", ")),
            ("_?_:_", [condition, yes, no], _) => format!("({condition} ? {yes} : {no})"),
            ("_[_]", [of, key], _) => format!("{of}[{key}]"),
            ("_[?_]" | "_?._", [of, key], _) => format!("{of}[?{key}]"),
            (name @ ("!_" | "-_"), [operand], _) => format!("({}({operand}))", &name[..1]),
            (name, [left, right], _) => {
                format!("({left} {} {right})", name.trim_matches(['_', '@']))
            }
            (name, arguments, _) => format!("{name}({})", arguments.join(", ")),
        },
        other => panic!("{other:?}"),
    }
}

fn number() -> impl Strategy<Value = String> {
    let leaves = r#"[0-9]|0x1[fF]|7u|0xAU|012|1\.5|\.5|2e1|1\.5E-1|9223372036854775807|a\.n|a \. l\[1\]|a\.\?x\.orValue\(3\)|a\[\?'n'\]\.value\(\)"#;
    leaves.prop_recursive(3, 12, 3, |inner| {
        let gap = "( |\n| // note\n)?";
        prop_oneof![
            4 => (inner.clone(), "[-+*/%]", gap, inner.clone())
                .prop_map(|(a, operator, gap, b)| format!("{a}{operator}{gap}{b}")),
            1 => inner.clone().prop_map(|a| format!("(-({a}))")),
            1 => inner.clone().prop_map(|a| format!("a.l.map(x, x > 1, x * {a}).sum()")),
            1 => (inner.clone(), inner).prop_map(|(a, b)| format!("{{'k': [{a}, {b},],}}.k[1]")),
        ]
    })
}

fn condition() -> impl Strategy<Value = String> {
    let comparison = ("-?", number(), "<|<=|>|>=|==|!=", number())
        .prop_map(|(sign, a, operator, b)| format!("{sign}{a} {operator} {b}"));
    let leaves = prop_oneof![comparison, r"!?(true|false|has\(a\.n\))|2 in a\.l|null == null"];
    leaves.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            3 => (inner.clone(), r"&&|\|\||==", inner.clone()).prop_map(|(a, and, b)| format!("{a} {and} {b}")),
            1 => inner.clone().prop_map(|a| format!("!({a})")),
            1 => (inner.clone(), inner.clone(), inner).prop_map(|(a, b, c)| format!("{a} ? {b} : {c}")),
        ]
    })
}

const STRINGS: &str = r#"[rR]?('([aé "]|\\[abfnrtv\\?`'qu]|\\x4[1g]|\\[14]01|\\u00e9|\\U0001F600|\\ud800){0,3}'|"[a'\n]{0,2}"|'{3}a[\n"']?b(\\n)?'{3})"#;

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn the_grammar_is_that_of_the_cel_crate(source in prop_oneof![number(), condition(), STRINGS]) {
        let roots = [("a", json!({ "n": 4, "l": [1, 2, 3] }).into())];
        let value = |source: &str| Expr::parse(source).map(|expr| expr.eval(&roots).ok());
        match cel::Env::default().parser().parse(&source) {
            Ok(tree) => prop_assert_eq!(value(&source).unwrap(), value(&spelt_out(&tree)).unwrap()),
            Err(_) => prop_assert!(Expr::parse(&source).is_err()),
        }
    }
}
