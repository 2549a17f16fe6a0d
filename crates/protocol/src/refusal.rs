//! Every way of not delivering.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Json;

/// The layer that said no.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Agent,
    Command,
    Contract,
    Budget,
    Sandbox,
    Provider,
    Deadline,
    Person,
    Runner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub code: String,
    pub reason: String,
    pub origin: Origin,
    pub context: Json,
    pub escalate: bool,
}

impl Refusal {
    pub fn new(origin: Origin, code: &str, reason: impl Into<String>) -> Self {
        let context = Json::Object(Default::default());
        Self { code: code.to_owned(), reason: reason.into(), origin, context, escalate: false }
    }

    #[must_use]
    pub fn with_context(self, context: Json) -> Self {
        Self { context, ..self }
    }
}
