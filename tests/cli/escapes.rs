//! What a model writes stays text in the output of every command.

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use crate::{
    builtin_agent::answer,
    support::{Finished, Project},
};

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
"#;

#[track_caller]
fn assert_inert(command: &[&str], output: &Finished) {
    let is_active = |c: &char| {
        (c.is_control() && !"\n\t".contains(*c)) || "\u{202e}\u{2066}\u{200f}".contains(*c)
    };
    let printed = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(printed.chars().find(is_active), None, "{command:?} printed {printed:?}");
    assert!(printed.contains("MARK"), "{command:?} showed nothing that the model wrote: {printed}");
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
    let check = |command: &[&str]| {
        let output = project.sekisho(command);
        assert_inert(command, &output);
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

    // As JSON, it is still the very text.
    assert_eq!(project.show()["jobs"]["write"]["result"]["text"], WRITTEN);
}
