//! The OpenAPI document and the manual, held against the server.

use std::{collections::BTreeSet, fs, process::Command};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use super::{REVIEW, serving};
use crate::support::{Project, Server, Started, installed, repository};

/// Makes requests by the document, and holds each reply against it.
struct Client<'a> {
    server: &'a Server,
    document: Value,
    /// What stands for each parameter in a path.
    names: Value,
    succeeded: BTreeSet<String>,
}

fn operations(document: &Value) -> BTreeSet<String> {
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = |(path, item): (&String, &Value)| -> Vec<_> {
        let methods = item.as_object().unwrap().keys();
        methods.map(|method| format!("{} {path}", method.to_uppercase())).collect()
    };
    paths.flat_map(methods).collect()
}

impl Client<'_> {
    #[track_caller]
    fn call(&mut self, request: &str, body: Value, status: u16) -> Value {
        let (operation, _) = request.split_once('?').unwrap_or((request, ""));
        let (method, template) = operation.split_once(' ').unwrap();
        let described = &self.document["paths"][template][method.to_lowercase()];
        let mut path = request[method.len() + 1..].to_owned();
        for (name, value) in self.names.as_object().unwrap() {
            path = path.replace(&format!("{{{name}}}"), value.as_str().unwrap());
        }
        let response = if method == "POST" {
            self.assert_fits(&described["requestBody"], &body);
            self.server.post(&path, body).is(status)
        } else {
            self.server.get(&path).is(status)
        };

        let key = if status < 300 { status.to_string() } else { "default".to_owned() };
        let reply = &described["responses"][key];
        assert!(reply.is_object(), "{operation} does not describe {status}");
        self.succeeded.extend((status < 300).then(|| operation.to_owned()));
        if response.header("content-type") != Some("application/json") {
            return Value::Null;
        }
        self.assert_fits(reply, &response.json());
        response.json()
    }

    #[track_caller]
    fn assert_fits(&self, described: &Value, value: &Value) {
        let schema = &described["content"]["application/json"]["schema"];
        let schema = json!({ "allOf": [schema], "components": self.document["components"] });
        if let Err(error) = jsonschema::draft202012::new(&schema).unwrap().validate(value) {
            panic!("{error}, at {}, in {value:#}", error.instance_path());
        }
    }

    fn start(&mut self) {
        let started = self.call("POST /api/runs", json!({ "workflow": "all" }), 201);
        self.names["run"] = started["run"].clone();
    }

    #[track_caller]
    fn decide(&mut self, verb: &str, mut body: Value) {
        self.call("GET /api/runs/{run}?wait=600", Value::Null, 200);
        let entry = &self.call("GET /api/inbox?run={run}", Value::Null, 200)[0];
        (body["job"], body["on"]) = (entry["job"].clone(), entry["on"].clone());
        self.call(&format!("POST /api/runs/{{run}}/{verb}"), body, 200);
    }
}

#[test]
fn every_operation_is_routed_and_replies_as_the_document_says() {
    let mock = MockProvider::start(|_| Reply::text(r#"{"title": "Tides"}"#));
    let workflow = r#"
name: all
schedule: "@yearly"
inputs: { topics: { default: [tides] } }
jobs:
  title: { prompt: Name it., model: openai/gpt-5-mini, result: { fields: { title: string } } }
  note: { each: inputs.topics, run: echo hi | tee $SEKISHO_STAGING/note.md, files: [note.md] }
  approve: { ask: Go on?, needs: [title, note] }
  pick: { ask: How many?, result: { fields: { n: integer } }, needs: [approve] }
  send: { run: exit 1, irreversible: true, needs: [pick] }
"#;
    let project = Project::new(workflow).provider(&mock);
    let server = project.serve(&["flow"]);
    let document = server.get("/api/openapi.json").is(200).json();
    let names = json!({ "workflow": "all", "position": "1" });
    let mut client = Client { server: &server, document, names, succeeded: BTreeSet::new() };

    client.start();
    client.decide("reject", json!({ "feedback": "No." }));
    client.call("GET /api/runs/{run}?wait=600", Value::Null, 200);
    client.call("GET /api/runs/{run}/why", Value::Null, 200);
    client.start();
    client.call("POST /api/runs/{run}/cancel", json!({}), 200);
    client.call("POST /api/runs/{run}/resume", json!({ "max_cost": 2.5 }), 200);
    client.decide("approve", json!({}));
    client.decide("answer", json!({ "answer": { "n": 1 } }));
    client.decide("resolve", json!({ "choice": "done" }));
    client.call("GET /api/runs/{run}?wait=600", Value::Null, 200);
    client.call("POST /api/runs/{run}/cancel", json!({}), 409);

    let file = client.call("GET /api/runs/{run}/files", Value::Null, 200)[0].clone();
    client.names["sha256"] = file["sha256"].clone();
    client.names["attempt"] =
        client.call("GET /api/runs/{run}/logs", Value::Null, 200)[0]["id"].clone();
    client.call("GET /api/runs/{run}/provenance?path=note/0/note.md", Value::Null, 200);
    let listed = client.call("GET /api/runs?status=refused&status=failed", Value::Null, 200);
    assert_eq!(listed["total"], 1);
    for operation in &operations(&client.document) - &client.succeeded {
        client.call(&operation, Value::Null, 200);
    }
}

fn manual() -> String {
    fs::read_to_string(repository().join("docs/api.md")).unwrap()
}

#[test]
fn the_manual_lists_every_operation() {
    let (_project, server) = serving(REVIEW);
    let document = server.get("/api/openapi.json").json();

    let manual = manual();
    let cells = manual.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let listed = cells.filter(|cell| cell.contains(" /api/")).map(str::to_owned);

    assert_eq!(listed.collect::<BTreeSet<_>>(), operations(&document));
}

#[test]
#[ignore = "needs openapi-spec-validator"]
fn a_validator_accepts_the_document() {
    let (project, server) = serving(REVIEW);
    project.write("openapi.json", server.get("/api/openapi.json").body);

    let validator = installed("SEKISHO_TEST_API_TOOLS").join("openapi-spec-validator");
    let output = Command::new(validator).arg(project.path("openapi.json")).output().unwrap();

    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_manuals_examples_work() {
    let manual = manual();
    let blocks = |language: &str| -> Vec<String> {
        let opening = format!("```{language}\n");
        let blocks = manual.split(&opening).skip(1);
        blocks.map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
    };
    let project = Project::new(&blocks("yaml")[0]).file("notes.txt", "Low tide is at noon.\n");
    let server = project.serve(&["flow"]);
    let script = blocks("bash").concat().replace("127.0.0.1:7878", &server.address);

    let mut bash = Command::new("/bin/bash");
    bash.args(["-euo", "pipefail", "-c", &script]).current_dir(project.path("")).env_clear();
    bash.env("PATH", installed("SEKISHO_TEST_API_TOOLS")).env("SEKISHO_SERVE_TOKEN", &server.token);
    let piped = std::process::Stdio::piped;
    let printed = Started::new(bash.stdout(piped()).stderr(piped())).finish().exits(0).stdout;

    assert!(printed.contains("LOW TIDE IS AT NOON."), "{printed}");
    assert!(printed.contains(r#"data: {"status":"succeeded","ended":true}"#), "{printed}");
    assert_eq!(project.read("out/latest/draft/bulletin.txt"), "LOW TIDE IS AT NOON.\n");
}
