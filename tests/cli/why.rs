//! `why`: each test stops a run, reads the answer, does what it says, and sees the run succeed.

mod causes;
mod files;
mod stops;

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::Value;

use crate::support::Project;

/// `./ask MODEL [TEXT]` sends a request through the gate, prints the reply, and fails on an error.
/// Without the text, standard input is the list of messages.
const ASK: &str = r#"#!/bin/bash
address=${OPENAI_BASE_URL#http://}
[ $# = 2 ] && messages='{"role": "user", "content": "'"$2"'"}' || messages=$(cat)
body='{"model": "'"$1"'", "stream": '"${STREAM:-false}"', "messages": ['"$messages"']}'
exec 3<>"/dev/tcp/127.0.0.1/$(echo "$address" | sed 's/[^:]*://; s,/.*,,')"
printf 'POST /%s/chat/completions HTTP/1.1\r\nhost: gate\r\nauthorization: Bearer %s\r\n' "${address#*/}" "$OPENAI_API_KEY" >&3
printf 'content-type: application/json\r\nconnection: close\r\ncontent-length: %s\r\n\r\n%s' "${#body}" "$body" >&3
grep -q '^HTTP/1.1 200' <<< "$(cat <&3)"
"#;

/// Its jobs can call `./ask`.
pub fn asking(workflow: &str, mock: &MockProvider) -> Project {
    Project::new(workflow).file("flow/ask", ASK).provider(mock)
}

/// A provider that gives `reply` until the returned function is called, and then does well.
fn troubled(reply: Reply) -> (MockProvider, impl Fn()) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    let mock = MockProvider::start(move |_| match flag.load(Ordering::SeqCst) {
        true => Reply::text("fine"),
        false => reply.clone(),
    });
    (mock, move || is_mended.store(true, Ordering::SeqCst))
}

/// What `why` says, for a program and for a person.
struct Why<'a> {
    project: &'a Project,
    json: Value,
    text: String,
}

impl<'a> Why<'a> {
    /// Runs the workflow, which must stop with this exit code and point to `why`.
    #[track_caller]
    fn stopped(project: &'a Project, exit: i32) -> Self {
        let run = project.run(&[]).exits(exit);
        let id = run.json()["run"].as_str().unwrap().to_owned();
        run.says(&format!("sekisho why {id}"));
        Self::of(project, &[&id])
    }

    #[track_caller]
    fn of(project: &'a Project, subject: &[&str]) -> Self {
        let why = |more: &[&str]| project.sekisho(&[&["why"], subject, more].concat()).exits(0);
        Self { project, json: why(&["--json"]).json(), text: why(&[]).stdout }
    }

    /// Asserts the first cause.
    #[track_caller]
    fn is(self, task: &str, layer: &str, code: &str) -> Self {
        let cause = &self.json["causes"][0];
        let found = ["task", "layer", "code"].map(|key| cause[key].as_str().unwrap_or_default());
        assert_eq!(found, [task, layer, code], "\n{}", self.text);
        self.says(&format!("layer      {layer}: "))
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no `{text}` in:\n{}", self.text);
        self
    }

    /// Makes the edits of the first cause's `nth` fix and types its command, as they were printed.
    #[track_caller]
    fn follow(&self, nth: usize) {
        let fix = &self.json["causes"][0]["fixes"][nth];
        for edit in fix["edits"].as_array().unwrap() {
            let (file, keys) = (edit["file"].as_str().unwrap(), edit["key"].as_array().unwrap());
            let keys: Vec<_> = keys.iter().map(|key| key.as_str().unwrap()).collect();
            let printed = format!("set {} to {}", keys.join("."), edit["value"]);
            assert!(self.text.contains(&printed), "no `{printed}` in:\n{}", self.text);
            let mut document: Value =
                serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
            *keys.into_iter().fold(&mut document, |value, key| &mut value[key]) =
                edit["value"].clone();
            fs::write(file, document.to_string()).unwrap();
        }
        let line = fix["command"].as_str().unwrap();
        assert!(self.text.contains(line), "no `{line}` in:\n{}", self.text);
        let mut said = String::new();
        for command in line.split("; ") {
            let words = shlex::split(command.strip_prefix("sekisho ").unwrap()).unwrap();
            said += &self.project.sekisho(&words.iter().map(|it| &**it).collect::<Vec<_>>()).stderr;
        }
        assert_eq!(self.project.show()["status"], "succeeded", "\n{}\n{said}", self.text);
    }
}
