//! Whether the run that has a key is the one that a second request with that key asks for.

use indexmap::IndexMap;
use sekisho_protocol::{Digest, RunId, Value};
use sekisho_workflow::Plan;
use serde_json::json;

use crate::{Error, RunSummary, Store, Workflow, inputs::given_values, store::parse};

impl RunSummary {
    /// Keys go by a workflow's name, which files that give none may share by chance.
    pub fn check_is_of(&self, workflow: &Workflow) -> Result<(), Error> {
        let has_own_name = workflow.loaded.plan.as_ref().is_some_and(|plan| plan.has_own_name);
        if has_own_name || self.file == workflow.folder.join(&workflow.entry) {
            return Ok(());
        }
        let (run, file) = (self.run, self.file.display());
        Err(Error::Invalid(format!(
            "run {run} of {file} has this key, and keys go by a workflow's name: give this one a `name` of its own"
        )))
    }
}

impl Store {
    /// Only those that are `given` count: a default, such as a glob, may well have changed since.
    pub fn check_same_inputs(
        &self,
        run: RunId,
        plan: &Plan,
        given: &[(String, String)],
    ) -> Result<(), Error> {
        if given.is_empty() {
            return Ok(());
        }
        let earlier = self.fingerprints(run)?;
        let mut values = given_values(plan, given)?.into_iter();
        match values.find(|(name, value)| earlier.get(name) != Some(&fingerprint(value))) {
            Some((input, _)) => Err(Error::KeyTaken { run, input }),
            None => Ok(()),
        }
    }

    /// For a run that is about to lose its messages, and keep its key.
    pub(crate) fn keep_fingerprints(&mut self, run: RunId) -> Result<(), Error> {
        let fingerprints = json!(self.fingerprints(run)?).to_string();
        self.journal.record_once(&record_key(run), &fingerprints)?;
        Ok(())
    }

    fn fingerprints(&self, run: RunId) -> Result<IndexMap<String, Digest>, Error> {
        if let Some(kept) = self.journal.record(&record_key(run))? {
            return parse("a removed run's inputs", &kept);
        }
        let start = self.begin(run)?.0.start;
        Ok(start.inputs.iter().map(|(name, value)| (name.clone(), fingerprint(value))).collect())
    }
}

fn record_key(run: RunId) -> String {
    format!("inputs/{run}")
}

fn fingerprint(value: &Value) -> Digest {
    let mut json = value.to_json();
    json.sort_all_objects();
    Digest::of(json.to_string())
}
