//! How runs and jobs stand.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    /// Its Runner died. Never recorded, since nobody was there to record it.
    Interrupted,
    Cancelled,
    Waiting,
    OverBudget,
    Failed,
    Refused,
    Succeeded,
    NothingToDo,
}

impl RunStatus {
    /// Whether nothing is left to resume.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::NothingToDo)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Pending,
    Running,
    Waiting,
    Unknown,
    Succeeded,
    Refused,
    Failed,
    Skipped,
    Cancelled,
}

impl Origin {
    /// What a refusal from this layer makes of a run, if nothing handles it.
    pub fn run_status(self) -> RunStatus {
        match self {
            Self::Budget => RunStatus::OverBudget,
            Self::Agent | Self::Person => RunStatus::Refused,
            _ => RunStatus::Failed,
        }
    }

    /// `Refused` where a job or a person said no, and `Failed` where any other layer did.
    pub fn job_status(self) -> JobStatus {
        if self.run_status() == RunStatus::Refused { JobStatus::Refused } else { JobStatus::Failed }
    }

    /// Of several refusals, the one with the highest gravity decides the run's status.
    pub fn gravity(self) -> u8 {
        match self.run_status() {
            RunStatus::OverBudget => 2,
            RunStatus::Refused => 0,
            _ => 1,
        }
    }
}

macro_rules! displayed_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

displayed_as_serialized!(
    RunStatus,
    JobStatus,
    Origin,
    crate::Decision,
    crate::MessageType,
    crate::SendOutcome,
    crate::UsageStatus
);
