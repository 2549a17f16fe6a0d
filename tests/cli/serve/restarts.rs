//! Runs in flight when the server stops.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use super::{HELD, serving};
use crate::support::{Project, Server, wait_until};

const SEND: &str = r#"
name: held
jobs:
  send: { run: "until [ -e go ]; do sleep 0.02; done", irreversible: true }
  then: { run: "until [ -e go-on ]; do sleep 0.02; done", needs: [send] }
"#;

fn start_until(server: &Server, schema: &str, job: &str) -> String {
    let run = server.start("held", json!({}));
    server.await_message(&run, schema, job);
    run
}

#[test]
fn a_run_goes_on_when_the_server_starts_again() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (project, mut server) = serving(HELD);
        let run = start_until(&server, "sekisho.task", "wait");

        server.process.signal(signal);
        assert_eq!(server.process.finish().code, (signal == Signal::TERM).then_some(0));
        wait_until("it is interrupted", || project.show()["status"] == "interrupted");
        project.write("flow/go", "");
        let server = project.serve(&[]);

        server.wait_for(&run, "succeeded");
        let attempts = ["first", "wait"].map(|job| server.count(&run, "sekisho.task", job));
        assert_eq!(attempts, [1, 2]);
    }
}

#[test]
fn a_stop_waits_for_an_irreversible_job_and_for_no_other() {
    let (project, mut server) = serving(SEND);
    let run = start_until(&server, "sekisho.launched", "send");

    server.process.signal(Signal::TERM);
    wait_until("it is stopping", || server.log().contains("stopping"));
    assert_eq!(project.show()["jobs"]["send"]["status"], "running");
    project.write("flow/go", "");
    server.process.finish().exits(0);

    assert_eq!(project.show()["jobs"]["send"]["status"], "succeeded");
    project.write("flow/go-on", "");
    project.serve(&[]).wait_for(&run, "succeeded");
}

#[test]
fn an_irreversible_job_that_was_cut_off_is_not_repeated() {
    let (project, mut server) = serving(SEND);
    let run = start_until(&server, "sekisho.launched", "send");

    server.process.signal(Signal::INT);
    wait_until("it is stopping", || server.log().contains("stopping"));
    server.process.signal(Signal::INT);
    server.process.finish();
    let server = project.serve(&[]);

    assert_eq!(server.question(&run)["kind"], "unknown");
    assert_eq!(server.count(&run, "sekisho.task", "send"), 1);
}

#[test]
fn a_decision_that_waits_for_its_turn_outlasts_a_stop() {
    let (project, mut server) = serving(
        r#"
name: held
inputs: { asks: boolean }
state: { seen: { default: "" } }
jobs:
  approve: { ask: Go on?, if: inputs.asks }
  wait: { run: "until [ -e go ]; do sleep 0.02; done", after: [approve], remember: { seen: result } }
"#,
    );
    let asking = server.start("held", json!({ "asks": true }));
    let question = server.question(&asking);
    let other = json!({ "workflow": "held", "inputs": { "asks": false } });
    wait_until("another run has the state", || {
        server.post("/api/runs", other.clone()).status == 201
    });

    server.decide("approve", &question, json!({})).is(200);
    server.process.signal(Signal::TERM);
    server.process.finish().exits(0);
    project.write("flow/go", "");

    project.serve(&[]).wait_for(&asking, "succeeded");
}

#[test]
fn a_run_that_no_server_has_worked_on_is_left_to_its_user() {
    let project = Project::new(HELD);
    let own = project.spawn(&["run", "flow"]);
    wait_until("it runs", || project.show()["jobs"]["wait"]["status"] == "running");
    drop(own);
    let served = start_until(&project.serve(&["flow"]), "sekisho.task", "wait");
    project.write("flow/go", "");

    let server = project.serve(&["flow"]);

    // The older would have been taken up first.
    server.wait_for(&served, "succeeded");
    assert_eq!(server.runs()[0]["status"], "interrupted");
}

#[test]
fn a_run_that_waits_for_a_quota_goes_on_when_that_is_back() {
    static IS_EXHAUSTED: AtomicBool = AtomicBool::new(true);
    let mock = MockProvider::start(|_| match IS_EXHAUSTED.load(Ordering::Relaxed) {
        true => Reply::json(429, &json!({ "error": { "code": "insufficient_quota" } }))
            .header("retry-after", "1"),
        false => Reply::text("done"),
    });
    let project = Project::new("name: w\njobs: { a: { prompt: Hi., model: openai/gpt-5-mini } }");
    let project = project.provider(&mock);
    let server = project.serve(&["flow"]);
    let run = server.start("w", json!({}));
    server.wait_for(&run, "waiting");

    IS_EXHAUSTED.store(false, Ordering::Relaxed);

    server.wait_for(&run, "succeeded");
}
