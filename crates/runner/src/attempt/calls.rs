//! Takes the calls of a job that has `delegates`, and brings it the answers. Whether a call is
//! allowed is for the engine to say.

use std::{
    collections::HashSet,
    env,
    ffi::OsString,
    fs, io,
    net::TcpListener,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use sekisho_protocol::{
    Accepted, CALLS_VARIABLE, CallAnswer, CallHeader, Digest, JobStatus, Json, MAX_REQUEST_BYTES,
    MessageId, Origin, Refusal, check_request_size, code,
};
use sekisho_sandbox::{Folder, Place};
use sekisho_store::Blobs;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{mpsc, oneshot},
    time::{Instant, timeout},
};

use super::{Attempt, secrets::Secrets};
use crate::{
    Error,
    error::Context,
    files::restore_file,
    listening::Listening,
    sitting::{Report, Reporter},
};

const MAX_HEADER_BYTES: usize = 4 << 10;
/// A client has its request ready when it connects.
const SEND_WITHIN: Duration = Duration::from_secs(60);
/// Both are among the caller's inputs, none of whose names starts with a dot.
const ANSWERS_FOLDER: &str = ".calls";
const PROGRAM_FOLDER: &str = ".bin";

/// Dropping it hangs up on every call.
pub(super) struct Calls {
    desk: Arc<Desk>,
    _listening: Listening,
}

struct Desk {
    caller: MessageId,
    /// Compared as a hash, so that the time that it takes tells nothing.
    token: Digest,
    reporter: Reporter,
    faults: mpsc::Sender<Error>,
    secrets: Secrets,
    inputs: Place,
    blobs: Arc<dyn Blobs>,
    /// The folders that hold an answer's files.
    laid_out: Mutex<HashSet<PathBuf>>,
    activity: Mutex<Activity>,
}

struct Activity {
    open_calls: usize,
    answered_at: Instant,
    over_budget: Option<Refusal>,
}

impl Attempt<'_> {
    pub(super) fn open_calls(&mut self, listener: TcpListener) -> Result<(), Error> {
        let (inputs, token) = (self.cell.folder(Folder::Inputs), sekisho_gate::random_token());
        let address = listener.local_addr().to("find the address for calls")?;
        let path = self.path_with_sekisho(&inputs)?;
        self.env.push(("PATH".to_owned(), path));
        self.env.push((CALLS_VARIABLE.to_owned(), format!("{address}/{token}").into()));

        let activity = Activity { open_calls: 0, answered_at: Instant::now(), over_budget: None };
        let desk = Arc::new(Desk {
            caller: self.launch.message.id,
            token: Digest::of(token),
            reporter: self.reporter.clone(),
            faults: self.faults.clone(),
            secrets: self.secrets.clone(),
            blobs: self.services.blobs.clone(),
            laid_out: Mutex::default(),
            activity: activity.into(),
            inputs,
        });
        let (mut listening, serving) = (Listening::default(), desk.clone());
        listening.accept(listener, move |client| serving.clone().serve(client)).to("take calls")?;
        self.calls = Some(Calls { desk, _listening: listening });
        Ok(())
    }

    /// This very executable comes first, whatever else is installed and whatever it is called.
    fn path_with_sekisho(&self, inputs: &Place) -> Result<OsString, Error> {
        let folder = inputs.outside.join(PROGRAM_FOLDER);
        fs::create_dir(&folder)
            .and_then(|()| symlink(self.cell.executable(), folder.join("sekisho")))
            .on("create", &folder)?;
        let mut environment = self.services.sandbox.environment().iter().chain(&self.env);
        let usual = environment.rfind(|(name, _)| name == "PATH");
        let usual = usual.into_iter().flat_map(|(_, path)| env::split_paths(path));
        env::join_paths([inputs.inside.join(PROGRAM_FOLDER)].into_iter().chain(usual))
            .map_err(io::Error::other)
            .on("put on PATH", &folder)
    }
}

impl Calls {
    /// A job that waits for an answer is not idle.
    pub(super) fn idle_for(&self) -> Duration {
        let activity = locked(&self.desk.activity);
        if activity.open_calls > 0 { Duration::ZERO } else { activity.answered_at.elapsed() }
    }

    /// The latest answer that was a `budget` refusal.
    pub(super) fn over_budget(&self) -> Option<Refusal> {
        locked(&self.desk.activity).over_budget.clone()
    }
}

impl Desk {
    /// A client that hangs up withdraws nothing: an agent's shell may have tired of waiting, and
    /// the same call then finds the work under way. Its place stays taken, which bounds open calls.
    async fn serve(self: Arc<Self>, client: TcpStream) {
        let mut client = BufReader::new(client);
        let Ok(Some((job, request))) = timeout(SEND_WITHIN, self.receive(&mut client)).await else {
            return;
        };
        locked(&self.activity).open_calls += 1;
        let Some(answer) = self.call(job, &request).await else { return };
        {
            let mut activity = locked(&self.activity);
            activity.open_calls -= 1;
            activity.answered_at = Instant::now();
            if let Some(refusal) = answer.refusal.as_ref().filter(|it| it.origin == Origin::Budget)
            {
                activity.over_budget = Some(refusal.clone());
            }
        }
        let _ = client.write_all(format!("{}\n", json!(answer)).as_bytes()).await;
    }

    /// Below `full` the loopback is the machine's, so nothing more is read of a stranger.
    async fn receive(&self, client: &mut BufReader<TcpStream>) -> Option<(String, Vec<u8>)> {
        let header = read_line(client, MAX_HEADER_BYTES).await?;
        let header = serde_json::from_slice::<CallHeader>(&header).ok();
        let header = header.filter(|header| Digest::of(&header.token) == self.token)?;
        Some((header.job, read_line(client, MAX_REQUEST_BYTES).await?))
    }

    /// `None` if the attempt is over.
    async fn call(self: &Arc<Self>, job: String, request: &[u8]) -> Option<CallAnswer> {
        let (caller, request) = (self.caller, self.inspect(&job, request));
        let (answer, answered) = oneshot::channel();
        self.reporter.send(Report::Called { caller, job, request, answer }).ok()?;
        let accepted = match answered.await.ok()? {
            Ok(accepted) => accepted,
            Err(refusal) => return Some(refusal.into()),
        };
        let desk = self.clone();
        match tokio::task::spawn_blocking(move || desk.hand_over(&accepted)).await.ok()? {
            Ok(answer) => Some(answer),
            Err(error) => {
                // The Runner's own trouble is no refusal for the caller to work around.
                self.faults.send(error).await.ok()?;
                std::future::pending().await
            }
        }
    }

    /// A request goes into the journal and to another job, so it is searched like a result.
    fn inspect(&self, job: &str, request: &[u8]) -> Result<Json, Refusal> {
        check_request_size(request)?;
        let request = sekisho_contract::parse_reply(request).map_err(|error| {
            let error = error.to_string();
            let error = self.secrets.mask(error.as_bytes());
            let error = String::from_utf8_lossy(&error);
            code::BAD_REQUEST.because(format!("the request is not JSON: {error}"))
        })?;
        match self.secrets.find(json!([job, request]).to_string().as_bytes()) {
            Ok(Some(name)) => Err(code::SECRET_LEAKED.because(format!(
                "the request holds the secret {name}: list it under the callee's own `secrets`"
            ))),
            _ => Ok(request),
        }
    }

    fn hand_over(&self, accepted: &Accepted) -> Result<CallAnswer, Error> {
        // Named by content, so that a path is the same in a replay whichever call ends first.
        let digest = Digest::of(json!(accepted.files).to_string());
        let folder = Path::new(ANSWERS_FOLDER).join(format!("{digest:.16}"));
        let mut laid_out = locked(&self.laid_out);
        if !laid_out.contains(&folder) {
            for file in &accepted.files {
                let path = self.inputs.outside.join(&folder).join(&file.name);
                restore_file(file, &path, &*self.blobs)?;
            }
            laid_out.insert(folder.clone());
        }
        let folder = self.inputs.inside.join(folder);
        let files = accepted.files.iter().map(|file| (file.name.clone(), folder.join(&file.name)));
        Ok(CallAnswer {
            status: JobStatus::Succeeded,
            result: accepted.result.to_json(),
            refusal: None,
            files: files.collect(),
        })
    }
}

/// Without its line end. Of a line over `limit`, one byte more; of one that was cut off, nothing.
async fn read_line(client: &mut BufReader<TcpStream>, limit: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    client.take(limit as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
    (line.pop_if(|last| *last == b'\n').is_some() || line.len() > limit).then_some(line)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
