//! Keeps the bodies of an attempt's sends, in the background: no send waits for it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use sekisho_engine::Input;
use sekisho_protocol::{Event, Json, MessageId};
use sekisho_store::Blobs;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, block_in_place},
    time::{Instant, timeout_at},
};

use super::{Attempt, secrets::Secrets};
use crate::{
    bodies::{Packer, Side, documents},
    sitting::{Report, Reporter},
};

/// Set to `0`, it keeps a Runner from keeping any, whatever `keep_prompts` says.
const SWITCH: &str = "SEKISHO_KEEP_PROMPTS";
/// What arrives within this time shares a blob, and is what a crash can lose.
const GATHERING: Duration = Duration::from_secs(2);
const WITHHELD: &[u8] = b"[not kept: it holds a secret in a form that cannot be masked]";

/// `None` says that no more will come.
pub(super) type Inlet = mpsc::UnboundedSender<Option<(u64, Side, Bytes)>>;

pub(super) struct Keeper {
    pub(super) inlet: Inlet,
    task: JoinHandle<()>,
}

struct Shelf {
    attempt: MessageId,
    blobs: Arc<dyn Blobs>,
    reporter: Reporter,
    secrets: Secrets,
    packer: Packer,
    pack: Vec<u8>,
}

impl Attempt<'_> {
    pub(super) fn start_keeper(&self) -> Option<Keeper> {
        if !self.job.process.keep_prompts || std::env::var_os(SWITCH).is_some_and(|it| it == "0") {
            return None;
        }
        let (inlet, mut bodies) = mpsc::unbounded_channel::<Option<(_, _, Bytes)>>();
        let mut shelf = Shelf {
            attempt: self.launch.message.id,
            blobs: self.services.blobs.clone(),
            reporter: self.reporter.clone(),
            secrets: self.secrets.clone(),
            packer: Packer::default(),
            pack: Vec::new(),
        };
        let task = tokio::spawn(async move {
            let mut due = None;
            loop {
                let next = match due {
                    Some(due) => timeout_at(due, bodies.recv()).await,
                    None => Ok(bodies.recv().await),
                };
                match next.map(Option::flatten) {
                    Ok(Some((send, side, body))) => {
                        shelf.add(send, side, &body);
                        due.get_or_insert_with(|| Instant::now() + GATHERING);
                    }
                    Ok(None) => return shelf.store(),
                    Err(_) => {
                        shelf.store();
                        due = None;
                    }
                }
            }
        });
        Some(Keeper { inlet, task })
    }
}

impl Keeper {
    /// Returns once all that it was given is stored and reported.
    pub(super) async fn finish(self) {
        let _ = self.inlet.send(None);
        let _ = self.task.await;
    }
}

/// The bodies only explain a run, so a failure to keep them must not fail its work.
impl Shelf {
    fn add(&mut self, send: u64, side: Side, body: &[u8]) {
        block_in_place(|| {
            let masked = self.secrets.mask(body);
            let body = if hides_a_secret(&self.secrets, &masked) { WITHHELD } else { &masked };
            let _ = self.packer.add(send, side, body.to_vec(), &mut self.pack);
        });
    }

    /// What cannot be stored now stays in the pack, since later entries build on it.
    fn store(&mut self) {
        if self.pack.is_empty() {
            return;
        }
        if let Ok(blob) = block_in_place(|| self.blobs.put(&mut &self.pack[..])) {
            self.pack = Vec::new();
            let event = Event::BodiesKept { sha256: blob.digest };
            let _ = self.reporter.send(Report::Input(Input::Noted { task: self.attempt, event }));
        }
    }
}

/// A stream brings a secret in pieces, and JSON has many ways to spell it. So each field's strings
/// are decoded and joined, through all the events, and searched again.
fn hides_a_secret(secrets: &Secrets, body: &[u8]) -> bool {
    if secrets.is_empty() {
        return false;
    }
    let mut fields = HashMap::new();
    for document in documents(&String::from_utf8_lossy(body)) {
        join_strings("", &document, &mut fields);
    }
    // The arguments of a tool call are JSON within a string.
    let inner = fields.values().flat_map(|text| {
        serde_json::Deserializer::from_str(text).into_iter().map_while(Result::ok)
    });
    for document in inner.collect::<Vec<Json>>() {
        join_strings("", &document, &mut fields);
    }
    fields.values().any(|text| !matches!(secrets.find(text.as_bytes()), Ok(None)))
}

fn join_strings(field: &str, value: &Json, fields: &mut HashMap<String, String>) {
    match value {
        Json::String(text) => fields.entry(field.to_owned()).or_default().push_str(text),
        Json::Array(items) => items.iter().for_each(|item| join_strings(field, item, fields)),
        Json::Object(map) => map.iter().for_each(|(key, value)| join_strings(key, value, fields)),
        _ => {}
    }
}
