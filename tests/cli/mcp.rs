//! `sekisho mcp`, spoken to as a client does.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::{fs::symlink, process::CommandExt},
    process::{ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::support::{Project, Started, wait_until};

const WORKFLOW: &str = r#"
name: notes
inputs: { note: { type: file } }
jobs:
  copy:
    run: cp "$INPUT_NOTE" "$SEKISHO_STAGING/copy.txt"; echo copied >&2
    with: { note: inputs.note }
    files: [copy.txt]
  approve: { ask: Publish it?, with: { copy: "jobs.copy.files['copy.txt']" } }
"#;
/// Goes on until there is a file `flow/open/go`.
const GATED: &str =
    "name: gated\njobs: { wait: { run: 'until [ -e open/go ]; do sleep 0.05; done' } }";
const MAX_ANSWER_BYTES: usize = 48 * 1024;

struct Client {
    server: Started,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn connect(project: &Project, arguments: &[&str]) -> Self {
        Self::of(&mut project.command(&[&["mcp"], arguments].concat()))
    }

    fn of(command: &mut Command) -> Self {
        let mut server = Started::new(command.stdin(Stdio::piped()).process_group(0));
        let replies = BufReader::new(server.child().stdout.take().unwrap());
        let mut client = Self { server, replies };
        let about = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about });
        assert_eq!(client.request("initialize", hello)["result"]["serverInfo"]["name"], "sekisho");
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.child().stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = fastrand::u32(..);
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        serde_json::from_str(&(&mut self.replies).lines().next().unwrap().unwrap()).unwrap()
    }

    fn result(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))["result"].take()
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        assert!(result["content"][0]["text"].as_str().unwrap().len() <= MAX_ANSWER_BYTES);
        result["structuredContent"].take()
    }

    #[track_caller]
    fn is_refused(&mut self, tool: &str, arguments: Value, words: &str) {
        let result = self.result(tool, arguments);
        let says = result["content"][0]["text"].as_str().is_some_and(|it| it.contains(words));
        assert!(result["isError"] == true && says, "{result}");
    }

    /// Starts a run, and shows it once it has stopped.
    fn run(&mut self, start: Value) -> Value {
        let run = self.call("start", start)["run"].take();
        self.call("show", json!({ "run": run, "wait_seconds": 50 }))
    }

    /// Every page of what `read` or `logs` gives.
    fn text(&mut self, tool: &str, mut arguments: Value) -> String {
        let mut text = String::new();
        arguments["offset"] = json!(0);
        while !arguments["offset"].is_null() {
            let mut page = self.call(tool, arguments.clone());
            text += page["text"].as_str().unwrap();
            arguments["offset"] = page["next_offset"].take();
        }
        text
    }
}

fn note() -> Value {
    json!({ "workflow": "notes", "inputs": { "note": { "name": "メモ.txt", "text": "hello" } } })
}

#[test]
fn a_client_starts_and_inspects_a_run_but_cannot_decide_it() {
    let project = Project::new(WORKFLOW);
    let mut client = Client::connect(&project, &["flow"]);
    let input = &client.call("workflows", json!({}))["workflows"][0]["inputs"]["note"];
    assert_eq!([&input["type"], &input["required"]], [&json!("file"), &json!(true)]);

    let shown = client.run(note());

    let run = &shown["run"];
    assert_eq!(shown["status"], "waiting");
    assert_eq!(client.call("runs", json!({ "status": ["waiting"] }))["runs"][0]["run"], *run);
    assert_eq!(client.call("inbox", json!({}))["items"][0]["question"], "Publish it?");
    assert_eq!(client.call("files", json!({ "run": run }))["items"][0]["name"], "copy.txt");
    for job in ["copy", "approve"] {
        assert_eq!(
            client.text("read", json!({ "run": run, "job": job, "file": "copy.txt" })),
            "hello"
        );
    }
    assert_eq!(client.text("logs", json!({ "run": run, "job": "copy" })), "copied\n");
    assert_eq!(client.call("trace", json!({ "run": run }))["items"][1]["task"], "copy");
    assert_eq!(client.call("why", json!({ "run": run }))["status"], "waiting");

    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    let acting =
        tools.as_array().unwrap().iter().filter(|it| it["annotations"]["readOnlyHint"] != true);
    assert_eq!(acting.map(|tool| &tool["name"]).collect::<Vec<_>>(), ["start", "cancel"]);
    for tool in ["approve", "answer", "resolve", "resume"] {
        let call = json!({ "name": tool, "arguments": { "run": run, "job": "approve" } });
        assert_eq!(client.request("tools/call", call)["error"]["code"], -32602);
    }
    project.sekisho(&["approve", "last", "approve"]).exits(0);
    assert_eq!(client.call("show", json!({ "run": run }))["status"], "succeeded");
    drop(client.server.child().stdin.take());
    client.server.finish().exits(0);
}

#[test]
fn a_run_outlives_the_server_and_its_process_group() {
    let project = Project::new(GATED).file("flow/open/keep", "");
    let mut client = Client::connect(&project, &["flow"]);
    client.call("start", json!({ "workflow": "gated" }));

    kill_process_group(Pid::from_child(client.server.child()), Signal::KILL).unwrap();
    // This also waits for its pipes, which the run must not have kept open.
    client.server.finish();

    assert_eq!(project.show()["status"], "running");
    project.write("flow/open/go", "");
    wait_until("the run succeeds", || project.show()["status"] == "succeeded");
}

#[test]
fn a_key_starts_one_run_and_only_so_many_go_at_once() {
    let project = Project::new(GATED);
    let mut client = Client::connect(&project, &["flow", "--max-runs", "1"]);
    let keyed = json!({ "workflow": "gated", "key": "today" });

    let (first, again) = (client.call("start", keyed.clone()), client.call("start", keyed));
    client.is_refused("start", json!({ "workflow": "gated" }), "going already");

    assert_eq!(client.call("cancel", json!({ "run": first["run"] }))["status"], "cancelled");
    assert_eq!((&again["run"], &again["created"]), (&first["run"], &json!(false)));
}

#[test]
fn a_client_acts_only_on_the_workflows_named_and_as_they_were() {
    let project = Project::new(WORKFLOW).file("other.yaml", "jobs: { sure: { ask: Sure? } }");
    project.sekisho(&["run", "other.yaml"]).exits(4);
    let mut client = Client::connect(&project, &["flow"]);
    let mut trusting = Client::connect(&project, &["flow", "--allow-edits"]);

    for name in ["other", "other.yaml"] {
        client.is_refused("start", json!({ "workflow": name }), "is not served");
    }
    client.is_refused("cancel", json!({ "run": "last" }), "is not served");
    let path = json!({ "workflow": "notes", "inputs": { "note": project.path("other.yaml") } });
    client.is_refused("start", path, "cannot name a path");
    client.is_refused("start", json!({ "workflow": "notes", "sandbox": "none" }), "unknown field");
    project.write("flow/workflow.yaml", WORKFLOW.split("  approve:").next().unwrap());
    client.is_refused("start", note(), "has changed since");

    assert_eq!(client.call("runs", json!({}))["total"], 1);
    assert_eq!(trusting.run(note())["status"], "succeeded");
}

#[test]
fn check_reads_nothing_hidden_or_outside_its_root() {
    let private = "token: PRIVATE-${{ oops";
    let nested = |path: &str| format!("jobs: {{ inner: {{ workflow: {path} }} }}");
    let project = Project::new("jobs: { a: { run: 'true', neds: [b] } }")
        .file("home/private.yaml", private)
        .file("flow/.hidden/private.yaml", private)
        .file("flow/nests.yaml", nested("../home/private.yaml"))
        .file("flow/fine.yaml", nested("inner.yaml"))
        .file("flow/inner.yaml", GATED);
    symlink(project.path("home/private.yaml"), project.path("flow/link.yaml")).unwrap();
    let mut client = Client::of(project.command(&["mcp"]).current_dir(project.path("flow")));

    let checked = client.call("check", json!({ "workflow": "." }));
    assert!(checked["diagnostics"][0]["fix"].as_str().unwrap().contains("needs"), "{checked}");
    assert_eq!(client.call("check", json!({ "workflow": "fine.yaml" }))["ok"], true);
    assert_eq!(client.call("check", json!({ "text": GATED }))["jobs"], json!({ "wait": "run" }));
    for path in ["../home/private.yaml", ".hidden/private.yaml", "link.yaml"] {
        client.is_refused("check", json!({ "workflow": path }), "there is no workflow");
    }
    let nests = client.call("check", json!({ "workflow": "nests.yaml" }));
    assert_eq!(nests["diagnostics"][0]["file"], "nests.yaml", "{nests}");
    let mut above_home = Client::connect(&project, &[]);
    above_home.is_refused("check", json!({ "workflow": "home/private.yaml" }), "`--root`");
}

#[test]
fn large_answers_are_cut_or_paged_and_nothing_is_out_of_reach() {
    let workflow = r#"
name: large
inputs: { items: { type: json } }
jobs:
  many: { each: inputs.items, run: 'printf %s "$INPUT_N"', with: { n: item } }
  long: { run: 'cp long.txt "$SEKISHO_STAGING"; cat long.txt', files: [long.txt] }
"#;
    let long = format!("{}{}.", "関所".repeat(20_000), "\x1b".repeat(20_000));
    let project = Project::new(workflow).file("flow/long.txt", &long);
    let mut client = Client::connect(&project, &["flow"]);

    let shown =
        client.run(json!({ "workflow": "large", "inputs": { "items": Vec::from_iter(0..60) } }));

    assert_eq!(
        [&shown["truncated"], &shown["jobs"]["many"]["total_items"]],
        [&json!(true), &json!(60)]
    );
    let rest = client.call("show", json!({ "run": "last", "job": "many", "offset": 59 }));
    assert_eq!(rest["jobs"]["many"]["items"][0]["result"], "59");
    let one = client.call("show", json!({ "run": "last", "job": "many[55]" }));
    assert_eq!(one["jobs"]["many[55]"]["result"], "55");
    let job = json!({ "run": "last", "job": "long" });
    assert!(client.text("read", job.clone()) == long);
    assert!(client.text("logs", job.clone()) == long);
    assert!(
        client.text("read", json!({ "run": "last", "job": "long", "file": "long.txt" })) == long
    );
    assert!(client.call("logs", job)["text"].as_str().unwrap().ends_with('.'));
    client.is_refused("logs", json!({ "run": "last", "job": "many" }), "such as `many[0]`");
}
