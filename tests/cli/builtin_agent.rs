//! The built-in agent's answers, on each of the four APIs.

use sekisho_mock_provider::{MockProvider, Reply, Wire};
use serde_json::{Value, json};

use crate::support::Project;

/// A model for each API, which the agent must pick by itself.
pub const MODELS: [(&str, Wire); 4] = [
    ("openai/gpt-5-mini", Wire::Chat),
    ("openai/gpt-5-pro", Wire::Responses),
    ("anthropic/claude-sonnet-4-6", Wire::Messages),
    ("gemini/gemini-3-flash-preview", Wire::Gemini),
];
/// One pixel, in base64.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

const ARTICLE: &str = "The harbour of Marlow Bay reopened on Monday after a winter of repairs.";
const TITLE: &str = "result: { fields: { title: string, note?: string } }";

/// One job, `job`, that has an article for its input and these further keys.
pub fn project(model: &str, keys: &str, mock: &MockProvider) -> Project {
    let workflow = format!(
        "inputs: {{ article: {{ type: file, default: article.md }} }}
jobs:
  job: {{ model: {model}, prompt: Give it a title., with: {{ article: inputs.article }}, {keys} }}"
    );
    Project::new(&workflow).file("flow/article.md", ARTICLE).provider(mock)
}

pub fn answer(json: Value) -> Reply {
    Reply::text(json.to_string())
}

pub fn png() -> Vec<u8> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    BASE64_STANDARD.decode(PNG).unwrap()
}

#[track_caller]
fn refusal(project: &Project, exit_code: i32) -> Value {
    let run = project.run(&[]).exits(exit_code).json();
    assert_eq!(project.published(), [""; 0]);
    run["jobs"]["job"]["refusal"].clone()
}

fn last_report(project: &Project) -> Value {
    let messages = project.list("messages");
    let report = messages.iter().rev().find_map(|message| message["payload"].get("report"));
    report.unwrap()["inputs"].clone()
}

#[test]
fn each_api_gives_a_result_a_file_and_a_report() {
    for (model, wire) in MODELS {
        let files = json!([{ "path": "notes/a.md", "content": "関所\n" }]);
        let mock = MockProvider::sequence([answer(
            json!({ "files": files, "result": { "title": "Open" } }),
        )]);
        let project = project(model, &format!("files: [notes/a.md], {TITLE}"), &mock);

        let run = project.run(&[]).exits(0).json();

        assert_eq!(run["jobs"]["job"]["result"], json!({ "title": "Open" }));
        assert_eq!(project.read("out/latest/job/notes/a.md"), "関所\n");
        assert_eq!(last_report(&project), json!([{ "name": "article", "status": "used" }]));
        let [request] = &mock.generations()[..] else { panic!("{model} needs one send") };
        assert_eq!(request.wire, Some(wire));
        assert!(
            request.contains(&format!("<input name=\"article\" file=\"article.md\">\n{ARTICLE}\n"))
        );
        let place = match wire {
            Wire::Chat => "/response_format/json_schema/schema",
            Wire::Responses => "/text/format/schema",
            Wire::Messages => "/output_config/format/schema",
            Wire::Gemini => "/generationConfig/responseJsonSchema",
        };
        let fields = request.json.pointer(place).unwrap()["properties"].as_object().unwrap();
        assert_eq!(Vec::from_iter(fields.keys()), ["refusal", "input_problems", "files", "result"]);
    }
}

#[test]
fn the_nulls_of_strict_mode_never_reach_the_result() {
    let strict = json!({ "refusal": null, "input_problems": null, "result": { "title": "Open", "note": null } });
    let mock = MockProvider::sequence([answer(strict)]);

    let run = project("openai/gpt-5-mini", TITLE, &mock).run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["job"]["result"], json!({ "title": "Open" }));
    assert_eq!(mock.generations().len(), 1);
}

#[test]
fn a_job_with_no_schema_gets_free_text() {
    let mock = MockProvider::sequence([Reply::text("Harbour \"reopens\"\n\n[1]")]);

    let run = project("openai/gpt-5-mini", "", &mock).run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["job"]["result"], "Harbour \"reopens\"\n\n[1]");
    assert_eq!(mock.generations()[0].json.get("response_format"), None);
}

#[test]
fn a_model_can_refuse_on_every_api() {
    for ((model, _), keys) in MODELS.into_iter().zip([TITLE, "", TITLE, "files: [a.md]"]) {
        let mock = MockProvider::sequence([answer(
            json!({ "refusal": { "code": "too_thin", "reason": "One line." } }),
        )]);

        let refusal = refusal(&project(model, keys, &mock), 3);

        assert_eq!(
            [&refusal["origin"], &refusal["code"], &refusal["reason"]],
            ["agent", "too_thin", "One line."]
        );
        assert_eq!(mock.generations().len(), 1);
    }
}

#[test]
fn a_native_refusal_is_the_jobs_refusal() {
    let content = json!([{ "type": "refusal", "refusal": "Not that." }]);
    let bodies = [
        json!({ "choices": [{ "finish_reason": "stop", "message": { "refusal": "Not that." } }] }),
        json!({ "status": "completed", "output": [{ "type": "message", "content": content }] }),
        json!({ "stop_reason": "refusal", "stop_details": { "explanation": "Not that." }, "content": [] }),
    ];
    for ((model, _), body) in MODELS.into_iter().zip(bodies) {
        let mock = MockProvider::sequence([Reply::json(200, &body)]);

        let refusal = refusal(&project(model, TITLE, &mock), 3);

        assert_eq!(
            [&refusal["code"], &refusal["reason"]],
            ["model_refused", "Not that."],
            "{model}"
        );
    }
}

#[test]
fn a_reply_that_was_cut_off_is_never_a_result() {
    for (model, _) in MODELS {
        let mock =
            MockProvider::sequence([answer(json!({ "result": { "title": "Open" } })).cut_off()]);

        let refusal = refusal(&project(model, TITLE, &mock), 1);

        assert_eq!(
            [&refusal["origin"], &refusal["code"]],
            ["provider", "cut_off"],
            "{model}: {refusal}"
        );
    }
}

#[test]
fn a_filtered_reply_is_never_a_result() {
    let output =
        json!([{ "type": "message", "content": [{ "type": "output_text", "text": "Half" }] }]);
    let candidate =
        json!({ "finishReason": "SAFETY", "content": { "parts": [{ "text": "Half" }] } });
    for (model, body, cause) in [
        (
            0,
            json!({ "choices": [{ "finish_reason": "content_filter", "message": { "content": "Half" } }] }),
            "content_filter",
        ),
        (
            1,
            json!({ "status": "incomplete", "incomplete_details": { "reason": "content_filter" }, "output": output }),
            "content_filter",
        ),
        (3, json!({ "candidates": [candidate] }), "SAFETY"),
        (3, json!({ "promptFeedback": { "blockReason": "BLOCKLIST" } }), "BLOCKLIST"),
    ] {
        let mock = MockProvider::sequence([Reply::json(200, &body)]);

        let refusal = refusal(&project(MODELS[model].0, "", &mock), 1);

        assert_eq!([&refusal["origin"], &refusal["code"]], ["provider", "filtered"]);
        assert!(refusal["reason"].as_str().unwrap().contains(cause), "{refusal}");
    }
}

#[test]
fn a_repair_turn_continues_the_conversation_and_replaces_the_answer() {
    for (model, _) in MODELS {
        let with_file = |path: &str, title: Value| {
            answer(
                json!({ "files": [{ "path": path, "content": "" }], "result": { "title": title } }),
            )
        };
        let replies = [
            Reply::text("Certainly!"),
            with_file("old.md", json!(7)),
            with_file("new.md", json!("Open")),
        ];
        let mock = MockProvider::sequence(replies);
        let project = project(model, &format!("files: ['*.md'], {TITLE}"), &mock);

        let run = project.run(&[]).exits(0).json();

        assert_eq!(run["jobs"]["job"]["result"], json!({ "title": "Open" }));
        assert!(project.path("out/latest/job/new.md").exists());
        assert!(!project.path("out/latest/job/old.md").exists());
        let mut text = &mock.generations()[2].text()[..];
        for said in [ARTICLE, "Certainly!", "is not JSON", "old.md", "breaks its schema"] {
            text =
                text.split_once(said).unwrap_or_else(|| panic!("{model} is not told `{said}`")).1;
        }
    }
}

#[test]
fn an_answer_that_stays_wrong_ends_in_a_contract_refusal() {
    let mock = MockProvider::sequence([answer(json!({ "title": 7 }))]);

    let refusal = refusal(&project("openai/gpt-5-mini", &format!("repairs: 1, {TITLE}"), &mock), 1);

    assert_eq!([&refusal["origin"], &refusal["code"]], ["contract", "schema_violation"]);
    assert_eq!(mock.generations().len(), 2);
}

#[test]
fn a_schema_that_the_provider_rejects_is_asked_for_in_words() {
    let rejection = Reply::error(400, "The compiled grammar is too large.");
    let mock =
        MockProvider::sequence([rejection, Reply::text("```json\n{\"title\": \"Open\"}\n```")]);

    let run = project("anthropic/claude-sonnet-4-6", TITLE, &mock).run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["job"]["result"], json!({ "title": "Open" }));
    let second = &mock.generations()[1];
    assert!(
        second.json.get("output_config").is_none()
            && second.contains(r#""title":{"type":"string"}"#)
    );
}

#[test]
fn any_other_error_is_not_sent_again_and_keeps_the_providers_words() {
    let mock = MockProvider::sequence([Reply::error(400, "No such model.")]);

    let refusal = refusal(&project("openai/gpt-5-mini", TITLE, &mock), 1);

    assert!(
        refusal["origin"] == "provider"
            && refusal["reason"].as_str().unwrap().contains("No such model.")
    );
    assert_eq!(mock.generations().len(), 1);
}

#[test]
fn an_image_goes_in_the_form_of_each_api() {
    let url = json!(format!("data:image/png;base64,{PNG}"));
    let places = [
        ("/messages/1/content/1/image_url/url", &url),
        ("/input/0/content/1/image_url", &url),
        ("/messages/0/content/1/source/data", &json!(PNG)),
        ("/contents/0/parts/1/inlineData/data", &json!(PNG)),
    ];
    for ((model, _), (place, expected)) in MODELS.into_iter().zip(places) {
        let mock = MockProvider::sequence([Reply::text("A dot.")]);

        project(model, "", &mock).file("scan.PNG", png()).run(&["-i", "article=scan.PNG"]).exits(0);

        assert_eq!(mock.generations()[0].json.pointer(place), Some(expected), "{model}");
    }
}

#[test]
fn an_input_that_was_not_used_stops_the_job_whoever_noticed() {
    let problem = json!({ "name": "article", "status": "not_used", "note": "It is about boats." });
    for (content, problems, cause) in [
        (ARTICLE.as_bytes(), json!([problem]), "not_used: It is about boats."),
        (b"PK\x03\x04\0\0", json!([]), "unreadable: \"article.md\" is not UTF-8 text"),
        (b" \r\n", json!([]), "not_used: it is empty"),
    ] {
        let mock = MockProvider::sequence([answer(
            json!({ "input_problems": problems, "result": { "title": "Made up" } }),
        )]);

        let refusal = refusal(
            &project("openai/gpt-5-mini", TITLE, &mock).file("flow/article.md", content),
            1,
        );

        assert_eq!(refusal["code"], "input_unused");
        assert!(refusal["reason"].as_str().unwrap().contains(cause), "{refusal}");
    }
}
