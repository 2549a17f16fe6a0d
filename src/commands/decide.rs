//! `approve`, `reject`, `answer` and `resolve`, which differ only in what is chosen.

use sekisho_engine::Choice;
use sekisho_insight::inbox;
use sekisho_protocol::{Json, TaskName};

use super::{
    RunName,
    sitting::{Sitting, decision},
};
use crate::error::{Failure, Result};

/// Approve what a job asks about, and go on with the run
#[derive(clap::Args)]
pub(super) struct Approve {
    #[command(flatten)]
    target: Target,
}

/// Reject what a job asks about
#[derive(clap::Args)]
pub(super) struct Reject {
    #[command(flatten)]
    target: Target,
    /// Why; a loop hands it to the job that it goes back to
    #[arg(long, value_name = "TEXT")]
    feedback: Option<String>,
}

/// Answer a question, or give the result of a job whose refusal was escalated
#[derive(clap::Args)]
pub(super) struct Answer {
    #[command(flatten)]
    target: Target,
    /// The answer, which must fit the job's `result`
    #[arg(value_name = "JSON", value_parser = sekisho_contract::parse_json, allow_negative_numbers = true)]
    answer: Json,
}

/// Say whether an irreversible job took effect, once you have looked
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true))]
pub(super) struct Resolve {
    #[command(flatten)]
    target: Target,
    /// It did: go on
    #[arg(long, group = "choice")]
    done: bool,
    /// It did not: run it again
    #[arg(long, group = "choice")]
    retry: bool,
    /// It did not: let it fail
    #[arg(long, group = "choice")]
    fail: bool,
    /// With --done, the result that it would have given [default: null]
    #[arg(long, value_name = "JSON", conflicts_with_all = ["retry", "fail"])]
    #[arg(value_parser = sekisho_contract::parse_json, allow_negative_numbers = true)]
    result: Option<Json>,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    run: RunName,
    /// The job, or one of its items as `JOB[KEY]`
    job: TaskName,
    /// Act only if this is still the hash of the content, as `inbox` showed it
    #[arg(long, value_name = "HASH", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    shown: Option<String>,
    #[command(flatten)]
    sitting: Sitting,
}

impl Approve {
    pub(super) fn run(self) -> Result {
        self.target.decide(Choice::Approve)
    }
}

impl Reject {
    pub(super) fn run(self) -> Result {
        self.target.decide(Choice::Reject { feedback: self.feedback })
    }
}

impl Answer {
    pub(super) fn run(self) -> Result {
        self.target.decide(Choice::Answer(self.answer))
    }
}

impl Resolve {
    pub(super) fn run(self) -> Result {
        self.target.decide(match self {
            Self { done: true, .. } => Choice::Done { result: self.result },
            Self { retry: true, .. } => Choice::Retry,
            _ => Choice::Fail,
        })
    }
}

impl Target {
    fn decide(&self, choice: Choice) -> Result {
        let (mut store, run) = self.run.load()?;
        let task = inbox::waiting_task(&run, &self.job).map_err(Failure::invalid)?;
        let content = task
            .issued
            .as_ref()
            .map(|issued| issued.task.content().to_string())
            .unwrap_or_default();
        if self.shown.as_ref().is_some_and(|shown| !content.starts_with(shown)) {
            let look = format!("look again with `sekisho inbox {}`", run.id);
            return Err(Failure::Invalid(format!(
                "`{}` now shows something else: {look}",
                task.name
            )));
        }
        let decision = decision(task, choice);
        self.sitting.hold(&mut store, |runner| runner.decide(&run, decision))
    }
}
