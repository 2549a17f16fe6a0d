//! Every way of not delivering ends in a refusal that names its layer, and publishes nothing.

use serde_json::{Value, json};

use crate::support::Project;

const REFUSE: &str =
    r#"echo '{"code": "empty", "reason": "there is no text"}' > "$SEKISHO_STAGING/refusal.json""#;

fn report(entries: Value) -> String {
    format!(r#"echo '{}' > "$SEKISHO_STAGING/report.json""#, json!({ "inputs": entries }))
}

/// Beside a job that succeeds with a file, which would be published if anything were.
fn project(job: &Value) -> Project {
    let fine = json!({ "run": r#"touch "$SEKISHO_STAGING/f""#, "files": ["f"] });
    let inputs = json!({ "doc": { "type": "file", "default": "doc.md" } });
    let workflow = json!({ "inputs": inputs, "jobs": { "fine": fine, "job": job, "later": { "run": "true", "needs": ["job"] } } });
    Project::new(&workflow.to_string()).file("flow/doc.md", "The tide turned at noon.\n")
}

#[track_caller]
fn is_refused(job: Value, code: &str, origin: &str, exit: i32) {
    let project = project(&job);
    let run = project.run(&[]).exits(exit).says("next: sekisho ").json();
    let refusal = &run["jobs"]["job"]["refusal"];
    assert_eq!(
        (&refusal["code"], &refusal["origin"]),
        (&json!(code), &json!(origin)),
        "{job}\n{refusal}"
    );
    assert_eq!(run["jobs"]["job"]["status"], if exit == 3 { "refused" } else { "failed" });
    assert_eq!(run["jobs"]["later"]["status"], "pending");
    assert_eq!((project.published(), &run["out"]), (vec![], &Value::Null));
}

#[test]
fn a_jobs_own_refusal_wins_over_its_result_and_its_exit_code() {
    is_refused(json!({ "run": format!("{REFUSE}; echo fine") }), "empty", "agent", 3);
    is_refused(json!({ "run": format!("{REFUSE}; exit 7"), "retries": 2 }), "empty", "agent", 3);
    is_refused(
        json!({ "run": r#"echo no > "$SEKISHO_STAGING/refusal.json""# }),
        "refusal_malformed",
        "contract",
        1,
    );
}

#[test]
fn a_command_that_fails_hangs_or_is_missing() {
    is_refused(json!({ "run": "echo fine; exit 7" }), "command_failed", "command", 1);
    is_refused(json!({ "run": "false\necho fine" }), "command_failed", "command", 1);
    is_refused(json!({ "run": ["no-such-program"] }), "command_not_found", "command", 1);
    is_refused(json!({ "run": "sleep 600", "timeout": "300ms" }), "timeout", "deadline", 1);
    is_refused(
        json!({ "run": "sleep 600", "idle_timeout": "300ms" }),
        "idle_timeout",
        "deadline",
        1,
    );
}

#[test]
fn a_result_that_breaks_its_contract() {
    let typed = |run: &str| json!({ "run": run, "result": { "fields": { "n": "integer" } }, "checks": ["result.n > 0"] });
    is_refused(typed("echo one"), "result_not_json", "contract", 1);
    is_refused(typed("true"), "result_not_json", "contract", 1);
    is_refused(typed(r#"echo '{"n": "1"}'"#), "schema_violation", "contract", 1);
    is_refused(typed(r#"echo '{"n": 0}'"#), "check_failed", "contract", 1);
    is_refused(json!({ "run": r"printf '\377'" }), "result_not_text", "contract", 1);
    is_refused(json!({ "run": "head -c 70000000 /dev/zero" }), "result_too_large", "contract", 1);

    let as_windows_writes_it =
        r#"echo noise; printf '\357\273\277{"n": 1}\r\n' > "$SEKISHO_STAGING/result.json""#;
    assert_eq!(
        project(&typed(as_windows_writes_it)).run(&[]).exits(0).json()["jobs"]["job"]["result"],
        json!({ "n": 1 })
    );
}

#[test]
fn a_file_that_is_missing_or_is_no_regular_file() {
    let leaving = |script: &str, file: &str| json!({ "run": format!(r#"cd "$SEKISHO_STAGING"; {script}"#), "files": [file] });
    is_refused(leaving("true", "a.md"), "file_missing", "contract", 1);
    is_refused(leaving("touch a.txt", "*.md"), "file_missing", "contract", 1);
    is_refused(leaving("ln -s /etc/passwd a.md", "a.md"), "file_not_regular", "contract", 1);
    is_refused(leaving("ln -s /etc/passwd a.md", "*.md"), "file_not_regular", "contract", 1);
    is_refused(leaving("ln -s /etc etc", "etc/passwd"), "file_not_regular", "contract", 1);
    is_refused(leaving("mkfifo a.md", "a.md"), "file_not_regular", "contract", 1);
    is_refused(
        leaving("touch a.md; ln -s /etc/passwd result.json", "a.md"),
        "file_not_regular",
        "contract",
        1,
    );
}

#[test]
fn a_usage_report_that_is_missing_incomplete_or_untrue() {
    let reporting =
        |run: String| json!({ "run": run, "report": true, "with": { "doc": "inputs.doc" } });
    let claiming = |status: &str, note: &str| {
        report(json!([{ "name": "doc", "status": status, "note": note }]))
    };
    is_refused(reporting("true".into()), "report_missing", "contract", 1);
    is_refused(reporting(report(json!([]))), "report_incomplete", "contract", 1);
    is_refused(reporting(claiming("partly_used", "")), "report_incomplete", "contract", 1);
    is_refused(reporting(claiming("skimmed", "quickly")), "report_incomplete", "contract", 1);
    is_refused(reporting(claiming("not_used", "too long")), "input_unused", "contract", 1);
    is_refused(
        reporting(format!(r#"ls -l "$INPUT_DOC"; {}"#, claiming("used", ""))),
        "report_untrue",
        "contract",
        1,
    );

    let only_its_report =
        project(&reporting(format!(r#"cat "$INPUT_DOC" > /dev/null; {}"#, claiming("used", ""))));
    only_its_report.run(&[]).exits(0);
    assert!(
        only_its_report
            .sekisho(&["show", "last"])
            .stdout
            .contains("job doc   used  opened, 0% reached a model")
    );
    let mut excused = reporting(claiming("not_used", "too long"));
    excused["with"]["doc"] = json!({ "from": "inputs.doc", "allow_unused": true });
    project(&excused).run(&[]).exits(0);
}

#[test]
fn a_list_that_cannot_be_fanned_out() {
    is_refused(
        json!({ "run": "true", "each": "[1, 2, 3]", "max_items": 2 }),
        "too_many_items",
        "runner",
        1,
    );
    is_refused(
        json!({ "run": "true", "each": "['a', 'a']", "item_key": "item" }),
        "bad_item_key",
        "runner",
        1,
    );
    is_refused(
        json!({ "run": "true", "each": "['../up']", "item_key": "item" }),
        "bad_item_key",
        "runner",
        1,
    );
    is_refused(json!({ "run": "true", "each": "[[1][5]]" }), "expression_failed", "runner", 1);
}

#[test]
fn on_refusal_routes_by_code() {
    let routed = |first: &str| {
        let routes = json!({ "empty": "continue", "command_failed": { "fallback": "spare" } });
        let jobs = json!({
            "first": { "run": first, "on_refusal": routes },
            "spare": { "run": r#"echo "after $INPUT_WHY""#, "with": { "why": "jobs.first.refusal.code" } },
            "next": { "run": r#"echo "$INPUT_X""#, "with": { "x": "jobs.first.result" } },
        });
        Project::new(&json!({ "jobs": jobs }).to_string()).run(&[])
    };

    assert_eq!(routed("exit 1").exits(0).json()["jobs"]["next"]["result"], "after command_failed");
    assert_eq!(
        routed(REFUSE).exits(0).says("without first").json()["jobs"]["next"]["status"],
        "skipped"
    );
    assert_eq!(routed("echo fine").exits(0).json()["jobs"]["spare"]["status"], "skipped");
    routed(r"printf '\377'").exits(1);
}

#[test]
fn only_passing_faults_are_retried() {
    let attempts = |run: &str| {
        let project = project(&json!({ "run": run, "retries": 2 }));
        project.run(&[]);
        project
            .list("messages")
            .iter()
            .filter(|it| it["message_type"] == "task" && it["recipient"] == "job")
            .count()
    };

    assert_eq!(attempts("exit 1"), 3);
    assert_eq!(attempts(r#"grep -q '"attempt":2' "$SEKISHO_TASK""#), 2);
    assert_eq!(attempts(REFUSE), 1);
}

#[test]
fn every_code_is_documented() {
    let manual =
        std::fs::read_to_string(crate::support::repository().join("docs/messages.md")).unwrap();
    for code in sekisho_protocol::code::ALL {
        assert!(
            manual.contains(&format!("| `{}` | `{}` |", code.name, code.origin)),
            "{}",
            code.name
        );
    }
}

#[test]
fn a_fallback_is_held_to_the_checks_of_the_job_that_it_stands_in_for() {
    let standing_in = |n: i32| {
        let result = json!({ "fields": { "n": "integer" } });
        let jobs = json!({
            "first": { "run": "false", "with": { "least": "1" }, "result": result, "checks": ["result.n >= with.least"], "on_refusal": { "fallback": "spare" } },
            "spare": { "run": ["echo", json!({ "n": n }).to_string()], "result": result },
        });
        Project::new(&json!({ "jobs": jobs }).to_string()).run(&[])
    };

    standing_in(1).exits(0);
    assert_eq!(standing_in(-5).exits(1).json()["jobs"]["first"]["refusal"]["code"], "check_failed");
}

#[test]
fn an_agent_that_leaves_nothing_has_not_succeeded() {
    let saying = |words: &str| {
        let agents = json!({ "mine": { "command": ["echo", words] } });
        let jobs = json!({ "a": { "agent": "mine", "model": "ollama/any", "prompt": "Hello" } });
        Project::new(&json!({ "agents": agents, "jobs": jobs }).to_string()).run(&[])
    };

    saying("Hello").exits(0);
    saying("").exits(1).says("no_answer");
}
