//! What a mock leaves in staging.

use std::{
    fs,
    path::{Component, Path},
};

use indexmap::IndexMap;
use sekisho_engine::{Launch, WorkspaceSource};
use sekisho_protocol::Json;
use sekisho_runner::StandIn;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::{case::Places, suite::decode};

#[derive(Clone)]
pub(crate) enum Mock {
    Generated,
    Written(Reply),
}

#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) files: IndexMap<String, Vec<u8>>,
    script: String,
    has_content: bool,
}

/// The parts are not looked into: that is for the contract.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map such as `{ result: … }`, or `generate`")]
struct Written {
    #[serde(deserialize_with = "even_if_null")]
    result: Option<Json>,
    refusal: Option<Json>,
    report: Option<Json>,
    files: IndexMap<String, Json>,
    run: Option<String>,
    exit: Option<u8>,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl Mock {
    pub(crate) fn read(json: &Json, places: &Places) -> Result<Self, String> {
        let written: Written = match json {
            _ if json == "generate" => return Ok(Self::Generated),
            Json::Null => Written::default(),
            _ => decode(json)?,
        };
        let has_content = !written.files.is_empty() || written.run.is_some();
        let mut reply = Reply { has_content, ..Reply::default() };
        for (name, content) in written.files {
            let path = name.trim_start_matches("./");
            let mut parts = Path::new(path).components();
            if path.is_empty() || !parts.all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!(
                    "`{name}` is not in staging: use a relative path without `..`"
                ));
            }
            let content = content_of(content, places).map_err(|why| format!("`{name}`: {why}"))?;
            reply.files.insert(path.to_owned(), content);
        }
        let Written { result, refusal, report, run, exit, .. } = written;
        for (name, json) in [("result", result), ("refusal", refusal), ("report", report)] {
            json.iter().for_each(|json| reply.leave(name, json));
        }
        let lines = run.into_iter().chain(exit.map(|status| format!("exit {status}")));
        reply.script = lines.collect::<Vec<_>>().join("\n");
        Ok(Self::Written(reply))
    }

    /// Whether it leaves a file or runs a script, which a generated mock cannot stand in for.
    pub(crate) fn has_content(&self) -> bool {
        matches!(self, Self::Written(Reply { has_content: true, .. }))
    }
}

fn content_of(written: Json, places: &Places) -> Result<Vec<u8>, String> {
    let from = written.as_object().filter(|map| map.len() == 1).and_then(|map| map.get("from"));
    match (from, &written) {
        (_, Json::String(text)) => Ok(text.clone().into()),
        (Some(Json::String(path)), _) => {
            let path = places.find(path);
            fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        }
        _ => Err("give a file its text in quotes, or `{ from: PATH }`".to_owned()),
    }
}

impl Reply {
    /// `name` is that of a message: `result`, `refusal` or `report`.
    pub(crate) fn leave(&mut self, name: &str, json: &Json) {
        self.files.insert(format!("{name}.json"), json.to_string().into());
    }

    pub(crate) fn into_stand_in(mut self, launch: &Launch) -> StandIn {
        if launch.job.reply.owes_report && !self.files.contains_key("report.json") {
            let used = launch.job.with.keys().map(|name| json!({ "name": name, "status": "used" }));
            self.leave("report", &json!({ "inputs": used.collect::<Vec<_>>() }));
        }
        // The Runner makes the patch from the clone, so that has to be its whole change.
        let patch = self.files.get(WorkspaceSource::PATCH).filter(|patch| !patch.is_empty());
        if launch.workspace.is_some() && patch.is_some() {
            let apply = format!(
                "git reset -q --hard; git clean -fdq; git apply \"$SEKISHO_STAGING/{}\"\n",
                WorkspaceSource::PATCH
            );
            self.script.insert_str(0, &apply);
        }
        StandIn { files: self.files.into_iter().collect(), script: self.script }
    }
}
