//! A served workflow, as the API and MCP describe it to a client.

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_workflow::{Input, InputKind, Schedule};
use serde::Serialize;

use super::Served;

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Workflow")]
pub(crate) struct Described {
    name: String,
    file: String,
    /// Why it cannot be started as its files now stand. If set, the rest is empty.
    problem: Option<String>,
    description: Option<String>,
    inputs: IndexMap<String, WorkflowInput>,
    jobs: Vec<String>,
    schedule: Option<WorkflowSchedule>,
}

#[derive(Serialize, JsonSchema)]
struct WorkflowInput {
    r#type: InputKind,
    required: bool,
    default: Option<sekisho_protocol::Json>,
    description: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct WorkflowSchedule {
    cron: String,
    timezone: String,
    #[schemars(with = "Option<String>")]
    next: Option<Timestamp>,
}

impl From<Served> for Described {
    fn from(Served { name, file, plan }: Served) -> Self {
        let named = Self { name, file: file.display().to_string(), ..Self::default() };
        match plan {
            Err(error) => Self { problem: Some(error.message), ..named },
            Ok(plan) => Self {
                description: plan.description,
                inputs: plan.inputs.into_iter().map(|(name, input)| (name, input.into())).collect(),
                jobs: plan.jobs.into_iter().map(|job| job.name).collect(),
                schedule: plan.schedule.map(Into::into),
                ..named
            },
        }
    }
}

impl From<Input> for WorkflowInput {
    fn from(Input { kind, default, description }: Input) -> Self {
        Self { r#type: kind, required: default.is_none(), default, description }
    }
}

impl From<Schedule> for WorkflowSchedule {
    fn from(schedule: Schedule) -> Self {
        Self {
            cron: schedule.cron().to_owned(),
            timezone: schedule.zone.iana_name().unwrap_or_default().to_owned(),
            next: schedule.next_after(Timestamp::now()),
        }
    }
}
