//! A process that takes tasks from the queue, and takes up the runs that have no owner.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use sekisho_engine::Run;
use sekisho_protocol::{Body, Event, Message, Resumption, RunId};
use sekisho_sandbox::{Level, Sandbox};
use sekisho_store::{Lease, Offer};

use super::{LOOK_INTERVAL, Role, VERSION, shift::Shift};
use crate::{Error, Observer, Options, Runner, Store, error::Context};

const MAX_OWNED_RUNS: usize = 256;
/// So that another worker, which may not have this one's trouble, gets its turn.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Worker {
    /// For people: nothing goes by it.
    pub name: String,
    pub labels: Vec<String>,
    /// How many jobs it runs at once.
    pub slots: usize,
    /// Without one, the best that the machine allows.
    pub sandbox: Option<Level>,
    /// Once it is set, the worker takes nothing new, and returns when its jobs have ended.
    pub drain: Arc<AtomicBool>,
    pub say: fn(&str),
}

impl Worker {
    /// Fails only at the start. Later, it outlasts whatever happens to the database.
    pub fn work(mut self, store: &mut Store) -> Result<(), Error> {
        let cluster = store.cluster_for("a worker")?;
        store.check_blobs()?;
        let level = self.try_sandbox(store)?;
        self.sandbox = Some(level);
        let mut last_complaint = String::new();
        while !self.is_draining() {
            let enlisted =
                cluster.lease().and_then(|lease| lease.offer(&self.offer()).map(|()| lease));
            let error = match enlisted {
                Ok(lease) => {
                    let (name, place) = (&self.name, cluster.place());
                    (self.say)(&format!(
                        "{name} takes jobs from {place}, with the `{level}` sandbox"
                    ));
                    let Err(error) = Shift::work(&self, store, &cluster, lease) else { break };
                    format!("{error}; its jobs have been stopped")
                }
                Err(error) => error.to_string(),
            };
            if error != last_complaint {
                (self.say)(&error);
            }
            last_complaint = error;
            thread::sleep(LOOK_INTERVAL / 4);
        }
        Ok(())
    }

    pub(super) fn is_draining(&self) -> bool {
        self.drain.load(Ordering::Relaxed)
    }

    pub(super) fn offer(&self) -> Offer {
        Offer {
            name: self.name.clone(),
            version: VERSION.to_owned(),
            labels: self.labels.clone(),
            slots: if self.is_draining() { 0 } else { self.slots as u64 },
        }
    }

    pub(super) fn options(&self, leave: Arc<AtomicBool>) -> Options {
        Options { sandbox: self.sandbox, role: Role::Worker(leave), ..Options::default() }
    }

    /// A worker that can confine nothing must not take tasks only to fail them.
    fn try_sandbox(&self, store: &Store) -> Result<Level, Error> {
        let options = sekisho_sandbox::Options {
            level: self.sandbox,
            cells: store.folder.cells().join(format!("worker-{}", std::process::id())),
        };
        tokio::runtime::Runtime::new().to("start threads")?.block_on(async {
            let sandbox = Sandbox::start(options).await?;
            sandbox.shutdown().await;
            Ok(sandbox.level())
        })
    }
}

impl Observer for Worker {
    fn committed(&mut self, run: &Run, messages: &[Message]) {
        let (id, workflow) = (run.id, &run.start.workflow);
        for message in messages {
            match &message.body {
                Body::Event(Event::RunResumed(_)) => {
                    self.notice(&format!("took up run {id} of {workflow}"))
                }
                Body::Event(Event::RunEnded { status, .. }) => {
                    self.notice(&format!("run {id}: {status}"))
                }
                _ => {}
            }
        }
    }

    fn notice(&mut self, text: &str) {
        (self.say)(text);
    }
}

/// The runs that a worker owns, each on a thread of its own. Their jobs go through the queue.
#[derive(Default)]
pub(super) struct Owned {
    /// Each returns how long to leave its run alone.
    sittings: HashMap<RunId, JoinHandle<Duration>>,
    paused_until: HashMap<RunId, Instant>,
    leave: Arc<AtomicBool>,
}

impl Owned {
    pub(super) fn take_up_unowned(
        &mut self,
        worker: &Worker,
        store: &Store,
        lease: &Lease,
    ) -> Result<(), Error> {
        let now = Instant::now();
        for (run, sitting) in self.sittings.extract_if(|_, sitting| sitting.is_finished()) {
            self.paused_until.insert(run, now + sitting.join().unwrap_or(PAUSE_AFTER_FAILURE));
        }
        self.paused_until.retain(|_, until| now < *until);
        for run in lease.unowned_runs(VERSION)? {
            let is_known = self.sittings.contains_key(&run) || self.paused_until.contains_key(&run);
            if is_known || self.sittings.len() >= MAX_OWNED_RUNS {
                continue;
            }
            let (mut store, mut observer) = (store.reopen()?, worker.clone());
            let options = worker.options(self.leave.clone());
            let sit = move || {
                let mut runner = Runner { store: &mut store, options, observer: &mut observer };
                match runner.adopt(run) {
                    Ok(pause) => return pause,
                    Err(Error::Interrupted) => {}
                    Err(Error::Resumable { cause, .. }) => {
                        observer.notice(&format!("run {run}: {cause}"))
                    }
                    Err(error) => observer.notice(&format!("run {run}: {error}")),
                }
                PAUSE_AFTER_FAILURE
            };
            self.sittings.insert(run, thread::Builder::new().spawn(sit).to("start a thread")?);
        }
        Ok(())
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.leave.store(true, Ordering::Relaxed);
        self.sittings.drain().for_each(|(_, sitting)| drop(sitting.join()));
    }
}

impl Runner<'_> {
    /// Returns how long there is no point in trying again.
    fn adopt(&mut self, id: RunId) -> Result<Duration, Error> {
        let Some(ownership) = self.store.owner_lock(id).try_take()? else {
            return Ok(Duration::ZERO);
        };
        let run = self.store.fold(id)?;
        // It may have ended since it was listed, or be waiting for its turn with `state`.
        let is_held_back =
            run.is_running() && self.take_up(run, ownership, Resumption::default())?.is_running();
        Ok(if is_held_back { LOOK_INTERVAL / 2 } else { Duration::ZERO })
    }
}
