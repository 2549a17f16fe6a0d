//! Removes finished runs, and the files that only they needed.

use std::{collections::HashSet, fs};

use jiff::Timestamp;
use sekisho_engine::DoneRecord;
use sekisho_protocol::{Body, Digest, Event, RunId};
use sekisho_store::RunFilter;
use serde::Serialize;
use serde_json::json;

use crate::{
    Error, RunSummary, Store, error::Context, files::unless_absent, recorder::DONE_RECORDS,
    store::parse,
};

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub runs: Vec<RunId>,
    pub files: usize,
    pub bytes: u64,
}

impl Store {
    /// Removes the runs that became final before `before`. What was published stays.
    pub fn gc(&mut self, before: Timestamp, dry_run: bool) -> Result<Collected, Error> {
        let lock = self.folder.blobs_lock()?;
        if !dry_run && lock.try_lock().is_err() {
            return Err(Error::Invalid(
                "a run is in progress: run `sekisho gc` when none is".to_owned(),
            ));
        }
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
            if !dry_run {
                self.blobs.remove(blob.digest)?;
            }
        }
        if !dry_run {
            self.journal.forget(&spent_records)?;
            self.remove_cells("")?;
        }
        Ok(collected)
    }

    fn files_named_by(&self, runs: &[RunSummary]) -> Result<HashSet<Digest>, Error> {
        let mut named = HashSet::new();
        for message in runs.iter().flat_map(|run| self.messages(run.run, 0)) {
            // Every other file in a run came from one of these.
            match message?.body {
                Body::Result(accepted) => {
                    named.extend(accepted.files.iter().map(|file| file.sha256))
                }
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
