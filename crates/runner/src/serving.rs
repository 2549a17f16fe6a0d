//! What a server leaves in the store, for other servers and for Runners to find.

use sekisho_engine::Run;
use sekisho_protocol::RunId;
use sekisho_workflow::Job;
use serde_json::json;

use crate::{Error, Store, decide::Letter, egress::Egress, lock::Held, store::parse};

const PORT: &str = "port";

/// Nobody else gets it until this is dropped, or its process dies.
pub struct Turn {
    _held: Held,
}

impl Store {
    /// Says that a server has worked on the run, so that one takes it up if it is interrupted.
    pub fn mark_served(&mut self, run: RunId) -> Result<(), Error> {
        self.journal.post(run, "served", &json!(Letter::Served).to_string())?;
        Ok(())
    }

    pub fn is_served(&self, run: RunId) -> Result<bool, Error> {
        Ok(self.journal.letters(run, 0)?.contains(&json!(Letter::Served).to_string()))
    }

    /// Whether a decision has been posted that no Runner has acted on yet.
    pub fn has_unread_decision(&self, run: &Run) -> Result<bool, Error> {
        for text in self.journal.letters(run.id, 0)? {
            if let Letter::Decision(decision) = parse("a decision", &text)?
                && run.undecided().any(|task| task.occasion() == decision.on)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The right to start a workflow's scheduled runs, unless another server has it.
    pub fn try_schedule(&self, workflow: &str) -> Result<Option<Turn>, Error> {
        Ok(self.lock("schedule", workflow).try_take()?.map(|_held| Turn { _held }))
    }

    /// Keeps jobs from a port of this machine. `None` if another server does so already.
    pub fn close_port(&self, port: u16) -> Result<Option<Turn>, Error> {
        Ok(self.folder.lock(PORT, &port.to_string()).try_take()?.map(|_held| Turn { _held }))
    }

    /// A job could come by a server's token, from its log for one, and then approve its own work.
    pub(crate) fn check_ports(&self, job: &Job) -> Result<(), Error> {
        let is_closed =
            |port: &u16| *port != 0 && self.folder.lock(PORT, &port.to_string()).is_held();
        let Some(port) = Egress::new(&job.process.network, Vec::new).ports().find(is_closed) else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "job `{}` may reach localhost:{port}, where `sekisho serve` takes approvals: \
             remove that from its `network`, or give `serve` another port",
            job.name
        )))
    }
}
