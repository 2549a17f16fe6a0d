//! Questions, escalations and loops.

use serde_json::json;

use crate::support::{Outside, Project, wait_until};

const PUBLISHING: &str = r#"
inputs: { text: { type: file, default: text.md } }
jobs:
  draft: { with: { text: inputs.text }, run: 'cp "$INPUT_TEXT" "$SEKISHO_STAGING/post.md"', files: [post.md] }
  approve: { ask: "Publish ${{ inputs.text.name }}?", with: { post: "jobs.draft.files['post.md']" } }
  publish:
    needs: [approve]
    with: { post: "jobs.draft.files['post.md']" }
    run: ./call "$(cat "$INPUT_POST")"
    providers: [openai]
    irreversible: true
"#;

fn waiting(workflow: &str) -> (Project, Outside) {
    let outside = Outside::start();
    let project = Project::new(workflow).calling(&outside).file("flow/text.md", "original");
    project.run(&[]).exits(4).says("sekisho approve");
    (project, outside)
}

#[test]
fn what_is_published_is_what_was_approved_whatever_was_edited_meanwhile() {
    let (project, outside) = waiting(PUBLISHING);
    let inbox = project.sekisho(&["inbox"]).exits(0).stdout;
    assert!(inbox.contains("Publish text.md?") && inbox.contains("|   original"), "{inbox}");
    let shown = project.sekisho(&["inbox", "--json"]).json()["shown"].as_str().unwrap().to_owned();
    project.write("flow/text.md", "edited");
    project.write("flow/workflow.yaml", "jobs: nonsense");

    project
        .sekisho(&["approve", "last", "approve", "--shown", "0000"])
        .exits(2)
        .says("shows something else");
    project.sekisho(&["approve", "last", "approve", "--shown", &shown]).exits(0);

    assert_eq!(outside.calls(), ["original"]);
    assert_eq!(project.read("out/latest/draft/post.md"), "original");
    assert_eq!(project.sekisho(&["inbox", "--json"]).stdout, "");
}

#[test]
fn a_copy_from_the_inbox_is_the_file_that_is_shown_or_an_error() {
    let (project, _outside) = waiting(PUBLISHING);
    let save = || project.sekisho(&["inbox", "--out", "copies"]);
    let said = save().exits(0).stderr;
    let copy = said.trim_end().strip_prefix("saved ").unwrap();
    assert_eq!(project.read(copy), "original");
    save().exits(0).says(copy);

    project.write(copy, "edited");

    save().exits(2).says("is not the file that is shown");
    assert_eq!(project.read(copy), "edited");
}

#[test]
fn no_line_of_a_question_passes_for_a_command_in_the_inbox() {
    let (project, _outside) = waiting(r#"jobs: { ok: { ask: "Fine?\n  sekisho gc" } }"#);

    let inbox = project.sekisho(&["inbox"]).exits(0).stdout;

    assert!(inbox.contains("Fine?\n  |   sekisho gc\n"), "{inbox}");
}

#[test]
fn approvals_and_resumes_at_the_same_moment_act_once() {
    let (project, outside) = waiting(PUBLISHING);

    let commands = [&["approve", "last", "approve"][..], &["resume", "last"]];
    let rivals: Vec<_> =
        commands.iter().cycle().take(8).map(|command| project.spawn(command)).collect();
    let codes: Vec<_> = rivals.into_iter().map(|rival| rival.finish().code).collect();

    assert_eq!(codes.iter().step_by(2).filter(|&&code| code == Some(0)).count(), 1, "{codes:?}");
    assert_eq!(project.show()["status"], "succeeded");
    assert_eq!(outside.calls().len(), 1);
    assert_eq!(
        project.list("messages").iter().filter(|it| it["schema"] == "sekisho.decided").count(),
        1
    );
}

#[test]
fn a_rejection_is_never_bypassed() {
    let with_continue =
        PUBLISHING.replace("approve: { ask", "approve: { on_refusal: continue, ask");
    let with_after = with_continue.replace("needs: [approve]", "after: [approve]");
    let with_fallback = format!(
        "{PUBLISHING}    on_refusal: {{ fallback: spare }}\n  spare: {{ run: ./call spare, providers: [openai] }}"
    );
    for (workflow, exit) in
        [(PUBLISHING, 3), (&with_continue, 0), (&with_after, 0), (&with_fallback, 3)]
    {
        let (project, outside) = waiting(workflow);

        let run = project.sekisho(&["reject", "last", "approve", "--json"]).exits(exit).json();
        project.sekisho(&["approve", "last", "approve"]).exits(2).says("not waiting");
        project.sekisho(&["resume", "last"]).exits(exit);

        assert_eq!(run["jobs"]["approve"]["refusal"]["origin"], "person");
        assert_eq!(outside.calls(), [""; 0], "{workflow}");
    }
    let standing_in = PUBLISHING
        .replace("approve: { ask", "approve: { on_refusal: { fallback: yes }, ask")
        + "  yes: { run: echo }";
    Project::new(&standing_in).sekisho(&["check", "flow"]).exits(2);
}

#[test]
fn an_answer_reaches_a_run_that_is_still_going() {
    let project = Project::new(
        r#"
jobs:
  pick: { ask: How many?, result: { fields: { n: integer } } }
  use: { with: { n: jobs.pick.result.n }, run: echo "$INPUT_N" }
  slow: { run: "until test -e go/now; do sleep 0.05; done" }
"#,
    )
    .file("flow/go/not-yet", "");
    let run = project.spawn(&["run", "flow", "--json"]);
    wait_until("it asks", || project.show()["jobs"]["pick"]["status"] == "waiting");

    project.sekisho(&["approve", "last", "pick"]).exits(2).says("needs `answer`");
    project.sekisho(&["answer", "last", "pick", r#"{"n": "3"}"#]).exits(2).says("does not fit");
    project.sekisho(&["answer", "last", "pick", r#"{"n": 3}"#]).exits(0);
    project.write("flow/go/now", "");

    assert_eq!(run.finish().exits(0).json()["jobs"]["use"]["result"], "3");
}

#[test]
fn an_escalated_refusal_is_retried_answered_or_upheld() {
    let workflow = r#"
jobs:
  read:
    run: |
      test -e mended || echo '{"code": "smudged", "reason": "cannot read it", "escalate": true}' > "$SEKISHO_STAGING/refusal.json"
      echo '{"total": 1}'
    result: { fields: { total: integer } }
"#;
    let decided = |command: &[&str], exit| {
        let project = Project::new(workflow);
        project.run(&[]).exits(4);
        assert_eq!(project.sekisho(&["inbox", "--json"]).json()["refusal"]["code"], "smudged");
        project.write("flow/mended", "");
        project.sekisho(&[command, &["--json"]].concat()).exits(exit).json()["jobs"]["read"]["result"].clone()
    };

    assert_eq!(decided(&["resolve", "last", "read", "--retry"], 0), json!({ "total": 1 }));
    assert_eq!(decided(&["answer", "last", "read", r#"{"total": 2}"#], 0), json!({ "total": 2 }));
    assert_eq!(decided(&["reject", "last", "read"], 3), json!(null));
}

#[test]
fn an_expired_result_is_not_approved_and_the_refusal_names_the_rerun() {
    let (project, outside) =
        waiting(&PUBLISHING.replace("draft: { with", "draft: { ttl: 2s, with"));
    let deadline: jiff::Timestamp =
        project.show()["jobs"]["draft"]["deadline"].as_str().unwrap().parse().unwrap();
    wait_until("it expires", || jiff::Timestamp::now() > deadline);

    let run = project.sekisho(&["approve", "last", "approve", "--json"]).exits(1).json();

    let refusal = &run["jobs"]["approve"]["refusal"];
    assert_eq!((&refusal["code"], &refusal["origin"]), (&json!("expired"), &json!("deadline")));
    assert_eq!(outside.calls().len(), 0);
    project.write("flow/workflow.yaml", PUBLISHING);
    let rerun: Vec<_> = refusal["context"]["rerun"].as_str().unwrap().split(' ').skip(1).collect();
    project.sekisho(&rerun).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(0);
    assert_eq!(outside.calls().len(), 1);
}

const REVIEWED: &str = r#"
inputs: { wanted: { type: string } }
jobs:
  draft:
    run: echo "$(cat "${INPUT_PREVIOUS_FILE:-/dev/null}")$(grep -os '[+]' "${INPUT_FEEDBACK:-}" || echo v)"
  review:
    with: { ok: jobs.draft.result == inputs.wanted }
    run: 'echo "{\"ok\": $INPUT_OK, \"feedback\": \"+\"}"'
    result: { fields: { ok: boolean, feedback: string } }
    send_back: { to: draft, if: "!result.ok", max: 3 }
  outside: { with: { draft: jobs.draft.result }, run: echo "$INPUT_DRAFT" }
"#;

#[test]
fn a_loop_hands_back_feedback_and_the_outside_sees_only_its_last_round() {
    let project = Project::new(REVIEWED);

    let run = project.run(&["-i", "wanted=v++"]).exits(0).json();

    assert_eq!(
        (&run["jobs"]["outside"]["result"], &run["jobs"]["draft"]["round"]),
        (&json!("v++"), &json!(3))
    );
    assert_eq!(
        project.list("messages").iter().filter(|it| it["recipient"] == "outside").count(),
        1
    );
}

#[test]
fn a_reviewer_that_is_never_satisfied_exhausts_the_rounds() {
    for (workflow, exit) in [
        (REVIEWED.to_owned(), 1),
        (REVIEWED.replace("    send_back", "    on_refusal: continue\n    send_back"), 0),
    ] {
        let project = Project::new(&workflow);

        let run = project.run(&["-i", "wanted=v+++"]).exits(exit).json();

        assert_eq!(run["jobs"]["review"]["refusal"]["code"], "rounds_exhausted");
        assert!(
            !project
                .list("messages")
                .iter()
                .any(|it| it["recipient"] == "outside" && it["message_type"] == "task")
        );
        assert!(
            project.published().is_empty()
                || !project.read("out/latest/manifest.json").contains("v+")
        );
    }
}

#[test]
fn a_failed_test_or_a_rejection_sends_back_and_a_new_round_asks_again() {
    let project = Project::new(
        r#"
jobs:
  fix: { run: 'echo "after: ${INPUT_FEEDBACK:-nothing}" | tail -n 2' }
  test:
    with: { fix: jobs.fix.result }
    run: 'case "$INPUT_FIX" in *nothing) echo "assertion 7 failed"; exit 1;; esac'
    send_back: { to: fix }
  approve: { ask: Merge?, needs: [test], with: { fix: jobs.fix.result }, send_back: { to: fix } }
"#,
    );
    let shown =
        || project.sekisho(&["inbox", "--json"]).json()["with"]["fix"].as_str().unwrap().to_owned();

    project.run(&[]).exits(4);
    assert!(shown().contains("assertion 7 failed"));
    project.sekisho(&["reject", "last", "approve", "--feedback", "shorter"]).exits(4);
    assert_eq!(shown(), "after: shorter");
    project.sekisho(&["approve", "last", "approve"]).exits(0);
}

#[test]
fn notify_hears_when_a_run_waits_and_when_it_ends() {
    let notify = r#"notify: 'echo "$SEKISHO_STATUS $(grep -c "$SEKISHO_RUN")" >> ../notified'"#;
    let (project, _outside) = waiting(&format!("{notify}{PUBLISHING}"));

    project.sekisho(&["approve", "last", "approve"]).exits(0);

    assert_eq!(project.read("notified"), "waiting 1\nsucceeded 1\n");
}
