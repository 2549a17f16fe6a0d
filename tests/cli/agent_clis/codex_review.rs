//! Codex with its own sandbox and reviewer, inside the job's sandbox.

use super::*;

const REVIEWER: &str = "codex-auto-review";

/// The work model asks to run `command` outside Codex's sandbox, and the reviewer allows it.
fn escalating(command: &str) -> MockProvider {
    let escalate = json!({
        "cmd": command,
        "sandbox_permissions": "require_escalated",
        "justification": "Write the script.",
    });
    MockProvider::start(move |request| match request.model.as_str() {
        REVIEWER => Reply::text(r#"{"outcome": "allow"}"#),
        _ if request.contains("function_call_output") => Reply::text("Done."),
        _ => Reply::tool("exec_command", escalate.clone()),
    })
}

fn project(job: &str, provider: &MockProvider) -> Project {
    // Codex then rejects any setting of ours that it does not know.
    let job = format!("{DRAFT}\n    auto_review: true\n    agent_args: [--strict-config]{job}");
    CODEX.project(&job).provider(provider)
}

#[test]
#[ignore = "needs the agent CLIs"]
fn work_then_review_then_work_are_three_measured_sends() {
    let _turn = one_at_a_time();
    let provider = escalating(&format!("touch escaped; {}", draft("1")));
    let project = project("", &provider);

    project.run(&[]).exits(0);

    assert_eq!(
        sends(&project),
        ["gpt-5.5 admitted", "codex-auto-review admitted", "gpt-5.5 admitted"]
    );
    assert!(project.list("sends").iter().all(|send| send["estimate"].as_u64() > Some(3000)));
    assert!(project.read("out/latest/manifest.json").contains("\"used\""));
    assert!(!project.path("flow/escaped").exists());
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_reviewer_over_its_budget_fails_the_job_although_codex_exits_0() {
    let _turn = one_at_a_time();
    let provider = escalating(&draft("1"));
    let budget =
        format!("\n    budget: {{ models: {{ {REVIEWER}: {{ max_input_tokens: 1000 }} }} }}");
    let project = project(&budget, &provider);

    let run = project.run(&[]).exits(5).says(REVIEWER).json();

    assert_eq!(run["jobs"]["work"]["refusal"]["origin"], "budget");
    assert!(provider.generations().iter().all(|request| request.model == "gpt-5.5"));
    let log = project.sekisho(&["logs", "last", "work"]).stdout;
    assert!(log.contains("declined: ") && log.lines().any(|line| line == "Done."), "{log}");
    assert!(project.published().is_empty());
}

#[test]
#[ignore = "needs the agent CLIs"]
fn its_own_sandbox_lets_it_write_staging_but_not_its_home() {
    let _turn = one_at_a_time();
    for (workspace, is_writable) in [("", false), ("\n    workspace: write", true)] {
        let command =
            format!("touch made; touch ~/made || echo confined$((1 + 1)); {}", draft("1"));
        let provider = MockProvider::sequence([CODEX.run(&command), Reply::text("Done.")]);
        let project = project(workspace, &provider);

        let run = project.run(&[]);

        let told =
            provider.generations()[1].json["input"].as_array().unwrap().last().unwrap().to_string();
        assert!(told.contains("confined2"), "{told}");
        run.exits(0);
        let left = std::fs::read_dir(project.path("flow")).unwrap().count();
        assert_eq!(project.path("flow/made").exists(), is_writable);
        assert_eq!(left, 2 + usize::from(is_writable), "its mount points were left behind");
        assert_eq!(sends(&project), ["gpt-5.5 admitted"; 2]);
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn it_is_refused_where_its_sandbox_could_run_no_command() {
    let provider = escalating("true");

    let run =
        project("", &provider).run(&["--sandbox", "reduced"]).exits(1).says("auto_review").json();

    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "sandbox_unavailable");
    assert!(provider.requests().is_empty());
}
