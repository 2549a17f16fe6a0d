//! `sekisho serve`.

mod api;
mod content;
mod contract;
mod guard;
mod restarts;
mod schedule;

use serde_json::{Value, json};

use crate::support::{Project, Response, Server, wait_until};

/// A draft that a person may send back.
const REVIEW: &str = r#"
name: review
inputs: { topic: { default: tides } }
jobs:
  draft:
    run: echo "On $INPUT_TOPIC. $INPUT_FEEDBACK" | tee "$SEKISHO_STAGING/draft.md"
    with: { topic: inputs.topic }
    files: [draft.md]
  approve:
    ask: Publish it?
    with: { draft: "jobs.draft.files['draft.md']" }
    send_back: { to: draft, max: 3 }
"#;

/// Its job runs until there is a file `flow/go`.
const HELD: &str = r#"
name: held
jobs:
  first: { run: echo first }
  wait: { run: "until [ -e go ]; do sleep 0.02; done", needs: [first] }
"#;

fn serving(workflow: &str) -> (Project, Server) {
    let project = Project::new(workflow);
    let server = project.serve(&["flow"]);
    (project, server)
}

impl Server {
    /// The one entry of the inbox, once the run waits.
    #[track_caller]
    fn question(&self, run: &str) -> Value {
        self.wait_for(run, "waiting");
        let inbox = self.get(&format!("/api/inbox?run={run}")).is(200).json();
        assert_eq!(inbox.as_array().unwrap().len(), 1, "{inbox:#}");
        inbox[0].clone()
    }

    fn decide(&self, verb: &str, entry: &Value, mut body: Value) -> Response {
        (body["job"], body["on"]) = (entry["job"].clone(), entry["on"].clone());
        self.post(&format!("/api/runs/{}/{verb}", entry["run"].as_str().unwrap()), body)
    }

    /// Waits until the run's journal has a message with this schema for this job.
    fn await_message(&self, run: &str, schema: &str, job: &str) {
        wait_until(&format!("{job} has a {schema}"), || self.count(run, schema, job) > 0);
    }

    fn count(&self, run: &str, schema: &str, job: &str) -> usize {
        let messages = self.get(&format!("/api/runs/{run}/messages")).is(200).json();
        let is_it = |it: &&Value| it["schema"] == schema && it["recipient"] == job;
        messages.as_array().unwrap().iter().filter(is_it).count()
    }

    /// Oldest first.
    fn runs(&self) -> Vec<Value> {
        let list = self.get("/api/runs").is(200).json();
        list["runs"].as_array().unwrap().iter().rev().cloned().collect()
    }
}

impl Response {
    #[track_caller]
    fn fails(self, status: u16, code: &str) -> Self {
        let response = self.is(status);
        assert_eq!(response.json()["error"]["code"], json!(code), "{}", response.text());
        response
    }
}
