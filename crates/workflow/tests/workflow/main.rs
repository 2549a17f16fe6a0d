//! Workflows as text in, and plans or diagnostics out.

mod diagnostics;
mod nesting;
mod plans;
mod review;
mod robustness;
mod views;

use std::collections::BTreeMap;

use sekisho_workflow::{Code, Job, Loaded, Options, Plan};

type Folder = BTreeMap<String, String>;

fn folder(workflow: &str, others: &[(&str, &str)]) -> Folder {
    let files = others.iter().copied().chain([("workflow.yaml", workflow)]);
    files.map(|(path, text)| (path.to_owned(), text.trim_start_matches('\n').to_owned())).collect()
}

fn podcast() -> Folder {
    folder(
        include_str!("podcast/workflow.yaml"),
        &[
            ("prompts/draft.md", include_str!("podcast/prompts/draft.md")),
            ("schemas/summary/1.yaml", include_str!("podcast/schemas/summary/1.yaml")),
        ],
    )
}

fn load(folder: &Folder) -> Loaded {
    sekisho_workflow::load("workflow.yaml", folder, &Options::default())
}

#[track_caller]
fn plan_of(folder: &Folder) -> Plan {
    let loaded = load(folder);
    let rendered = loaded.render("", false);
    loaded.plan.unwrap_or_else(|| panic!("{rendered}"))
}

#[track_caller]
fn plan(workflow: &str) -> Plan {
    plan_of(&folder(workflow, &[]))
}

fn job<'a>(plan: &'a Plan, name: &str) -> &'a Job {
    plan.jobs.iter().find(|job| job.name == name).unwrap()
}

fn codes(folder: &Folder) -> Vec<Code> {
    load(folder).diagnostics.iter().map(|diagnostic| diagnostic.code).collect()
}
