//! The list of runs. It reads their summaries, and no messages.

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_protocol::{RunStatus, Spend};
use sekisho_runner::{Error, RunSummary, Store};
use sekisho_store::RunFilter;
use serde::{Deserialize, Serialize};

/// Conditions that must all hold, and the part of the list that is wanted.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunQuery {
    /// The workflow's name.
    pub workflow: Option<String>,
    /// Any one of these, or any at all if there are none.
    pub status: Vec<RunStatus>,
    /// Started at this time or later.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Started before this time.
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    pub key: Option<String>,
    /// How many of the newest to pass over.
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RunList {
    /// Newest first.
    pub runs: Vec<RunSummary>,
    /// How many runs meet the conditions, on every page together.
    pub total: usize,
    /// What all of those have spent.
    pub spend: Spend,
    /// The same for each workflow, the dearest first.
    pub workflows: Vec<WorkflowTotal>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct WorkflowTotal {
    pub workflow: String,
    pub runs: usize,
    pub spend: Spend,
}

pub fn runs(store: &Store, query: &RunQuery) -> Result<RunList, Error> {
    let filter = RunFilter {
        workflow: query.workflow.as_deref(),
        key: query.key.as_deref(),
        ..RunFilter::default()
    };
    let mut runs = store.runs(filter)?;
    runs.retain(|run| {
        (query.status.is_empty() || query.status.contains(&run.status))
            && query.since.is_none_or(|since| since <= run.started_at)
            && query.until.is_none_or(|until| run.started_at < until)
    });
    let workflows = totals(&runs);
    Ok(RunList {
        total: runs.len(),
        spend: workflows.iter().map(|total| total.spend).sum(),
        runs: runs.into_iter().skip(query.offset).take(query.limit.unwrap_or(usize::MAX)).collect(),
        workflows,
    })
}

fn totals(runs: &[RunSummary]) -> Vec<WorkflowTotal> {
    let mut totals = std::collections::BTreeMap::<&str, (usize, Spend)>::new();
    for run in runs {
        let (count, spend) = totals.entry(&run.workflow).or_default();
        *count += 1;
        *spend += Spend { cost: run.cost, tokens: run.tokens };
    }
    let total =
        |(name, (runs, spend)): (&str, _)| WorkflowTotal { workflow: name.into(), runs, spend };
    let mut totals: Vec<_> = totals.into_iter().map(total).collect();
    totals.sort_by_key(|total| std::cmp::Reverse(total.spend.cost));
    totals
}
