use std::process::ExitCode;

use sekisho_insight::{History, Node, Step};
use sekisho_protocol::{Spend, TaskName};

use super::{RunName, until_exit};
use crate::{
    error::Result,
    ui::{self, text},
};

const MAX_DETAIL_CHARACTERS: usize = 100;

/// Show what led to what in a run, with time, tokens and cost
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Only this job, or one of its items as `JOB[KEY]`, and what is within it
    job: Option<TaskName>,
    /// Print a line of JSON for each node
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (store, id) = self.run.find()?;
        let history = until_exit(History::load(&store, id)?);
        let nodes = sekisho_insight::trace(history, self.job.as_ref())?.nodes;
        if self.json {
            ui::print_json(nodes)?;
            return Ok(ExitCode::SUCCESS);
        }
        let rows = nodes.iter().map(|node| row(node, history.run.started_at));
        ui::print_table(["STEP", "STATUS", "AT", "TOOK", "TOKENS", "COST", "DETAIL"], rows)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(node: &Node, start: jiff::Timestamp) -> [String; 7] {
    let task = node.task.as_ref().map(TaskName::to_string).unwrap_or_default();
    let (name, status) = match &node.step {
        Step::Run { workflow, status } => (workflow.clone(), status.to_string()),
        Step::Attempt { status, .. } | Step::FanOut { status, .. } => (task, status.to_string()),
        Step::Send { position, send } => (format!("send {position}"), send.outcome.to_string()),
        Step::Skipped { .. } => (task, "skipped".to_owned()),
        Step::Refused { refusal } => (task, refusal.origin.job_status().to_string()),
        Step::SentBack { .. } => (task, "sent back".to_owned()),
        Step::Resumed => ("resumed".to_owned(), String::new()),
    };
    let detail = match &node.step {
        Step::Run { .. } => format!("run {}", node.id.run),
        step => step.notes().join(", "),
    };
    let branch = match node {
        Node { continues: true, .. } => "then ",
        Node { indent: 0, .. } => "",
        _ => "- ",
    };
    let Spend { tokens, cost } = node.spend;
    let if_spent = |figure: fn(u64, _) -> String| match node.spend == Spend::default() {
        true => String::new(),
        false => figure(tokens, cost),
    };
    let depth = node.indent.saturating_sub(u32::from(branch == "- ")) as usize;
    [
        format!("{:1$}{branch}{name}", "", 2 * depth),
        status,
        text::elapsed(start, node.started_at),
        node.ended_at.map(|end| text::elapsed(node.started_at, end)).unwrap_or_default(),
        if_spent(|tokens, _| tokens.to_string()),
        if_spent(|_, cost| format!("{cost:.4}")),
        text::one_line(&detail, MAX_DETAIL_CHARACTERS),
    ]
}
