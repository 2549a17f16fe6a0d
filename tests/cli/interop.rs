//! The official OTLP types, CloudEvents SDK and MCP client each read what Sekisho writes.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    support::{Project, Started, installed, repository},
    telemetry::{WORKFLOW, model},
};

/// Runs a script of `interop/`, whose last argument is `sekisho`, as the project would run that.
fn python(project: &Project, script: &str, arguments: &[&str]) -> Value {
    let sekisho = project.command(&[]);
    let mut python = Command::new(installed("SEKISHO_TEST_CLIENTS").join("bin/python"));
    python.arg(repository().join("tests/cli/interop").join(script));
    python.args(arguments).arg(sekisho.get_program()).current_dir(project.path(""));
    python.env_clear().envs(sekisho.get_envs().filter_map(|(name, value)| Some((name, value?))));
    python.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    Started::new(&mut python).finish().exits(0).json()
}

#[test]
#[ignore = "needs the official Python clients and openssl"]
fn the_official_otlp_types_read_every_protocol() {
    let model = model();
    for protocol in ["http/protobuf", "http/json", "grpc"] {
        for (compression, scheme) in [("none", "http"), ("gzip", "https")] {
            let project = Project::new(WORKFLOW).provider(&model);

            let received = python(&project, "otlp_receiver.py", &[protocol, compression, scheme]);

            let names = ["chat gpt-5-mini", "invoke_agent draft", "invoke_workflow news"];
            assert_eq!(received, json!({ "names": names, "input_tokens": 120 }), "{protocol}");
        }
    }
}

#[test]
#[ignore = "needs the official Python clients"]
fn the_official_cloudevents_sdk_reads_every_message() {
    let model = model();
    let project = Project::new(WORKFLOW).provider(&model);
    project.run(&[]).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(0);

    let read = python(&project, "cloudevents_reader.py", &[]);

    let expected =
        project.list("messages").into_iter().map(|it| json!([it["message_id"], it["payload"]]));
    assert_eq!(read, expected.collect::<Value>());
}

#[test]
#[ignore = "needs the official Python clients"]
fn the_official_mcp_client_calls_every_tool() {
    let model = model();
    for mode in ["legacy", "auto"] {
        let project = Project::new(WORKFLOW).provider(&model);

        let answers = python(&project, "mcp_client.py", &[mode]);

        assert_eq!(answers["show"]["status"], "waiting");
        assert_eq!(answers["read"]["text"], "A CONFIDENTIAL draft.");
        assert_eq!(project.show()["status"], "cancelled");
    }
}
