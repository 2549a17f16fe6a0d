//! `logs`, `files` and `read`. They reach what a run has stored, never a path on this machine.

use std::sync::Arc;

use schemars::JsonSchema;
use sekisho_engine::{Run, TaskState};
use sekisho_protocol::{FileRef, MessageId, TaskName, Value};
use serde::{Deserialize, Serialize};

use super::{
    Context,
    inspect::{Listing, Page, task},
};
use crate::{Code, Result};

/// It fits an answer even if it is all control characters, which JSON spells in six bytes each.
const PAGE_BYTES: usize = 8_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Logs {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// A job, or one of its items as `JOB[KEY]`.
    job: TaskName,
    /// An earlier attempt, by its `id` in `trace`.
    attempt: Option<MessageId>,
    /// The byte to start at. Without it, you get the last page.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// A run's id, the start of one, or `last`.
    run: String,
    /// A job, or one of its items as `JOB[KEY]`.
    job: TaskName,
    /// A file's `name`, from `files` or `inbox`. Without it, you get the job's result.
    file: Option<String>,
    /// The byte to start at.
    #[serde(default)]
    offset: u64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Delivered {
    job: TaskName,
    #[serde(flatten)]
    file: FileRef,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Text {
    /// Read as UTF-8. Null where a file is not text.
    text: Option<String>,
    offset: u64,
    /// Null at the end.
    next_offset: Option<u64>,
    /// Of the whole, in bytes.
    size: u64,
}

impl Text {
    /// `bytes` are those from `offset` on.
    fn page(mut bytes: &[u8], offset: u64, size: u64) -> Self {
        let mut next_offset = None;
        if offset.saturating_add(bytes.len() as u64) < size {
            // The rest of the last character is on the next page.
            let half = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            bytes = &bytes[..bytes.len() - half];
            next_offset = Some(offset + bytes.len() as u64);
        }
        Self { text: Some(String::from_utf8_lossy(bytes).into()), offset, next_offset, size }
    }
}

pub(super) async fn logs(context: Arc<Context>, logs: Logs) -> Result<Text> {
    let Logs { run, job, attempt, offset } = logs;
    let read = context.service.view(&run, move |store, run| {
        let task = single_task(run, &job)?;
        let attempt = attempt.or(task.issued.as_ref().map(|issued| issued.id));
        let attempt = attempt.filter(|attempt| attempt.run == run.id).ok_or_else(|| {
            Code::NotFound.because(format!("`{job}` has had no such attempt: `trace` lists them"))
        })?;
        let size = store.log_size(attempt)?;
        let offset = offset.unwrap_or(size.saturating_sub(PAGE_BYTES as u64)).min(size);
        Ok(Text::page(&store.read_log(attempt, offset, PAGE_BYTES as u64)?, offset, size))
    });
    read.await
}

pub(super) async fn files(context: Arc<Context>, listing: Listing) -> Result<Page<Delivered>> {
    let Listing { run, job, offset } = listing;
    let list = context.service.view(&run, move |_, run| {
        job.as_ref().map(|job| task(run, job)).transpose()?;
        let tasks =
            run.tasks().filter(|task| job.as_ref().is_none_or(|job| job.covers(&task.name)));
        let files = tasks.flat_map(|task| {
            let files = task.accepted().into_iter().flat_map(|accepted| &accepted.files);
            files.map(|file| Delivered { job: task.name.clone(), file: file.clone() })
        });
        Ok(Page::of(files.collect(), offset))
    });
    list.await
}

pub(super) async fn read(context: Arc<Context>, read: Read) -> Result<Text> {
    let Read { run, job, file, offset } = read;
    let service = context.service.clone();
    let read = context.service.view(&run, move |store, run| {
        let task = single_task(run, &job)?;
        let Some(name) = file else { return result_page(task, offset) };
        let file = file_named(task, &name)?;
        let offset = offset.min(file.size);
        service.check_file_once(store, file)?;
        let bytes = store.read_file(file, offset, PAGE_BYTES as u64)?;
        Ok(match bytes.contains(&0) {
            true => Text { text: None, offset, next_offset: None, size: file.size },
            false => Text::page(&bytes, offset, file.size),
        })
    });
    read.await
}

fn result_page(task: &TaskState, offset: u64) -> Result<Text> {
    let accepted = task.accepted().ok_or_else(|| {
        Code::NotFound.because(format!(
            "`{}` has no result: its status is {}",
            task.name,
            task.status()
        ))
    })?;
    let text = match &accepted.result {
        Value::String(text) => text.to_string(),
        other => other.to_json().to_string(),
    };
    let from = text.bytes().skip(offset.try_into().unwrap_or(usize::MAX));
    let page: Vec<_> = from.take(PAGE_BYTES).collect();
    Ok(Text::page(&page, offset, text.len() as u64))
}

/// What the task delivered comes before what it was given. A hash tells namesakes apart.
fn file_named<'a>(task: &'a TaskState, name: &str) -> Result<&'a FileRef> {
    let is_meant = |file: &&FileRef| file.name == name || file.sha256.to_string() == name;
    let mut delivered = task.accepted().into_iter().flat_map(|accepted| &accepted.files);
    let inputs = task.issued.iter().flat_map(|issued| issued.task.with.values());
    let mut given = inputs.flat_map(Value::files).filter(is_meant);
    if let Some(file) = delivered.find(is_meant) {
        return Ok(file);
    }
    let problem = match given.next() {
        Some(first) if given.all(|other| other.sha256 == first.sha256) => return Ok(first),
        Some(_) => "was given several files of that name: pass the `sha256` of one as `file`",
        None => "has no file of that name: `files` lists them",
    };
    Err(Code::NotFound.because(format!("`{}` {problem}", task.name)))
}

fn single_task<'a>(run: &'a Run, name: &TaskName) -> Result<&'a TaskState> {
    let task = task(run, name)?;
    let job = &run.jobs[&name.job];
    match (&name.item, job.items.values().next()) {
        (None, Some(item)) => {
            Err(Code::Invalid
                .because(format!("`{name}` has items: name one, such as `{}`", item.name)))
        }
        (None, None) => Ok(run.face_of(job)),
        (Some(_), _) => Ok(task),
    }
}
