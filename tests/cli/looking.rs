//! `trace`, `runs`, and the prompts and replies of `sends`.

use std::{fs, path::Path};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::{
    builtin_agent::{self, MODELS, answer},
    support::{Project, REAL_KEY},
    why::asking,
};

const ASKS: &str = "jobs: { work: { providers: [openai], run: ./ask gpt-5 hello } }";

fn priced() -> MockProvider {
    MockProvider::start(|_| Reply::text("fine").usage(1000, 100))
}

fn body(project: &Project, side: &str, send: usize) -> String {
    project.sekisho(&["sends", "last", side, &send.to_string()]).exits(0).stdout
}

fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

#[test]
fn a_trace_is_the_causal_tree_with_what_each_part_spent() {
    let mock = priced();
    let workflow = "jobs:
  list: { run: 'true' }
  sum: { each: '[1, 2]', parallel: 1, needs: [list], providers: [openai], run: ./ask gpt-5 sum }
  part: { workflow: part.yaml, needs: [sum] }
  last: { needs: [part], run: exit 3, retries: 1 }";
    let project = asking(workflow, &mock).file("flow/part.yaml", ASKS);
    project.run(&[]).exits(1);

    let (nodes, printed) = (project.list("trace"), project.sekisho(&["trace", "last"]).stdout);

    let parent = |node: &Value| nodes.iter().position(|it| it["id"] == node["parent"]);
    let line = |it: &Value| json!([it["kind"], it["task"], parent(it), it["spend"]["tokens"]]);
    let expected = json!([
        ["run", null, null, 3300],
        ["attempt", "list", 0, 0],
        ["fan_out", "sum", 1, 2200],
        ["attempt", "sum[0]", 2, 1100],
        ["send", "sum[0]", 3, 1100],
        ["attempt", "sum[1]", 2, 1100],
        ["send", "sum[1]", 5, 1100],
        ["attempt", "part", 2, 1100],
        ["attempt", "part/work", 7, 1100],
        ["send", "part/work", 8, 1100],
        ["attempt", "last", 7, 0],
        ["attempt", "last", 10, 0],
    ]);
    assert_eq!(nodes.iter().map(line).collect::<Value>(), expected, "\n{printed}");
    assert_eq!(nodes[0]["spend"]["cost"], project.show()["cost"]);
    assert!(nodes.iter().all(|node| node["ended_at"].is_string()), "\n{printed}");
    assert!(
        printed.contains("\n  then sum ") && printed.contains("attempt 2, command_failed"),
        "\n{printed}"
    );
    assert_eq!(project.sekisho(&["trace", "last", "sum[1]", "--json"]).lines().len(), 2);
}

#[test]
fn runs_are_filtered_and_added_up() {
    let mock = priced();
    let project = asking(&format!("name: dear\n{ASKS}"), &mock)
        .file("broken.yaml", "name: broken\njobs: { a: { run: exit 1 } }");
    let cost = project.run(&["--key", "monday"]).exits(0).json()["cost"].as_f64().unwrap();
    let second = project.run(&[]).exits(0).json();
    project.sekisho(&["run", "broken.yaml"]).exits(1);
    let runs =
        |filter: &[&str]| project.sekisho(&[&["runs", "--json"], filter].concat()).exits(0).lines();

    let started = second["started_at"].as_str().unwrap();
    for (filter, count) in [
        (&["--workflow", "dear"][..], 2),
        (&["--status", "Failed,over-budget"], 1),
        (&["--workflow", "broken.yaml"], 1),
        (&["--key", "monday"], 1),
        (&["--since", "1d", "--status", "succeeded"], 2),
        (&["--since", started], 2),
        (&["--until", started], 1),
        (&["--until", "2001-01-31"], 0),
        (&["-n", "1"], 1),
    ] {
        assert_eq!(runs(filter).len(), count, "{filter:?}");
    }
    let total =
        json!({ "workflow": "dear", "runs": 2, "spend": { "cost": 2.0 * cost, "tokens": 2200 } });
    assert_eq!(runs(&["--totals"])[0], total);
    let printed = project.sekisho(&["runs", "-n", "1"]).stdout;
    assert!(
        printed.contains(&format!("3 runs in all: 2200 tokens, ${:.4}", 2.0 * cost)),
        "{printed}"
    );
    project.sekisho(&["runs", "--since", "lately"]).exits(2).says("such as `12h`");
    project.sekisho(&["runs", "--status", "sad"]).exits(2).says("over_budget");
}

#[test]
fn a_prompt_and_its_reply_are_kept_exactly_and_can_be_read_on_each_api() {
    for (model, _) in MODELS {
        let mock = MockProvider::sequence([
            Reply::text("Let me look.").and_tool("read", json!({ "path": "tides.txt" })),
            answer(json!({ "result": "Marlow 関所" })),
        ]);
        let project =
            builtin_agent::project(model, "tools: [read], budget: { max_cost: 5 }", &mock)
                .file("flow/tides.txt", "Low tide at noon.");
        project.run(&[]);

        for (send, received) in (1..).zip(mock.generations()) {
            assert_eq!(body(&project, "--request", send).as_bytes(), received.body, "{model}");
        }
        let (first, second) = (body(&project, "--show", 1), body(&project, "--show", 2));
        let reply = first.split_once("reply, assistant:").unwrap().1;
        assert!(
            reply.contains("Let me look.\n    [read] {\"path\":\"tides.txt\"}"),
            "{model}: {first}"
        );
        for said in
            ["prompt, user:", "Give it a title.", "[read] {", "Low tide at noon.", "Marlow 関所"]
        {
            assert!(second.contains(said), "{model}: no `{said}` in {second}");
        }
    }
}

#[test]
fn the_very_bytes_of_a_reply_and_the_prompt_of_a_refused_send_are_kept() {
    let reply = r#"{"choices": [{"message": {"content": "é\u00e9"},  "finish_reason": "stop"}]}"#;
    let mock = MockProvider::sequence([Reply::raw(200, "application/json", reply)]);
    let job =
        "providers: [openai], run: ./ask gpt-5 first; ./ask gpt-5 second, budget: { max_sends: 1 }";
    let project = asking(&format!("jobs: {{ work: {{ {job} }} }}"), &mock);
    project.run(&[]).exits(5);

    assert_eq!(body(&project, "--reply", 1), reply);
    assert!(body(&project, "--request", 2).contains("second"));
    project.sekisho(&["sends", "last", "--reply", "2"]).exits(1).says("has no reply");
    project.sekisho(&["sends", "last", "--show", "3"]).exits(2).says("no send 3");
}

#[test]
fn a_long_conversation_takes_the_room_of_its_turns_and_gc_frees_it() {
    const TURNS: u64 = 120;
    let script = format!(
        r#"for turn in $(seq {TURNS}); do
             printf '%s{{"role": "user", "content": "%s"}}' "$comma" "$(head -c 750 /dev/urandom | base64 -w0)" >> "$TMPDIR/talk"
             ./ask gpt-5 < "$TMPDIR/talk"; comma=,
           done"#
    );
    let mock = priced();
    let project = asking("jobs: { talk: { providers: [openai], run: sh -e talk.sh } }", &mock)
        .file("flow/talk.sh", script);
    project.run(&[]).exits(0);

    let (sent, blobs) = (mock.generations(), project.path("state/blobs"));
    let (stored, added) = (bytes_in(&blobs), sent.last().unwrap().body.len() as u64);
    assert!(sent.iter().map(|it| it.body.len() as u64).sum::<u64>() > 50 * added);
    assert!(stored < 3 * added / 2, "{stored} bytes are stored for a conversation of {added}");
    project.sekisho(&["gc", "--older-than", "1h"]).exits(0);
    for send in [1, 77, sent.len()] {
        assert!(body(&project, "--request", send).as_bytes() == sent[send - 1].body, "send {send}");
    }

    project.sekisho(&["gc", "--older-than", "0s"]).exits(0);

    assert_eq!(bytes_in(&blobs), 0);
}

#[test]
fn no_key_and_no_secret_is_kept() {
    let event = |text: &str| {
        format!("data: {}\n\n", json!({ "choices": [{ "delta": { "content": text } }] }))
    };
    let in_pieces = event("it is hunter") + &event("-22-horse") + "data: [DONE]\n\n";
    let mock = MockProvider::sequence([
        Reply::text(format!("hunter-22-horse and {REAL_KEY}")),
        Reply::raw(200, "text/event-stream", in_pieces),
    ]);
    let script = r#"./ask gpt-5 "mine is $TOKEN"; STREAM=true ./ask gpt-5 '\u0068unter-22-horse'"#;
    let project =
        asking("jobs: { work: { providers: [openai], secrets: [TOKEN], run: sh work.sh } }", &mock)
            .file("flow/work.sh", script)
            .env("TOKEN", "hunter-22-horse");
    project.run(&[]);

    assert!(mock.generations().iter().all(|request| request.contains("hunter-22-horse")));
    assert!(body(&project, "--request", 1).contains("mine is ***"));
    assert!(
        body(&project, "--reply", 1).contains(&format!("*** and {}", "*".repeat(REAL_KEY.len())))
    );
    for side in ["--request", "--reply"] {
        assert!(body(&project, side, 2).starts_with("[not kept"), "{side}");
    }
}

#[test]
fn keeping_can_be_turned_off() {
    let mock = priced();
    let by_workflow = asking(&format!("defaults: {{ keep_prompts: false }}\n{ASKS}"), &mock);
    for project in [by_workflow, asking(ASKS, &mock).env("SEKISHO_KEEP_PROMPTS", "0")] {
        project.run(&[]).exits(0);

        assert_eq!(bytes_in(&project.path("state/blobs")), 0);
        project.sekisho(&["sends", "last", "--show", "1"]).exits(1).says("keep_prompts");
    }
}
