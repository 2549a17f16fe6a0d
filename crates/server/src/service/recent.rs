//! The folds of the runs last looked at, so that watching a run costs only its new messages.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use sekisho_engine::Run;
use sekisho_protocol::{RunId, RunStatus};
use sekisho_runner::{Error, Store};

use super::locked;

const KEPT: usize = 32;

/// Each run has a lock of its own, so that many readers of one run fold it once.
type Slot = Arc<Mutex<Option<Arc<Run>>>>;

#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<(RunId, Slot)>>);

impl Recent {
    pub(super) fn has(&self, id: RunId) -> bool {
        locked(&self.0).iter().any(|(kept, _)| *kept == id)
    }

    /// The same as [`Store::load`].
    pub(super) fn load(&self, store: &Store, id: RunId) -> Result<Arc<Run>, Error> {
        let slot = self.slot(id);
        let mut slot = locked(&slot);
        let kept = slot.take().map(|run| caught_up(store, run)).transpose()?.flatten();
        let run = kept.map_or_else(|| store.load(id).map(Arc::new), Ok)?;
        Ok(slot.insert(run).clone())
    }

    fn slot(&self, id: RunId) -> Slot {
        let mut slots = locked(&self.0);
        let found = slots.iter().position(|(kept, _)| *kept == id);
        let slot = found.and_then(|at| slots.remove(at)).map(|(_, slot)| slot).unwrap_or_default();
        slots.push_front((id, slot.clone()));
        slots.truncate(KEPT);
        slot
    }
}

/// `None` where only a fresh fold can tell how the run stands.
fn caught_up(store: &Store, mut run: Arc<Run>) -> Result<Option<Arc<Run>>, Error> {
    // Asked first, since an owner commits its last message before it lets go.
    let had_owner = run.is_running() && store.has_live_owner(run.id);
    let mut lines = store.lines(run.id, run.last.seq - 1);
    let is_still_stored = lines.next().transpose()?.is_some();
    let has_grown = lines.next().is_some();
    for message in has_grown.then(|| store.messages(run.id, run.last.seq)).into_iter().flatten() {
        if run.status == RunStatus::Interrupted {
            return Ok(None);
        }
        Arc::make_mut(&mut run).apply(&message?);
    }
    let may_have_died = run.is_running() && !had_owner;
    Ok((is_still_stored && !may_have_died).then_some(run))
}
