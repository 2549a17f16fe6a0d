//! The ledger of a standing gate: a line of JSON for each send, and metrics.

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use futures_util::future::BoxFuture;
use sekisho_protocol::{ModelName, SendOutcome, SendRecord, Spend};

use crate::{Ledger, LedgerError, lock, metrics::Metrics};

/// How every line starts.
const LINE_START: &[u8] = br#"{"number":"#;

pub struct SendLog {
    file: Arc<File>,
    /// Holds are written too, and are on disk before their sends leave.
    durable: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    metrics: Metrics,
    /// After a line is lost, no further send may leave unrecorded.
    failure: Option<String>,
}

impl SendLog {
    pub fn to_stdout() -> io::Result<Self> {
        Ok(Self::new(io::stdout().as_fd().try_clone_to_owned()?.into(), false))
    }

    pub fn append_to(path: &Path) -> io::Result<Self> {
        Ok(Self::new(File::options().append(true).create(true).mode(0o600).open(path)?, false))
    }

    /// A log that spend limits can rest on, with what the sends already in it have spent.
    pub fn resume(path: &Path) -> io::Result<(Self, HashMap<ModelName, Spend>)> {
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("a spend limit needs its log in a regular file"));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another gate is using it"),
            TryLockError::Error(error) => error,
        })?;
        let spent = replay(&file)?;
        Ok((Self::new(file, true), spent))
    }

    fn new(file: File, durable: bool) -> Self {
        Self { file: Arc::new(file), durable, state: Mutex::default() }
    }

    /// Serves `/metrics`.
    pub fn pages(self: &Arc<Self>) -> Router {
        let log = self.clone();
        let metrics = move || {
            let text = lock(&log.state).metrics.to_string();
            async { ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text) }
        };
        Router::new().route("/metrics", get(metrics))
    }

    fn write(&self, send: &SendRecord) -> Result<(), LedgerError> {
        let is_hold = send.outcome == SendOutcome::InFlight;
        let mut line = Vec::new();
        if self.durable || !is_hold {
            line.reserve(512);
            serde_json::to_writer(&mut line, send)?;
            line.push(b'\n');
        }
        let mut state = lock(&self.state);
        if state.failure.is_none()
            && let Err(error) = (&*self.file).write_all(&line)
        {
            state.failure = Some(format!("the send log cannot be written: {error}"));
        }
        if !is_hold || state.failure.is_none() {
            state.metrics.count(send);
        }
        state.failure.as_deref().map_or(Ok(()), |failure| Err(failure.into()))
    }
}

impl Ledger for SendLog {
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>> {
        let written = self.write(send);
        let sync = self.durable && send.outcome == SendOutcome::InFlight;
        Box::pin(async move {
            written?;
            if sync {
                let file = self.file.clone();
                tokio::task::spawn_blocking(move || file.sync_data()).await??;
            }
            Ok(())
        })
    }
}

/// A hold that no later line settles counts in full.
fn replay(file: &File) -> io::Result<HashMap<ModelName, Spend>> {
    let mut spent = HashMap::<_, Spend>::new();
    let mut holds = HashMap::new();
    let (mut reader, mut line, mut length) = (BufReader::new(file), Vec::new(), 0);
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        let could_be_ours = line.iter().zip(LINE_START).all(|(found, ours)| found == ours);
        if !line.ends_with(b"\n") && could_be_ours {
            // The end of the log, or a line that a crash cut short and that nothing relied on.
            file.set_len(length)?;
            break;
        }
        length += line.len() as u64;
        let send: SendRecord = serde_json::from_slice(&line).map_err(|_| {
            io::Error::other(format!(
                "line {number} is not the record of a send: name another file"
            ))
        })?;
        let (key, spend) = ((send.started_at, send.number), send.spend());
        let total =
            spent.entry(ModelName { provider: send.provider, name: send.model }).or_default();
        *total = *total - holds.remove(&key).unwrap_or_default() + spend;
        if send.outcome == SendOutcome::InFlight {
            holds.insert(key, spend);
        }
    }
    Ok(spent)
}
