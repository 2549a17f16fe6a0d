//! Fixes for what a job was denied. The one that keeps it confined comes first.

use sekisho_protocol::{Json, code};
use serde_json::json;

use super::{Fix, Fixer, HEADROOM};
use crate::{
    text::shell_word,
    why::denial::{Denial, is_env_file},
};

/// Of `max_calls`.
const USUAL_CALLS: u64 = 10;

impl Fixer<'_> {
    pub(super) fn of_denial(&self, denial: &Denial) -> Vec<Fix> {
        let job = self.job();
        let allow = |entry: &str| {
            let advice = format!("let it reach {entry}, if it is meant to");
            self.rerun(advice, [job.extended("network", entry)])
        };
        let has_proxy_for = |host: &str| match job.value(&["network"]) {
            Json::Array(entries) => entries.iter().any(|entry| entry == host),
            one => one == "all" || one == host,
        };
        match denial {
            Denial::Write(path) | Denial::MakeFolder(path) => {
                let mut name = path.file_name().unwrap_or_default().to_string_lossy();
                if matches!(denial, Denial::MakeFolder(_)) {
                    name += "/";
                }
                let staged = format!("\"$SEKISHO_STAGING\"/{}", shell_word(&name));
                let advice = format!("have it write {staged} instead, to be published");
                let is_declared =
                    job.value(&["files"]).as_array().is_some_and(|it| it.contains(&json!(name)));
                let declare = (!is_declared).then(|| job.extended("files", &name));
                let mut fixes = vec![self.rerun(advice, declare)];
                let workdir = job.workdir();
                if path.starts_with(&workdir) && !path.starts_with(workdir.join(".git")) {
                    let advice = format!("let it change the real files in {}", workdir.display());
                    fixes.push(self.rerun(advice, [job.own(&["workspace"]).set("write")]));
                }
                fixes
            }
            Denial::WriteSomewhere => {
                vec![self.rerun("have it write in $SEKISHO_STAGING, $TMPDIR or $HOME", None)]
            }
            Denial::Read(path) if is_env_file(path) => {
                vec![
                    self.rerun(
                        "give it the variables that it needs under `secrets` or `env`",
                        None,
                    ),
                ]
            }
            Denial::Read(path) => {
                let edit = job.extended("read", &path.to_string_lossy());
                vec![self.rerun("let it read that, if it is meant to", [edit])]
            }
            Denial::Blocked { entry: Some(entry), .. } => vec![allow(entry)],
            Denial::Blocked { entry: None, .. } => {
                vec![self.rerun("have it reach models through the gate, by `providers`", None)]
            }
            Denial::Offline(Some(host)) if !has_proxy_for(host) => vec![allow(host)],
            Denial::Offline(_) => vec![self.rerun(
                "list the host under `network`, and have the program use $HTTPS_PROXY",
                None,
            )],
        }
    }

    pub(super) fn of_call(&self) -> Vec<Fix> {
        let (job, callee) = (self.job(), self.context("job").as_str().unwrap_or_default());
        let delegates = job.own(&["delegates"]);
        let mut listed = match delegates.value {
            Json::Object(listed) => listed.clone(),
            Json::Array(names) => names
                .iter()
                .filter_map(|name| Some((name.as_str()?.to_owned(), json!({}))))
                .collect(),
            name => name.as_str().map(|name| (name.to_owned(), json!({}))).into_iter().collect(),
        };
        let entry = listed.entry(callee).or_insert(json!({}));
        if code::TOO_MANY_CALLS.is(self.case.refusal) && (entry.is_object() || entry.is_null()) {
            let calls = entry["max_calls"].as_u64().unwrap_or(USUAL_CALLS);
            entry["max_calls"] = calls.saturating_mul(HEADROOM.into()).into();
            return vec![self.rerun("allow more calls", [delegates.set(listed)])];
        }
        let sibling =
            self.case.name.job.rsplit_once('/').map(|(outer, _)| format!("{outer}/{callee}"));
        match self.run.jobs.get(sibling.as_deref().unwrap_or(callee)) {
            Some(job) if job.outline.on_demand => {
                vec![self.rerun("let it call that job, if it is meant to", [delegates.set(listed)])]
            }
            _ => vec![self.rerun("have it call only the jobs under its `delegates`", None)],
        }
    }
}
