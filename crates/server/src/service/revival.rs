//! Goes on with the runs that a server left: those that were interrupted, and those whose wait
//! is over. A run that only `sekisho run` has worked on is its user's to resume.

use std::{collections::HashMap, path::Path, time::Duration};

use jiff::Timestamp;
use sekisho_engine::{Phase, Run, Wait};
use sekisho_protocol::{RunId, RunStatus};
use sekisho_runner::Store;
use sekisho_store::RunFilter;

use super::Service;
use crate::{Code, Result, scheduler::scheduled_for};

const INTERVAL: Duration = Duration::from_secs(15);

impl Service {
    /// Never returns.
    pub(crate) async fn revive_runs(&self) {
        let mut complaints = HashMap::new();
        loop {
            let mut failures = HashMap::new();
            let due = self.read(due_runs).await.unwrap_or_else(|error| {
                failures.insert(None, format!("cannot look for interrupted runs: {error}"));
                Vec::new()
            });
            for run in due {
                match self.revive(run).await {
                    Ok(()) => {}
                    // Another process was quicker.
                    Err(error) if error.code == Code::Conflict => {}
                    Err(error) => {
                        drop(failures.insert(Some(run), format!("run {run} cannot go on: {error}")))
                    }
                }
            }
            let news = failures.iter().filter(|(run, text)| complaints.get(*run) != Some(*text));
            news.for_each(|(_, text)| self.log(text));
            complaints = failures;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn revive(&self, id: RunId) -> Result<()> {
        // It may have moved on while those before it were taken up.
        let run = id.to_string();
        if self.view(&run, |store, run| is_due(store, run)).await? {
            self.resume(&run, None).await?;
            self.log(format_args!("run {run}: resumed"));
        }
        Ok(())
    }
}

/// Oldest first.
fn due_runs(store: &Store) -> Result<Vec<RunId>> {
    let mut due = Vec::new();
    for run in store.runs(RunFilter::default())?.into_iter().rev() {
        // A schedule's run counts even if its server died before marking it.
        if matches!(run.status, RunStatus::Interrupted | RunStatus::Waiting)
            && (scheduled_for(&run).is_some() || store.is_served(run.run)?)
            && is_due(store, &store.load(run.run)?)?
        {
            due.push(run.run);
        }
    }
    Ok(due)
}

fn is_due(store: &Store, run: &Run) -> Result<bool> {
    let parked = run.tasks().filter_map(|task| match task.phase {
        Phase::Waiting(Wait::Parked(until)) => until,
        _ => None,
    });
    let has_cause = match run.status {
        RunStatus::Interrupted => true,
        RunStatus::Waiting => {
            parked.max().is_some_and(|until| until <= Timestamp::now())
                || store.has_unread_decision(run)?
        }
        _ => false,
    };
    // A server that shares the store may be on a machine without the workflow.
    Ok(has_cause && Path::new(&run.start.folder).is_dir())
}
