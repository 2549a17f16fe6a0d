//! What a test cannot touch. Each has a real run for its control.

use crate::support::{Outside, Project};

const ONE_CASE: &str = "cases: [{ name: a }]";

#[test]
fn an_irreversible_job_never_starts() {
    let outside = Outside::start();
    let project = Project::new(
        "jobs: { pay: { run: ./call paid, providers: [openai], irreversible: true } }",
    );
    let project = project.calling(&outside);

    project.test(ONE_CASE).exits(1).says("`pay` is irreversible, so a test never starts it");
    project.test("cases: [{ name: a, mock: { pay: {} } }]").exits(0);
    project.sekisho(&["test", "flow", "--dry-run"]).exits(0);
    assert_eq!(outside.calls(), [""; 0]);

    project.run(&["--record", "flow/tests/paid.json"]).exits(0);
    project.test("cases: [{ name: a, replay: paid.json }]").exits(1).says("is irreversible");
    assert_eq!(outside.calls(), ["paid"]);
}

#[test]
fn neither_a_provider_nor_the_network_is_reached() {
    let outside = Outside::start();
    let port = outside.0.port();
    let project = Project::new(&format!(
        "jobs:
  send: {{ run: ./call sent || true, providers: [openai] }}
  fetch:
    run: [bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/{port}']
    network: ['localhost:{port}']"
    ));
    let project = project.calling(&outside);

    let run =
        project.test("cases: [{ name: a, mock: { fetch: {} } }, { name: b, mock: { send: {} } }]");

    run.exits(1)
        .says("`send` sent a request to openai/gpt-5-mini: give it a mock")
        .says("a test has no network, so give it a mock")
        .says("0 cases passed, 2 failed");
    assert_eq!(outside.calls(), [""; 0]);
    project.run(&[]).exits(0);
    assert_eq!(outside.calls(), ["sent"]);
}

#[test]
fn a_secret_is_made_up_and_guarded_like_a_real_one() {
    let project = Project::new(
        "jobs:
  look: { run: '[ \"$TOKEN\" = real-token ] && echo real || echo other', secrets: [TOKEN] }
  leak: { run: echo $TOKEN, secrets: [TOKEN], on_refusal: continue }",
    );
    let project = project.env("TOKEN", "real-token");

    let expect = "jobs.look.result == 'other' && jobs.leak.refusal.code == 'secret_leaked'";
    project.test(&format!("cases: [{{ name: a, expect: {expect} }}]")).exits(0);

    assert_eq!(project.run(&[]).exits(0).json()["jobs"]["look"]["result"], "real");
}

#[test]
fn files_state_and_notifications_are_left_alone() {
    let project = Project::new(
        "name: keeper
state: { runs: { default: 0 } }
notify: touch ../notified
jobs:
  edit:
    run: echo new >> list.txt; rm old.txt
    workdir: data
    workspace: write
    once: \"'ever'\"
    remember: { runs: state.runs + 1 }
  sure: { ask: 'Sure?', needs: [edit] }
  read: { run: cat data/*.txt; cat .env 2>/dev/null || true, needs: [sure] }",
    );
    let project = project.file("flow/data/list.txt", "first\n").file("flow/data/old.txt", "old\n");
    let project = project.file("flow/.env", "KEY=1");
    let case = r#"expect: ["jobs.read.result == 'first\\nnew'", "state.runs == 1"]"#;

    let cases = format!(
        "answers: {{ sure: approve }}\ncases: [{{ name: a, {case} }}, {{ name: b, {case} }}]"
    );
    project.test(&cases).exits(0);

    assert_eq!(
        project.read("flow/data/list.txt") + &project.read("flow/data/old.txt"),
        "first\nold\n"
    );
    let left = ["state", "out", "notified"].map(|name| project.path(name).exists());
    assert_eq!(left, [false; 3]);
    project.run(&[]).exits(4);
    assert_eq!(project.read("flow/data/list.txt"), "first\nnew\n");
    assert!(project.path("notified").exists());
}

#[test]
fn a_case_leaves_its_folder_behind_only_when_asked() {
    let project = Project::new("jobs: { a: { run: echo hello } }").file("tmp/.keep", "");
    let temp = project.path("tmp");
    let project = project.env("TMPDIR", &temp);

    project.test(ONE_CASE).exits(0);
    assert_eq!(temp.read_dir().unwrap().count(), 1);

    let report = project.sekisho(&["test", "flow", "--keep", "--json"]).exits(0).json();
    let project = project.env("SEKISHO_STATE", report["cases"][0]["kept"].as_str().unwrap());
    assert_eq!(project.show()["jobs"]["a"]["result"], "hello");
}
