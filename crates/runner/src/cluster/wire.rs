//! What an owner and a worker say to each other. An order is read by the version that wrote it.
//! A remark may wait for an owner of a later version, so its old forms must stay readable.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sekisho_engine::{Definition, Launch, Outcome, WorkspaceSource};
use sekisho_gate::Wish;
use sekisho_protocol::{
    Body, Digest, Event, Json, Message, ModelName, Refusal, SchemaName, SendRecord, Spend, Usd,
    Value,
};
use sekisho_workflow::Plan;
use serde::{Deserialize, Serialize};

/// The variables of an expression, less `result`.
const ROOTS: [&str; 6] = ["inputs", "run", "jobs", "state", "item", "with"];

/// A [`Launch`], less what the worker finds in the run's first message.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) terms: Terms,
    /// Past this time it ends in this refusal, and is not started.
    pub(super) expiry: Option<(Timestamp, Refusal)>,
    message: String,
    position: usize,
    schema: SchemaName,
    /// Null where no check reads it.
    scope: [Value; ROOTS.len()],
    workspace: Option<WorkspaceSource>,
    spent: Vec<(String, String, Spend)>,
    pause: Duration,
}

/// What may differ from one sitting of a run to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) parcel: Option<Digest>,
    pub(super) max_cost: Option<Usd>,
}

/// A worker's word on one attempt.
#[derive(Serialize, Deserialize)]
pub(super) enum Remark {
    Noted(Event),
    Finished(Outcome),
    /// Answered with the output cap that the run's account has granted, or its shortfall.
    Hold {
        number: u64,
        wish: Wish,
    },
    Release {
        number: u64,
    },
    /// Answered, once it is in the journal, with whether the send may leave.
    Sending(Box<SendRecord>),
    /// Answered with the callee's result or refusal.
    Called {
        job: String,
        request: Result<Json, Refusal>,
    },
}

impl Order {
    pub(super) fn new(launch: Launch, terms: Terms, expiry: Option<(Timestamp, Refusal)>) -> Self {
        // The rest may be as large as the run, and would go with every item.
        let paths = || launch.job.reply.checks.iter().flat_map(|check| check.that.paths());
        let scope = ROOTS.map(|root| {
            let is_read = paths().any(|path| path.segments[0] == root);
            let found = launch.scope.iter().find(|(name, _)| is_read && *name == root);
            found.map(|(_, value)| value.clone()).unwrap_or_default()
        });
        let spent =
            launch.spent.into_iter().map(|(model, spend)| (model.provider, model.name, spend));
        Self {
            message: launch.message.to_line(),
            position: launch.job.position(),
            schema: launch.schema,
            workspace: launch.workspace,
            spent: spent.collect(),
            pause: launch.pause,
            scope,
            terms,
            expiry,
        }
    }

    /// `None` if it is not of this plan.
    pub(super) fn into_launch(self, plan: &Arc<Plan>) -> Option<Launch> {
        let message = Message::from_line(&self.message).ok()?;
        let (name, Body::Task(task)) = (message.subject()?.clone(), &message.body) else {
            return None;
        };
        let spent = self.spent.into_iter();
        Some(Launch {
            job: Definition::beside(plan, &name, self.position)?,
            task: task.clone(),
            scope: ROOTS.into_iter().zip(self.scope).collect(),
            spent: spent
                .map(|(provider, name, spend)| (ModelName { provider, name }, spend))
                .collect(),
            schema: self.schema,
            workspace: self.workspace,
            pause: self.pause,
            name,
            message,
        })
    }
}
