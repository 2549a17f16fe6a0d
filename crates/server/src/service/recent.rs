//! The folds of the runs last looked at, so that watching a run costs only its new messages.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use sekisho_engine::Run;
use sekisho_insight::History;
use sekisho_protocol::{Message, RunId, RunStatus};
use sekisho_runner::{Error, Store};

use super::locked;

/// What is made of a run's messages, one after another.
pub(super) trait Fold: Clone {
    /// Of how many runs.
    const KEPT: usize;

    fn load(store: &Store, id: RunId) -> Result<Self, Error>;
    fn run(&self) -> &Run;
    fn push(&mut self, message: Message);
}

impl Fold for Run {
    const KEPT: usize = 32;

    fn load(store: &Store, id: RunId) -> Result<Self, Error> {
        store.load(id)
    }

    fn run(&self) -> &Run {
        self
    }

    fn push(&mut self, message: Message) {
        self.apply(&message);
    }
}

impl Fold for History {
    const KEPT: usize = 4;

    fn load(store: &Store, id: RunId) -> Result<Self, Error> {
        History::load(store, id)
    }

    fn run(&self) -> &Run {
        &self.run
    }

    fn push(&mut self, message: Message) {
        History::push(self, message);
    }
}

/// Each run has a lock of its own, so that many readers of one run fold it once.
type Slot<T> = Arc<Mutex<Option<Arc<T>>>>;

pub(super) struct Recent<T>(Mutex<VecDeque<(RunId, Slot<T>)>>);

impl<T: Fold> Recent<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn has(&self, id: RunId) -> bool {
        locked(&self.0).iter().any(|(kept, _)| *kept == id)
    }

    /// The same as [`Fold::load`].
    pub(super) fn load(&self, store: &Store, id: RunId) -> Result<Arc<T>, Error> {
        let slot = self.slot(id);
        let mut slot = locked(&slot);
        let kept = slot.take().map(|run| caught_up(store, run)).transpose()?.flatten();
        let run = kept.map_or_else(|| T::load(store, id).map(Arc::new), Ok)?;
        Ok(slot.insert(run).clone())
    }

    fn slot(&self, id: RunId) -> Slot<T> {
        let mut slots = locked(&self.0);
        let found = slots.iter().position(|(kept, _)| *kept == id);
        let slot = found.and_then(|at| slots.remove(at)).map(|(_, slot)| slot).unwrap_or_default();
        slots.push_front((id, slot.clone()));
        slots.truncate(T::KEPT);
        slot
    }
}

/// `None` where only a fresh fold can tell how the run stands.
fn caught_up<T: Fold>(store: &Store, mut fold: Arc<T>) -> Result<Option<Arc<T>>, Error> {
    let run = fold.run();
    // Asked first, since an owner commits its last message before it lets go.
    let had_owner = run.is_running() && store.has_live_owner(run.id);
    let mut lines = store.lines(run.id, run.last.seq - 1);
    let is_still_stored = lines.next().transpose()?.is_some();
    let has_grown = lines.next().is_some();
    for message in has_grown.then(|| store.messages(run.id, run.last.seq)).into_iter().flatten() {
        if fold.run().status == RunStatus::Interrupted {
            return Ok(None);
        }
        Arc::make_mut(&mut fold).push(message?);
    }
    let may_have_died = fold.run().is_running() && !had_owner;
    Ok((is_still_stored && !may_have_died).then_some(fold))
}
