//! Each run gets a process of its own, since a client that is done kills its server's whole group.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
};

use sekisho_protocol::Digest;
use sekisho_runner::{Store, Workflow};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    sync::OwnedSemaphorePermit,
};

use super::{internal, start::definitions};
use crate::{Code, Config, Result, Service, Start, Started};

/// In the state folder. It takes what `sekisho run` would say on standard error.
const LOG: &str = "mcp.log";

/// What a holder reads from its standard input. It answers with a line of [`Reply`].
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub file: PathBuf,
    /// The hash that the workflow's definitions must have.
    pub definitions: Option<Digest>,
    pub start: Start,
}

type Reply = std::result::Result<Started, String>;

/// Returns once the run is in the journal. `place` is kept until its holder has ended.
pub(super) async fn start(
    arguments: &[OsString],
    order: Order,
    place: OwnedSemaphorePermit,
) -> Result<Started> {
    let log = Store::usual_folder()?.join(LOG);
    let exchange = async {
        // This path leads to the running program even after an upgrade has replaced it.
        let mut holder = Command::new("/proc/self/exe")
            .arg0(env::current_exe()?)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(&log)?)
            .spawn()?;
        let (mut stdin, stdout) =
            holder.stdin.take().zip(holder.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let ended = tokio::spawn(async move { drop((holder.wait().await, place)) });
        stdin.write_all(&serde_json::to_vec(&order)?).await?;
        drop(stdin);
        let line = BufReader::new(stdout).lines().next_line().await?;
        let reply: Reply = serde_json::from_str(&line.ok_or(io::ErrorKind::UnexpectedEof)?)?;
        if reply.is_err() {
            // So that a mended request finds the place free.
            ended.await?;
        }
        io::Result::Ok(reply)
    };
    let reply = exchange.await.map_err(|error| {
        internal(format!("cannot start the run's process: {error}; see {}", log.display()))
    })?;
    reply.map_err(|message| Code::Invalid.because(message))
}

/// Is that process: starts the run that it is told to, and returns when that has ended or waits.
pub fn hold(config: Config) -> Result<()> {
    rustix::process::setsid().map_err(internal)?;
    let order: Order = serde_json::from_reader(io::stdin().lock()).map_err(internal)?;
    let Order { file, definitions: pinned, start } = order;
    let vet = move |workflow: &Workflow| match pinned {
        Some(pinned) if pinned != definitions(workflow) => Err(Code::Invalid.because(
            "the workflow has changed since this server began, and an edit could drop an approval: \
             ask the user to review it, and to restart the server",
        )),
        _ => Ok(()),
    };
    let service = Service::open(Config { workflows: vec![file], ..config });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(internal)?.block_on(async {
        let started = async { service.clone()?.start_vetted(start, vet).await };
        let reply: Reply = started.await.map_err(|error| error.message);
        // The server may have gone, and the run goes on without it.
        let _ = writeln!(io::stdout(), "{}", serde_json::json!(reply));
        service?.idle().await;
        Ok(())
    })
}
