//! Removes finished runs, and the files that only they needed.

use std::{
    collections::HashSet,
    fs::{self, File},
};

use jiff::Timestamp;
use sekisho_engine::DoneRecord;
use sekisho_protocol::{Body, Digest, Event, RunId};
use sekisho_store::{JournalError, Lease, RunFilter};
use serde::Serialize;
use serde_json::json;

use crate::{
    Error, RunSummary, Runner, Store,
    cluster::{PLACEMENT_RECORDS, Placement},
    error::Context,
    files::unless_absent,
    lock::Held,
    recorder::DONE_RECORDS,
    store::parse,
};

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub runs: Vec<RunId>,
    pub files: usize,
    pub bytes: u64,
}

const COLLECTING: &str = "gc";
const KEEPING: &str = "blobs";

/// Runners share it, and `gc` has it alone, so no blob goes while one may be needed.
pub(crate) struct BlobsLock {
    /// Also with PostgreSQL, since the runs of every journal keep their cells in one state folder.
    _file: File,
    row: Option<Held>,
}

impl BlobsLock {
    fn check(&self) -> Result<(), JournalError> {
        let is_lost = self.row.as_ref().and_then(Held::lease).is_some_and(Lease::is_lost);
        if is_lost { Err(JournalError::LeaseLost) } else { Ok(()) }
    }
}

impl Runner<'_> {
    pub(crate) fn keep_blobs(&self) -> Result<BlobsLock, Error> {
        let file = self.store.folder.blobs_lock()?;
        file.lock_shared().to("lock the stored files")?;
        let mut row = None;
        if self.store.cluster.is_some() {
            let own = self.store.lock(KEEPING, &sekisho_gate::random_token());
            row = Some(own.try_take()?.ok_or(JournalError::LeaseLost)?);
            while self.store.lock(COLLECTING, "").is_held() {
                self.pause()?;
            }
        }
        Ok(BlobsLock { _file: file, row })
    }
}

impl Store {
    /// Removes the runs that became final before `before`. What was published stays.
    pub fn gc(&mut self, before: Timestamp, dry_run: bool) -> Result<Collected, Error> {
        let lock = (!dry_run).then(|| self.exclude_runners()).transpose()?;
        let runs = self.runs(RunFilter::default())?;
        // A rerun that can be resumed still draws on the run before it.
        let drawn_on: HashSet<_> = runs
            .iter()
            .filter(|run| !run.status.is_final())
            .filter_map(|run| run.rerun_of)
            .collect();
        let (old, kept): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| {
            run.status.is_final() && run.updated_at < before && !drawn_on.contains(&run.run)
        });

        let living_lines: HashSet<_> = kept.iter().map(|run| run.original).collect();
        let (mut needed, mut spent_records) = (self.files_named_by(&kept)?, Vec::new());
        for (key, text) in self.journal.records(DONE_RECORDS)? {
            let record: DoneRecord = parse("a `once` record", &text)?;
            if record.within.is_none_or(|line| living_lines.contains(&line)) {
                needed.extend(
                    record.accepted.iter().flat_map(|it| &it.files).map(|file| file.sha256),
                );
            } else {
                spent_records.push(key);
            }
        }
        let kept_keys: HashSet<_> = kept.iter().map(|run| Placement::key(run.run)).collect();
        for (key, text) in self.journal.records(PLACEMENT_RECORDS)? {
            if kept_keys.contains(&key) {
                needed.extend(parse::<Placement>("a run's placement", &text)?.parcel);
            } else {
                spent_records.push(key);
            }
        }
        needed.extend(self.landmark());

        let mut collected = Collected::default();
        for run in &old {
            if !self.is_removed(run.run)? {
                collected.runs.push(run.run);
                if !dry_run {
                    self.remove(run)?;
                }
            }
        }
        let unneeded = self.blobs.list()?.into_iter().filter(|blob| !needed.contains(&blob.digest));
        for blob in unneeded {
            (collected.files, collected.bytes) = (collected.files + 1, collected.bytes + blob.size);
            if let Some(lock) = &lock {
                lock.check()?;
                self.blobs.remove(blob.digest)?;
            }
        }
        if !dry_run {
            self.journal.forget(&spent_records)?;
            self.blobs.remove_partial()?;
            self.remove_cells("")?;
        }
        Ok(collected)
    }

    fn exclude_runners(&self) -> Result<BlobsLock, Error> {
        let busy = || {
            let advice = "run `sekisho gc` when `sekisho runs --status running` lists none";
            Error::Invalid(format!("a run is in progress: {advice}"))
        };
        let file = self.folder.blobs_lock()?;
        file.try_lock().map_err(|_| busy())?;
        let mut row = None;
        if let Some(cluster) = &self.cluster {
            // Each side takes its own lock and then looks for the other's, so one of them sees it.
            row = self.lock(COLLECTING, "").try_take()?;
            if row.is_none() || cluster.has_lock(KEEPING)? || cluster.has_tasks()? {
                return Err(busy());
            }
        }
        Ok(BlobsLock { _file: file, row })
    }

    fn files_named_by(&self, runs: &[RunSummary]) -> Result<HashSet<Digest>, Error> {
        let mut named = HashSet::new();
        for message in runs.iter().flat_map(|run| self.messages(run.run, 0)) {
            // Every other file in a run came from one of these.
            match message?.body {
                Body::Result(accepted) => {
                    named.extend(accepted.files.iter().map(|file| file.sha256))
                }
                Body::Event(Event::BodiesKept { sha256 }) => _ = named.insert(sha256),
                Body::Event(Event::RunStarted(start)) => {
                    named.extend(
                        start
                            .inputs
                            .values()
                            .flat_map(|input| input.files())
                            .map(|file| file.sha256),
                    );
                }
                _ => {}
            }
        }
        Ok(named)
    }

    fn remove(&mut self, run: &RunSummary) -> Result<(), Error> {
        let logs = self.folder.logs(run.run);
        unless_absent(fs::remove_dir_all(&logs)).on("remove", &logs)?;
        // Its key must go on standing for it, or `run --key` would do the work again.
        let remnant = run.key.as_ref().map(|_| json!(run).to_string());
        if remnant.is_some() {
            self.keep_fingerprints(run.run)?;
        }
        Ok(self.journal.remove(run.run, remnant.as_deref())?)
    }

    /// Removes what dead Runners left of their cells, where the name starts with `prefix`.
    pub(crate) fn remove_cells(&self, prefix: &str) -> Result<(), Error> {
        let cells = self.folder.cells();
        for entry in fs::read_dir(&cells).on("list", &cells)? {
            let entry = entry.on("list", &cells)?;
            if entry.file_name().to_string_lossy().starts_with(prefix) {
                // The launcher of a Runner that has just died may be removing it too.
                let _ = sekisho_sandbox::remove_tree(entry.path());
            }
        }
        Ok(())
    }
}
