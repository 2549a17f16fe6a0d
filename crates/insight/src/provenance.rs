//! Walks back from a published file to the inputs and sends that made it.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io::BufReader,
    path::Path,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_protocol::{Body, Event, FileRef, Json, Message, MessageId, RunId, Spend, TaskName};
use sekisho_runner::{Error, Store};
use sekisho_store::StoredBlob;
use serde::{Deserialize, Serialize};

use crate::{History, Sent};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Provenance {
    pub run: RunId,
    pub workflow: String,
    /// From the run's published folder.
    pub path: String,
    pub file: FileRef,
    /// Whether the file on disk still has those bytes. Null where no file on disk was asked about.
    pub intact: Option<bool>,
    pub made_by: TaskName,
    /// The attempts that it rests on, the latest first. Those of a run that it reused come last.
    pub steps: Vec<Contribution>,
    /// The input files that those were given, and the run's other inputs.
    pub inputs: Vec<Input>,
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Contribution {
    pub attempt: MessageId,
    pub task: TaskName,
    pub round: u32,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    pub model: Option<String>,
    pub fallback: Option<String>,
    /// The code of its refusal, if it ended in one.
    pub refused: Option<String>,
    pub decided_by: Option<String>,
    pub reused_from: Option<RunId>,
    /// The files that it was given.
    pub given: Vec<FileRef>,
    /// The files that it left.
    pub left: Vec<FileRef>,
    pub sends: Vec<Sent>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Input {
    pub name: String,
    /// Null for an input that is files.
    pub value: Option<Json>,
    pub files: Vec<FileRef>,
}

/// Of a file on disk, which lies in a published folder.
pub fn why_path(store: &Store, path: &Path) -> Result<Provenance, Error> {
    #[derive(Deserialize)]
    struct Manifest {
        run: RunId,
    }
    let shown = path.display();
    let unreadable = |cause| Error::Invalid(format!("cannot read {shown}: {cause}"));
    let path = path.canonicalize().map_err(unreadable)?;
    if !path.is_file() {
        return Err(Error::Invalid(format!(
            "{shown} is not a file: name one that a run published"
        )));
    }
    // A job may leave a file of that name too, so the outermost is the one.
    let published = path.ancestors().skip(1).filter_map(|folder| {
        let manifest = BufReader::new(File::open(folder.join("manifest.json")).ok()?);
        let Manifest { run } = serde_json::from_reader(manifest).ok()?;
        Some((run, path.strip_prefix(folder).ok()?))
    });
    let (run, relative) = published.last().ok_or_else(|| {
        Error::Invalid(format!("{shown} was not published by a run: no manifest.json is above it"))
    })?;
    let history = History::load(store, store.find(&run.to_string())?)?;
    let mut provenance = why_file(store, &history, &relative.to_string_lossy())?;
    provenance.intact = Some(is_intact(&path, &provenance.file)?);
    Ok(provenance)
}

/// Whether the file at `path` has the bytes of `stored`.
pub fn is_intact(path: &Path, stored: &FileRef) -> Result<bool, Error> {
    let found = StoredBlob::of_file(path).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(found.digest == stored.sha256)
}

/// `path` is from the run's published folder: `draft/script.md`.
pub fn why_file(store: &Store, history: &History, path: &str) -> Result<Provenance, Error> {
    let run = &history.run;
    let found = run.tasks().find_map(|task| {
        task.published_files().find(|(name, _)| name == path).map(|(_, file)| (task, file))
    });
    let (task, file) = found.ok_or_else(|| {
        Error::Invalid(format!(
            "no job of run {} made `{path}`: its manifest.json lists what did",
            run.id
        ))
    })?;
    let mut steps = walk(history, vec![task.since]);
    let mut visited = HashSet::from([run.id]);
    while let Some(earlier) =
        steps.iter().filter_map(|it| it.reused_from).find(|it| !visited.contains(it))
    {
        visited.insert(earlier);
        let earlier = match History::load(store, earlier) {
            Ok(earlier) => earlier,
            // `gc` has removed it, and `reused_from` is all that can be said.
            Err(error) if error.is_invalid() => continue,
            Err(error) => return Err(error),
        };
        let reused = steps.iter().filter(|step| step.reused_from == Some(earlier.run.id));
        let results = reused.filter_map(|step| Some(earlier.run.task(&step.task)?.since)).collect();
        steps.extend(walk(&earlier, results));
    }
    Ok(Provenance {
        run: run.id,
        workflow: run.start.workflow.clone(),
        path: path.to_owned(),
        file: file.clone(),
        intact: None,
        made_by: task.name.clone(),
        inputs: inputs(history, &steps),
        spend: steps.iter().flat_map(|step| &step.sends).map(|sent| sent.send.spend()).sum(),
        steps,
    })
}

/// The attempts among the sources of these messages, at any remove.
fn walk(history: &History, mut pending: Vec<MessageId>) -> Vec<Contribution> {
    let mut calls = std::collections::HashMap::<_, Vec<_>>::new();
    for message in &history.messages {
        if let (Body::Event(Event::Called { .. }), Some(callee)) =
            (&message.body, message.subject())
        {
            calls.entry(message.cause).or_default().push(callee);
        }
    }
    let mut seen = BTreeSet::new();
    while let Some(message) = pending.pop().and_then(|id| history.message(id)) {
        if !seen.insert(message.id.seq) {
            continue;
        }
        let state = message.subject().and_then(|name| history.run.task(name));
        match (&message.body, state) {
            // Whatever happened to come before a resume is no source. The task's own past is.
            (Body::Event(Event::Requeued { .. }), Some(task)) => {
                let before = history.about(&task.name).rfind(|it| it.id.seq < message.id.seq);
                pending.extend(before.map(|it| it.id));
                continue;
            }
            (Body::Task(_), Some(task)) => {
                let callees = calls.get(&Some(message.id)).into_iter().flatten();
                pending.extend(callees.filter_map(|name| Some(history.run.task(name)?.since)));
                // What is within it follows it, and so is a source only of what follows its end.
                if task.is_attempt(message.id) && seen.contains(&task.since.seq) {
                    pending.extend(history.run.jobs_within(task).map(|job| job.whole.since));
                }
            }
            (_, None) => continue,
            _ => {}
        }
        pending.extend(message.cause.iter().chain(&message.links));
    }
    let id = |seq| MessageId { run: history.run.id, seq };
    seen.into_iter()
        .rev()
        .filter_map(|seq| contribution(history, history.message(id(seq))?))
        .collect()
}

fn contribution(history: &History, attempt: &Message) -> Option<Contribution> {
    let (Body::Task(task), Some(name)) = (&attempt.body, attempt.subject()) else { return None };
    let given = task.with.values().chain(&task.item).flat_map(|value| value.files());
    let mut distinct = HashSet::new();
    let mut step = Contribution {
        attempt: attempt.id,
        task: name.clone(),
        round: task.round,
        started_at: attempt.timestamp,
        model: task.model.clone(),
        fallback: task.fallback.clone(),
        refused: None,
        decided_by: None,
        reused_from: None,
        given: given.filter(|file| distinct.insert((file.sha256, &file.name))).cloned().collect(),
        left: Vec::new(),
        sends: history.sends_of(attempt).collect(),
    };
    for message in history.about(name).filter(|it| it.cause == Some(attempt.id)) {
        match &message.body {
            Body::Result(accepted) => step.left = accepted.files.clone(),
            Body::Refusal(refusal) => step.refused = Some(refusal.code.clone()),
            Body::Event(Event::Decided { by, .. }) => step.decided_by = Some(by.clone()),
            Body::Event(Event::Reused { run }) => step.reused_from = Some(*run),
            _ => {}
        }
    }
    Some(step)
}

fn inputs(history: &History, steps: &[Contribution]) -> Vec<Input> {
    let given = steps.iter().flat_map(|step| &step.given);
    let given: HashSet<_> = given.map(|file| (file.sha256, &file.name)).collect();
    let input = |(name, value): (&String, &sekisho_protocol::Value)| {
        let all = value.files();
        let value = all.is_empty().then(|| value.to_json());
        let used = all.into_iter().filter(|file| given.contains(&(file.sha256, &file.name)));
        let files: Vec<_> = used.cloned().collect();
        (value.is_some() || !files.is_empty()).then(|| Input { name: name.clone(), value, files })
    };
    history.run.start.inputs.iter().filter_map(input).collect()
}
