//! What would break in a workflow if its producers moved to another version of a schema.

use std::collections::HashSet;

use sekisho_contract::Schema;
use serde::Serialize;

use crate::{Diagnostic, Options, Severity, Sources, load, load_edited};

#[derive(Debug, Serialize)]
pub struct Breakage {
    /// None where the place is outside any job, as in a prompt file.
    pub job: Option<String>,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

/// The errors and warnings that appear once each job whose `result` is `old` gives `new` instead,
/// while what the other jobs expect stays as it is. None if no job gives `old`.
pub fn breakages(
    entry: &str,
    sources: &dyn Sources,
    old: &Schema,
    new: &Schema,
) -> Option<Vec<Breakage>> {
    let options = Options::default();
    let (mut job_starts, mut is_used) = (Vec::new(), false);
    let after = load_edited(entry, sources, &options, |plan, drafts| {
        let starts = drafts.iter().map(|draft| (draft.name.span.start, draft.name.value.clone()));
        job_starts = starts.collect();
        for reply in plan.jobs.iter_mut().map(|job| &mut job.reply) {
            let is_old = |own: &mut Schema| match old.name() {
                Some(name) => own.name() == Some(name),
                None => own.json() == old.json(),
            };
            if let Some(own) = reply.schema.take_if(is_old) {
                reply.checks.splice(..own.checks().len(), new.checks().iter().cloned());
                reply.schema = Some(new.clone());
                is_used = true;
            }
        }
    });
    if !is_used {
        return None;
    }
    let before: HashSet<_> = load(entry, sources, &options).diagnostics.iter().map(place).collect();

    let is_new = |diagnostic: &Diagnostic| {
        diagnostic.severity != Severity::Note && !before.contains(&place(diagnostic))
    };
    let breakages = after.diagnostics.into_iter().filter(is_new).map(|diagnostic| {
        let earlier = job_starts.partition_point(|(start, _)| *start <= diagnostic.bytes.start);
        let job = job_starts[..earlier].last().filter(|_| diagnostic.file == entry);
        Breakage { job: job.map(|(_, name)| name.clone()), diagnostic }
    });
    Some(breakages.collect())
}

fn place(diagnostic: &Diagnostic) -> (String, usize, crate::Code) {
    (diagnostic.file.clone(), diagnostic.bytes.start, diagnostic.code)
}
