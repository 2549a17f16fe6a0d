//! The workflow's `notify` command. It is the user's own and no job, so it runs unconfined.

use std::{io, os::fd::AsFd, path::Path, process::Stdio, time::Duration};

use sekisho_engine::Run;
use sekisho_workflow::{Command, Plan};
use tokio::io::AsyncWriteExt;

use crate::{Runner, attempt::argv_of, run_json};

const TIMEOUT: Duration = Duration::from_secs(60);

impl Runner<'_> {
    /// Its failure changes nothing about the run.
    pub(crate) fn notify(&mut self, plan: &Plan, run: &Run, folder: &Path) {
        let (Some(command), None) = (&plan.notify, &self.options.rehearsal) else { return };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let timed = async { tokio::time::timeout(TIMEOUT, call(command, run, folder)).await? };
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(timed)) {
            self.observer.notice(&format!("the `notify` command failed: {error}"));
        }
    }
}

async fn call(command: &Command, run: &Run, folder: &Path) -> io::Result<()> {
    let argv = argv_of(command);
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .env("SEKISHO_RUN", run.id.to_string())
        .env("SEKISHO_WORKFLOW", &run.start.workflow)
        .env("SEKISHO_STATUS", run.status.to_string())
        .env("SEKISHO_OUT", run.out.as_deref().unwrap_or_default())
        .stdin(Stdio::piped())
        // Standard output is for the run's own data.
        .stdout(io::stderr().as_fd().try_clone_to_owned()?)
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // It need not read it.
        let _ = stdin.write_all(format!("{}\n", run_json(run)).as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
