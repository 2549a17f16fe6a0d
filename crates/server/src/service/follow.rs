//! Following a run, whichever process runs it.

use std::{collections::VecDeque, time::Duration};

use futures_util::{Stream, stream};
use sekisho_protocol::{RunId, RunStatus};
use tokio::{
    sync::{OwnedSemaphorePermit, broadcast},
    time::{Instant, sleep, sleep_until},
};

use super::{MAX_FOLLOWERS, Service};
use crate::{Code, Result};

/// How soon a commit by another process is noticed.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// The same for a run that stands still, which many may be watching for hours.
const IDLE_LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// However busy the runs are, a follower that has caught up looks no more often than this.
const LOOK_GAP: Duration = Duration::from_millis(10);
/// How many messages are held for a follower that reads slowly.
const BATCH: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Update {
    /// An envelope, exactly as the journal has it.
    Message { seq: u64, line: String },
    /// How the run stands after the messages so far. It comes once they are caught up with, and
    /// then on each change.
    Status(RunStatus),
}

struct Follower {
    service: Service,
    run: RunId,
    seen: u64,
    status: Option<RunStatus>,
    is_behind: bool,
    ready: VecDeque<Update>,
    commits: broadcast::Receiver<RunId>,
    _place: OwnedSemaphorePermit,
}

/// Whether only `resume` can bring more messages.
pub(crate) fn has_ended(status: RunStatus) -> bool {
    !matches!(status, RunStatus::Running | RunStatus::Waiting | RunStatus::Interrupted)
}

impl Service {
    /// The messages that follow the sequence number `after`. It goes on while the run waits or is
    /// interrupted, and ends when the run does, or the server stops.
    pub(crate) fn follow(
        &self,
        run: RunId,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Update>> + Send + use<>> {
        let place = self.0.followers.clone().try_acquire_owned().map_err(|_| {
            Code::Busy
                .because(format!("{MAX_FOLLOWERS} streams are open: close some, and try again"))
        })?;
        let follower = Follower {
            service: self.clone(),
            run,
            seen: after,
            status: None,
            is_behind: true,
            ready: VecDeque::new(),
            commits: self.0.commits.subscribe(),
            _place: place,
        };
        Ok(stream::try_unfold(follower, |mut follower| async {
            Ok(follower.next().await?.map(|update| (update, follower)))
        }))
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Update>> {
        while self.ready.is_empty() {
            if self.status.is_some_and(has_ended) {
                return Ok(None);
            }
            if !self.is_behind {
                let earliest = Instant::now() + LOOK_GAP;
                let is_running = self.status == Some(RunStatus::Running);
                let interval = if is_running { LOOK_INTERVAL } else { IDLE_LOOK_INTERVAL };
                let commit =
                    async { while self.commits.recv().await.is_ok_and(|run| run != self.run) {} };
                tokio::select! {
                    biased;
                    () = self.service.stopping() => return Ok(None),
                    () = commit => sleep_until(earliest).await,
                    () = sleep(interval) => {}
                }
            }
            self.look().await?;
        }
        Ok(self.ready.pop_front())
    }

    async fn look(&mut self) -> Result<()> {
        self.commits = self.commits.resubscribe();
        let (service, id, seen) = (self.service.clone(), self.run, self.seen);
        let look = self.service.read(move |store| {
            let run = service.load(store, id)?;
            // No further than the fold, so that the status is the one after these messages.
            let due = usize::try_from(run.last.seq.saturating_sub(seen)).unwrap_or(usize::MAX);
            let lines = store.lines(id, seen).take(due.min(BATCH));
            let lines = lines.collect::<std::result::Result<Vec<_>, _>>()?;
            Ok((lines, run.status, due > BATCH))
        });
        let (lines, status, is_behind) = look.await?;
        for line in lines {
            self.seen += 1;
            self.ready.push_back(Update::Message { seq: self.seen, line });
        }
        self.is_behind = is_behind;
        if !is_behind && self.status.replace(status) != Some(status) {
            self.ready.push_back(Update::Status(status));
        }
        Ok(())
    }
}
