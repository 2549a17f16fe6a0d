//! What would break in a workflow if its producers moved to another version of a schema.

use std::collections::HashSet;

use sekisho_contract::Schema;
use sekisho_protocol::Json;
use serde::Serialize;

use crate::{Code, Diagnostic, Options, Severity, Sources, load_edited};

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
    let mut found = news(entry, sources, old, old, new)?;
    // An open object allows any field, so only its closed twin shows that one that is read has gone.
    if let (Some(closed_old), Some(closed_new)) = (closed(old), closed(new)) {
        let known: HashSet<_> = found.iter().map(|it| place(&it.diagnostic)).collect();
        let gone = news(entry, sources, old, &closed_old, &closed_new)?.into_iter();
        found.extend(gone.filter(|it| {
            it.diagnostic.code == Code::UnknownField && !known.contains(&place(&it.diagnostic))
        }));
    }
    Some(found)
}

/// What is said with `after` in the place of `old`, and not with `before`.
fn news(
    entry: &str,
    sources: &dyn Sources,
    old: &Schema,
    before: &Schema,
    after: &Schema,
) -> Option<Vec<Breakage>> {
    let known: HashSet<_> =
        with_schema(entry, sources, old, before)?.iter().map(|it| place(&it.diagnostic)).collect();
    let mut found = with_schema(entry, sources, old, after)?;
    found.retain(|it| {
        it.diagnostic.severity != Severity::Note && !known.contains(&place(&it.diagnostic))
    });
    Some(found)
}

fn with_schema(
    entry: &str,
    sources: &dyn Sources,
    old: &Schema,
    new: &Schema,
) -> Option<Vec<Breakage>> {
    let (mut job_starts, mut is_used) = (Vec::new(), false);
    let loaded = load_edited(entry, sources, &Options::default(), |plan, drafts| {
        let starts = drafts.iter().map(|draft| (draft.name.span.start, draft.name.value.clone()));
        job_starts = starts.collect();
        job_starts.sort();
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
    let breakages = loaded.diagnostics.into_iter().map(|diagnostic| {
        let earlier = job_starts.partition_point(|(start, _)| *start <= diagnostic.bytes.start);
        let job = job_starts[..earlier].last().filter(|_| diagnostic.file == entry);
        Breakage { job: job.map(|(_, name)| name.clone()), diagnostic }
    });
    is_used.then(|| breakages.collect())
}

fn closed(schema: &Schema) -> Option<Schema> {
    fn close(json: &mut Json) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(close),
            Json::Object(keywords) => {
                keywords.values_mut().for_each(close);
                if keywords.get("type").is_some_and(|kind| kind == "object")
                    && keywords.contains_key("properties")
                {
                    keywords.insert("additionalProperties".to_owned(), false.into());
                }
            }
            _ => {}
        }
    }
    let mut json = schema.json().clone();
    close(&mut json);
    Schema::inline(json).ok()
}

fn place(diagnostic: &Diagnostic) -> (String, usize, Code) {
    (diagnostic.file.clone(), diagnostic.bytes.start, diagnostic.code)
}
