//! What valid workflows come to.

use std::{collections::BTreeMap, time::Duration};

use sekisho_workflow::{Agent, Command, InputKind, Kind, Network, Options, Plan, Route, Workspace};
use serde_json::json;

use crate::{folder, job, load, plan, plan_of, podcast};

/// A need that accepts a skipped job ends in `?`.
fn needs(plan: &Plan, name: &str) -> String {
    let needs = job(plan, name).needs.iter().map(|need| {
        format!("{}{}", plan.jobs[need.job].name, if need.accepts_skipped { "?" } else { "" })
    });
    needs.collect::<Vec<_>>().join(" ")
}

fn body(plan: &Plan, sender: &str) -> String {
    let body = &job(plan, sender).send_back.as_ref().unwrap().body;
    body.iter().map(|&job| &*plan.jobs[job].name).collect::<Vec<_>>().join(" ")
}

fn agent<'a>(plan: &'a Plan, name: &str) -> &'a Agent {
    let Kind::Agent(agent) = &job(plan, name).kind else { panic!("`{name}` is no agent") };
    agent
}

#[test]
fn the_podcast_has_no_diagnostic() {
    let loaded = load(&podcast());
    assert_eq!(loaded.render("", false), "");
    let plan = loaded.plan.unwrap();

    assert_eq!(plan.name, "podcast");
    assert_eq!(plan.inputs["articles"].kind, InputKind::Files);
    assert_eq!(plan.budget.models["codex-auto-review"].max_input_tokens, Some(30_000));
    assert_eq!(needs(&plan, "review"), "draft summarize");
    assert_eq!(needs(&plan, "publish"), "approve draft");
    assert_eq!(body(&plan, "review"), "draft review");
    assert_eq!(job(&plan, "summarize").reply.schema.as_ref().unwrap().name(), Some(("summary", 1)));
    assert_eq!(job(&plan, "summarize").reply.checks.len(), 1);
    assert_eq!(job(&plan, "draft").ttl, Some(Duration::from_hours(12)));
    assert!(agent(&plan, "draft").prompt.source().starts_with("Write a script"));
    assert_eq!(job(&plan, "publish").process.secrets, ["FEED_TOKEN"]);
}

#[test]
fn the_definitions_are_what_was_read_and_load_again() {
    let mut files = podcast();
    files.insert("publish.sh".into(), "true".into());

    let definitions = load(&files).definitions;

    assert_eq!(definitions, podcast());
    assert_eq!(format!("{:?}", plan_of(&definitions)), format!("{:?}", plan_of(&files)));
}

#[test]
fn what_is_not_written_has_its_default() {
    let plan = plan(
        "
jobs:
  script: { run: 'true', each: '[1]' }
  model: { prompt: Hello., model: openai/m, send_back: { to: script, if: 'true' }, needs: script }
",
    );
    let (script, model) = (job(&plan, "script"), job(&plan, "model"));

    assert_eq!(plan.name, "workflow");
    assert_eq!(
        (script.process.timeout, script.process.idle_timeout),
        (Duration::from_mins(30), None)
    );
    assert_eq!(model.process.timeout, Duration::from_hours(1));
    assert_eq!(model.process.idle_timeout, Some(Duration::from_mins(10)));
    assert_eq!([script.retries, model.retries], [0, 0]);
    assert_eq!([script.reply.owes_report, model.reply.owes_report], [false, true]);
    assert_eq!(agent(&plan, "model").repairs, 2);
    assert_eq!(script.each.as_ref().unwrap().max_items, 10_000);
    assert_eq!(model.send_back.as_ref().unwrap().max, 3);
    assert_eq!(model.process.providers, ["openai"]);
    assert!(matches!(&script.process.network, Network::Hosts(hosts) if hosts.is_empty()));
}

#[test]
fn a_default_goes_to_the_jobs_that_it_applies_to() {
    let plan = plan(
        "
defaults:
  model: openai/m
  tools: [read]
  auto_review: true
  retries: 5
  parallel: 2
  env: { A: shared, B: shared }
  budget: { max_cost: 1, models: { m: { max_input_tokens: 10 } } }
jobs:
  script: { run: 'true', env: { B: own }, budget: { models: { n: { max_input_tokens: 20 } } } }
  plain: { prompt: Hello., retries: 1 }
  codex: { prompt: Hello., agent: codex }
  claude: { prompt: Hello., agent: claude, model: anthropic/m }
  person: { ask: Well? }
  pay: { run: 'true', irreversible: true }
",
    );
    let script = job(&plan, "script");
    let env: BTreeMap<_, _> =
        script.process.env.iter().map(|(name, value)| (&**name, value.source())).collect();

    assert_eq!(env, [("A", "shared"), ("B", "own")].into());
    assert_eq!((script.budget.max_cost, script.budget.models.len()), ("1".parse().ok(), 2));
    assert_eq!(
        ["script", "plain", "person", "pay"].map(|name| job(&plan, name).retries),
        [5, 1, 0, 0]
    );
    assert_eq!(["plain", "codex"].map(|name| agent(&plan, name).tools.read), [true, false]);
    assert_eq!(
        ["plain", "codex", "claude"].map(|name| agent(&plan, name).auto_review),
        [false, true, false]
    );
}

#[test]
fn the_model_option_replaces_every_model() {
    let files = folder("jobs: { a: { prompt: Hi., model: local/small }, b: { prompt: Hi. } }", &[]);
    let options = Options { model: "anthropic/big".parse().ok() };

    let plan = sekisho_workflow::load("workflow.yaml", &files, &options).plan.unwrap();

    for name in ["a", "b"] {
        assert_eq!(agent(&plan, name).model.to_string(), "anthropic/big");
        assert_eq!(job(&plan, name).process.providers, ["anthropic"]);
    }
}

#[test]
fn a_skipped_job_is_accepted_only_where_nothing_requires_it() {
    let plan = plan("
jobs:
  a: { run: 'true', if: run.key == 'x' }
  after: { run: 'true', after: [a], if: jobs.a.result != null }
  optional: { run: 'true', with: { x: { from: jobs.a.result, required: false } }, if: jobs.a.result != '' }
  status: { run: 'true', after: [a], with: { x: jobs.a.status } }
  condition: { run: 'true', if: jobs.a.result == 'go' }
  both: { run: 'true', with: { x: { from: jobs.a.result, required: false }, y: jobs.a.result } }
");
    let needs = ["after", "optional", "status", "condition", "both"].map(|name| needs(&plan, name));

    assert_eq!(needs, ["a?", "a?", "a?", "a", "a"]);
}

#[test]
fn a_guarded_job_waits_for_what_its_fallback_needs() {
    let plan = plan(
        "
jobs:
  cache: { run: 'true' }
  fetch:
    run: 'true'
    each: '[1, 2]'
    on_refusal: { timeout: { fallback: cached }, not_found: continue, default: escalate }
  cached:
    run: 'true'
    with: { id: item + 1, why: jobs.fetch.refusal.code, cache: jobs.cache.result }
",
    );
    let routes = &job(&plan, "fetch").on_refusal;

    assert_eq!([needs(&plan, "fetch"), needs(&plan, "cached")], ["cache", "cache"]);
    assert_eq!(
        plan.jobs.iter().map(|job| job.is_fallback).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert_eq!(
        [routes.by_code["timeout"], routes.by_code["not_found"]],
        [Route::Fallback(2), Route::Continue]
    );
    assert_eq!(routes.otherwise, Route::Escalate);
}

#[test]
fn a_fallback_may_have_a_fallback() {
    let plan = plan(
        "
jobs:
  cache: { run: 'true' }
  large: { prompt: Hi., model: openai/m, each: '[1]', on_refusal: { fallback: small } }
  small: { prompt: Hi., model: local/m, on_refusal: { fallback: canned } }
  canned: { run: 'true', needs: [cache], with: { id: item, why: jobs.large.refusal.code } }
",
    );
    assert_eq!(needs(&plan, "large"), "cache");
    assert!(job(&plan, "small").is_fallback && job(&plan, "canned").is_fallback);
}

#[test]
fn a_loop_holds_every_job_between_its_ends() {
    let plan = plan("
jobs:
  approve: { ask: Good?, needs: [test], send_back: { to: outline } }
  before: { run: 'true' }
  outline: { run: 'true', needs: [before] }
  write: { run: 'true', needs: [outline], env: { NOTES: '${{ with.feedback }} ${{ with.previous }}' } }
  beside: { run: 'true', needs: [write] }
  test: { run: 'true', needs: [write, before], send_back: { to: write } }
  poll: { run: 'true', send_back: { to: poll } }
");
    assert_eq!(body(&plan, "test"), "write test");
    assert_eq!(body(&plan, "approve"), "outline write test approve");
    assert_eq!(body(&plan, "poll"), "poll");
}

#[test]
fn a_process_gets_what_was_written() {
    let plan = plan(
        "
inputs: { repo: string }
notify: [notify-send, done]
providers: { mine: { api: openai, base_url: 'http://localhost:8080/v1' } }
agents: { cat: { command: [cat] } }
jobs:
  edit:
    prompt: Fix it.
    model: mine/m
    tools: [shell, { mcp: { docs: { command: [serve], env: { PORT: 80 } } } }]
    workspace: { repo: '${{ inputs.repo }}', ref: main }
    limits: { processes: 64, memory: 1.5GiB, disk: 500 MB }
    files: [./notes.md, logs/]
    network: all
    timeout: 2d
  test:
    prompt: Test it.
    agent: cat
    model: mine/m
    workspace: { from: edit }
    with: { patch: \"jobs.edit.files['changes.patch']\", log: \"jobs.edit.files['logs/a/b']\" }
",
    );
    let edit = job(&plan, "edit");
    let limits = edit.process.limits;

    assert_eq!(
        [limits.processes, limits.memory_bytes, limits.disk_bytes],
        [64, 3 << 29, 500_000_000].map(Some)
    );
    assert_eq!(edit.reply.files, ["notes.md", "logs/**"].map(sekisho_workflow::FilePattern::new));
    assert_eq!(edit.process.timeout, Duration::from_hours(48));
    assert_eq!(agent(&plan, "edit").tools.mcp["docs"].env["PORT"], "80");
    assert_eq!(agent(&plan, "test").program.program(), Some("cat"));
    assert!(matches!(edit.process.network, Network::All));
    assert!(matches!(job(&plan, "test").process.workspace, Workspace::From(0)));
    assert!(matches!(plan.notify, Some(Command::Argv(_))));
}

#[test]
fn text_keeps_its_spelling_whatever_yaml_makes_of_it() {
    let plan = plan(
        "
inputs:
  version: { type: string, default: 1.10 }
  country: { default: no }
  count: { default: 3 }
jobs:
  1: { run: [echo, 1.10, 007, 0x1F, True, 1e999, 123456789012345678901234567890, no] }
  2: { run: true, needs: 1, irreversible: yes, limits: { processes: 8.0 } }
",
    );
    let Kind::Run(Command::Argv(words)) = &plan.jobs[0].kind else { panic!() };
    let defaults: Vec<_> =
        plan.inputs.values().map(|input| input.default.clone().unwrap()).collect();

    assert_eq!(words.join(" "), "echo 1.10 007 0x1F True 1e999 123456789012345678901234567890 no");
    assert_eq!(defaults, [json!("1.10"), json!("no"), json!(3)]);
    assert!(matches!(&plan.jobs[1].kind, Kind::Run(Command::Shell(command)) if command == "true"));
    assert!(plan.jobs[1].irreversible);
    assert_eq!(plan.jobs[1].process.limits.processes, Some(8));
}

#[test]
fn a_command_can_hold_the_opening_of_an_expression_as_text() {
    let plan = plan(r#"jobs: { a: { run: "grep '${{ '${{' }} github.ref }}'" } }"#);

    assert!(
        matches!(&plan.jobs[0].kind, Kind::Run(Command::Shell(text)) if text == "grep '${{ github.ref }}'")
    );
}

#[test]
fn anchors_and_merges_are_expanded() {
    let plan = plan(
        "
jobs:
  a: &base { run: [sleep, 1.0], timeout: 5s }
  b: { <<: *base, timeout: 6s }
",
    );
    let Kind::Run(Command::Argv(words)) = &plan.jobs[1].kind else { panic!() };

    assert_eq!(words, &["sleep", "1.0"]);
    assert_eq!(plan.jobs[1].process.timeout, Duration::from_secs(6));
}

#[test]
fn json_is_a_workflow_too() {
    let words = ["echo", "tab\t \"quoted\" \\ 日本語 😀 \u{7f} \u{85} \u{2028} \u{feff} # : -", ""];
    let workflow = json!({ "jobs": { "exec": { "run": words, "network": [], "env": {} } } });

    for text in [
        workflow.to_string(),
        format!("{workflow:#}").replace("  ", "\t"),
        workflow.to_string().replace('😀', "\\ud83d\\ude00"),
    ] {
        let Kind::Run(Command::Argv(read)) = &plan(&text).jobs[0].kind else { panic!() };
        assert_eq!(read, &words);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_plan() {
    let mut saved = podcast();
    for text in saved.values_mut() {
        *text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    }
    assert_eq!(format!("{:?}", plan_of(&saved)), format!("{:?}", plan_of(&podcast())));
}

#[test]
fn a_name_may_be_in_any_script() {
    let plan = plan(
        "
jobs:
  要約: { run: 'true' }
  make-digest: { run: 'true', with: { text: \"jobs['要約'].result\" } }
  last: { run: 'true', with: { text: \"jobs['make-digest'].result\" } }
",
    );
    assert_eq!([needs(&plan, "make-digest"), needs(&plan, "last")], ["要約", "make-digest"]);
}

#[test]
fn an_input_gives_one_host() {
    let hosts = |address: &str| {
        let mut plan =
            plan("inputs: { at: string }\njobs: { a: { run: make, network: '${{ inputs.at }}' } }");
        plan.bind_hosts(serde_json::json!({ "at": address }).into()).ok()?;
        match &plan.jobs[0].process.network {
            Network::Hosts(hosts) => Some(hosts.join(" ")),
            Network::All => Some("all".to_owned()),
        }
    };

    for (address, host) in [
        ("example.com", "example.com"),
        ("https://me:secret@Example.com:8443/a@b?c", "example.com:8443"),
        ("http://localhost/feed", "localhost:80"),
        ("http://[::1]:81#a", "[::1]:81"),
    ] {
        assert_eq!(hosts(address).as_deref(), Some(host));
    }
    for address in ["", "all", "*.com", "https://*.com", "localhost", "a.com b.com", "file:///a"] {
        assert_eq!(hosts(address), None, "{address}");
    }
}
