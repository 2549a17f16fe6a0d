//! The first cause, and not the last symptom.

use serde_json::json;

use super::Why;
use crate::support::Project;

/// A command that lacks a permission, so that it cannot be taken for any of its symptoms.
const STRAYS: &str = "touch notes.md";

#[test]
fn through_dependents() {
    let project = Project::new(&format!(
        "jobs:
  fetch: {{ run: {STRAYS}, on_refusal: continue }}
  sum: {{ run: 'true', needs: [fetch] }}
  send: {{ run: 'true', needs: [sum] }}
  never: {{ run: 'true', if: 'false' }}"
    ));
    project.run(&[]).exits(0);

    let whole = Why::of(&project, &["last"]).says("succeeded").says("handled: fetch");
    assert_eq!(whole.json["causes"], json!([]));
    Why::of(&project, &["last", "never"]).says("its `if` is false");
    project.sekisho(&["why", "last", "nobody"]).exits(2).says("has no job `nobody`");
    Why::of(&project, &["last", "send"])
        .is("fetch", "permission", "command_failed")
        .says("send was skipped")
        .follow(1);
    assert_eq!(project.show()["jobs"]["send"]["status"], "succeeded");
}

#[test]
fn through_a_fan_out_whose_items_stop_in_two_ways() {
    let script = format!("case $INPUT_N in 0) ;; 4) exit 9 ;; *) {STRAYS} ;; esac");
    let project = Project::new("jobs: { all: { each: '[0, 1, 2, 3, 4]', parallel: 1, with: { n: item }, run: sh item.sh } }")
        .file("flow/item.sh", script);

    let why = Why::stopped(&project, 1)
        .is("all[1]", "permission", "command_failed")
        .says("likewise   all[2], all[3]")
        .says("then       all failed: too_few_succeeded")
        .says("also: all[4]");

    Why::of(&project, &["last", "all[4]"]).is("all[4]", "task", "command_failed");
    project.write("flow/item.sh", STRAYS);
    why.follow(1);
    assert!(project.show()["jobs"]["all"]["items"][0]["reused_from"].is_string());
}

#[test]
fn through_retries_and_a_fallback() {
    let script = format!(r#"grep -q '"attempt":1' "$SEKISHO_TASK" || exit 7; {STRAYS}"#);
    let project = Project::new(
        "jobs:
  main: { run: sh main.sh, retries: 1, on_refusal: { fallback: spare } }
  spare: { run: exit 8 }",
    )
    .file("flow/main.sh", script);

    let why = Why::stopped(&project, 1)
        .is("main", "permission", "command_failed")
        .says("attempt 2: command_failed: the command exited with status 7")
        .says("main fell back to `spare`, which failed");

    assert_eq!(why.json["causes"][1]["reason"], "the command exited with status 8");
    why.says("set jobs.main.workspace").follow(1);
}

#[test]
fn a_fallback_that_stood_in_is_told_as_handled() {
    let project = Project::new(
        "jobs: { main: { run: exit 7, on_refusal: { fallback: spare } }, spare: { run: 'true' } }",
    );
    project.run(&[]).exits(0);

    for subject in [&["last"][..], &["last", "main"], &["last", "spare"]] {
        Why::of(&project, subject)
            .says("handled: main")
            .says("`spare`, which succeeded")
            .says("--from main");
    }
}

#[test]
fn through_a_loop_whose_reviewer_is_never_content() {
    let project = Project::new(
        r#"jobs:
  draft: { run: 'echo "${INPUT_PREVIOUS}x"' }
  review:
    run: 'test "$INPUT_TEXT" = xxx || { echo "$INPUT_TEXT is too short"; exit 1; }'
    with: { text: jobs.draft.result }
    send_back: { to: draft, max: 2 }"#,
    );

    Why::stopped(&project, 1)
        .is("review", "task", "rounds_exhausted")
        .says("feedback   round 1: ")
        .says("xx is too short")
        .follow(0);
}

#[test]
fn through_a_loop_whose_reviewer_never_had_a_chance() {
    let project = Project::new(&format!(
        "jobs:
  draft: {{ run: 'true' }}
  review: {{ run: {STRAYS}, needs: [draft], send_back: {{ to: draft, max: 2 }} }}"
    ));

    Why::stopped(&project, 1)
        .is("review", "permission", "command_failed")
        .says("failed: rounds_exhausted")
        .follow(1);
}

#[test]
fn through_sub_workflows_to_the_file_that_needs_the_edit() {
    let project = Project::new("jobs: { outer: { each: '[1]', workflow: parts } }")
        .file("flow/parts/workflow.yaml", "jobs: { middle: { workflow: ../leaf.yaml } }")
        .file("flow/leaf.yaml", format!("jobs: {{ leaf: {{ run: {STRAYS} }} }}"));

    Why::stopped(&project, 1)
        .is("outer[0]/middle/leaf", "permission", "command_failed")
        .says("then       outer[0]/middle failed")
        .says("then       outer failed: too_few_succeeded")
        .says("flow/leaf.yaml: set jobs.leaf.workspace")
        .follow(1);
}

#[test]
fn through_a_call() {
    let project = Project::new(
        "jobs:
  lead: { run: sekisho call helper 1, delegates: [helper] }
  helper: { on_demand: true, run: sleep 1.3, timeout: 1s }",
    );

    let why = Why::stopped(&project, 1);

    let callee = why.json["causes"][0]["task"].as_str().unwrap().to_owned();
    assert!(callee.starts_with("helper["), "{}", why.text);
    why.is(&callee, "guard", "timeout").says("then       lead failed").follow(0);
}

#[test]
fn through_a_call_that_was_turned_down() {
    let helpers = "helper: { on_demand: true, run: 'true' }, other: { on_demand: true, run: 'true' }, \
                   rival: { run: 'true', delegates: [other] }";
    for (second, layer, code) in
        [("helper", "guard", "too_many_calls"), ("other", "permission", "not_delegated")]
    {
        let lead = format!(
            "run: sekisho call helper 1; sekisho call {second} 2, delegates: {{ helper: {{ max_calls: 1 }} }}"
        );
        let project = Project::new(&format!("jobs: {{ lead: {{ {lead} }}, {helpers} }}"));

        Why::stopped(&project, 1).is("lead", layer, code).follow(0);
    }
}

#[test]
fn through_a_person_who_gave_up_on_an_escalation() {
    let project =
        Project::new(&format!("jobs: {{ sum: {{ run: {STRAYS}, on_refusal: escalate }} }}"));
    project.run(&[]).exits(4);
    project.sekisho(&["reject", "last", "sum"]).exits(3);

    Why::of(&project, &["last"])
        .is("sum", "permission", "command_failed")
        .says("refused: rejected")
        .follow(1);
}

#[test]
fn a_complaint_that_the_job_got_past_is_not_the_cause() {
    let project = Project::new(&format!(
        "jobs: {{ sum: {{ run: '{STRAYS} || true; seq 20 >&2; exit 4' }} }}"
    ));

    Why::stopped(&project, 1).is("sum", "task", "command_failed").says("may not write");
}
