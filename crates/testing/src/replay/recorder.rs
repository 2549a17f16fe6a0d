//! Keeps the model traffic of a real run.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use sekisho_engine::Run;
use sekisho_gate::{Tap, TappedReply, TappedRequest};
use sekisho_protocol::Digest;
use sekisho_runner::{Error, Scene, Wiretap};
use tempfile::NamedTempFile;

use super::{Exchange, FORMAT, Placeholders, Recording, Reply, Request, Take, is_agent_cli};
use crate::{lock, suite::folder_of};

pub struct Recorder {
    path: PathBuf,
    takes: Mutex<Vec<Arc<Microphone>>>,
}

struct Microphone {
    placeholders: Placeholders,
    keeps_bodies: bool,
    take: Mutex<Option<Take>>,
}

impl Recorder {
    /// Fails now, before anything is spent, if the file could not be written or is no recording.
    pub fn new(path: &Path) -> Result<Self, Error> {
        if fs::metadata(path).is_ok_and(|file| file.len() > 0 || !file.is_file()) {
            let fix = |why| Error::Invalid(format!("{why}: give `--record` another name"));
            Recording::read(path).map_err(fix)?;
        }
        let recorder = Self { path: path.to_owned(), takes: Mutex::default() };
        recorder.draft().map_err(|error| Error::Invalid(recorder.unwritable(error).to_string()))?;
        Ok(recorder)
    }

    /// Returns how many exchanges it has added. With none, the file is left as it is.
    pub fn save(&self, run: &Run) -> Result<usize, Error> {
        let microphones = std::mem::take(&mut *lock(&self.takes));
        let mut takes: Vec<_> = microphones.iter().filter_map(|it| lock(&it.take).take()).collect();
        takes.retain(|take| !take.exchanges.is_empty());
        let replies = takes.iter().map(|take| take.exchanges.len()).sum();
        if replies == 0 {
            return Ok(0);
        }
        let id = format!("{:.16}", Digest::of(run.id.to_string()));
        let earlier = Recording::read(&self.path).ok().filter(|earlier| earlier.run == id);
        let mut kept = earlier.map(|earlier| earlier.takes).unwrap_or_default();
        // What a resumed run did again had not delivered.
        let redone: HashSet<_> = takes.iter().map(|take| (take.task.clone(), take.round)).collect();
        kept.retain(|take| !redone.contains(&(take.task.clone(), take.round)));
        kept.extend(takes);
        let (date, model) = (run.start.date.clone(), run.start.model.clone());
        let recording = Recording { format: FORMAT, run: id, date, model, takes: kept };
        self.write(&recording).map_err(|error| self.unwritable(error))?;
        Ok(replies)
    }

    fn write(&self, recording: &Recording) -> io::Result<()> {
        let mut draft = self.draft()?;
        writeln!(draft, "{}", serde_json::to_string_pretty(recording)?)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.path).map(drop)?)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = folder_of(&self.path);
        fs::create_dir_all(&folder)?;
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        Error::Io { action: format!("write the recording {}", self.path.display()), cause }
    }
}

impl Wiretap for Recorder {
    fn tap(&self, scene: &Scene) -> Arc<dyn Tap> {
        let placeholders = Placeholders::new(scene.cell, &scene.particulars);
        let microphone = Arc::new(Microphone {
            take: Mutex::new(Some(Take::begin(scene.launch, &placeholders))),
            keeps_bodies: !is_agent_cli(scene.launch),
            placeholders,
        });
        lock(&self.takes).push(microphone.clone());
        microphone
    }
}

impl Tap for Microphone {
    fn heard(&self, request: &TappedRequest, reply: TappedReply) {
        let exchange = Exchange {
            request: Request::of(request, self.keeps_bodies, &self.placeholders),
            reply: Reply::keep(reply, &self.placeholders),
        };
        if let Some(take) = &mut *lock(&self.take) {
            take.exchanges.push(exchange);
        }
    }
}
