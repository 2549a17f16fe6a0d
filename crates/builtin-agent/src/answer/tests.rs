use super::*;
use crate::test_brief;

/// What is handed in for a reply.
fn read(schema: Option<Json>, text: &str) -> String {
    let answer = Form::new(&test_brief(schema)).read(text).unwrap();
    let problems = answer.input_problems.iter().map(|it| format!(" ({} {:?})", it.name, it.status));
    let kind = match answer.outcome {
        Outcome::Result(_) => "result",
        Outcome::Malformed(_) => "malformed",
        Outcome::Refusal(_) => "refusal",
    };
    format!("{kind} {}{}", answer.summary(), problems.collect::<String>())
}

fn with_field(name: &str) -> Option<Json> {
    Some(
        json!({ "type": "object", "properties": { name: { "type": "integer" } }, "required": [name] }),
    )
}

#[test]
fn a_result_is_found_with_or_without_its_wrapper() {
    for text in [
        r#"{"refusal": null, "input_problems": null, "result": {"n": 1}}"#,
        r#"{"refusal": {"code": "", "reason": ""}, "result": {"n": 1}}"#,
        "```json\n{\"result\": {\"n\": 1}}\n```\n",
        r#"{"n": 1}"#,
    ] {
        assert_eq!(read(with_field("n"), text), r#"result {"n":1}"#, "{text}");
    }
    assert_eq!(read(Some(json!({ "type": "array" })), "[1]"), "result [1]");
    assert_eq!(read(with_field("n"), r#"Sure! {"n""#), r#"malformed Sure! {"n""#);
}

#[test]
fn a_field_of_the_result_is_not_taken_for_the_wrapper() {
    assert_eq!(read(with_field("result"), r#"{"result": 1}"#), r#"result {"result":1}"#);
    assert_eq!(
        read(with_field("result"), r#"{"task_result": {"result": 1}}"#),
        r#"result {"result":1}"#
    );
    assert_eq!(read(with_field("refusal"), r#"{"refusal": "no"}"#), r#"result {"refusal":"no"}"#);
}

#[test]
fn a_refusal_wins_however_it_is_put() {
    let refusal = |code| format!(r#"refusal {{"code":"{code}","reason":"No.","escalate":false}}"#);
    for schema in [with_field("n"), Some(json!(true)), None] {
        for (text, code) in [
            (
                r#"{"refusal": {"code": "No Source!", "reason": "No."}, "result": {"n": 1}}"#,
                "no_source",
            ),
            (r#"{"refusal": "No."}"#, "refused"),
            ("```JSON\n{\"refusal\": \"No.\"}\n```", "refused"),
            ("I am sorry.\n{\"refusal\": {\"reason\": \"No.\"}}", "refused"),
        ] {
            assert_eq!(read(schema.clone(), text), refusal(code), "{text}");
        }
    }
}

#[test]
fn free_text_is_kept_as_it_is_but_for_its_report() {
    let report = r#"{"input_problems": [{"name": "a", "status": "partly_used", "note": "long"}]}"#;
    assert_eq!(
        read(None, &format!("One.\nTwo.\n\n{report}\n")),
        "result One.\nTwo. (a PartlyUsed)"
    );
    assert_eq!(read(None, "```\n{\"result\": 1}\n```"), "result ```\n{\"result\": 1}\n```");
    assert!(matches!(Form::new(&test_brief(None)).read(" \n"), Err(Error::Empty)));
}

#[test]
fn a_message_beside_files_is_kept_whatever_its_form() {
    let brief = Brief { files: vec!["a.md".to_owned()], ..test_brief(None) };
    let answer = Form::new(&brief).read(r#"{"files": [], "result": {"words": 3}}"#).unwrap();
    assert_eq!(answer.summary(), r#"{"words":3}"#);
}

#[test]
fn a_wrapper_without_a_result_does_not_become_the_result() {
    let text = r#"{"refusal": null, "result": null}"#;
    assert_eq!(read(with_field("n"), text), "result null");
    let text = r#"{"input_problems": []}"#;
    assert_eq!(read(Some(json!({ "type": "object" })), text), "result null");
    assert_eq!(read(Some(json!({ "type": "object" })), r#"{"files": 2}"#), r#"result {"files":2}"#);
}

#[test]
fn a_grammar_demands_a_result_or_a_refusal_and_allows_nothing_after_it() {
    let brief = Brief { model: "smol".to_owned(), ..test_brief(with_field("n")) };
    let form = Form::new(&brief);
    let options = form.schema_for_provider().unwrap()["anyOf"].as_array().unwrap();

    assert_eq!(options.len(), 2);
    for (option, key) in options.iter().zip(["result", "refusal"]) {
        assert_eq!(option["required"], json!([key]));
        assert_eq!(option["properties"].as_object().unwrap().keys().next_back().unwrap(), key);
        assert_eq!(option["additionalProperties"], false);
    }
}
