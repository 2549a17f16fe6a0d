//! Opens a job's ways out of its cell: to the gate, to its delegates, and to its `network`.

use std::sync::Arc;

use sekisho_gate::{Account, SessionConfig};

use super::{Attempt, Stop, coverage::Coverage, ledger::JournalLedger};
use crate::{error::Context, login};

impl Attempt<'_> {
    /// Returns the variables that lead to the gate, which every command of the attempt gets too.
    pub(super) fn connect(
        &mut self,
        coverage: Option<Arc<Coverage>>,
        is_stand_in: bool,
    ) -> Result<Vec<(String, String)>, Stop> {
        let (services, job) = (self.services, self.job);
        let mut listeners = self.cell.take_listeners().into_iter();
        let listener = if job.process.providers.is_empty() { None } else { listeners.next() };
        if let Some(listener) = (!job.delegates.is_empty()).then(|| listeners.next()).flatten() {
            self.open_calls(listener)?;
        }
        self.env.extend(self.egress.serve(listeners).to("open the job's `network`")?);
        let Some(listener) = listener else { return Ok(Vec::new()) };
        let own_account = Account::resume(
            format!("`{}`", self.launch.name),
            &job.budget,
            self.launch.spent.clone(),
        );
        let logged_in = login::gate_for(job, &services.plan, &services.gate)?;
        self.has_login = logged_in.is_some();
        self.keeper = self.start_keeper();
        let session = logged_in.as_ref().unwrap_or(&services.gate).session(SessionConfig {
            providers: job.process.providers.clone(),
            own_model: job.kind.model().cloned(),
            workflow: services.budget.clone(),
            job: job.budget.clone(),
            accounts: vec![services.account.clone(), own_account],
            ledger: Arc::new(JournalLedger {
                task: self.launch.message.id,
                reporter: self.reporter.clone(),
                coverage,
                keeper: self.keeper.as_ref().map(|keeper| keeper.inlet.clone()),
            }),
        });
        let address = listener.local_addr().to("find the gate's address")?;
        let env = session.env(address);
        self.tap(&session, address, is_stand_in);
        session.serve(listener).to("open the gate")?;
        self.session = Some(session);
        self.env.extend(env.iter().map(|(name, value)| (name.clone(), value.into())));
        Ok(env)
    }

    /// Returns once all that went those ways, or was turned away, has been reported.
    pub(super) async fn disconnect(&mut self) {
        if let Some(session) = &self.session {
            session.settle().await;
        }
        if let Some(keeper) = self.keeper.take() {
            keeper.finish().await;
        }
        for blocked in self.egress.blocked(|text| self.masked(text)) {
            self.note(blocked);
        }
    }
}
