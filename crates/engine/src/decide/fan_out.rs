//! `each`: a task for every item, and the verdict on them together.

use std::sync::Arc;

use indexmap::IndexMap;
use sekisho_protocol::{Body, Direction, Event, Refusal, Skip, Value, code};
use sekisho_workflow::{Each, JobIndex, Route};
use serde_json::json;

use super::{At, Engine, Sources, scope::Scope};
use crate::{Phase, TaskState};

/// A key becomes the name of a folder, for which file systems allow 255.
const MAX_KEY_BYTES: usize = 255;

impl Engine {
    pub(super) fn fan_out(&mut self, job: JobIndex) {
        let (definition, at) = (self.definitions[job].clone(), At::whole(job));
        let Some(each) = &definition.each else { return };
        match keyed_items(each, self.scope(at)) {
            Err(refusal) => self.refuse_unissued(at, refusal),
            Ok(items) if items.is_empty() => self.skip(job, Skip::NoItems),
            Ok(items) => {
                let count = items.len();
                self.tell_because(at, self.sources(at), Event::FannedOut { items });
                (0..count).for_each(|item| self.schedule(At { job, item: Some(item) }));
            }
        }
    }

    pub(super) fn gather_if_complete(&mut self, job: JobIndex) {
        let (state, at) = (self.job(job), At::whole(job));
        if state.open_items > 0 || state.whole.phase != Phase::FannedOut {
            return;
        }
        let sources =
            Sources::latest_of(state.whole.since, state.items.values().map(|item| item.since));
        let refused: Vec<_> = state.items.values().filter_map(with_refusal).collect();
        let (total, succeeded) = (state.items.len(), state.items.len() - refused.len());
        let needed =
            self.definitions[job].each.as_ref().and_then(|each| each.min_success).unwrap_or(total);
        if succeeded >= needed {
            self.tell_because(at, sources, Event::Gathered { succeeded, total });
            return self.concluded(at);
        }

        let refusal = too_few(succeeded, total, needed, &refused);
        let continues = |refusal: &Refusal| self.route(at, refusal) == Route::Continue;
        let all_continue =
            !refused.is_empty() && refused.iter().all(|(_, refusal)| continues(refusal));
        let is_named = self.definitions[job].on_refusal.by_code.contains_key(&refusal.code);
        let tolerated =
            if is_named || refused.is_empty() { continues(&refusal) } else { all_continue };
        self.emit(Direction::To(state.whole.name.clone()), None, sources, Body::Refusal(refusal));
        if tolerated {
            self.tell(at, Event::Tolerated {});
        }
        self.concluded(at);
    }
}

fn with_refusal(item: &TaskState) -> Option<(&TaskState, &Refusal)> {
    Some((item, item.refusal.as_deref()?))
}

/// Takes its origin from the gravest of the items' refusals, which is what stopped the job.
fn too_few(
    succeeded: usize,
    total: usize,
    needed: usize,
    refused: &[(&TaskState, &Refusal)],
) -> Refusal {
    let mut refusal = code::TOO_FEW_SUCCEEDED
        .because(format!("{succeeded} of {total} items succeeded, and {needed} must"))
        .with_context(json!({ "succeeded": succeeded, "total": total, "min_success": needed }));
    if let Some((item, gravest)) = refused.iter().rev().max_by_key(|(_, it)| it.origin.gravity()) {
        refusal.origin = gravest.origin;
        refusal.reason += &format!(". {}: {}", item.name, gravest.reason);
    }
    refusal
}

fn keyed_items(each: &Each, mut scope: Scope) -> Result<IndexMap<Arc<str>, Value>, Refusal> {
    let items = match scope.eval("each", &each.items)? {
        Value::List(items) => items,
        Value::Map(folder) if folder.values().all(|entry| matches!(entry, Value::File(_))) => {
            folder.values().cloned().collect()
        }
        other => {
            return Err(code::EXPRESSION_FAILED
                .because(format!("`each` gave {}, not a list", other.kind())));
        }
    };
    if items.len() > each.max_items {
        let (count, most) = (items.len(), each.max_items);
        return Err(code::TOO_MANY_ITEMS
            .because(format!(
                "`each` gave {count} items, and `max_items` is {most}: raise it, or filter the list"
            ))
            .with_context(json!({ "items": count, "max_items": most })));
    }
    let mut keyed = IndexMap::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let key = match &each.key {
            Some(key) => {
                scope.set("item", item.clone());
                folder_name(&scope.eval("item_key", key)?)
            }
            None => Ok(index.to_string()),
        };
        let bad_key =
            |why| code::BAD_ITEM_KEY.because(format!("the `item_key` of item {index} {why}"));
        let key: Arc<str> = key.map_err(bad_key)?.into();
        if keyed.insert(key.clone(), item.clone()).is_some() {
            return Err(bad_key(format!(
                "is `{key}`, like that of an earlier item: keys must differ"
            )));
        }
    }
    Ok(keyed)
}

fn folder_name(key: &Value) -> Result<String, String> {
    let text =
        key.scalar_text().ok_or_else(|| format!("is {}, not a string or a number", key.kind()))?;
    let has_bad_character = text.contains(|c: char| c == '/' || c.is_control());
    if has_bad_character || matches!(&*text, "" | "." | "..") || text.len() > MAX_KEY_BYTES {
        let rule = "it must do as a folder's name: up to 255 bytes, no `/`, and not `.` or `..`";
        return Err(format!("is {text:.80?}, but {rule}"));
    }
    Ok(text)
}
