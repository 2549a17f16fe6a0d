//! What the report owns up to.

use serde_json::json;

use super::hows;
use crate::support::Project;

#[test]
fn a_failure_that_the_run_got_over_is_marked() {
    let project = Project::new(
        "jobs:
  b: { each: '[1, 2]', min_success: 1, run: 'test $INPUT_N = 1', with: { n: item } }
  c: { run: exit 1, on_refusal: continue }
  lead: { run: sekisho call helper 1 || true, delegates: { helper: {} } }
  helper: { on_demand: true, run: exit 1 }",
    );

    let run = project.sekisho(&["test", "flow", "--dry-run", "--json"]).exits(0);

    let report = run.says("b (1 of 2 failed), c (failed), lead, helper (failed)").json();
    assert_eq!(report["cases"][0]["jobs"]["b"]["failed"], 1);
}

#[test]
fn a_question_without_an_answer_is_not_called_real() {
    let project = Project::new("jobs: { sure: { ask: 'Sure?' } }");

    let run = project.test("cases: [{ name: a, expect: run.status == 'waiting' }]");

    assert_eq!(hows(&run.exits(0).json()["cases"][0]), json!({ "sure": "unanswered" }));
}

#[test]
fn what_a_case_gave_in_vain_is_listed() {
    let project = Project::new(
        "jobs:
  a: { run: exit 1, retries: 1 }
  sure: { ask: 'Sure?', if: \"jobs.a.result == 'odd'\" }",
    );
    let cases = "answers: { sure: approve }
cases:
- { name: in vain, mock: { a: [{ result: even }, { exit: 1 }] }, answers: { sure: reject } }
- { name: all used, mock: { a: [{ exit: 1 }, { result: even }] } }";

    let run = project.test(cases).exits(0);

    let report = run.says("unused:      mock.a (the last 1 of 2), answers.sure").json();
    assert_eq!(report["cases"][1]["unused"], json!([]));
}

#[test]
fn an_earlier_junit_report_does_not_outlast_an_invalid_file() {
    let project = Project::new("jobs: { a: { run: 'true' } }");
    project.write(super::CASES, "cases: [{ name: a }]");
    project.sekisho(&["test", "flow", "--junit", "a.xml"]).exits(0);
    project.write(super::CASES, "cases: [");

    project.sekisho(&["test", "flow", "--junit", "a.xml"]).exits(2);
    project.sekisho(&["test", "flow", "--junit", super::CASES]).exits(2);

    assert_eq!(["a.xml", super::CASES].map(|name| project.path(name).exists()), [false, true]);
}
