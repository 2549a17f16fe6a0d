//! `run --record`, and a case's `replay`.

use sekisho_mock_provider::{MockProvider, Received, Reply};
use serde_json::json;

use super::hows;
use crate::{
    builtin_agent::MODELS,
    support::{Outside, Project, REAL_KEY},
};

const RECORDING: &str = "flow/tests/day.json";
const SECRET: &str = "feed-token-5f1e0c";

fn writer(model: &str) -> String {
    format!(
        "inputs: {{ article: {{ type: file, default: article.md }} }}
jobs:
  write:
    model: {model}
    prompt: Write for ${{{{ run.date }}}}, as run ${{{{ run.id }}}}.
    with: {{ article: inputs.article }}
    tools: [write, shell]
    secrets: [FEED_TOKEN]
    files: [script.md]"
    )
}

/// Has the agent show its surroundings, and then write by the absolute path of its staging.
fn script(request: &Received) -> Reply {
    let text = request.text();
    let staging =
        text.split_once("You can always write in \"").unwrap().1.split('"').next().unwrap();
    let show = "echo seen-$((1+1)) $PWD $HOME $FEED_TOKEN $OPENAI_API_KEY $SEKISHO_GATE_URL $SEKISHO_IDEMPOTENCY_KEY";
    match () {
        () if request.contains("Wrote 5 bytes.") => Reply::text(format!("Done, with {REAL_KEY}.")),
        () if request.contains("seen-2") => Reply::tool(
            "write",
            json!({ "path": format!("{staging}/script.md"), "content": "Tides" }),
        ),
        () => Reply::tool("shell", json!({ "command": show })),
    }
}

fn record(model: &str, sandbox: &str) -> String {
    let mock = MockProvider::start(script);
    let project = Project::new(&writer(model)).file("flow/article.md", "The tide turned.");
    let project = project.provider(&mock).env("FEED_TOKEN", SECRET);

    let run = project.run(&["--record", RECORDING, "--sandbox", sandbox]);

    let run = run.exits(0).says("recorded 3 requests").json();
    let (recording, root) = (project.read(RECORDING), project.path(""));
    let id = run["run"].as_str().unwrap();
    for private in
        [REAL_KEY, SECRET, "sk-sekisho-", "127.0.0.1", "/cell/", id, root.to_str().unwrap()]
    {
        assert!(!recording.contains(private), "{private} is in {recording}");
    }
    recording
}

/// In another folder, with another home, and with no key, secret or provider.
fn elsewhere(model: &str, recording: &str) -> Project {
    Project::new(&writer(model))
        .file("flow/article.md", "The tide turned.")
        .file(RECORDING, recording)
}

const REPLAY: &str = "cases:
- name: a
  replay: day.json
  expect: [\"jobs.write.files['script.md'].text == 'Tides'\", size(sends) == 3, run.tokens > 0]";

#[test]
fn a_recording_holds_no_key_or_path_and_replays_elsewhere() {
    for (model, _) in MODELS {
        let report = elsewhere(model, &record(model, "auto")).test(REPLAY).exits(0).json();

        let case = &report["cases"][0];
        assert_eq!(
            (hows(case), &case["models"]),
            (json!({ "write": "replayed" }), &json!([model]))
        );
    }
}

#[test]
fn a_recording_replays_on_another_day_and_in_another_sandbox() {
    let model = MODELS[0].0;
    let recording = record(model, "reduced");
    let today = serde_json::from_str::<serde_json::Value>(&recording).unwrap()["date"].take();
    let today = today.as_str().unwrap();
    let project = elsewhere(model, &recording.replace(today, "2021-03-04"));

    project.test(&REPLAY.replace("run.tokens > 0", "run.date == '2021-03-04'")).exits(0);
    project.test(&format!("{REPLAY}\n  date: {today}")).exits(0);
}

#[test]
fn a_replay_that_no_longer_matches_shows_the_difference() {
    let model = MODELS[0].0;
    let recording = record(model, "auto");

    let run = elsewhere(model, &recording).file("flow/article.md", "The tide fell.").test(REPLAY);

    let run = run.exits(1).says("a request of `write` is not the one recorded");
    let changed = |sign: char, text: &str| {
        run.stderr.lines().any(|line| line.trim().starts_with(sign) && line.contains(text))
    };
    assert!(changed('-', "The tide turned.") && changed('+', "The tide fell."), "{}", run.stderr);
    let case = &run.json()["cases"][0];
    assert_eq!((hows(case), &case["models"]), (json!({ "write": "mismatched" }), &json!([])));
    elsewhere("openai/gpt-5-nano", &recording).test(REPLAY).exits(1).says("+model: gpt-5-nano");
}

#[test]
fn a_script_must_send_what_it_sent_and_a_later_sitting_adds_to_the_recording() {
    let workflow = "jobs:
  first: { run: ./call one; ./call two, providers: [openai] }
  sure: { ask: 'Sure?', needs: [first] }
  last: { run: ./call three, providers: [openai], needs: [sure] }";
    let outside = Outside::start();
    let project = Project::new(workflow).calling(&outside);
    project.run(&["--record", RECORDING]).exits(4);
    project.sekisho(&["approve", "last", "sure", "--record", RECORDING]).exits(0);
    let case = "cases: [{ name: a, replay: day.json, answers: { sure: approve } }]";

    let report = project.test(case).exits(0).json();

    let expected = json!({ "first": "replayed", "sure": "mocked", "last": "replayed" });
    assert_eq!(hows(&report["cases"][0]), expected);
    for (calls, words) in [
        ("./call one", "`first` left 1 of its recorded requests unsent"),
        ("./call one; ./call two; ./call two || true", "that is not in the recording"),
    ] {
        project.write("flow/workflow.yaml", workflow.replace("./call one; ./call two", calls));
        project.test(case).exits(1).says(words);
    }
    assert_eq!(outside.calls(), ["one", "two", "three"]);
}

#[test]
fn calls_replay_although_their_keys_differ() {
    let workflow = "jobs:
  lead: { run: sekisho call helper 1 & sekisho call helper 2; wait, delegates: { helper: {} } }
  helper: { on_demand: true, run: ./call \"n$INPUT_N\", with: { n: item }, providers: [openai] }";
    let outside = Outside::start();
    let project = Project::new(workflow).calling(&outside);
    project.run(&["--record", RECORDING]).exits(0);

    let run = project
        .test("cases: [{ name: a, replay: day.json, expect: size(jobs.helper.results) == 2 }]");

    run.exits(0).says("replayed:    helper (2 items)");
}

#[test]
fn recording_never_overwrites_another_kind_of_file() {
    let outside = Outside::start();
    let workflow = "jobs: { a: { run: ./call one, providers: [openai] } }";
    let project = Project::new(workflow).calling(&outside);

    project.run(&["--record", "flow/workflow.yaml"]).exits(2).says("give `--record` another name");

    assert_eq!(
        (project.read("flow/workflow.yaml"), outside.calls()),
        (workflow.to_owned(), vec![])
    );
}
