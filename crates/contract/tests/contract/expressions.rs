use std::sync::Arc;

use insta::assert_snapshot;
use proptest::prelude::*;
use sekisho_contract::{Expr, Template};
use sekisho_protocol::{Digest, FileRef, Value};
use serde_json::json;

use crate::{lines, seeded, table};

fn file() -> Value {
    FileRef { name: "記事 1.md".into(), sha256: Digest::of("abc"), size: 3, executable: false }
        .into()
}

fn roots() -> [(&'static str, Value); 2] {
    let result = json!({
        "title": "関所", "count": 3, "whole": 2.0, "noisy": 0.1 + 0.2, "none": null, "code": "${{ result.title }}",
        "lines": [{ "quantity": 3, "price": 19.99 }, { "quantity": 1, "price": 5 }],
        "order": { "z": 1, "a": 2, "m": 3 },
    });
    [("result", result.into()), ("file", file())]
}

fn eval(source: &str) -> String {
    let value = Expr::parse(source).unwrap().eval(&roots());
    value.map_or_else(|error| error.to_string(), |value| value.to_json().to_string())
}

fn assert_all_hold(sources: &[&str]) {
    for source in sources {
        assert_eq!(eval(source), "true", "{source}");
    }
}

#[test]
fn whole_and_decimal_numbers_mix() {
    assert_all_hold(&[
        "0.1 + 0.2 == 0.3 && 0.1 + 0.2 <= 0.3 && 0.3 >= 0.1 + 0.2 && !(0.1 + 0.2 > 0.3)",
        "result.noisy == 0.3 && result.noisy - sum([0.1, 0.2]) == 0 && 0.3 in [result.noisy]",
        "result.lines.map(l, l.quantity * l.price).sum() == 64.97",
        "1000000.1 - 1000000 == 0.1 && 1.1 * 1.1 == 1.21 && 0.3 % 0.1 == 0 && 0.3 / 0.1 == 3",
        "7 / 2 == 3.5 && 7.0 / 2 == 3.5 && int(7 / 2) == 3 && 7 / 3 * 3 == 7 && -7 % 2 == -1",
        "result.whole == 2 && [5, 6, 7][result.whole] == 7 && sum([]) == 0 && -result.count == -3",
        "math.round(1.005 * 100) == 101 && math.floor(4.35 * 100) == 435",
        "9007199254740993 != 9007199254740992 && 1e-20 != 0 && 1e-20 * 1e-20 > 0",
        "1234567890123.45 + 0.01 != 1234567890123.45 && 45678901234567.89 != 45678901234567.9",
    ]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn an_honest_total_holds_and_one_that_is_a_cent_off_fails(
        items in prop::collection::vec((1..100i64, -1_000_000..100_000_000_000i64), 1..60),
    ) {
        let amount = |cents: i64| cents as f64 / 100.0;
        let check = Expr::parse("total == sum(lines.map(l, l.quantity * l.price))").unwrap();
        let lines: Vec<_> = items.iter().map(|(quantity, price)| json!({ "quantity": quantity, "price": amount(*price) })).collect();
        let total: i64 = items.iter().map(|(quantity, price)| quantity * price).sum();
        for error in [-1, 0, 1] {
            let roots = [("lines", json!(lines).into()), ("total", json!(amount(total + error)).into())];
            prop_assert_eq!(check.holds(&roots), Ok(error == 0));
        }
    }
}

#[test]
fn the_language_is_cel() {
    assert_all_hold(&[
        "size(result.title) == 2 && result.title.size() == 2 && size(result.order) == 3",
        "has(result.none) && !has(result.other) && 'a' in result.order && !has(result.none.a)",
        "result.?other.deep.orValue(1) == 1 && result[?'count'].value() == 3 && !result.lines[?9].hasValue()",
        "result.other || true",
        "!(result.other && false)",
        "[0, 1].exists(x, 1 / x == 1) && [1, 2].exists_one(x, x > 1) && [].all(x, false)",
        "[1, 2, 3].map(x, x > 1, x * 2) == [4, 6] && [[1], [2]].map(x, x.map(x, x + 1)).flatten() == [2, 3]",
        "[3, 1.5, 3].distinct().sort().reverse().slice(0, 1) == [3] && result.lines.sortBy(l, l.price)[0].price == 5",
        "math.least(2, 1.5) == 1.5 && math.greatest([1, 2]) == 2 && math.abs(-2) == 2",
        "' a,B '.trim().lowerAscii().split(',').join('-').replace('-', '+') == 'a+b'",
        r"'AB-12'.matches(r'^[A-Z]+-\d+$') && 'abc'.substring(1).startsWith('b') && 'ab'.reverse() == 'ba'",
        "string(2.5) + string(2) == '2.52' && double('1.5') + int('1') == 2.5 && '%.2f'.format([5]) == '5.00'",
        "type(1) == int && type(result.order) == map && {'a': 1, 'b': 2} == {'b': 2.0, 'a': 1}",
        "timestamp('2024-03-01') - duration('24h') == timestamp('2024-02-29T09:00:00+09:00')",
        "['2024-01-01'].map(d, timestamp(d)).all(t, t.getFullYear() == 2024)",
        "[timestamp('2024-01-01'), 1][1] == 1 // a comment",
    ]);
}

#[test]
fn times_are_read_whole_and_sort_by_their_value() {
    assert_all_hold(&[
        "timestamp('2024-01-01T09:00:00+09:00').getHours() == 0",
        "duration('1h 30m') == duration('90m') && duration('2d') == duration('48h')",
        "['100s', '20s'].sortBy(d, duration(d)) == ['20s', '100s']",
        "timestamp('9999-12-31T23:59:59Z') > timestamp('2024-01-01')",
    ]);
    assert!(eval("duration('1h30')").contains("is not a duration"));
    assert!(eval("timestamp('2024-01-01T09:00:00')").contains("with an offset"));
}

#[test]
fn objects_keep_their_order() {
    assert_eq!(eval("result.order.map(key, key)"), r#"["z","a","m"]"#);
    assert_eq!(
        eval("[{'z': result.order, 'a': 1}].distinct()"),
        r#"[{"z":{"z":1,"a":2,"m":3},"a":1}]"#
    );
}

#[test]
fn a_file_passes_through_and_cannot_be_forged() {
    let value = |source| Expr::parse(source).unwrap().eval(&roots()).unwrap();

    assert_eq!(value("[{'f': file}].filter(x, x.f.size == 3)[0].f"), file());
    assert!(
        value("{'$file': {'name': file.name, 'size': file.size, 'sha256': file.sha256}}")
            .files()
            .is_empty()
    );
    assert_all_hold(&[
        "file != {'name': file.name, 'size': 3, 'sha256': file.sha256} && file.sha256.startsWith('ba78')",
    ]);
}

#[test]
fn reading_a_value_does_not_copy_it() {
    let list: Arc<[Value]> = vec![Value::Null; 3].into();
    let roots = [("inputs", Value::map([("all", Value::List(list.clone()))]))];

    for source in ["inputs.all", "size(inputs.all) > 0 ? inputs['all'] : []"] {
        let value = Expr::parse(source).unwrap().eval(&roots);
        assert!(matches!(value, Ok(Value::List(read)) if Arc::ptr_eq(&read, &list)));
    }
}

#[test]
fn a_failure_names_the_part_and_the_cause() {
    let sources = [
        "1 + result.lines[0].prise",
        "result.lines[2]",
        "result.none.a",
        "('é' + (result.count)) == 'a'",
        "result.count / 0 > 1",
        "result.count && true",
        "9223372036854775807 * 4",
        "1e308 * 10",
        "sum(result.lines)",
        "size(file)",
        "result.?count + 1",
        "'a' in result.title",
        "int('three')",
        "'a'.matches('(')",
        "'a'.substring(2, 1)",
        "'%.99999999f'.format([1.5]) == ''",
        "timestamp('9999-12-31') + duration('2400000h')",
        "[1, 'a'].sort()",
        "{'a': 1, 'a': 2}",
        "other",
    ];
    assert_snapshot!(table(&sources, eval));
    let not_a_condition = Expr::parse("result.title").unwrap().holds(&roots());
    assert_eq!(not_a_condition.unwrap_err().reason, "it is a string, not true or false");
}

#[test]
fn a_syntax_error_points_at_its_place() {
    let sources = [
        "",
        "a +",
        "'関所' = b",
        "a and b",
        "not a",
        "${{ a }}",
        "a +\n 'é' b",
        "'abc",
        r"a.matches('\d')",
        "a.見出し",
        "has(a)",
        "a.map(1, 2)",
        "A{b: 1}",
    ];
    assert_snapshot!(table(&sources, |source| match Expr::parse(source) {
        Ok(_) => "parses".into(),
        Err(error) => format!("[{}] {error}", &source[error.range.clone()]),
    }));
}

#[test]
fn length_and_nesting_are_bounded() {
    let too_much = [
        "a".repeat(9_000),
        "(".repeat(17) + "1" + &")".repeat(17),
        "1".to_owned() + &"+1".repeat(4_000),
        "a".to_owned() + &".b".repeat(4_000),
        "a".to_owned() + &"[0]".repeat(2_000),
        "a?b:".repeat(499) + "c",
        "a".to_owned() + &" in a".repeat(1_500),
        "a".to_owned() + &".b()".repeat(499),
    ];
    for source in too_much {
        assert!(Expr::parse(&source).unwrap_err().message.contains("at most"), "{source:.20}");
    }
    assert_eq!(
        eval(&("[".repeat(16) + &"1+".repeat(25) + "1" + &"][0]".repeat(4) + &"]".repeat(12)))
            .trim_matches(['[', ']']),
        "26"
    );
    assert_eq!(eval(&("false||".repeat(1_000) + "true")), "true");
}

#[test]
fn work_and_memory_are_bounded() {
    let roots = [
        ("text", Value::from("x".repeat(1 << 20).as_str())),
        ("many", Value::list(vec![Value::Null; 100_000])),
    ];
    let doubling = format!("[text]{}", ".map(x, [x, x])".repeat(40));
    for source in [
        "many.all(a, many.all(b, text + text != '')) || true",
        "text.replace('x', text)",
        "many.map(x, text + text).size()",
        &doubling,
    ] {
        let error = Expr::parse(source).unwrap().eval(&roots).unwrap_err();
        assert!(error.reason.contains("too much time or memory"), "{source}");
    }
}

#[test]
fn paths_and_reads_say_what_is_read() {
    let sources = [
        "jobs.draft.files['記事.md']",
        "'é' + a . b[c.d].e + (f).g",
        "jobs.a.results.filter(r, r.ok).map(r, r.by).map(jobs, jobs.name)",
        "has(a.b) ? a.b.c : a.?d.e.orValue(math.abs(f))",
        "(a.all + [b])[0].c && 'x' in d && d.x",
    ];
    assert_snapshot!(table(&sources, |source| {
        let expr = Expr::parse(source).unwrap();
        let paths = expr
            .paths()
            .iter()
            .map(|path| format!("path {:?} at {}", path.segments, &source[path.range.clone()]));
        lines(paths.chain(
            expr.reads().iter().map(|read| format!("read {read}, guarded {:?}", read.guarded)),
        ))
    }));
}

#[test]
fn templates_render_once() {
    let sources = [
        "${{result.title}}: ${{ result.count }} ${{ 2.5 * 2 }} ${{ result.none }} $ { }} ${x}",
        "${{ file }} ${{ [file] }} ${{ {'a': {'b': '}}'}} }}",
        r#"${{ "it's }}" + r'\' + '''}}'"''' }} ${{ '${{' }}"#,
        "${{ result.code }}",
        "é ${{ 1 + * }}",
        "é ${{ result.title",
        "${{ }}",
    ];
    assert_snapshot!(table(&sources, |source| match Template::parse(source) {
        Ok(template) => template.render(&roots()).unwrap(),
        Err(error) => format!("[{}] {error}", &source[error.range.clone()]),
    }));
    assert_eq!(Template::literal("${{ a }}").render(&[]).unwrap(), "${{ a }}");
    let offsets: Vec<_> = Template::parse("é${{  a }}${{b}}")
        .unwrap()
        .exprs_with_offsets()
        .map(|(at, _)| at)
        .collect();
    assert_eq!(offsets, [7, 14]);
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn no_text_panics_and_every_range_is_in_the_source(
        source in r#"(result|file|\.title|\.lines|\.\?a|\.map\(x,|x|has\(|size\(|\.|[-+*!?:,=<()\[\]{}'"\\` \n]|é|'é'|1|-2\.5|//|\$\{\{|\}\}){1,7}"#,
    ) {
        let ranges = match Expr::parse(&source) {
            Ok(expr) => {
                let _ = expr.eval(&roots());
                let problems = expr.infer(&[]).1.into_iter().map(|problem| problem.range);
                problems.chain(expr.reads().into_iter().map(|read| read.range)).collect()
            }
            Err(error) => vec![error.range],
        };
        for range in ranges.into_iter().chain(Template::parse(&source).err().map(|error| error.range)) {
            prop_assert!(source.get(range).is_some());
        }
    }
}
