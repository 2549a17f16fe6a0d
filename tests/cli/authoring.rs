//! The commands for writing a workflow: `init`, `check`, `graph`, `completions` and `manual`.

use std::process::Command;

use serde_json::json;

use crate::support::Project;

const REVIEWED: &str = "
jobs:
  draft: { prompt: Write., model: openai/m, files: [post.md], result: { fields: { title: string } } }
  approve: { ask: Publish?, with: { post: \"jobs.draft.files['post.md']\" }, send_back: { to: draft } }
  publish: { run: 'true', needs: [approve], with: { post: \"jobs.draft.files['post.md']\" }, irreversible: true }
";

#[test]
fn the_starter_runs_without_a_key() {
    let project = Project::new("");

    project.sekisho(&["init", "my 最初"]).exits(0).says("next: sekisho run 'my 最初'");
    project.sekisho(&["run", "my 最初"]).exits(0);

    assert_eq!(project.read("out/latest/report/report.txt"), "2 notes, 21 words\n");
}

#[test]
fn the_starters_agent_job_is_sound_once_uncommented() {
    let project = Project::new("");
    project.sekisho(&["init"]).exits(0);
    let starter = project.read("workflow.yaml");
    let (jobs, commented) = starter.split_at(starter.find("  # summarize:").unwrap());
    project.write("workflow.yaml", jobs.to_owned() + &commented.replace("# ", ""));

    assert_eq!(project.sekisho(&["check"]).exits(0).stderr, "starter: 3 jobs, no errors\n");
}

#[test]
fn init_replaces_nothing() {
    let project = Project::new("").file("mine/notes/travellers.md", "mine");

    project.sekisho(&["init", "mine"]).exits(2).says("mine/notes/travellers.md exists");

    assert_eq!(project.read("mine/notes/travellers.md"), "mine");
    assert!(!project.path("mine/workflow.yaml").exists());
}

#[test]
fn a_misspelt_key_stops_the_run_before_any_job() {
    let project = Project::new(
        &REVIEWED.replace("needs:", "need:").replace("Write.", "'${{ inputs.topic }}'"),
    );

    insta::assert_snapshot!(project.sekisho(&["check", "flow"]).exits(2).stderr);
    let report = project.sekisho(&["check", "flow", "--json"]).exits(2).json();
    project.run(&[]).exits(2).says("the workflow has 2 errors, so nothing ran");

    assert_eq!(
        [&report["ok"], &report["diagnostics"][1]["code"]],
        [&json!(false), &json!("unknown_key")]
    );
    assert_eq!(project.sekisho(&["runs", "--json"]).exits(0).stdout, "");
}

#[test]
fn check_gives_each_jobs_level() {
    let report = Project::new(REVIEWED).sekisho(&["check", "flow", "--json"]).exits(0).json();

    assert_eq!(report["diagnostics"], json!([]));
    assert_eq!(report["jobs"]["draft"], json!({ "kind": "agent", "level": "strict" }));
    assert_eq!(report["jobs"]["publish"], json!({ "kind": "run", "level": "none" }));
}

#[test]
fn a_workflow_saved_as_utf_16_is_read_and_one_in_shift_jis_is_refused() {
    let units = "\u{feff}jobs: { 要約: { run: make } }".encode_utf16();
    let project = Project::new("")
        .file("wide.yaml", units.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .file("legacy.yaml", b"jobs: { \x97\x76\x96\xf1: { run: make } }");

    project.sekisho(&["graph", "wide.yaml", "--json"]).exits(0).json()["jobs"].get("要約").unwrap();
    project.sekisho(&["check", "legacy.yaml"]).exits(2).says("save it as UTF-8");
}

#[test]
fn graph_draws_in_each_format() {
    let project = Project::new(REVIEWED);
    let graph =
        |options: &[&str]| project.sekisho(&[&["graph", "flow"], options].concat()).exits(0);

    assert!(graph(&[]).stdout.contains("j1 -.->|send back| j0\n"));
    assert!(graph(&["--format", "dot"]).stdout.contains("\"approve\" -> \"publish\";\n"));
    assert_eq!(
        graph(&["--json"]).json()["edges"][0],
        json!({ "from": "draft", "to": "approve", "kind": "needs" })
    );
}

#[test]
fn bash_completes_a_command() {
    let script = Project::new("").sekisho(&["completions", "bash"]).exits(0).stdout;
    let project = Project::new("").file("completions.bash", script);
    let complete = "source \"$0\"; COMP_WORDS=(sekisho gra); COMP_CWORD=1; _sekisho sekisho gra sekisho; echo \"${COMPREPLY[@]}\"";

    let output = Command::new("bash")
        .args(["-c", complete])
        .arg(project.path("completions.bash"))
        .output()
        .unwrap();

    assert_eq!(String::from_utf8_lossy(&output.stdout), "graph\n");
}

#[test]
fn the_manual_has_a_page_for_each_command() {
    let project = Project::new("");

    assert!(project.sekisho(&["manual"]).exits(0).stdout.contains("sekisho\\-check(1)"));
    project.sekisho(&["manual", "--out", "man1"]).exits(0);

    assert!(project.read("man1/sekisho-check.1").contains("\\-\\-json"));
}

#[test]
fn slips_that_would_run_are_warned_of() {
    let warnings = |workflow: &str| {
        Project::new(workflow)
            .sekisho(&["check", "flow"])
            .exits(0)
            .stderr
            .matches("warning[likely_slip]")
            .count()
    };
    let sound = r#"
inputs: { topic: string }
budget: { models: { gpt-5-mini: { max_cost: 1 }, openai/gpt-5-mini: { max_sends: 1 }, gpt-5-nano: { max_cost: 1 } } }
jobs:
  a: { run: 'echo "$INPUT_TOPIC" "${INPUT_TOPIC_FILE}"', with: { topic: inputs.topic } }
  b: { model: openai/gpt-5-mini, prompt: "Write on ${{ inputs.topic }} as {{ name }}" }
"#;

    assert_eq!(warnings(sound), 0);
    for (right, wrong) in [
        ("{ topic: inputs", "{ topics: inputs"),
        ("on $", "on "),
        ("{ gpt-5", "{ gpt5"),
        (", openai", ", opnai"),
    ] {
        assert_eq!(warnings(&sound.replacen(right, wrong, 1)), 1, "{wrong}");
    }
}
