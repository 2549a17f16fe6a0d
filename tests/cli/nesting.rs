//! Sub-workflows.

use serde_json::{Value, json};

use crate::support::{Outside, Project};

fn project(outer: &str, inner: &str) -> Project {
    Project::new(outer).file("flow/inner.yaml", inner)
}

/// Who sent each message of this type, in the last run.
fn senders(project: &Project, message_type: &str) -> Vec<String> {
    let messages = project.list("messages").into_iter();
    let chosen = messages.filter(|it| it["message_type"] == message_type);
    chosen.map(|it| it["sender"].as_str().unwrap().to_owned()).collect()
}

fn questions(project: &Project) -> Vec<Value> {
    let inbox = project.sekisho(&["inbox", "--json"]).exits(0).lines();
    inbox.iter().map(|it| it["question"].clone()).collect()
}

#[test]
fn outputs_are_the_result_and_may_hold_files() {
    let project = project(
        r#"
inputs: { text: { type: file, default: text.md } }
jobs:
  shout: { workflow: inner.yaml, with: { text: inputs.text, ending: "null" } }
  print: { run: 'cat "$INPUT_LOUD"', with: { loud: jobs.shout.result.loud } }
"#,
        r#"
inputs: { text: file, ending: { default: "!" } }
jobs:
  upper:
    with: { text: inputs.text, ending: inputs.ending }
    run: echo "$(tr a-z A-Z < "$INPUT_TEXT")$INPUT_ENDING" > "$SEKISHO_STAGING/loud.md"
    files: [loud.md]
  extra: { run: echo more, if: "inputs.ending == '?'" }
outputs: { loud: "jobs.upper.files['loud.md']", extra: jobs.extra.result, status: jobs.extra.status }
"#,
    );
    project.write("flow/text.md", "hello");

    let jobs = &project.run(&[]).exits(0).json()["jobs"];

    let outputs = &jobs["shout"]["result"];
    assert_eq!((&outputs["extra"], &outputs["status"]), (&Value::Null, &json!("skipped")));
    assert_eq!(jobs["print"]["result"], "HELLO!");
    assert_eq!(project.read("out/latest/shout/upper/loud.md"), "HELLO!\n");
}

#[test]
fn a_value_of_the_wrong_type_is_refused_when_it_is_bound() {
    let project = project(
        "{ inputs: { any: json }, jobs: { sub: { workflow: inner.yaml, with: { count: inputs.any } } } }",
        "{ inputs: { count: integer }, jobs: { a: { run: echo } } }",
    );

    let refused = project.run(&["-i", "any=1.5"]).exits(1).json();

    assert_eq!(refused["jobs"]["sub"]["refusal"]["code"], "input_invalid");
    project.run(&["-i", "any=2"]).exits(0);
}

const POSTS: &str = r#"
inputs: { topics: { default: [a, b] } }
jobs:
  post:
    workflow: inner.yaml
    each: inputs.topics
    item_key: item
    parallel: 1
    min_success: 1
    with: { topic: item }
"#;

const POST: &str = r#"
inputs: { topic: string }
jobs:
  draft:
    with: { topic: inputs.topic }
    run: echo "on-$INPUT_TOPIC" > "$SEKISHO_STAGING/post.md"
    files: [post.md]
    providers: [openai]
  approve: { ask: "Post ${{ inputs.topic }}?", with: { post: "jobs.draft.files['post.md']" } }
  publish:
    needs: [approve]
    with: { post: "jobs.draft.files['post.md']" }
    run: ./call "$(cat "$INPUT_POST")"
    providers: [openai]
    irreversible: true
outputs: { topic: inputs.topic }
"#;

#[test]
fn each_item_is_approved_on_its_own() {
    let outside = Outside::start();
    let project = project(POSTS, POST).calling(&outside);
    project.run(&[]).exits(4).says("post[a]/approve");

    project.sekisho(&["approve", "last", "post[b]/approve"]).exits(4);
    assert_eq!(outside.calls(), ["on-b"]);
    project.sekisho(&["reject", "last", "post[a]/approve"]).exits(0);

    let post = &project.show()["jobs"]["post"];
    assert_eq!(post["results"], json!([{ "topic": "b" }]));
    assert_eq!(post["refusals"][0]["code"], "rejected");
    assert_eq!(outside.calls(), ["on-b"]);
    assert_eq!(project.read("out/latest/post/b/draft/post.md"), "on-b\n");
    assert!(!project.path("out/latest/post/a").exists());
}

#[test]
fn an_item_that_waits_for_a_person_frees_its_slot() {
    let outside = Outside::start();
    let project = project(POSTS, POST).calling(&outside);

    project.run(&["-i", r#"topics=["a", "b", "c"]"#, "--jobs", "4"]).exits(4);

    assert_eq!(questions(&project), ["Post a?", "Post b?", "Post c?"]);
    // Until then it keeps it.
    let messages = project.list("messages");
    let seq = |key: &str, task: &str, message_type: &str| {
        messages
            .iter()
            .position(|it| it[key] == task && it["message_type"] == message_type)
            .unwrap()
    };
    assert!(seq("sender", "post[a]/draft", "result") < seq("recipient", "post[b]/draft", "task"));
}

#[test]
fn workflows_nest_under_each_at_two_levels() {
    let project = project(
        "jobs: { rows: { workflow: inner.yaml, each: '[10, 20]', with: { row: item } } }",
        "
inputs: { row: integer }
jobs: { cells: { workflow: cell.yaml, each: '[1, 2]', with: { n: inputs.row + item } } }
outputs: { total: 'sum(jobs.cells.results.map(cell, cell.double))' }
",
    );
    project.write(
        "flow/cell.yaml",
        r#"
inputs: { n: integer }
jobs:
  double:
    with: { n: inputs.n }
    run: echo $((INPUT_N * 2)) | tee "$SEKISHO_STAGING/n.txt"
    result: { schema: { type: integer } }
    files: [n.txt]
outputs: { double: jobs.double.result }
"#,
    );

    let run = project.run(&["--jobs", "1"]).exits(0).json();

    assert_eq!(run["jobs"]["rows"]["results"], json!([{ "total": 46 }, { "total": 86 }]));
    assert_eq!(project.read("out/latest/rows/1/cells/0/double/n.txt"), "42\n");
}

#[test]
fn each_item_has_rounds_of_its_own() {
    let project = project(
        "jobs: { grow: { workflow: inner.yaml, each: '[1, 3, 9]', min_success: 2, with: { length: item } } }",
        r#"
inputs: { length: integer }
jobs:
  add: { run: 'echo "${INPUT_PREVIOUS:-}x"' }
  measure:
    with: { text: jobs.add.result }
    run: echo "$INPUT_TEXT"
    send_back: { to: add, if: size(result) < inputs.length }
outputs: { text: jobs.add.result }
"#,
    );

    let grow = &project.run(&[]).exits(0).json()["jobs"]["grow"];

    assert_eq!(grow["results"], json!([{ "text": "x" }, { "text": "xxx" }]));
    assert_eq!(grow["refusals"][0]["code"], "rounds_exhausted");
}

#[test]
fn a_loop_around_a_sub_workflow_runs_all_of_it_again_with_the_feedback() {
    let project = project(
        r#"
jobs:
  write: { workflow: inner.yaml }
  approve: { ask: "${{ jobs.write.result.text }}?", send_back: { to: write } }
"#,
        r#"
inputs: { feedback: { default: first }, previous: { type: json, default: { text: "" } } }
jobs:
  draft:
    with: { old: inputs.previous.text, new: inputs.feedback }
    run: echo "$INPUT_OLD/$INPUT_NEW"
  polish: { with: { text: jobs.draft.result }, run: 'echo "$INPUT_TEXT."' }
outputs: { text: jobs.polish.result }
"#,
    );
    project.run(&[]).exits(4);
    assert_eq!(questions(&project), ["/first.?"]);

    project.sekisho(&["reject", "last", "approve", "--feedback", "second"]).exits(4);

    assert_eq!(questions(&project), ["/first./second.?"]);
    project.sekisho(&["approve", "last", "approve"]).exits(0);
}

#[test]
fn a_new_round_voids_the_inner_answers_and_items_of_the_last() {
    let project = project(
        r#"
jobs:
  list:
    run: if [ -n "${INPUT_FEEDBACK:-}" ]; then echo '["b"]'; else echo '["a", "b"]'; fi
    result: { schema: { type: array, items: { type: string } } }
  check: { workflow: inner.yaml, each: jobs.list.result, item_key: item, with: { name: item } }
  approve: { ask: All?, needs: [check], send_back: { to: list } }
"#,
        r#"
inputs: { name: string }
jobs:
  note: { run: 'touch "$SEKISHO_STAGING/note"', files: [note] }
  ok: { ask: "${{ inputs.name }}?", needs: [note] }
"#,
    );
    project.run(&[]).exits(4);
    project.sekisho(&["approve", "last", "check[a]/ok"]).exits(4);
    project.sekisho(&["approve", "last", "check[b]/ok"]).exits(4);

    project.sekisho(&["reject", "last", "approve", "--feedback", "only b"]).exits(4);

    assert_eq!(questions(&project), ["b?"]);
    project.sekisho(&["approve", "last", "check[b]/ok"]).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(0);
    assert!(project.path("out/latest/check/b/note/note").exists());
    assert!(!project.path("out/latest/check/a").exists());
}

const FRAGILE: &str = r#"
inputs: { name: string }
jobs:
  first: { run: echo done }
  second: { needs: [first], with: { name: inputs.name }, run: 'cat "$INPUT_NAME.txt"' }
outputs: { text: jobs.second.result }
"#;

#[test]
fn resume_redoes_only_the_inner_job_that_failed() {
    let outer = r#"jobs: { read: { workflow: inner.yaml, each: "['a', 'b']", item_key: item, with: { name: item } } }"#;
    let project = project(outer, FRAGILE).file("flow/a.txt", "A");
    let failed = project.run(&[]).exits(1).says("read[b]/second").json();
    assert_eq!(failed["jobs"]["read"]["refusals"][0]["code"], "command_failed");
    let before = senders(&project, "result").len();
    project.write("flow/b.txt", "B");
    project.write("flow/inner.yaml", "jobs: nonsense");

    let resumed = project.sekisho(&["resume", "last", "--json"]).exits(0).json();

    assert_eq!(resumed["jobs"]["read"]["results"], json!([{ "text": "A" }, { "text": "B" }]));
    assert_eq!(senders(&project, "result")[before..], ["read[b]/second", "read[b]"]);
}

#[test]
fn an_inner_refusal_takes_the_route_of_the_workflow_job() {
    let routed = |route: &str, more: &str| {
        let read = format!("workflow: inner.yaml, with: {{ name: \"'a'\" }}, on_refusal: {route}");
        let print = "print: { run: 'echo $INPUT_TEXT', with: { text: jobs.read.result.text } }";
        project(&format!("jobs: {{ read: {{ {read} }}, {print}, {more} }}"), FRAGILE)
    };
    let spare =
        r#"spare: { run: [echo, '{"text": "spare"}'], result: { fields: { text: string } } }"#;

    let run = routed("{ command_failed: { fallback: spare } }", spare).run(&[]).exits(0).json();
    assert_eq!(run["jobs"]["print"]["result"], "spare");

    let escalated = routed("escalate", "");
    escalated.run(&[]).exits(4);
    escalated.write("flow/a.txt", "A");
    escalated.sekisho(&["approve", "last", "read"]).exits(0);
    assert_eq!(escalated.show()["jobs"]["print"]["result"], "A");
}

#[test]
fn a_rerun_repeats_an_inner_irreversible_job_only_when_told_to() {
    let outside = Outside::start();
    let project = project(
        "
jobs:
  read: { run: cat word.txt }
  ship: { workflow: inner.yaml, with: { word: jobs.read.result } }
",
        r#"
inputs: { word: string }
jobs:
  send: { with: { word: inputs.word }, run: './call "$INPUT_WORD"', providers: [openai], irreversible: true }
"#,
    );
    let project = project.calling(&outside).file("flow/word.txt", "one");
    project.run(&[]).exits(0);

    project.sekisho(&["rerun", "last", "--from", "ship"]).exits(0);
    project.write("flow/word.txt", "two");
    project.sekisho(&["rerun", "last", "--from", "read"]).exits(1).says("--repeat ship/send");
    assert_eq!(outside.calls(), ["one"]);

    project.sekisho(&["rerun", "last", "--from", "ship/send"]).exits(2).says("ship");
    project.sekisho(&["rerun", "last", "--from", "read", "--repeat", "ship/send"]).exits(0);
    assert_eq!(outside.calls(), ["one", "two"]);
}

#[test]
fn a_sub_workflow_has_the_scripts_and_schemas_of_its_own_folder() {
    let project = Project::new("jobs: { greet: { workflow: ../共有 lib } }")
        .file("flow/greet.sh", "#!/bin/sh\necho '\"outer\"'")
        .file("共有 lib/greet.sh", "#!/bin/sh\necho '\"inner\"'")
        .file("共有 lib/schemas/word/1.yaml", "type: string")
        .file(
            "共有 lib/workflow.yaml",
            "
jobs:
  ok: { ask: Greet? }
  say: { run: ./greet.sh, result: word@1, needs: [ok] }
outputs: { word: jobs.say.result }
",
        );
    project.run(&[]).exits(4);

    project.sekisho(&["approve", "last", "greet/ok"]).exits(0);

    assert_eq!(project.show()["jobs"]["greet"]["result"], json!({ "word": "inner" }));
    project.write("共有 lib/workflow.yaml", "jobs: { say: { rnu: echo } }");
    project.sekisho(&["check", "flow"]).exits(2).says("flow/../共有 lib/workflow.yaml:1:16");
}
