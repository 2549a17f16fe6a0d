//! What agents and their models say.

use sekisho_agent_cli::{BUILT_IN, Transcript, built_in};
use sekisho_contract::parse_reply;
use sekisho_protocol::{Api, Brief, Tools};
use serde_json::json;

use crate::pick;

/// What an agent CLI prints.
pub(crate) fn transcript(input: &[u8]) {
    let (agent, output) = pick(&BUILT_IN, input);
    let mut transcript = Transcript::new(built_in(agent).unwrap());
    String::from_utf8_lossy(output).lines().for_each(|line| drop(transcript.feed(line)));
    let _ = parse_reply(transcript.final_message().unwrap_or_default().as_bytes());
}

/// A job's `result.json`, and a model's reply to the built-in agent.
pub(crate) fn reply(input: &[u8]) {
    let models = [
        (Api::OpenAi, "gpt-5-mini"),
        (Api::OpenAi, "gpt-5.3-codex"),
        (Api::Anthropic, "claude-sonnet-4-5"),
        (Api::Gemini, "gemini-3-pro-preview"),
    ];
    let ((api, model), bytes) = pick(&models, input);
    let Ok(reply) = parse_reply(bytes) else { return };
    let schema = json!({
        "type": "object",
        "properties": { "title": { "type": "string" }, "tags": { "type": "array" } },
    });
    for (result_schema, files) in [(None, vec![]), (Some(schema), vec!["a.md".to_owned()])] {
        let brief = Brief {
            prompt: String::new(),
            inputs: Vec::new(),
            result_schema,
            files,
            staging: "/staging".into(),
            provider: "provider".to_owned(),
            api,
            model: model.to_owned(),
            tools: Tools::default(),
            delegates: Vec::new(),
        };
        sekisho_builtin_agent::answer_in(&brief, &reply);
    }
}
