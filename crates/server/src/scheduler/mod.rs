//! Starts workflows on their `schedule`.
//!
//! It keeps nothing of its own. A scheduled run has its time as its key, so the journal says what
//! has been started, by this server or any other.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use sekisho_protocol::{RunId, RunStatus};
use sekisho_runner::RunSummary;
use sekisho_store::RunFilter;
use sekisho_workflow::Schedule;

use crate::{Result, Service, Start, service::has_ended};

const KEY_PREFIX: &str = "schedule:";
/// How soon an edited file, a changed clock or a machine's waking is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// How often a time that is held up is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// What to do about one of a schedule's times.
#[derive(Debug, PartialEq)]
enum Verdict {
    Start,
    /// It has had its run, or is owed none.
    Settled,
    Missed,
    HeldBy(RunId, RunStatus),
}

pub(crate) async fn keep_time(service: &Service) {
    let serving_since = Timestamp::now();
    let timers = service.workflow_names().map(|workflow| {
        Timer {
            service,
            workflow,
            serving_since,
            settled: None,
            had_schedule: false,
            last_said: String::new(),
        }
        .run()
    });
    join_all(timers).await;
}

struct Timer<'a> {
    service: &'a Service,
    workflow: &'a str,
    serving_since: Timestamp,
    /// Spares a look at the store.
    settled: Option<Timestamp>,
    had_schedule: bool,
    last_said: String,
}

impl Timer<'_> {
    async fn run(mut self) {
        loop {
            let rest = self.look().await.unwrap_or_else(|error| {
                self.say(format!("held up, since {error}"));
                RETRY_INTERVAL
            });
            tokio::time::sleep(rest.min(LONGEST_SLEEP)).await;
        }
    }

    /// Returns how long it is until there is reason to look again.
    async fn look(&mut self) -> Result<Duration> {
        let schedule = match self.service.workflow(self.workflow).await?.plan {
            Err(mistakes) if self.had_schedule => return Err(mistakes),
            plan => plan.ok().and_then(|plan| plan.schedule),
        };
        self.had_schedule = schedule.is_some();
        let Some(schedule) = schedule else { return Ok(LONGEST_SLEEP) };
        let now = Timestamp::now();
        if let Some(due) = schedule.latest_by(now).filter(|&due| self.settled != Some(due)) {
            if !self.settle(&schedule, due).await? {
                return Ok(RETRY_INTERVAL);
            }
            self.settled = Some(due);
        }
        let rest = schedule.next_after(now).map(|next| next.duration_since(Timestamp::now()));
        Ok(rest.map_or(LONGEST_SLEEP, |rest| rest.try_into().unwrap_or_default()))
    }

    /// False if the time is still open.
    async fn settle(&mut self, schedule: &Schedule, due: Timestamp) -> Result<bool> {
        let name = self.workflow.to_owned();
        let runs = self.service.read(move |store| {
            // Or two servers could each see no run going, and start one for two different times.
            let Some(turn) = store.try_schedule(&name)? else { return Ok(None) };
            let filter = RunFilter { workflow: Some(&name), ..RunFilter::default() };
            Ok(Some((turn, store.runs(filter)?)))
        });
        let Some((_turn, runs)) = runs.await? else { return Ok(false) };
        match verdict(schedule, due, Timestamp::now(), self.serving_since, &runs) {
            Verdict::Start => {
                let (workflow, key) =
                    (self.workflow.to_owned(), Some(format!("{KEY_PREFIX}{due}")));
                self.service.start(Start { workflow, key, ..Start::default() }).await?;
            }
            Verdict::Settled => {}
            Verdict::Missed => self.say(format!("{due} is skipped: it is older than `catch_up`")),
            Verdict::HeldBy(run, status) => {
                self.say(format!("held up by run {run}, which is {status}"));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn say(&mut self, text: String) {
        if text != self.last_said {
            self.service.log(format_args!("schedule of {}: {text}", self.workflow));
            self.last_said = text;
        }
    }
}

/// The time for which a run was started, if a schedule started it. Anyone can give a run such a
/// key, and one that names a time far ahead must not settle every time until then.
pub(crate) fn scheduled_for(run: &RunSummary) -> Option<Timestamp> {
    let due = run.key.as_ref()?.strip_prefix(KEY_PREFIX)?.parse().ok()?;
    (due <= run.started_at).then_some(due)
}

/// `due` is the latest of the schedule's times, and `runs` are those of its workflow.
fn verdict(
    schedule: &Schedule,
    due: Timestamp,
    now: Timestamp,
    serving_since: Timestamp,
    runs: &[RunSummary],
) -> Verdict {
    let is_owed = match runs.iter().filter_map(scheduled_for).max() {
        Some(latest) => latest < due,
        // A schedule that has never fired has missed nothing.
        None => serving_since <= due,
    };
    let is_in_the_way = |run: &&RunSummary| match scheduled_for(run) {
        Some(_) => !has_ended(run.status),
        None => run.status == RunStatus::Running,
    };
    match runs.iter().find(is_in_the_way) {
        _ if !is_owed => Verdict::Settled,
        _ if now.duration_since(due).unsigned_abs() > schedule.catch_up => Verdict::Missed,
        Some(run) => Verdict::HeldBy(run.run, run.status),
        None => Verdict::Start,
    }
}

#[cfg(test)]
mod tests;
