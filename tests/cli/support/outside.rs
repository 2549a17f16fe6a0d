//! The world outside a run, which only an irreversible job should change, and only once.

use std::time::Duration;

use sekisho_mock_provider::{MockProvider, Reply};

/// Counts calls from jobs. It poses as a model provider, since that is a way out that every
/// sandbox has and every test machine can serve.
pub struct Outside(pub MockProvider);

/// A script for `flow/call`: `./call WORD` tells the outside, from a job with `providers: [openai]`.
const CALL: &str = r#"#!/bin/bash
address=${OPENAI_BASE_URL#http://}
body='{"model": "gpt-5-mini", "messages": [{"role": "user", "content": "'"$1"'"}]}'
exec 3<>"/dev/tcp/127.0.0.1/$(echo "$address" | sed 's/[^:]*://; s,/.*,,')"
printf 'POST /%s/chat/completions HTTP/1.1\r\nhost: gate\r\nauthorization: Bearer %s\r\n' "${address#*/}" "$OPENAI_API_KEY" >&3
printf 'content-type: application/json\r\nconnection: close\r\ncontent-length: %s\r\n\r\n%s' "${#body}" "$body" >&3
grep -q '^HTTP/1.1 200' <<< "$(cat <&3)"
"#;

impl Outside {
    /// A call that starts with `hang` is counted, and then never answered.
    pub fn start() -> Self {
        Self(MockProvider::start(|request| {
            match request.text().lines().any(|line| line.starts_with("hang")) {
                true => Reply::text("late").delay(Duration::from_secs(600)),
                false => Reply::text("done"),
            }
        }))
    }

    pub fn calls(&self) -> Vec<String> {
        let word = |request: &sekisho_mock_provider::Received| {
            request.json["messages"][0]["content"].as_str().unwrap().to_owned()
        };
        self.0.generations().iter().map(word).collect()
    }
}

impl super::Project {
    pub fn calling(self, outside: &Outside) -> Self {
        self.provider(&outside.0).file("flow/call", CALL)
    }
}
