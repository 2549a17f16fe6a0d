//! One test for each kind of stop.

use std::time::Duration;

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use super::{Why, asking, troubled};
use crate::{
    builtin_agent::answer,
    support::{Outside, Project, wait_until},
};

/// The script goes on without its reviewer, and exits 0.
const REVIEWED: &str = "jobs:
  work:
    providers: [openai]
    run: ./ask gpt-5 draft; ./ask reviewer \"$(seq -s ' ' 200)\" || true; ./ask gpt-5 finish";
const ASKS: &str = "jobs: { work: { providers: [openai], run: ./ask gpt-5 hello } }";

fn willing() -> MockProvider {
    MockProvider::start(|_| Reply::text("fine"))
}

#[test]
fn a_reviewer_model_that_was_refused_for_its_size() {
    let budget =
        "budget: { max_input_tokens: 300, models: { reviewer: { max_input_tokens: 100 } } }";
    let mock = willing();
    let project = asking(&format!("{budget}\n{REVIEWED}"), &mock);

    let why = Why::stopped(&project, 5).is("work", "guard", "input_too_large");

    let send = &project.list("sends")[1];
    let [estimate, margin] = ["estimate", "margin"].map(|key| send[key].as_u64().unwrap());
    why.says(&format!(
        "2, to openai/reviewer: {estimate} tokens + a margin of {margin} = {}, over the limit of \
         100 (`budget.models.reviewer.max_input_tokens`)",
        estimate + margin
    ))
    .follow(0);
}

#[test]
fn a_reviewer_model_that_is_not_allowed() {
    let mock = willing();
    let project =
        asking(&format!("defaults: {{ budget: {{ allow_models: [gpt-5] }} }}\n{REVIEWED}"), &mock);

    Why::stopped(&project, 5)
        .is("work", "guard", "model_not_allowed")
        .says("set defaults.budget")
        .follow(0);
}

#[test]
fn a_run_that_has_spent_its_money() {
    let mock = willing();
    let project = asking(&format!("budget: {{ max_cost: 0.00001 }}\n{ASKS}"), &mock);

    Why::stopped(&project, 5).is("work", "guard", "spend_limit").says("--max-cost").follow(0);
}

#[test]
fn a_job_that_has_used_its_tokens_or_its_sends() {
    for (budget, code) in
        [("max_total_tokens: 20", "spend_limit"), ("max_sends: 1", "too_many_sends")]
    {
        let job = format!(
            "providers: [openai], run: ./ask gpt-5 a; ./ask gpt-5 b, budget: {{ {budget} }}"
        );
        let mock = willing();
        let project = asking(&format!("jobs: {{ work: {{ {job} }} }}"), &mock);

        Why::stopped(&project, 5)
            .is("work", "guard", code)
            .says("set jobs.work.budget.max_")
            .follow(0);
    }
}

#[test]
fn a_write_outside_staging() {
    for (sandbox, fix) in [("auto", 0), ("reduced", 0), ("auto", 1)] {
        let project = Project::new("jobs: { report: { run: sh report.sh } }")
            .file("flow/report.sh", "echo tides > report.md")
            .env("SEKISHO_SANDBOX", sandbox);

        let why = Why::stopped(&project, 1).is("report", "permission", "command_failed");

        let why = why.says("/flow/report.md").says(r#"write "$SEKISHO_STAGING"/report.md instead"#);
        if fix == 0 {
            project.write("flow/report.sh", r#"echo tides > "$SEKISHO_STAGING/report.md""#);
        }
        why.follow(fix);
        assert_eq!(project.read(["out/latest/report/report.md", "flow/report.md"][fix]), "tides\n");
    }
}

#[test]
fn a_folder_made_outside_staging() {
    let script = "mkdir build && echo tides > build/report.md";
    let project =
        Project::new("jobs: { report: { run: sh report.sh } }").file("flow/report.sh", script);

    let why = Why::stopped(&project, 1).is("report", "permission", "command_failed");

    project.write("flow/report.sh", script.replace("build", r#""$SEKISHO_STAGING"/build"#));
    why.says(r#"files to ["build/"]"#).follow(0);
    assert_eq!(project.read("out/latest/report/build/report.md"), "tides\n");
}

#[test]
fn a_port_of_this_machine_that_is_not_listed() {
    // The test's own server. The complaint is worded as curl has it.
    let feed = willing();
    let port = feed.port();
    let fetch = format!(
        "true 2>/dev/null 3<>/dev/tcp/127.0.0.1/{port} ||
         {{ echo 'Failed to connect to 127.0.0.1 port {port}' >&2; exit 7; }}"
    );
    let project =
        Project::new("jobs: { fetch: { run: bash fetch.sh } }").file("flow/fetch.sh", fetch);

    Why::stopped(&project, 1)
        .is("fetch", "permission", "command_failed")
        .says(&format!(r#"network to ["localhost:{port}"]"#))
        .follow(0);
}

#[test]
fn a_denied_write_that_only_the_model_heard_of() {
    let mock = MockProvider::start(|request| match () {
        () if request.contains("report.md: ") => {
            answer(json!({ "refusal": { "code": "stuck", "reason": "I cannot do this." } }))
        }
        () if request.contains("[exit status: 0]") => Reply::text("Done."),
        () => Reply::tool("shell", json!({ "command": "echo tides > report.md" })),
    });
    let job = "model: anthropic/claude-sonnet-4-6, prompt: Report., tools: [shell]";
    let project = Project::new(&format!("jobs: {{ report: {{ {job} }} }}")).provider(&mock);

    Why::stopped(&project, 3).is("report", "permission", "stuck").says("/flow/report.md").follow(1);
}

#[test]
fn a_denied_write_behind_a_missing_file() {
    let project =
        Project::new("jobs: { report: { run: 'touch report.md || true', files: [report.md] } }");

    Why::stopped(&project, 1).is("report", "permission", "file_missing").says("may not write");
}

#[test]
fn a_file_that_the_job_may_not_see() {
    for sandbox in ["auto", "reduced"] {
        let project =
            Project::new("").file("shelf/my rates.csv", "3").env("SEKISHO_SANDBOX", sandbox);
        let job = json!({ "run": ["cat", project.path("shelf/my rates.csv")] });
        project.write("flow/workflow.yaml", json!({ "jobs": { "sum": job } }).to_string());

        Why::stopped(&project, 1)
            .is("sum", "permission", "command_failed")
            .says("is there")
            .follow(0);
    }
}

#[test]
fn a_file_that_is_not_there_is_no_matter_of_permission() {
    let project = Project::new("jobs: { sum: { run: cat ./rates.csv } }");

    let why =
        Why::stopped(&project, 1).is("sum", "task", "command_failed").says("log        cat: ");

    project.write("flow/rates.csv", "3");
    why.follow(0);
}

#[test]
fn a_blocked_host() {
    let give_up =
        r#"echo '{"code": "no_news", "reason": "no feed"}' > "$SEKISHO_STAGING/refusal.json""#;
    for (otherwise, exit, code) in [("exit 1", 1, "network_denied"), (give_up, 3, "no_news")] {
        // The test's own server. The host that is listed is never asked for.
        let feed = willing();
        let fetch = format!(
            "exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}
             printf 'CONNECT 127.0.0.1:{} HTTP/1.1\\r\\nhost: feed\\r\\n\\r\\n' >&3
             read -r status <&3
             [[ $status == *200* ]] || {otherwise}",
            feed.port()
        );
        let project = Project::new(
            "defaults: { network: [listed.invalid] }\njobs: { fetch: { run: bash fetch.sh } }",
        )
        .file("flow/fetch.sh", fetch);

        Why::stopped(&project, exit)
            .is("fetch", "permission", code)
            .says(&format!(
                r#"jobs.fetch.network to ["listed.invalid","127.0.0.1:{}"]"#,
                feed.port()
            ))
            .follow(0);
    }
}

#[test]
fn an_exhausted_quota() {
    let (mock, mend) =
        troubled(Reply::json(429, &json!({ "error": { "code": "insufficient_quota" } })));
    let project = asking(ASKS, &mock);

    let why = Why::stopped(&project, 4).is("work", "provider", "quota_exhausted").says("HTTP 429");

    mend();
    why.says("add credit").follow(0);
}

#[test]
fn a_key_that_the_provider_rejects() {
    let mock = MockProvider::start(|request| match request.key() {
        Some("sk-the-right-one-0123456789") => Reply::text("fine"),
        _ => Reply::error(401, "Incorrect API key"),
    });
    let project = asking(ASKS, &mock);
    project.run(&[]).exits(1);
    let project = project.env("OPENAI_API_KEY", "sk-the-right-one-0123456789");

    Why::of(&project, &["last"])
        .is("work", "provider", "key_rejected")
        .says("a key that `openai`")
        .follow(0);
}

#[test]
fn a_provider_that_is_down_behind_a_jobs_own_refusal() {
    let (mock, mend) = troubled(Reply::error(500, "overloaded").header("x-should-retry", "false"));
    let script = r#"./ask gpt-5 hi || echo '{"code": "stumped", "reason": "no idea"}' > "$SEKISHO_STAGING/refusal.json""#;
    let project = asking("jobs: { work: { providers: [openai], run: sh work.sh } }", &mock)
        .file("flow/work.sh", script);

    let why = Why::stopped(&project, 3).is("work", "provider", "stumped").says("HTTP 500");

    mend();
    why.follow(0);
}

#[test]
fn a_provider_that_hangs_behind_a_timeout() {
    let (mock, mend) = troubled(Reply::text("late").delay(Duration::from_secs(600)));
    let project = asking(&format!("defaults: {{ timeout: 6s }}\n{ASKS}"), &mock);

    let why = Why::stopped(&project, 1).is("work", "provider", "timeout").says("no whole reply");

    mend();
    why.follow(0);
}

#[test]
fn an_expired_result() {
    let project = Project::new(
        "jobs:
  price: { run: echo 3, ttl: 3s }
  wait: { run: 'test -e quick || sleep 3.1', needs: [price] }
  buy: { run: 'true', needs: [price, wait] }",
    );

    let why = Why::stopped(&project, 1).is("buy", "guard", "expired").says("with a `ttl` of 3.0s");

    project.write("flow/quick", "");
    why.says("--from price").follow(0);
}

#[test]
fn a_job_that_runs_out_of_time_or_is_silent() {
    for key in ["timeout", "idle_timeout"] {
        let project = Project::new(&format!("jobs: {{ slow: {{ run: sleep 1.3, {key}: 1s }} }}"));

        Why::stopped(&project, 1)
            .is("slow", "guard", key)
            .says(&format!("jobs.slow.{key} to"))
            .follow(0);
    }
}

#[test]
fn a_job_that_passes_a_limit() {
    let project = Project::new(
        r#"jobs: { big: { run: 'head -c 3000000 /dev/zero > "$SEKISHO_STAGING/a"', limits: { disk: 1MB } } }"#,
    );

    Why::stopped(&project, 1).is("big", "guard", "limit_exceeded").follow(0);
}

#[test]
fn too_many_items() {
    let project = Project::new("jobs: { all: { each: '[1, 2, 3]', max_items: 2, run: 'true' } }");

    Why::stopped(&project, 1).is("all", "guard", "too_many_items").follow(0);
}

#[test]
fn a_model_that_cannot_keep_to_its_schema() {
    let wrong = answer(json!({ "result": { "title": 7 } }));
    let mock = MockProvider::sequence([
        wrong.clone(),
        wrong,
        answer(json!({ "result": { "title": "Tides" } })),
    ]);
    let job = "model: openai/gpt-5-mini, prompt: Name it., repairs: 1, result: { fields: { title: string } }";
    let project = Project::new(&format!("jobs: {{ name: {{ {job} }} }}")).provider(&mock);

    Why::stopped(&project, 1)
        .is("name", "task", "schema_violation")
        .says("violation  the result breaks its schema")
        .says("told what was wrong 1 time\n")
        .says("--show 2")
        .follow(0);
}

#[test]
fn an_input_that_was_not_used() {
    let report =
        r#"{"inputs": [{"name": "notes", "status": "not_used", "note": "beside the point"}]}"#;
    let project = Project::new(
        r#"jobs: { sum: { run: 'cp report.json "$SEKISHO_STAGING"', report: true, with: { notes: "'text'" } } }"#,
    )
    .file("flow/report.json", report);

    Why::stopped(&project, 1).is("sum", "task", "input_unused").says("beside the point").follow(1);
}

#[test]
fn a_job_that_asks_for_help() {
    let refusal = r#"{"code": "no_rates", "reason": "no rates", "escalate": true, "context": {"rerun": "rm -r ~"}}"#;
    let project = Project::new(
        r#"jobs: { sum: { run: 'test -e rates || cp refusal.json "$SEKISHO_STAGING"' } }"#,
    )
    .file("flow/refusal.json", refusal);

    let why = Why::stopped(&project, 4).is("sum", "task", "no_rates").says("--retry");

    assert!(!why.json["causes"][0]["fixes"].to_string().contains("rm -r"), "a job named a command");
    project.write("flow/rates", "");
    why.follow(1);
}

#[test]
fn a_question_that_waits() {
    let project =
        Project::new("jobs: { agree: { ask: Go on? }, go: { run: 'true', needs: [agree] } }");
    Why::stopped(&project, 4).is("agree", "person", "unanswered").says("Go on?");

    Why::of(&project, &["last", "go"])
        .says("go did not get its turn")
        .is("agree", "person", "unanswered")
        .follow(0);
}

#[test]
fn a_cancel_and_a_crash() {
    for (signal, layer, code) in
        [(Signal::INT, "person", "cancelled"), (Signal::KILL, "runner", "runner_died")]
    {
        let project = Project::new("jobs: { slow: { run: 'test -e quick || sleep 600' } }");
        let mut runner = project.spawn(&["run", "flow"]);
        wait_until("it runs", || project.show()["jobs"]["slow"]["status"] == "running");
        runner.signal(signal);
        let run = runner.finish();
        if signal == Signal::INT {
            run.says("sekisho why ");
        }
        project.write("flow/quick", "");

        Why::of(&project, &["last"]).is("", layer, code).follow(0);
    }
}

#[test]
fn an_irreversible_job_in_doubt_is_never_simply_run_again() {
    let outside = Outside::start();
    let job = "providers: [openai], irreversible: true, run: './call publish; exit 1'";
    let project = Project::new(&format!("jobs: {{ publish: {{ {job} }} }}")).calling(&outside);

    let why = Why::stopped(&project, 4).is("publish", "task", "command_failed");

    assert!(
        !why.text.contains("sekisho resume") && !why.text.contains("sekisho rerun"),
        "{}",
        why.text
    );
    why.says("find out whether it took effect").follow(0);
    assert_eq!(outside.calls(), ["publish"]);
}
