//! The `schema` commands, and contracts at work in a run.

use std::fs;

use insta::assert_snapshot;
use sekisho_contract::Schema;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::support::{Finished, Project, Started, repository};

const INVOICE: &str = "
type: object
additionalProperties: false
required: [total, lines]
properties:
  total: { type: number }
  lines: { type: array, items: { $ref: line@1 } }
x-checks:
  - that: result.total == sum(result.lines.map(line, line.quantity * line.price))
    message: the total is not the sum of the lines
";
const LINE: &str = "\u{feff}{\r\n\"type\": \"object\", \"additionalProperties\": false, \"required\": [\"quantity\", \"price\"],
  \"properties\": { \"quantity\": { \"type\": \"integer\" }, \"price\": { \"type\": \"number\" } } }\r\n";
const PAYMENT: &str = r#"
name: payment
jobs:
  extract: { model: openai/gpt-5-mini, prompt: Extract the invoice., result: invoice@1, repairs: 2 }
  pay:
    run: echo "paid $INPUT_TOTAL"
    with: { total: jobs.extract.result.total }
    irreversible: true
  archive:
    run: "true"
    with: { invoice: { from: jobs.extract.result, schema: invoice@1 } }
  count:
    run: "true"
    with: { lines: size(jobs.extract.result.lines) }
"#;

fn payment() -> Project {
    Project::new(PAYMENT)
        .file("flow/schemas/invoice/1.yaml", INVOICE)
        .file("flow/schemas/line/1.json", LINE)
}

fn invoice(total: impl Into<Value>) -> Value {
    let lines = json!([{ "quantity": 1, "price": 0.1 }, { "quantity": 2, "price": 0.1 }]);
    json!({ "total": total.into(), "lines": lines })
}

fn answer(result: Value) -> Reply {
    Reply::text(json!({ "result": result }).to_string())
}

/// `sekisho schema …`, run in the workflow's folder.
fn schema(project: &Project, arguments: &[&str]) -> Finished {
    Started::new(
        project.command(&[&["schema"], arguments].concat()).current_dir(project.path("flow")),
    )
    .finish()
}

#[test]
fn an_honest_invoice_is_paid() {
    let mock = MockProvider::sequence([answer(invoice(0.3))]);

    let run = payment().provider(&mock).run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["pay"]["result"], "paid 0.3");
    let request = &mock.generations()[0];
    assert!(request.contains("quantity") && !request.contains("sum("));
}

#[test]
fn an_invoice_whose_total_is_not_the_sum_is_neither_repaired_nor_paid() {
    let mock = MockProvider::sequence([answer(invoice(0.31)), answer(invoice(0.3))]);
    let project = payment().provider(&mock);

    let run = project.run(&[]).exits(1).says("the total is not the sum of the lines").json();

    assert_eq!(run["jobs"]["extract"]["refusal"]["code"], "check_failed");
    assert_eq!(mock.generations().len(), 1);
    assert!(
        !project
            .list("messages")
            .iter()
            .any(|message| message["recipient"] == "pay" && message["message_type"] == "task")
    );
    assert_eq!(project.published(), [""; 0]);
}

#[test]
fn list_shows_levels_and_pins() {
    let project = payment();
    schema(&project, &["lock"]).exits(0).says("pinned line@1");
    project.write("flow/schemas/要約/10.yml", "type: object");
    project.write("flow/schemas/notes.json", "{}");

    assert_snapshot!(
        project
            .sekisho(&["schema", "list", "flow"])
            .exits(0)
            .says("schemas/notes.json is not in")
            .stdout
    );
    let listed = schema(&project, &["list", "--json"]).exits(0).lines();
    assert_eq!(listed[2]["shortfall"]["path"], "result");

    project.write("flow/schemas/line/2.json", "{ \"type\": object }");
    schema(&project, &["list"]).exits(2).says("schemas/line/2.json:1:11");
    schema(&project, &["validate"]).exits(2).says("schemas/line/2.json:1:11");
}

#[test]
fn a_pinned_version_cannot_change_unnoticed() {
    let project = payment();
    schema(&project, &["lock"]).exits(0);
    let pins = project.read("flow/schemas/lock.json");
    project.write("flow/schemas/invoice/1.yaml", INVOICE.replace("==", "<="));

    project.sekisho(&["check", "flow"]).exits(2).says("invoice@1 has changed");
    schema(&project, &["lock"]).exits(2).says("--update invoice@1");
    schema(&project, &["lock", "--update", "line@1"]).exits(2);
    assert_eq!(project.read("flow/schemas/lock.json"), pins);

    schema(&project, &["lock", "--update", "invoice@1"]).exits(0);
    project.sekisho(&["check", "flow"]).exits(0);
}

#[test]
fn validate_tells_form_from_checks() {
    let project = payment()
        .file("flow/正しい 1.json", format!("\u{feff}```json\r\n{}\r\n```", invoice(0.3)))
        .file("flow/wrong.json", invoice(0.31).to_string())
        .file("flow/typed.json", invoice("0.3").to_string())
        .file("flow/cut.json", "{\"total\": ");

    assert_snapshot!(
        schema(
            &project,
            &["validate", "invoice@1", "正しい 1.json", "wrong.json", "typed.json", "cut.json"]
        )
        .exits(1)
        .stdout
    );
    assert_eq!(
        schema(&project, &["validate", "schemas/invoice/1.yaml", "正しい 1.json", "--json"])
            .exits(0)
            .json()["ok"],
        true
    );
    schema(&project, &["validate", "invoice@3", "wrong.json"])
        .exits(2)
        .says("the registry has `invoice@1`");
    schema(&project, &["validate", "invoice@1", "gone.json"])
        .exits(2)
        .says("cannot read gone.json");
}

#[test]
fn diff_names_the_consumers_that_would_break() {
    let project = payment()
        .file("flow/schemas/invoice/2.yaml", INVOICE.replace("total", "amount"))
        .file("flow/schemas/invoice/3.yaml", INVOICE.replace("number", "integer"));

    assert_snapshot!(schema(&project, &["diff", "invoice@1", "invoice@2"]).exits(0).stdout);
    let diff =
        schema(&project, &["diff", "invoice@1", "invoice@2", "--json", "--require", "consumers"])
            .exits(1)
            .json();
    let jobs: Vec<_> =
        diff["consumers"].as_array().unwrap().iter().map(|broken| &broken["job"]).collect();
    assert_eq!(jobs, ["pay", "archive"]);

    schema(&project, &["diff", "invoice@1", "invoice@3", "--require", "forward,consumers"])
        .exits(0);
    schema(&project, &["diff", "invoice@1", "invoice@3", "--require", "backward"]).exits(1);
}

#[test]
fn diff_takes_files_and_needs_no_workflow() {
    let project = Project::new("")
        .file("old.json", r#"{"type": ["string", "null"]}"#)
        .file("new.yaml", "type: string");

    let diff =
        project.sekisho(&["schema", "diff", "old.json", "new.yaml", "--json"]).exits(0).json();

    assert_eq!((&diff["backward"], &diff["forward"]), (&json!("no"), &json!("yes")));
    assert_eq!(diff["counterexamples"], json!({ "backward": null }));
    project
        .sekisho(&["schema", "diff", "old.json", "newer.json"])
        .exits(2)
        .says("`newer.json` is neither");
}

#[test]
fn drift_counts_each_reply_once() {
    let workflow = r#"
name: news
jobs:
  write: { model: openai/gpt-5-mini, prompt: Summarise., result: summary@1, repairs: 2 }
  script:
    each: "['{\"tags\": []}', '{\"tags\": [], \"mood\": 1}']"
    run: echo "$INPUT_REPLY"
    with: { reply: item }
    result: summary@1
"#;
    let replies = [
        json!({ "tags": [1, 2] }),
        json!({ "tags": ["a", 3] }),
        json!({ "tags": [], "title": "a" }),
        json!({ "tags": [] }),
    ];
    let mock = MockProvider::sequence(replies.map(answer));
    let summary = "{ type: object, required: [tags], properties: { tags: { type: array, items: { type: string } } } }";
    let project =
        Project::new(workflow).file("flow/schemas/summary/1.yaml", summary).provider(&mock);
    project.run(&[]).exits(0);
    project.run(&["--model", "openai/gpt-5"]).exits(0);

    let lines = schema(&project, &["drift", "summary", "--by", "month", "--json"]).exits(0).lines();

    let keys = ["model", "replies", "rejected", "repairs", "violations", "undeclared_fields"];
    assert_eq!(
        json!(lines.iter().map(|line| keys.map(|key| &line[key])).collect::<Vec<_>>()),
        json!([
            [null, 4, 0, 0, [], [{ "path": "mood", "count": 2 }]],
            ["openai/gpt-5", 1, 0, 0, [], []],
            ["openai/gpt-5-mini", 3, 2, 2, [{ "code": "schema_violation", "path": "tags[]", "count": 2 }], [{ "path": "title", "count": 1 }]],
        ])
    );
    assert!(schema(&project, &["drift"]).exits(0).stdout.contains("2 (67%)"));
    let by_path = project.sekisho(&["schema", "drift", "--workflow", "flow/workflow.yaml"]);
    assert!(by_path.exits(0).stdout.contains("2 (67%)"));
    schema(&project, &["drift", "summary@2"]).exits(0).says("no run has");
}

#[test]
fn each_message_of_a_run_fits_the_schema_that_it_names() {
    let mock =
        MockProvider::sequence([answer(invoice("0.3")), answer(invoice(0.3)), answer(invoice(1))]);
    let project = payment().provider(&mock);
    let mut schemas = schema(&project, &["show", "--messages"]).exits(0).json();
    schemas["invoice@1"] = schema(&project, &["show", "invoice@1"]).exits(0).json();
    let violations =
        |name: &str, value| Schema::inline(schemas[name].clone()).unwrap().validate(value);

    let messages = [0, 1].map(|exit_code| {
        project.run(&[]).exits(exit_code);
        project.list("messages")
    });

    for message in messages.iter().flatten() {
        let name = format!("{}@{}", message["schema"].as_str().unwrap(), message["schema_version"]);
        assert_eq!(violations("sekisho.envelope@1", message), []);
        assert_eq!(violations(&name, &message["payload"]), [], "{name}");
    }
    assert_ne!(violations("sekisho.task@1", &messages[0][0]["payload"]), []);
}

#[test]
fn the_published_schemas_are_current() {
    let printed = schema(&Project::new(""), &["show", "--messages"]).exits(0).stdout;
    let published = fs::read_to_string(repository().join("docs/messages.schemas.json")).unwrap();

    assert!(
        printed == published,
        "run `sekisho schema show --messages > docs/messages.schemas.json`"
    );
    let syntax = schema(&Project::new(""), &["show", "--workflow-syntax"]).exits(0).json();
    assert_eq!(syntax, sekisho_workflow::json_schema());
}
