//! Runs go on in threads of their own, which outlast the request that began them.

use std::{
    mem::replace,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use sekisho_engine::{Phase, Run, TaskState};
use sekisho_protocol::{Message, RunId};
use sekisho_runner::{Observer, Options, Runner};
use tokio::sync::{oneshot, watch};

use super::Service;
use crate::{Code, Result};

/// As much as the main thread has, on which every other command holds its sitting.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Sittings {
    /// How many threads are at work.
    going: watch::Sender<usize>,
    stopping: watch::Sender<bool>,
}

/// One of a count, for as long as it lives.
struct Counted(watch::Sender<usize>);

impl Counted {
    fn among(count: &watch::Sender<usize>, limit: usize) -> Option<Self> {
        let add = |count: &mut usize| {
            let has_room = *count < limit;
            *count += usize::from(has_room);
            has_room
        };
        count.send_if_modified(add).then(|| Self(count.clone()))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// What a sitting is for.
pub(super) enum Errand {
    /// The folder holds uploads, which are needed only until the run has stored them.
    Start {
        _uploads: Option<tempfile::TempDir>,
    },
    Continue(RunId),
}

/// Answers the request as soon as there is something on disk to answer with.
struct Attendant {
    service: Service,
    errand: Errand,
    reply: Option<oneshot::Sender<Result<RunId>>>,
    cancel: Arc<AtomicBool>,
    going: Option<Counted>,
}

impl Service {
    /// Does `work` in a new thread, and returns once the run has taken its first step.
    pub(super) async fn sit(
        &self,
        errand: Errand,
        work: impl FnOnce(&mut Runner) -> std::result::Result<Run, sekisho_runner::Error>
        + Send
        + 'static,
    ) -> Result<RunId> {
        let (sittings, max_runs) = (&self.0.sittings, self.0.config.max_runs);
        // A person's decision, and a cancellation above all, must get through a full house.
        let limit = if matches!(errand, Errand::Start { .. }) { max_runs } else { usize::MAX };
        let going = Counted::among(&sittings.going, limit).ok_or_else(|| {
            Code::Busy.because(format!(
                "{max_runs} runs are going already: try again later, or raise `--max-runs`"
            ))
        })?;
        if *sittings.stopping.borrow() {
            return Err(Code::Busy.because("the server is stopping: try again once it is back"));
        }
        let (reply, replied) = oneshot::channel();
        let attendant = Attendant {
            service: self.clone(),
            errand,
            reply: Some(reply),
            cancel: Arc::default(),
            going: Some(going),
        };
        let spawned =
            thread::Builder::new().stack_size(STACK_BYTES).spawn(move || attendant.attend(work));
        spawned
            .map_err(|error| Code::Internal.because(format!("cannot start a thread: {error}")))?;
        replied.await.map_err(|_| Code::Internal.because("the run's thread has died"))?
    }

    /// Refuses new work, and returns once the process can end with no irreversible job in doubt.
    /// Runs that were going are then interrupted.
    pub async fn stop(&self) {
        self.0.sittings.stopping.send_replace(true);
        self.idle().await;
    }

    /// Returns once no run is going in this process.
    pub(crate) async fn idle(&self) {
        let _ = self.0.sittings.going.subscribe().wait_for(|&count| count == 0).await;
    }

    pub(crate) async fn stopping(&self) {
        let _ = self.0.sittings.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }
}

impl Attendant {
    fn attend(
        mut self,
        work: impl FnOnce(&mut Runner) -> std::result::Result<Run, sekisho_runner::Error>,
    ) {
        if let Errand::Continue(run) = self.errand {
            self.mark_served(run);
        }
        let service = self.service.clone();
        let options = Options { cancel: self.cancel.clone(), ..service.0.config.options.clone() };
        let ended = service
            .with_store(|store| Ok(work(&mut Runner { store, options, observer: &mut self })?));
        match (ended, self.reply.take()) {
            (ended, Some(reply)) => drop(reply.send(ended.map(|run| run.id))),
            (Ok(run), None) => service
                .log(format_args!("run {} of {}: {}", run.id, run.start.workflow, run.status)),
            (Err(_), None) if self.cancel.load(Ordering::Relaxed) => {}
            (Err(error), None) => service.log(format_args!("error: {error}")),
        }
    }

    fn mark_served(&self, run: RunId) {
        if let Err(error) = self.service.with_store(|store| Ok(store.mark_served(run)?)) {
            self.service.log(format_args!("run {run} will not be resumed by itself: {error}"));
        }
    }

    fn answer(&mut self, answer: Result<RunId>) {
        if let Some(reply) = self.reply.take() {
            // The client may have gone, and the run goes on without it.
            let _ = reply.send(answer);
        }
    }
}

impl Observer for Attendant {
    fn committed(&mut self, run: &Run, messages: &[Message]) {
        if self.going.is_none() {
            self.going = Counted::among(&self.service.0.sittings.going, usize::MAX);
        }
        if !messages.is_empty() {
            if let Errand::Start { .. } = replace(&mut self.errand, Errand::Continue(run.id)) {
                self.mark_served(run.id);
            }
            self.answer(Ok(run.id));
            self.service.wake_followers(run.id);
        }
        let is_acting = |task: &TaskState| task.phase == Phase::Running && task.may_have_acted;
        let is_stopping = *self.service.0.sittings.stopping.borrow();
        if is_stopping && run.is_running() && !run.tasks().any(is_acting) {
            // The Runner launches nothing while it is held here, and its jobs end with the process.
            self.going = None;
            loop {
                thread::park();
            }
        }
    }

    fn notice(&mut self, text: &str) {
        self.service.log(text);
    }

    fn waits_for(&mut self, holder: &str) {
        // A stop must not wait for this thread, since it may be holding up that holder.
        self.going = None;
        let answer = match self.errand {
            Errand::Continue(run) => Ok(run),
            // Until its turn it has no id, and nothing would remember it if the server stopped.
            Errand::Start { .. } => {
                self.cancel.store(true, Ordering::Relaxed);
                Err(Code::Busy
                    .because(format!("it would have to wait for {holder}: try again later")))
            }
        };
        self.answer(answer);
    }
}
