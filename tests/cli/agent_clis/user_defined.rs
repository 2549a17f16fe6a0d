//! Agents that a workflow describes under `agents`.

use std::io::{BufRead, BufReader};

use super::*;
use crate::support::{processes_with, wait_until};

/// `flow/cli` is the agent's program, and `definition` the rest of its entry.
fn project(definition: &str, job: &str, script: &str, provider: &MockProvider) -> Project {
    let workflow = format!(
        "agents:
  mine:
    command: [./cli, '${{{{ model }}}}']{definition}
jobs:
  work:
    agent: mine
    model: openai/small
    prompt: Count the stories in $(this) `text`.{job}"
    );
    Project::new(&workflow).file("flow/cli", script).provider(provider)
}

fn unused() -> MockProvider {
    MockProvider::sequence([Reply::error(500, "not expected")])
}

const EVENTS: &str = "
    output:
      - { when: { is: step }, log: 'working on ${{ what.0 }}' }
      - { when: { is: failure }, error: '${{ why }}' }";

#[test]
#[ignore = "needs python3"]
fn a_command_alone_reaches_the_gate_and_is_started_afresh_for_a_repair() {
    let script = r#"#!/usr/bin/env python3
import json, os, sys, urllib.request
body = {"model": sys.argv[1], "user": sys.argv[2], "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"#;
    let provider =
        MockProvider::sequence([Reply::text("Two, I think."), Reply::text("{\n\"stories\": 2}")]);
    let job = "\n    agent_args: [two words]\n    result: { fields: { stories: integer } }";
    let project = project("", job, script, &provider);

    let run = project.run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["work"]["result"], json!({ "stories": 2 }));
    assert_eq!(sends(&project), ["small admitted"; 2]);
    let repair = &provider.generations()[1];
    assert_eq!(repair.json["user"], "two words");
    for words in ["in $(this) `text`.", "Two, I think.", "was rejected"] {
        assert!(repair.contains(words), "{words}");
    }
}

#[test]
fn an_agent_that_says_it_failed_has_failed_whatever_its_exit_code() {
    let script = "#!/bin/sh\necho '{\"is\": \"failure\", \"why\": \"out of ideas\"}'";
    let provider = unused();

    let run = project(EVENTS, "", script, &provider).run(&[]).exits(1).says("out of ideas").json();

    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "command_failed");
}

#[test]
fn a_missing_agent_is_found_before_any_job_starts() {
    let workflow = "
agents: { mine: { command: [not-installed] } }
jobs:
  first: { model: openai/small, prompt: Hello. }
  second: { agent: mine, model: openai/small, prompt: Hello., needs: [first] }
";
    let provider = unused();

    Project::new(workflow).provider(&provider).run(&[]).exits(2).says("agent `not-installed`");

    assert!(provider.requests().is_empty());
}

#[test]
fn its_activity_is_readable_while_it_runs() {
    let script = "#!/bin/sh\necho '{\"is\": \"noise\"}'; echo '{\"is\": \"step\", \"what\": [\"chapter 1\"]}'; sleep 200";
    let provider = unused();
    let project = project(EVENTS, "", script, &provider);
    let _run = project.spawn(&["run", "flow"]);
    wait_until("the job runs", || project.show()["jobs"]["work"]["status"] == "running");

    let mut follower = project.spawn(&["logs", "last", "work", "-f"]);
    let first = BufReader::new(follower.child().stdout.take().unwrap()).lines().next();

    assert_eq!(first.unwrap().unwrap(), "working on chapter 1");
    assert_eq!(project.show()["jobs"]["work"]["status"], "running");
}

#[test]
fn a_silent_agent_times_out_and_leaves_no_process() {
    let marker = format!("200.{}", std::process::id());
    let script = format!("#!/bin/sh\nsetsid sleep {marker} &\nsleep {marker}");
    let provider = unused();

    let run = project("", "\n    idle_timeout: 1s", &script, &provider).run(&[]).exits(1).json();

    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "idle_timeout");
    assert_eq!(processes_with(&marker), 0);
}
