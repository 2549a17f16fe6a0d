//! What a model writes stays text in the output of every command.

use std::{cell::RefCell, collections::BTreeSet};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::{builtin_agent::answer, support::Project};

/// Clears the screen, sets the title and the clipboard, opens a link, uses the C1 forms of CSI and
/// OSC, goes back over the line, and turns the text round.
const WRITTEN: &str = "MARK\u{1b}[2J\u{1b}]0;title\u{7}\u{1b}]52;c;aGk=\u{1b}\\\u{1b}]8;;file:///\u{7}\u{9b}31m\u{9d}0;t\u{9c}\rX\u{8}\u{7f}\u{202e}\u{2066}\u{200f}";
/// Those of them that the name of a file or an item may hold.
const NAME: &str = "MARK\u{202e}\u{2066}";

const WORKFLOW: &str = r#"
defaults: { model: openai/gpt-5-mini, repairs: 0 }
jobs:
  write: { prompt: write, files: ["*.md"], result: { fields: { text: string, key: string } } }
  echo:
    each: "[jobs.write.result]"
    item_key: item.key
    with: { text: item.text }
    run: 'echo "$INPUT_TEXT" >&2; exit 1'
    on_refusal: continue
  refuse: { prompt: "refuse ${{ jobs.write.result.text }}", on_refusal: escalate }
  stray: { prompt: stray, result: { fields: { a: string } }, on_refusal: continue }
  break: { prompt: break down, on_refusal: continue }
  agree: { ask: "Is ${{ jobs.write.result.text }} good?", with: { text: jobs.write.result.text } }
  lead: { with: { it: jobs.write.result }, run: 'sekisho call helper - <"$INPUT_IT_FILE"', delegates: [helper] }
  helper: { on_demand: true, with: { text: item.text }, run: 'echo "$INPUT_TEXT"' }
"#;

/// They print nothing that a job or a model wrote.
const OWN_WORDS: [&str; 10] = [
    "completions",
    "doctor",
    "fetch",
    "gc",
    "help",
    "init",
    "manual",
    "schema help",
    "serve",
    "worker",
];
/// Their standard output is JSON for another program: a log of sends, and a protocol.
const FOR_PROGRAMS: [&str; 2] = ["gate", "mcp"];

#[track_caller]
fn assert_inert(command: &[&str], printed: &str) {
    let is_active = |c: &char| {
        (c.is_control() && !"\n\t".contains(*c)) || "\u{202e}\u{2066}\u{200f}".contains(*c)
    };
    assert_eq!(printed.chars().find(is_active), None, "{command:?} printed {printed:?}");
    assert!(printed.contains("MARK"), "{command:?} showed nothing that the model wrote: {printed}");
}

/// Every command that `--help` lists, with those of `schema` in its place.
fn commands(project: &Project, within: &[&str]) -> BTreeSet<String> {
    let help = project.sekisho(&[within, &["--help"]].concat()).exits(0).stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    let names = listed.filter_map(|line| line[2..].split(' ').next().filter(|it| !it.is_empty()));
    let named = |name| match name {
        "schema" => commands(project, &[name]),
        _ => [[within, &[name]].concat().join(" ")].into(),
    };
    names.flat_map(named).collect()
}

/// JSON that is YAML too, which has no room for a control character as such.
fn yaml(json: Value) -> String {
    sekisho_insight::text::inert_json(&json.to_string()).into_owned()
}

#[test]
fn escapes_written_by_a_model_stay_text_in_every_commands_output() {
    let mock = MockProvider::start(|request| match () {
        () if request.contains("break down") => Reply::error(400, WRITTEN),
        () if request.contains("refuse MARK") => {
            answer(json!({ "refusal": { "code": NAME, "reason": WRITTEN } }))
        }
        () if request.contains("stray") => answer(json!({ "result": { "a": "", WRITTEN: 1 } })),
        () => answer(json!({
            "files": [{ "path": format!("{NAME}.md"), "content": WRITTEN }],
            "result": { "text": WRITTEN, "key": NAME },
        })),
    });
    let project = Project::new(WORKFLOW).provider(&mock);
    let tried = RefCell::new(BTreeSet::new());
    let check = |command: &[&str]| {
        let output = project.sekisho(command);
        assert_inert(command, &format!("{}{}", output.stdout, output.stderr));
        tried.borrow_mut().insert(command[..if command[0] == "schema" { 2 } else { 1 }].join(" "));
        output
    };
    let both = |command: &[&str]| (check(command), check(&[command, &["--json"]].concat()));

    check(&["run", "flow", "--key", WRITTEN]).exits(4);
    both(&["resume", "last"]);
    for command in ["show", "why", "trace", "logs", "messages", "sends", "inbox"] {
        both(&[command, "last"]);
    }
    both(&["runs"]);
    both(&["inbox", "last", "agree"]);
    both(&["why", "last", "echo"]);
    check(&["messages", "last", "--format", "cloudevents"]);
    for send in 1..=project.list("sends").len() {
        both(&["sends", "last", "--show", &send.to_string()]);
    }
    check(&["approve", "last", "agree"]).exits(4);
    check(&["answer", "last", "refuse", "\"by hand\"", "--json"]).exits(0);
    both(&["why", &format!("out/latest/write/{NAME}.md")]);
    both(&["rerun", "last", "--from", "write"]);
    check(&["resolve", "last", "refuse", "--retry"]);
    check(&["reject", "last", "agree"]);
    check(&["rerun", "last", "--from", "write"]).exits(4);
    check(&["cancel", "last", "--json"]).exits(0);
    both(&["schema", "drift"]);

    // As JSON, it is still the very text.
    let jobs = project.show()["jobs"].take();
    assert_eq!(jobs["write"]["result"]["text"], WRITTEN);
    assert_inert(&["call"], jobs["lead"]["result"].as_str().unwrap());
    tried.borrow_mut().insert("call".to_owned());

    // A model may also have written the files that a command is given.
    let [old, new] = [1, 2].map(|version| format!("{NAME}@{version}"));
    let refusal = json!({ "refusal": { "code": "no", "reason": WRITTEN } });
    let case =
        json!({ "name": "a", "mock": { "a": refusal }, "expect": ["run.status == 'succeeded'"] });
    for (path, content) in [
        ("workflow.yaml", json!({ "jobs": { "a": { "run": "true" } } })),
        ("tests/a.test.yaml", json!({ "cases": [case] })),
        ("broken.yaml", json!({ "jobs": { "a": { "run": "true", WRITTEN: 1 } } })),
        (&format!("schemas/{NAME}/1.json"), json!({ "const": WRITTEN })),
        (&format!("schemas/{NAME}/2.json"), json!({ "type": "integer" })),
        ("value.json", json!(WRITTEN)),
        ("requests.jsonl", json!({ "api": WRITTEN })),
    ] {
        project.write(path, yaml(content));
    }
    both(&["test", "workflow.yaml"]);
    both(&["check", "broken.yaml"]);
    both(&["graph", "broken.yaml"]);
    both(&["count", "requests.jsonl"]);
    both(&["schema", "list"]);
    check(&["schema", "lock"]);
    both(&["schema", "diff", &old, &new]);
    both(&["schema", "validate", &new, "value.json"]);
    assert_eq!(both(&["schema", "show", &old]).0.json()["const"], WRITTEN);
    check(&["exec", "--json", "--", "echo", WRITTEN]).exits(0);

    let mut known = tried.take();
    known.extend(OWN_WORDS.iter().chain(&FOR_PROGRAMS).map(|it| it.to_string()));
    assert_eq!(known, commands(&project, &[]), "try each new command here");
}
