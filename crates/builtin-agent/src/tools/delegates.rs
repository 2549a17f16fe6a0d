//! A tool for each job that this one may call. It runs `sekisho call`, as any other caller would.

use std::{fs, io, path::Path, process::Stdio};

use sekisho_protocol::{BriefDelegate, CallAnswer, Json};
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Definition, Output, tool_name};
use crate::{attach, wire::Part};

/// Of the files of one answer.
const MAX_SHOWN_BYTES: u64 = 100 << 10;
/// The one argument of a tool whose request cannot be its arguments.
const WRAPPER: &str = "request";

pub(super) struct Delegate {
    pub(super) tool: String,
    job: String,
    is_wrapped: bool,
}

impl Delegate {
    pub(super) fn define(delegate: &BriefDelegate) -> (Self, Definition) {
        let BriefDelegate { name: job, description, request_schema, max_calls } = delegate;
        let tool = tool_name(&format!("call_{job}"), |_| false);
        let (parameters, is_wrapped) = parameters(request_schema.as_ref());
        let description = format!(
            "Hands a request to the job `{job}`, which sees nothing of this conversation. It answers \
             with a result or a refusal. At most {max_calls} call(s); those in one turn run in \
             parallel. {}",
            description.as_deref().unwrap_or_default()
        );
        let description = description.trim_end().to_owned();
        let definition = Definition { name: tool.clone(), description, parameters };
        (Self { tool, job: job.clone(), is_wrapped }, definition)
    }

    pub(super) fn call(&self, arguments: &Json) -> impl Future<Output = Output> + use<> {
        let request = if self.is_wrapped { arguments.get(WRAPPER) } else { Some(arguments) };
        let (job, request) = (self.job.clone(), request.map(Json::to_string));
        async move {
            let request = request.ok_or(format!("Bad arguments: missing field `{WRAPPER}`"))?;
            let output = run(&job, &request).await.map_err(|it| format!("Cannot call: {it}"))?;
            let answer: CallAnswer = serde_json::from_slice(&output.stdout)
                .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
            shown(&answer)
        }
    }
}

/// Every API wants a plain object at the top. Also returns whether the request had to be wrapped.
fn parameters(schema: Option<&Json>) -> (Json, bool) {
    let Some(mut schema) = schema.and_then(Json::as_object).cloned() else {
        return parameters(Some(&json!({ "type": "string" })));
    };
    schema.retain(|keyword, _| !["$schema", "$id", "x-checks"].contains(&keyword.as_str()));
    let is_combined =
        ["anyOf", "oneOf", "allOf", "not", "enum"].iter().any(|it| schema.contains_key(*it));
    if schema.get("type").is_some_and(|kind| kind == "object") && !is_combined {
        schema.entry("properties").or_insert(json!({}));
        return (schema.into(), false);
    }
    let mut wrapper = json!({ "type": "object", "required": [WRAPPER] });
    // References lead from the top.
    for keyword in ["$defs", "definitions"] {
        if let Some(definitions) = schema.shift_remove(keyword) {
            wrapper[keyword] = definitions;
        }
    }
    wrapper["properties"] = json!({ WRAPPER: schema });
    (wrapper, true)
}

async fn run(job: &str, request: &str) -> io::Result<std::process::Output> {
    let mut child = Command::new("sekisho")
        .args(["call", "--", job, "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // It stops reading a request that is too large, and says so in its answer.
        let _ = stdin.write_all(request.as_bytes()).await;
    }
    child.wait_with_output().await
}

fn shown(answer: &CallAnswer) -> Output {
    let mut sections = vec![json!(answer).to_string()];
    let mut room = MAX_SHOWN_BYTES;
    for (name, path) in &answer.files {
        let name = Json::from(name.as_str());
        sections.push(match text_within(path, &mut room) {
            Some(text) => attach::delimited(&format!("file={name}"), &text),
            None => format!("({name} is not shown: it is no text, or too large.)"),
        });
    }
    let text = sections.join("\n");
    if answer.refusal.is_some() { Err(text) } else { Ok(text) }
}

/// The whole file, or none of it.
fn text_within(path: &Path, room: &mut u64) -> Option<String> {
    let left = room.checked_sub(fs::metadata(path).ok()?.len())?;
    let Ok(Part::Text(text)) = attach::load(path) else { return None };
    *room = left;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_of_any_name_has_a_tool_that_the_apis_take() {
        let tools = ["look-up", "調査", "翻訳", &"x".repeat(100)].map(|name| {
            let (name, max_calls) = (name.to_owned(), 1);
            let job = BriefDelegate { name, description: None, request_schema: None, max_calls };
            Delegate::define(&job).1.name
        });
        assert_eq!(tools[0], "call_look-up");
        assert_ne!(tools[1], tools[2]);
        assert!(tools.iter().all(|tool| tool.is_ascii() && tool.len() <= 64), "{tools:?}");
    }

    #[test]
    fn only_a_plain_object_is_its_own_arguments() {
        let object = json!({ "type": "object", "properties": { "topic": { "type": "string" } } });
        assert_eq!(parameters(Some(&object)), (object.clone(), false));

        let list =
            json!({ "type": "array", "items": { "$ref": "#/$defs/a" }, "$defs": { "a": object } });
        let (wrapper, is_wrapped) = parameters(Some(&list));
        assert!(is_wrapped && wrapper["$defs"]["a"] == object);
        assert_eq!(wrapper["properties"]["request"]["items"], list["items"]);
        assert_eq!(parameters(None).0["properties"], json!({ "request": { "type": "string" } }));
    }
}
