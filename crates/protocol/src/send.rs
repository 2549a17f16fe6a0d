//! The gate's record of one request to a model.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ModelName, Spend, Usd};

/// An admitted send is recorded twice under one `number`: before it leaves, and once it settles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendRecord {
    /// Counts from 1 within one attempt of a job.
    pub number: u64,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    pub provider: String,
    /// As the request names it.
    pub model: String,
    pub decision: Decision,
    /// The input in tokens, without the margin.
    pub estimate: u64,
    pub margin: u64,
    /// The most that `estimate` and `margin` may come to.
    pub limit: u64,
    /// The setting that supplied `limit`, such as `budget.models.gpt-5.max_input_tokens`.
    pub limit_from: String,
    pub reserve: u64,
    /// The output cap that the request left with, if it had one.
    pub output_cap: Option<u64>,
    /// What was set aside for it.
    pub hold: Spend,
    /// As the provider reported it, cached input included.
    pub input_tokens: Option<u64>,
    /// As the provider reported it, reasoning included.
    pub output_tokens: Option<u64>,
    /// Null until it settles.
    pub cost: Option<Usd>,
    /// `cost` rests on another model's price, or on the hold because usage never arrived.
    pub cost_estimated: bool,
    pub outcome: SendOutcome,
    /// How often the gate put it to the provider, which may turn it down for a passing reason.
    pub tries: u32,
    /// The HTTP status of the last try.
    pub status: Option<u16>,
    pub duration_ms: Option<u64>,
    /// Why it was refused or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Admitted,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SendOutcome {
    /// The gate refused it, and the provider never saw it.
    NotSent,
    /// Not settled yet, or the Runner died first.
    InFlight,
    Complete,
    /// The reply stopped at the output cap or at the end of the window.
    CutOff,
    /// The provider answered with an error, or could not be reached.
    Failed,
    /// The connection ended before the reply did.
    Interrupted,
}

impl SendRecord {
    pub fn model_name(&self) -> ModelName {
        ModelName { provider: self.provider.clone(), name: self.model.clone() }
    }

    /// What it counts for against `max_cost` and `max_total_tokens`.
    pub fn spend(&self) -> Spend {
        let Some(cost) = self.cost else { return self.hold };
        let tokens = match (self.input_tokens, self.output_tokens) {
            (Some(input), Some(output)) => input.saturating_add(output),
            // Usage never arrived, so it may have used all that was held.
            _ if self.cost_estimated => self.hold.tokens,
            _ => 0,
        };
        Spend { cost, tokens }
    }
}
