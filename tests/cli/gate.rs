//! The gate in a run, and on its own.

mod alone;

use std::{fs, path::Path, time::Duration};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::support::{Outside, Project, REAL_KEY, installed};

/// One `run` job that runs a script with the official clients.
fn python_job(script: &str, budget: &str, mock: &MockProvider) -> Project {
    let clients = installed("SEKISHO_TEST_CLIENTS");
    let interpreter = fs::canonicalize(clients.join("bin/python")).unwrap();
    let workflow = format!(
        "budget: {budget}\njobs:\n  ask:\n    run: {}\n    read: {}\n    \
         providers: [openai, anthropic, gemini]\n",
        json!([clients.join("bin/python"), "script.py"]),
        json!([&*clients, interpreter.ancestors().nth(2).unwrap()]),
    );
    Project::new(&workflow).file("flow/script.py", script).provider(mock)
}

fn column(sends: &[Value], field: &str) -> Value {
    sends.iter().map(|send| send[field].clone()).collect()
}

#[test]
#[ignore = "needs the official Python clients"]
fn a_change_of_model_is_measured_and_admitted() {
    let mock = MockProvider::sequence([Reply::text("ok")]);
    let project = python_job(include_str!("gate/review.py"), "{ max_input_tokens: 1000 }", &mock);

    project.run(&[]).exits(0);

    let sends = project.list("sends");
    assert_eq!(column(&sends, "model"), json!(["gpt-5", "reviewer", "gpt-5"]));
    for send in sends {
        assert_eq!((&send["decision"], &send["limit"]), (&json!("admitted"), &json!(1000)));
        assert!((500..700).contains(&send["estimate"].as_u64().unwrap()), "{send}");
    }
}

#[test]
#[ignore = "needs the official Python clients"]
fn a_refused_reviewer_ends_the_run_although_the_script_exits_0() {
    let mock = MockProvider::sequence([Reply::text("ok")]);
    let budget = "{ models: { reviewer: { max_input_tokens: 100 } } }";
    let project = python_job(include_str!("gate/review.py"), budget, &mock);

    let run = project.run(&[]).exits(5).says("`openai/reviewer`").json();

    assert_eq!(run["jobs"]["ask"]["refusal"]["origin"], "budget");
    assert_eq!(
        column(&project.list("sends"), "decision"),
        json!(["admitted", "refused", "admitted"])
    );
    assert!(mock.requests().iter().all(|request| request.model == "gpt-5"));
    assert!(project.published().is_empty());
}

#[test]
#[ignore = "needs the official Python clients"]
fn the_official_clients_work_and_raise_their_usual_errors() {
    let mock = MockProvider::sequence([Reply::text("hello there").usage(9, 2)]);
    let budget = "{ max_input_tokens: 1000, max_cost: 5 }";
    let project = python_job(include_str!("gate/clients.py"), budget, &mock);

    let run = project.run(&[]).exits(0).json();

    let outcomes: Value =
        serde_json::from_str(run["jobs"]["ask"]["result"].as_str().unwrap()).unwrap();
    let errors = [
        ["openai.BadRequestError context_length_exceeded"; 2],
        ["openai.BadRequestError context_length_exceeded"; 2],
        ["anthropic.BadRequestError True"; 2],
        ["genai.ClientError 400 INVALID_ARGUMENT"; 2],
    ];
    assert_eq!(
        outcomes,
        errors.as_flattened().iter().map(|error| json!([error, "hello there"])).collect::<Value>()
    );
    assert_eq!(column(&project.list("sends"), "output_tokens"), json!([None, Some(2)].repeat(8)));
    assert!(mock.requests().iter().map(|request| request.key()).eq([Some(REAL_KEY); 8]));
}

#[test]
fn sixty_four_jobs_share_one_max_cost() {
    let workflow = format!(
        "budget: {{ max_cost: 1, models: {{ gpt-5-mini: {{ price: {{ input: 1, output: 10 }} }} }} }}\n\
         jobs:\n  ask: {{ each: '{}', parallel: 64, min_success: 1, run: ./call hello, providers: [openai] }}\n",
        json!(Vec::from_iter(0..64)),
    );
    // Each send holds a third of the limit, and uses a hundredth, or all that it may.
    for greedy in [false, true] {
        let outside = Outside(MockProvider::start(move |request| {
            let cap = request.json["max_completion_tokens"].as_u64().unwrap();
            let output = if greedy { cap } else { 1000 };
            Reply::text("ok").usage(10, output).delay(Duration::from_millis(10))
        }));
        let project = Project::new(&workflow).calling(&outside);

        project.run(&[]).exits(0);

        let sends = project.list("sends");
        let cost: f64 = sends.iter().map(|send| send["cost"].as_f64().unwrap()).sum();
        let (admitted, least) = if greedy { (4, 0.999) } else { (64, 0.64) };
        assert_eq!((sends.len(), outside.calls().len()), (64, admitted));
        assert!((least..=1.0).contains(&cost), "{cost}");
    }
}

#[test]
fn an_agent_waits_out_a_rate_limit_and_quotes_a_lasting_error() {
    let limited = Reply::error(429, "slow down").header("retry-after", "1");
    let mock = MockProvider::sequence([limited, Reply::error(403, "Your region is not served")]);
    let project =
        Project::new("jobs:\n  ask: { model: openai/gpt-5, prompt: Hello }").provider(&mock);

    let run = project.run(&[]).exits(1).says("HTTP 403: Your region is not served").json();

    assert_eq!(run["jobs"]["ask"]["refusal"]["origin"], "provider");
    assert_eq!(column(&project.list("sends"), "tries"), json!([2]));
}

#[test]
fn a_missing_key_is_reported_before_any_job_starts() {
    let project = Project::new(
        "jobs:\n  first: { run: 'true' }\n  ask: { needs: [first], model: gemini/gemini-2.5-pro, prompt: Hello }",
    );
    project.run(&[]).exits(2).says("GEMINI_API_KEY");
    assert_eq!(project.sekisho(&["runs", "--json"]).stdout, "");
}

#[test]
fn the_real_key_is_in_no_job_log_or_journal() {
    fn holds(path: &Path, text: &str) -> bool {
        match fs::read_dir(path) {
            Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
            Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text),
        }
    }
    let outside = Outside(MockProvider::start(|request| {
        Reply::error(401, format!("Incorrect API key: {}", request.key().unwrap()))
    }));
    let project =
        Project::new("jobs:\n  ask: { run: 'env >&2; ./call hello', providers: [openai] }")
            .calling(&outside);

    let run = project.run(&[]).exits(1).says("Incorrect API key: ***");

    let logs = project.sekisho(&["logs", "last", "ask"]).exits(0).stdout;
    assert!(logs.contains("OPENAI_API_KEY=") && holds(&project.path("state"), "Incorrect API key"));
    assert!(![run.stdout, run.stderr, logs].concat().contains(REAL_KEY));
    assert!(!holds(&project.path(""), REAL_KEY));
}
