use sekisho_estimate::{MAX_DEPTH, Request, Wire};

fn error(wire: Wire, body: &str) -> String {
    Request::parse(wire, body.as_bytes()).unwrap_err().to_string()
}

#[test]
fn the_output_cap_and_candidates_are_found_on_each_wire() {
    for (wire, body, cap, candidates) in [
        (Wire::Chat, r#"{"max_tokens": 9, "max_completion_tokens": 7, "n": 3}"#, Some(9), 3),
        (Wire::Chat, r#"{"max_tokens": null, "maxTokens2": 5, "n": 0}"#, None, 1),
        (Wire::Responses, r#"{"max_output_tokens": 16.0, "max_tokens": 1}"#, Some(16), 1),
        (Wire::Anthropic, r#"{"max_tokens": 8}"#, Some(8), 1),
        (
            Wire::Gemini,
            r#"{"generation_config": {"maxOutputTokens": 5, "candidate_count": 2}}"#,
            Some(5),
            2,
        ),
    ] {
        let request = Request::parse(wire, body.as_bytes()).unwrap();
        assert_eq!((request.output_cap(), request.candidates()), (cap, candidates), "{body}");
    }
}

#[test]
fn fields_are_borrowed_from_the_body() {
    let body =
        r#" {"mod\u0065l": "m", "stream" : true, "input": [1, {}], "previous_response_id": "r"} "#;
    let request = Request::parse(Wire::Responses, body.as_bytes()).unwrap();
    assert_eq!((request.model(), request.stream()), (Some("m"), true));
    assert_eq!(request.previous_response_id(), Some("r"));
    assert_eq!(request.field("stream").unwrap().get(), "true");
    assert_eq!(request.messages().map(|raw| raw.get()).collect::<Vec<_>>(), ["1", "{}"]);
}

#[test]
fn a_field_that_a_server_could_read_twice_is_refused() {
    for (wire, body) in [
        (Wire::Chat, r#"{"model": "cheap", "model": "dear"}"#),
        (Wire::Chat, r#"{"model": "cheap", "MOD\u0045L": "dear"}"#),
        (Wire::Chat, r#"{"messages": [], "messages": []}"#),
        (Wire::Chat, r#"{"messages": [], "Messages": []}"#),
        (Wire::Gemini, r#"{"generationConfig": {"maxOutputTokens": 1, "max_output_tokens": 9}}"#),
    ] {
        assert!(error(wire, body).contains("twice"), "{body}");
    }
}

#[test]
fn nesting_is_limited_but_brackets_in_text_are_free() {
    let nested = |depth| format!(r#"{{"messages": [{}{}]}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(Request::parse(Wire::Chat, nested(MAX_DEPTH).as_bytes()).is_ok());
    assert!(error(Wire::Chat, &nested(MAX_DEPTH + 1)).contains("more than 100 deep"));
    assert!(error(Wire::Chat, &nested(1_000_000)).contains("more than 100 deep"));
    let text = format!(r#"{{"tools": ["\\", "\"{}"]}}"#, "[".repeat(1000));
    assert!(Request::parse(Wire::Chat, text.as_bytes()).is_ok());
}

#[test]
fn errors_name_their_cause() {
    assert_eq!(error(Wire::Chat, r#"{"max_tokens": -1}"#), "`max_tokens` must be a whole number");
    assert_eq!(error(Wire::Chat, r#"{"model": 4}"#), "`model` must be a string");
    assert!(error(Wire::Chat, "[]").contains("expected an object"));
    assert!(error(Wire::Chat, r#"{"messages": 4}"#).contains("a list of messages"));
    assert!(error(Wire::Chat, "{} {}").contains("trailing characters"));
    let many = format!(r#"{{"messages": [{}0]}}"#, "0,".repeat(100_000));
    assert!(error(Wire::Chat, &many).contains("more than 100000 messages"));
}
