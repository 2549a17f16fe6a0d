//! `sekisho gate`.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use super::column;
use crate::support::{Project, REAL_KEY, Started, wait_until};

const COMMAND: [&str; 5] = ["gate", "--listen", "127.0.0.1:0", "--config", "gate.yaml"];
const TOKEN: &str = "chosen-token";

struct Gate {
    process: Started,
    /// What it said before it began to listen.
    greeting: String,
    address: String,
}

impl Gate {
    fn start(project: &Project, arguments: &[&str]) -> Self {
        let mut process = project.spawn(&[&COMMAND, arguments].concat());
        let mut greeting = String::new();
        for line in BufReader::new(process.child().stderr.as_mut().unwrap()).lines() {
            let line = line.unwrap();
            if let Some(address) = line.strip_prefix("listening on http://") {
                return Self { address: address.to_owned(), greeting, process };
            }
            greeting += &(line + "\n");
        }
        panic!("the gate did not start: {greeting}");
    }

    fn write(&self, request: &str, token: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers = format!("authorization: Bearer {token}\r\ncontent-length: {}", body.len());
        write!(stream, "{request} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n{body}")
            .unwrap();
        stream
    }

    fn chat(&self, token: &str, model: &str, text: &str) -> TcpStream {
        let body = json!({ "model": model, "messages": [{ "role": "user", "content": text }] });
        self.write("POST /openai/v1/chat/completions", token, &body.to_string())
    }
}

#[track_caller]
fn expect(mut stream: TcpStream, status: u16, words: &str) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.contains(words), "{reply}");
    reply
}

fn configured(config: &str, mock: &MockProvider) -> Project {
    Project::new("").file("gate.yaml", config).provider(mock)
}

#[test]
fn it_makes_a_token_and_logs_and_counts_every_send() {
    let mock = MockProvider::sequence([Reply::text("hi").usage(9, 2)]);
    let project = configured("\u{feff}budget:\r\n  max_input_tokens: 200\r\n", &mock);
    let mut gate = Gate::start(&project, &[]);
    let token =
        gate.greeting.lines().find_map(|line| line.strip_prefix("SEKISHO_GATE_TOKEN=")).unwrap();

    expect(gate.chat(token, "gpt-5", "hello"), 200, "hi");
    expect(gate.chat(token, r#"odd"}name"#, &" word".repeat(500)), 400, "context_length_exceeded");
    expect(gate.chat(REAL_KEY, "gpt-5", "hello"), 401, "wrong API key");
    expect(gate.write("POST /openai/v1/files", token, ""), 404, "only generation");
    expect(
        gate.write("POST /openrouter/v1/chat/completions", token, ""),
        400,
        "set OPENROUTER_API_KEY",
    );
    expect(gate.write("GET /metrics", "", ""), 401, "wrong API key");
    let metrics = expect(gate.write("GET /metrics", token, ""), 200, "# TYPE");

    for line in [
        r#"sends_total{provider="openai",model="gpt-5",decision="admitted",outcome="complete"} 1"#,
        r#"sends_total{provider="openai",model="odd\"}name",decision="refused",outcome="not_sent"} 1"#,
        r#"tokens_total{provider="openai",model="gpt-5",direction="input"} 9"#,
        r#"send_seconds_count{provider="openai",model="gpt-5"} 1"#,
        "sends_in_flight 0",
    ] {
        assert!(metrics.contains(&format!("\nsekisho_gate_{line}\n")), "{line}\n{metrics}");
    }
    gate.process.signal(Signal::TERM);
    let log = gate.process.finish().exits(0).lines();
    assert_eq!(column(&log, "decision"), json!(["admitted", "refused"]));
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_spend_limit_outlives_a_crash_of_the_gate() {
    let never = Reply::text("late").delay(Duration::from_secs(600));
    let mock = MockProvider::sequence([Reply::text("hi").usage(90, 10), never]);
    let project =
        configured("budget: { max_total_tokens: 1000 }", &mock).env("SEKISHO_GATE_TOKEN", TOKEN);
    let log = ["--log", "sends.jsonl"];

    let gate = Gate::start(&project, &log);
    assert!(!gate.greeting.contains(TOKEN));
    expect(gate.chat(TOKEN, "work", "hello"), 200, "hi");
    let _in_flight = gate.chat(TOKEN, "work", "hello again");
    wait_until("the second send has left", || mock.requests().len() == 2);
    project.sekisho(&[&COMMAND[..], &log].concat()).exits(2).says("another gate is using it");
    drop(gate);
    let mut file = File::options().append(true).open(project.path("sends.jsonl")).unwrap();
    file.write_all(br#"{"number":3,"start"#).unwrap();

    for _restart in 0..2 {
        let gate = Gate::start(&project, &log);
        expect(gate.chat(TOKEN, "work", "hello"), 400, "has used 1000 of its `max_total_tokens`");
    }
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_mistake_in_its_settings_stops_it_at_the_start() {
    let mock = MockProvider::sequence([Reply::text("hi")]);
    for (config, words) in [
        ("budgets: {}", "unknown field `budgets`"),
        ("budget:\n  max_cost: -1", "not an amount of US dollars"),
        (
            "providers: { lab: { api: openai, base_url: lab } }",
            "`providers.lab.base_url` is not a URL",
        ),
        (
            "providers: { lab: { api: openai, base_url: 'http://lab', key_env: LAB_KEY } }",
            "set LAB_KEY",
        ),
    ] {
        configured(config, &mock).sekisho(&COMMAND).exits(2).says(words);
    }
    let project = configured("budget: { max_cost: 1 }", &mock).file("notes.txt", "my notes");
    project
        .sekisho(&[&COMMAND[..], &["--log", "notes.txt"]].concat())
        .exits(2)
        .says("line 1 is not");
    assert_eq!(project.read("notes.txt"), "my notes");
}

#[test]
fn exec_takes_the_same_config_and_neither_takes_a_workflow() {
    let mock = MockProvider::sequence([Reply::text("hi")]);
    let exec = ["exec", "--config", "gate.yaml", "--json", "--", "true"];
    let config = "providers: { lab: { api: openai, base_url: 'http://127.0.0.1:1/v1' } }\n\
                  budget: { max_cost: 0.5, margin: { percent: 9 }, price: { input: 1, output: 2 } }";
    let project = configured(config, &mock);

    project.sekisho(&exec).exits(0);

    let started = project.list("messages").swap_remove(0);
    let written = started["payload"]["definitions"]["exec.json"].as_str().unwrap();
    let workflow: serde_json::Value = serde_json::from_str(written).unwrap();
    assert_eq!(workflow["budget"]["max_cost"], 0.5);
    assert_eq!(workflow["jobs"]["exec"]["providers"][0], "lab");

    project.write("gate.yaml", "jobs: { a: { run: make, budget: { max_cost: 1 } } }");
    for command in [&exec[..], &COMMAND] {
        project.sekisho(command).exits(2).says("unknown field `jobs`");
    }
}
