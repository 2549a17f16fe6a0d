//! The usage report: a job's own account of what it did with each input.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The content of `report.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub inputs: Vec<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub name: String,
    pub status: UsageStatus,
    /// Needed with every status but `used`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageStatus {
    Used,
    PartlyUsed,
    NotUsed,
    Unreadable,
}

/// What the Runner itself saw of one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub name: String,
    pub opened: bool,
    /// How much of its text was in a request to a model. Null where it has no text.
    pub percent_sent: Option<u8>,
}
