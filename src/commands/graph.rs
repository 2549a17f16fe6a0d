use std::{path::PathBuf, process::ExitCode};

use sekisho_workflow::{Kind, Plan};
use serde_json::{Value, json};

use super::check;
use crate::{error::Result, ui};

/// Draw a workflow's jobs and their order
#[derive(clap::Args)]
pub(super) struct Args {
    /// A workflow file, or a folder with a workflow.yaml
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// The language to draw in
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Print the jobs and edges as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Mermaid,
    Dot,
}

impl Args {
    pub(super) fn run(self) -> Result {
        if let Some(plan) = check::checked(&self.workflow, None)?.loaded.plan {
            match self.format {
                _ if self.json => ui::print_json([to_json(&plan)])?,
                Format::Mermaid => ui::print(plan.to_mermaid().trim_end())?,
                Format::Dot => ui::print(plan.to_dot().trim_end())?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn to_json(plan: &Plan) -> Value {
    let name = |job: usize| &plan.jobs[job].name;
    let edges = plan
        .edges()
        .into_iter()
        .map(|edge| json!({ "from": name(edge.from), "to": name(edge.to), "kind": edge.kind }));
    let mut jobs = check::jobs_json(plan);
    for job in &plan.jobs {
        if let Kind::Workflow(inner) = &job.kind {
            jobs[&job.name]["workflow"] = to_json(inner);
        }
    }
    json!({ "jobs": jobs, "edges": edges.collect::<Value>() })
}
