//! The state folder, and reading runs from it.

use std::{
    env,
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{channel, sync_channel},
    },
    thread,
};

use sekisho_engine::Run;
use sekisho_protocol::{FileRef, Message, MessageId, RunId, RunStatus};
use sekisho_store::{Blobs, Cluster, FolderBlobs, Journal, RunFilter, SqliteJournal};
use serde::de::DeserializeOwned;

use crate::{Error, RunSummary, backends::SharedBlobs, error::Context, files::restore_file};

/// How many messages are read from a journal at once.
const PAGE: u32 = 256;

pub struct Store {
    pub(crate) folder: StateFolder,
    pub(crate) journal: Box<dyn Journal>,
    pub(crate) blobs: Arc<dyn Blobs>,
    /// The same journal, if it is in PostgreSQL.
    pub(crate) cluster: Option<Cluster>,
    /// The same files, if they are outside the state folder.
    pub(crate) shared: Option<SharedBlobs>,
    pub(crate) is_apart: bool,
}

/// Where things are in the state folder.
#[derive(Clone)]
pub(crate) struct StateFolder(pub(crate) PathBuf);

impl StateFolder {
    pub(crate) fn create(folder: &Path) -> Result<Self, Error> {
        for part in ["blobs", "cells", "locks", "logs"] {
            // Prompts, results and logs are nobody else's business.
            let created = DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part));
            created.on("create the state folder", folder)?;
        }
        folder.canonicalize().map(Self).on("find the state folder", folder)
    }

    pub(crate) fn cells(&self) -> PathBuf {
        self.0.join("cells")
    }

    pub(crate) fn logs(&self, run: RunId) -> PathBuf {
        self.0.join("logs").join(run.to_string())
    }

    pub(crate) fn blobs_lock(&self) -> Result<File, Error> {
        let path = self.0.join("blobs.lock");
        File::create(&path).on("create", &path)
    }
}

impl Store {
    /// `SEKISHO_STATE`, else `sekisho` under `XDG_STATE_HOME`.
    pub fn usual_folder() -> Result<PathBuf, Error> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state_home = || {
            let xdg = variable("XDG_STATE_HOME").filter(|path| path.is_absolute());
            xdg.or_else(|| Some(env::home_dir()?.join(".local/state")))
        };
        variable("SEKISHO_STATE").or_else(|| Some(state_home()?.join("sekisho"))).ok_or_else(|| {
            Error::Invalid("there is no home folder to keep runs in: set SEKISHO_STATE".into())
        })
    }

    /// A store that is wholly in `folder`, whatever the environment says.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::in_folder(StateFolder::create(folder)?, None)
    }

    pub(crate) fn in_folder(folder: StateFolder, cluster: Option<Cluster>) -> Result<Self, Error> {
        Ok(Self {
            journal: match cluster.clone() {
                Some(cluster) => Box::new(cluster),
                None => Box::new(SqliteJournal::open(&folder.0.join("journal.db"))?),
            },
            blobs: Arc::new(FolderBlobs::new(folder.0.join("blobs"))),
            shared: None,
            is_apart: false,
            cluster,
            folder,
        })
    }

    /// What no job may see.
    pub(crate) fn own_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let shared = self.shared.as_ref().and_then(|it| Some(it.folder.as_ref()?.parent()?.into()));
        [self.folder.0.clone()].into_iter().chain(shared)
    }

    /// Newest first.
    pub fn runs(&self, filter: RunFilter<'_>) -> Result<Vec<RunSummary>, Error> {
        let read = |text: &String| {
            let mut summary: RunSummary = parse("the list of runs", text)?;
            if summary.status == RunStatus::Running && !self.has_live_owner(summary.run) {
                // Its Runner may have ended in good order since the list was read.
                summary = RunSummary::of(&self.load(summary.run)?);
            }
            Ok(summary)
        };
        self.journal.runs(filter)?.iter().map(read).collect()
    }

    /// `name` is an id, the start of one, or `last`.
    pub fn find(&self, name: &str) -> Result<RunId, Error> {
        let name = name.to_ascii_lowercase();
        let filter = match &*name {
            "last" => RunFilter { limit: Some(1), ..RunFilter::default() },
            prefix => RunFilter { id_prefix: Some(prefix), limit: Some(2), ..RunFilter::default() },
        };
        let found = self.journal.runs(filter)?;
        let problem = match &found[..] {
            [only] if !name.is_empty() => {
                return Ok(parse::<RunSummary>("the list of runs", only)?.run);
            }
            [] if name == "last" => {
                "there are no runs yet: start one with `sekisho run WORKFLOW`".to_owned()
            }
            [] => format!("there is no run `{name}`: `sekisho runs` lists them"),
            _ => format!("more than one run starts with `{name}`: give more of the id"),
        };
        Err(Error::Invalid(problem))
    }

    /// The run as it stands. One whose Runner has died is `Interrupted`.
    pub fn load(&self, id: RunId) -> Result<Run, Error> {
        self.replay(id, drop)
    }

    /// Like [`Self::load`], and hands each message to `keep` once it is applied.
    pub fn replay(&self, id: RunId, mut keep: impl FnMut(Message)) -> Result<Run, Error> {
        let mut run = self.fold_with(id, &mut keep)?;
        if run.status == RunStatus::Running && !self.has_live_owner(id) {
            // An owner commits its last message before it lets go.
            let seen = run.last;
            self.catch_up_with(&mut run, keep)?;
            if run.last == seen {
                run.mark_interrupted();
            }
        }
        Ok(run)
    }

    /// Whether `gc` has left only its summary.
    pub(crate) fn is_removed(&self, id: RunId) -> Result<bool, Error> {
        Ok(self.journal.read(id, 0, 1)?.is_empty())
    }

    pub(crate) fn fold(&self, id: RunId) -> Result<Run, Error> {
        self.fold_with(id, drop)
    }

    /// The run as it was after its first message, and that message.
    pub(crate) fn begin(&self, id: RunId) -> Result<(Run, Message), Error> {
        let first = self.journal.read(id, 0, 1)?.pop();
        let first = first.map(|line| message(id, &line)).transpose()?;
        first.and_then(|first| Some((Run::begin(&first)?, first))).ok_or_else(|| {
            Error::Invalid(format!(
                "run {id} is finished, and `sekisho gc` has removed its messages"
            ))
        })
    }

    fn fold_with(&self, id: RunId, mut keep: impl FnMut(Message)) -> Result<Run, Error> {
        let (mut run, first) = self.begin(id)?;
        keep(first);
        self.catch_up_with(&mut run, keep)?;
        Ok(run)
    }

    pub(crate) fn catch_up(&self, run: &mut Run) -> Result<(), Error> {
        self.catch_up_with(run, drop)
    }

    fn catch_up_with(&self, run: &mut Run, mut keep: impl FnMut(Message)) -> Result<(), Error> {
        let (id, mut next_page) = (run.id, self.pager(run.id, run.last.seq));
        let parse = |page: Vec<String>| page.iter().map(|line| message(id, line)).collect();
        let mut apply = |messages: Result<Vec<Message>, Error>| {
            for message in messages? {
                run.apply(&message);
                keep(message);
            }
            Ok(())
        };
        let mut page = next_page()?;
        if page.len() < PAGE as usize {
            return apply(parse(page));
        }
        // Parsing is half of the work, so for a long run it gets a thread of its own.
        thread::scope(|scope| {
            let ((to_parser, unparsed), (from_parser, parsed)) = (sync_channel(2), channel());
            scope.spawn(move || unparsed.iter().all(|page| from_parser.send(parse(page)).is_ok()));
            while !page.is_empty() && to_parser.send(page).is_ok() {
                parsed.try_iter().try_for_each(&mut apply)?;
                page = next_page()?;
            }
            drop(to_parser);
            parsed.iter().try_for_each(apply)
        })
    }

    /// The messages that follow the sequence number `after`.
    pub fn messages(&self, run: RunId, after: u64) -> impl Iterator<Item = Result<Message, Error>> {
        self.lines(run, after).map(move |line| message(run, &line?))
    }

    /// Like [`Self::messages`], exactly as they are stored.
    pub fn lines(&self, run: RunId, after: u64) -> impl Iterator<Item = Result<String, Error>> {
        let (mut page, mut next_page) = (Vec::new().into_iter(), self.pager(run, after));
        std::iter::from_fn(move || {
            if page.len() == 0 {
                page = match next_page() {
                    Ok(lines) => lines.into_iter(),
                    Err(error) => return Some(Err(error)),
                };
            }
            page.next().map(Ok)
        })
    }

    /// Each call gives the next lines, and none at the end.
    fn pager(&self, run: RunId, mut after: u64) -> impl FnMut() -> Result<Vec<String>, Error> {
        move || {
            let page = self.journal.read(run, after, PAGE)?;
            after += page.len() as u64;
            Ok(page)
        }
    }

    /// How many bytes an attempt has printed so far.
    pub fn log_size(&self, attempt: MessageId) -> Result<u64, Error> {
        match &self.cluster {
            Some(cluster) => Ok(cluster.log_size(attempt)?),
            None => self.folder.log(attempt).size(),
        }
    }

    /// Up to `limit` bytes of what an attempt printed, starting at `offset`.
    pub fn read_log(&self, attempt: MessageId, offset: u64, limit: u64) -> Result<Vec<u8>, Error> {
        match &self.cluster {
            Some(cluster) => Ok(cluster.read_log(attempt, offset, limit)?),
            None => self.folder.log(attempt).read(offset, limit),
        }
    }

    /// Makes a new file at `path`, and the folders above it.
    pub fn save_file(&self, file: &FileRef, path: &Path) -> Result<(), Error> {
        restore_file(file, path, &*self.blobs)
    }

    /// Up to `limit` bytes from `offset` on. They are checked only if they are the whole file.
    pub fn read_file(&self, file: &FileRef, offset: u64, limit: u64) -> Result<Vec<u8>, Error> {
        let (part, mut bytes) = (offset..offset.saturating_add(limit).min(file.size), Vec::new());
        if part == (0..file.size) {
            self.copy_file(file, &mut bytes)?;
        } else if !part.is_empty() {
            bytes = self.blobs.read(file.sha256, part)?;
        }
        Ok(bytes)
    }

    pub fn copy_file(&self, file: &FileRef, to: &mut dyn std::io::Write) -> Result<(), Error> {
        Ok(self.blobs.copy(file.sha256, to)?)
    }
}

fn message(run: RunId, line: &str) -> Result<Message, Error> {
    Message::from_line(line)
        .map_err(|cause| Error::Unreadable { what: format!("a message of run {run}"), cause })
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, text: &str) -> Result<T, Error> {
    let mut reader = serde_json::Deserializer::from_str(text);
    // We wrote it, so whatever depth it has must be readable.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|cause| Error::Unreadable { what: what.to_owned(), cause })
}
