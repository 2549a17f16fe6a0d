//! The operations that the API, the pages and MCP share. Nothing here speaks HTTP.

mod actions;
mod described;
mod follow;
mod inputs;
mod recent;
mod revival;
mod sittings;
mod sound;
mod workflows;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sekisho_engine::Run;
use sekisho_insight::{History, inbox};
use sekisho_protocol::{Digest, RunId};
use sekisho_runner::{Options, Store};
use tokio::sync::{Semaphore, broadcast};

pub(crate) use self::{
    actions::{Start, Started},
    described::Described,
    follow::{Update, has_ended},
    workflows::Served,
};
use self::{recent::Recent, sittings::Sittings, workflows::Offer};
use crate::{Code, Result};

/// How many requests read at once, and how many idle connections to the store are kept.
const POOL_SIZE: usize = 8;
const MAX_FOLLOWERS: usize = 256;

pub struct Config {
    /// The files or folders of the only workflows that a client may start.
    pub workflows: Vec<PathBuf>,
    /// Where runs publish.
    pub out: PathBuf,
    /// For every run. Its `cancel` is not used.
    pub options: Options,
    /// How many runs may be going before another start is refused.
    pub max_runs: usize,
    /// Takes what the operator should know, a line at a time.
    pub log: fn(&str),
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    config: Config,
    offers: Vec<Offer>,
    idle_stores: Mutex<Vec<Store>>,
    readers: Arc<Semaphore>,
    followers: Arc<Semaphore>,
    recent: Recent<Run>,
    histories: Recent<History>,
    sound_files: Mutex<HashSet<Digest>>,
    sittings: Sittings,
    /// Names the run of each commit in this process, so that followers need not wait for their next look.
    commits: broadcast::Sender<RunId>,
}

impl Service {
    /// Checks the workflows and opens the store. It blocks, so call it outside any runtime.
    pub fn open(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            offers: Offer::all(&config.workflows)?,
            idle_stores: Mutex::new(vec![Store::open_usual()?]),
            readers: Arc::new(Semaphore::new(POOL_SIZE)),
            followers: Arc::new(Semaphore::new(MAX_FOLLOWERS)),
            recent: Recent::new(),
            histories: Recent::new(),
            sound_files: Mutex::default(),
            sittings: Sittings::default(),
            commits: broadcast::Sender::new(MAX_FOLLOWERS),
            config,
        })))
    }

    /// Does blocking work with a store from the pool.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.0.readers.clone().acquire_owned().await;
        let service = self.clone();
        blocking(move || {
            let _turn = turn;
            service.with_store(|store| work(store))
        })
        .await
    }

    /// Like [`Self::read`], with a run as it stands. `name` is its id, the start of that, or `last`.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Store, &Arc<Run>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (service, name) = (self.clone(), name.to_owned());
        self.read(move |store| {
            let id = name.parse().ok().filter(|&id| service.0.recent.has(id));
            let id = id.map_or_else(|| store.find(&name).map_err(not_found), Ok)?;
            work(store, &service.load(store, id)?)
        })
        .await
    }

    /// Like [`Self::view`], for what needs the run's messages as well as its fold.
    pub(crate) async fn recount<T: Send + 'static>(
        &self,
        name: String,
        work: impl FnOnce(&Store, &History) -> std::result::Result<T, sekisho_runner::Error>
        + Send
        + 'static,
    ) -> Result<T> {
        let service = self.clone();
        self.read(move |store| {
            let history = store.find(&name).and_then(|id| service.0.histories.load(store, id));
            history.and_then(|history| work(store, &history)).map_err(not_found)
        })
        .await
    }

    pub(crate) async fn run(&self, name: &str) -> Result<Arc<Run>> {
        self.view(name, |_, run| Ok(run.clone())).await
    }

    /// What waits for a person in any run, oldest first.
    pub(crate) async fn inbox(&self) -> Result<Vec<inbox::Entry>> {
        let runs = self.open_runs().await?;
        blocking(move || Ok(runs.iter().flat_map(|run| inbox::Entry::all_of(run)).collect())).await
    }

    /// The runs in which something waits for a person, oldest first.
    pub(crate) async fn open_runs(&self) -> Result<Vec<Arc<Run>>> {
        let service = self.clone();
        self.read(move |store| {
            let mut runs = Vec::new();
            for id in inbox::open_runs(store)? {
                match service.load(store, id) {
                    // `gc` has removed it.
                    Err(error) if error.code == Code::NotFound => {}
                    run => runs.extend(Some(run?).filter(|run| run.undecided().next().is_some())),
                }
            }
            Ok(runs)
        })
        .await
    }

    pub(crate) fn log(&self, line: impl ToString) {
        (self.0.config.log)(&line.to_string());
    }

    fn wake_followers(&self, run: RunId) {
        // There may be none.
        let _ = self.0.commits.send(run);
    }

    fn load(&self, store: &Store, id: RunId) -> Result<Arc<Run>> {
        self.0.recent.load(store, id).map_err(not_found)
    }

    fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let idle = locked(&self.0.idle_stores).pop();
        let mut store = idle.map_or_else(Store::open_usual, Ok)?;
        let outcome = work(&mut store);
        let may_be_broken = outcome.as_ref().is_err_and(|error| error.code == Code::Internal);
        let mut idle = locked(&self.0.idle_stores);
        if idle.len() < POOL_SIZE && !may_be_broken {
            idle.push(store);
        }
        outcome
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Code::Internal.because(error))?
}

/// All that can be wrong with a request to read a run is that there is none.
pub(crate) fn not_found(error: sekisho_runner::Error) -> crate::Error {
    if error.is_invalid() { Code::NotFound.because(error) } else { error.into() }
}

/// No holder leaves what these guard half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
