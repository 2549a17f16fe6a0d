//! A run's model traffic, kept in a form that holds in any other run of the same workflow.

mod difference;
mod placeholders;
mod player;
mod recorder;
mod reply;

use std::{fs, path::Path};

use sekisho_engine::Launch;
use sekisho_gate::TappedRequest;
use sekisho_protocol::{Json, TaskName, Value};
use sekisho_workflow::Kind;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::player::Player;
pub use self::recorder::Recorder;
use self::{placeholders::Placeholders, reply::Reply};
use crate::case::performer;

const FORMAT: u32 = 1;

/// Parts of a request that change from run to run, and do not bear on the reply. The gate sets the
/// output cap by what is left to spend.
const INCIDENTAL: [&str; 9] = [
    "/generationConfig/maxOutputTokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/max_tokens",
    "/metadata",
    "/prompt_cache_key",
    "/safety_identifier",
    "/stream_options",
    "/user",
];

#[derive(Default, Serialize, Deserialize)]
struct Recording {
    #[serde(rename = "sekisho_recording")]
    format: u32,
    /// A hash of its id, by which a later sitting of that run knows to add to the file.
    run: String,
    date: String,
    /// `--model`.
    model: Option<String>,
    takes: Vec<Take>,
}

/// The traffic of one attempt.
#[derive(Serialize, Deserialize)]
struct Take {
    /// As its performer.
    task: TaskName,
    round: u32,
    /// What the workflow gave it.
    given: Json,
    exchanges: Vec<Exchange>,
}

#[derive(Serialize, Deserialize)]
struct Exchange {
    request: Request,
    reply: Reply,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Request {
    provider: String,
    path: String,
    /// Absent for a token count or a list of models.
    model: Option<String>,
    /// Absent for those too, and for an agent CLI.
    #[serde(default, skip_serializing_if = "Json::is_null")]
    body: Json,
}

impl Recording {
    fn read(path: &Path) -> Result<Self, String> {
        let unusable = |why: String| format!("cannot use the recording {}: {why}", path.display());
        let text = fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
        let recording: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unusable(format!("it is not from `run --record` ({error})")))?;
        match recording.format {
            FORMAT => Ok(recording),
            format => Err(unusable(format!("format {format} needs another version of Sekisho"))),
        }
    }
}

impl Take {
    fn begin(launch: &Launch, placeholders: &Placeholders) -> Self {
        let (task, reply) = (&launch.task, &launch.job.reply);
        let mut given = json!({
            "called": launch.job.on_demand.is_some(),
            "model": task.model,
            "prompt": task.prompt,
            "item": task.item.as_ref().map(Value::to_json),
            "with": Value::map(task.with.clone()).to_json(),
            "schema": reply.schema.as_ref().map(|schema| schema.json()),
            "files": reply.files,
        });
        placeholders.put_in(&mut given);
        let name = performer(&launch.name, task.fallback.as_deref());
        Self { task: name, round: task.round, given, exchanges: Vec::new() }
    }
}

impl Request {
    fn of(tapped: &TappedRequest, keeps_body: bool, placeholders: &Placeholders) -> Self {
        let mut body: Json = serde_json::from_slice(&tapped.body).unwrap_or_default();
        let in_path = || Some(tapped.path.rsplit_once("/models/")?.1.rsplit_once(':')?.0);
        let model = in_path().or(body["model"].as_str()).filter(|_| tapped.generates);
        let model = model.map(str::to_owned);
        if !(keeps_body && tapped.generates) {
            body = Json::Null;
        }
        for (parent, key) in INCIDENTAL.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            if let Some(Json::Object(fields)) = body.pointer_mut(parent) {
                fields.shift_remove(key);
            }
        }
        placeholders.put_in(&mut body);
        Self { provider: tapped.provider.clone(), path: tapped.path.clone(), model, body }
    }

    fn model_name(&self) -> Option<String> {
        Some(format!("{}/{}", self.provider, self.model.as_ref()?))
    }
}

/// Such a program tells its model of its version, its machine and how long each command took.
fn is_agent_cli(launch: &Launch) -> bool {
    matches!(&launch.job.kind, Kind::Agent(agent) if agent.program.program().is_some())
}

/// Calls `edit` on every string, keys included.
fn edit_strings(json: &mut Json, edit: &impl Fn(&mut String)) {
    match json {
        Json::String(text) => edit(text),
        Json::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Json::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                edit(&mut key);
                edit_strings(&mut field, edit);
                fields.insert(key, field);
            }
        }
        _ => {}
    }
}
