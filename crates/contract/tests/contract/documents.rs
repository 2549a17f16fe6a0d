use insta::assert_snapshot;
use sekisho_contract::{MAX_NESTING, parse_reply, parse_yaml};
use serde_json::json;

use crate::table;

#[test]
fn a_reply_is_read_as_it_was_really_written() {
    let body = "{\r\n\"a\": \"```\"}";
    for (before, after) in [
        ("", ""),
        ("\u{feff}", "\r\n"),
        ("```json\n", "\n```"),
        ("\u{feff}\n``` JSON\r\n", "\r\n```\r\n"),
        ("````\n", "\n````"),
        ("```json", "```"),
    ] {
        assert_eq!(
            parse_reply(format!("{before}{body}{after}").as_bytes()),
            Ok(json!({ "a": "```" })),
            "{before:?}"
        );
    }
    assert_eq!(parse_reply(b"```12```"), Ok(json!(12)));
}

#[test]
fn a_bad_reply_is_told_its_line_column_and_cause() {
    let replies = [
        "",
        "Here it is:\n```json\n{}\n```",
        "```json\n{\"関所\": 1,}\n```",
        "{\"a\": [1, 2",
        "{\"a\": NaN}",
        "{\"total\": 1, \"total\": 2}",
        "{} {}",
        "```json\n{}\n```\n```json\n{}\n```",
    ];
    assert_snapshot!(table(&replies, |reply| parse_reply(reply.as_bytes())
        .unwrap_err()
        .to_string()));
    assert_eq!(
        parse_reply(b"{\n\"\xff\"").unwrap_err().to_string(),
        "line 2, column 2: the text is not UTF-8"
    );
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);

    assert!(parse_reply(nested(MAX_NESTING).as_bytes()).is_ok());
    for depth in [MAX_NESTING + 1, 1_000_000] {
        assert!(
            parse_reply(nested(depth).as_bytes()).unwrap_err().cause.contains("at most 64 deep")
        );
        assert!(parse_yaml(&nested(depth)).is_err());
    }
}

#[test]
fn yaml_is_not_second_guessed() {
    assert!(parse_yaml("a:\u{a0}1\nb: 2").unwrap_err().cause.contains("line 1 has a no-break"));
    assert_eq!(
        parse_yaml("\u{feff}a: [no, on, 007, true, 1.5]\r\n"),
        Ok(json!({ "a": ["no", "on", "007", true, 1.5] }))
    );
    assert_snapshot!(table(
        &["a: 1\na: 2", "a: !include b", "a: [1", "a: .inf", "a: 1\n---\nb: 1"],
        |text| parse_yaml(text).unwrap_err().to_string()
    ));
}

#[test]
fn aliases_cannot_make_a_small_file_large() {
    let levels = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let many_nodes = "a0: &a0 [x]\n".to_owned() + &levels.collect::<String>();
    let many_bytes = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));

    for text in [many_nodes, many_bytes] {
        let cause = parse_yaml(&text).map(drop).unwrap_err().cause;
        assert!(cause.contains("aliases"), "{cause}");
    }
}
