use std::process::ExitCode;

use sekisho_engine::SentBy;
use sekisho_protocol::{Decision, SendRecord, TaskName};
use serde::Serialize;

use super::RunName;
use crate::{error::Result, ui};

/// List what a run sent to models, or tried to
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print a line of JSON for each send
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    job: &'a TaskName,
    #[serde(flatten)]
    send: &'a SendRecord,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (_, run) = self.run.load()?;
        let sends = run.sends.values();
        if self.json {
            ui::print_json(sends.map(|SentBy { task, send }| Line { job: task, send }))?;
        } else if run.sends.is_empty() {
            ui::say("this run sent nothing to a model");
        } else {
            let header = [
                "JOB",
                "MODEL",
                "OUTCOME",
                "ESTIMATE",
                "LIMIT",
                "RESERVE",
                "IN",
                "OUT",
                "COST",
                "SIZE LIMIT FROM",
            ];
            ui::print_table(header, sends.clone().map(row))?;
            for (task, reason) in sends.filter_map(|it| Some((&it.task, it.send.reason.as_ref()?)))
            {
                ui::print(format_args!("{task}: {reason}"))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(SentBy { task, send }: &SentBy) -> [String; 10] {
    let count = |tokens: Option<u64>| tokens.map_or("-".to_owned(), |tokens| tokens.to_string());
    let mark = if send.cost_estimated { "~" } else { "" };
    [
        task.to_string(),
        send.model.clone(),
        if send.decision == Decision::Refused {
            send.decision.to_string()
        } else {
            send.outcome.to_string()
        },
        format!("{}+{}", send.estimate, send.margin),
        send.limit.to_string(),
        send.reserve.to_string(),
        count(send.input_tokens),
        count(send.output_tokens),
        send.cost.map_or("-".to_owned(), |cost| format!("{mark}{cost:.6}")),
        send.limit_from.clone(),
    ]
}
