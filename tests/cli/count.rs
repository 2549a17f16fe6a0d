use std::fs::File;

use serde_json::json;

use crate::support::{Project, Started};

const HELLO: &str = r#"{"api": "openai_chat", "model": "gpt-4o", "request": {"messages": [{"role": "user", "content": "Hello"}]}}"#;
const CLAUDE: &str = r#"{"api": "anthropic", "note": 1, "request": {"model": "claude-opus-4-5", "messages": [{"role": "user", "content": "Hello there"}]}}"#;
const STORED: &str = r#"{"api": "openai_responses", "model": "gpt-4o", "request": {"input": "Hello", "previous_response_id": "r"}}"#;
const SEARCH: &str = r#"{"api": "gemini", "model": "gemini-2.5-pro", "request": {"contents": [{"parts": [{"text": "Hello"}]}], "tools": [{"googleSearch": {}}]}}"#;

fn project(lines: &[&str]) -> Project {
    Project::new("").file("requests.jsonl", lines.join("\n"))
}

#[test]
fn every_record_on_standard_input_gets_one_line() {
    let project = project(&[HELLO, CLAUDE, STORED, SEARCH, HELLO]);
    let input = File::open(project.path("requests.jsonl")).unwrap();
    let counted = Started::new(project.command(&["count"]).stdin(input)).finish();
    assert_eq!(counted.exits(0).says("2 of these leave out input").stdout, "8\n9\n8\n2\n8\n");
}

#[test]
fn json_names_the_input_that_is_not_in_the_body() {
    let counted = project(&[HELLO, STORED, SEARCH]).sekisho(&["count", "requests.jsonl", "--json"]);
    let lines = counted.exits(0).lines();
    assert_eq!(lines[0], json!({ "tokens": 8, "unmeasured": null }));
    assert!(lines[1]["unmeasured"].as_str().unwrap().contains("an earlier reply"));
    assert!(lines[2]["unmeasured"].as_str().unwrap().contains("googleSearch"));
}

#[test]
fn a_file_saved_on_windows_counts_the_same() {
    let project =
        Project::new("").file("依頼 1.jsonl", format!("\u{feff}{CLAUDE}\r\n\r\n{CLAUDE}\r\n"));
    assert_eq!(project.sekisho(&["count", "依頼 1.jsonl"]).exits(0).stdout, "9\n9\n");
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    for (line, cause) in [
        ("{", "write each request on one line"),
        (r#"{"api": "openai", "request": {}}"#, "expected one of `openai_chat`"),
        (r#"{"api": "gemini"}"#, "missing field `request`"),
        (r#"{"api": "gemini", "request": {}}"#, "no model is named"),
        (r#"{"api": "anthropic", "request": {"model": "a", "model": "b"}}"#, "twice"),
    ] {
        let counted = project(&[CLAUDE, line, CLAUDE]).sekisho(&["count", "requests.jsonl"]);
        assert_eq!(counted.exits(2).says("line 2: ").says(cause).stdout, "9\n");
    }
    project(&[]).sekisho(&["count", "missing.jsonl"]).exits(2).says("cannot read missing.jsonl");
}

#[test]
fn a_body_for_another_api_is_refused_with_the_right_name() {
    let said = json!([{ "role": "user", "content": "Hello" }]);
    let result = json!([{ "role": "user", "content": [{ "type": "tool_result" }] }]);
    for (api, request, real) in [
        ("openai_chat", json!({ "contents": [{ "parts": [] }] }), "gemini"),
        ("openai_chat", json!({ "input": "Hello" }), "openai_responses"),
        ("openai_chat", json!({ "messages": result }), "anthropic"),
        ("openai_responses", json!({ "messages": said }), "openai_chat"),
        ("anthropic", json!({ "messages": said, "tools": [{ "function": {} }] }), "openai_chat"),
        ("gemini", json!({ "messages": said, "system": "Hi", "max_tokens": 9 }), "anthropic"),
    ] {
        let line = json!({ "api": api, "model": "m", "request": request }).to_string();
        let counted = project(&[&line]).sekisho(&["count", "requests.jsonl"]);
        counted.exits(2).says(&format!("so it is one for `{real}`"));
    }
}
