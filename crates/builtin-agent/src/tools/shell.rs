//! The `shell` tool.

use std::{io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command, time::timeout};

use super::{Definition, Excerpt, Output};

const DEFAULT_SECONDS: u64 = 120;
/// How long output may still arrive once the shell has ended: a background process keeps the pipe open.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
pub(super) struct Run {
    command: String,
    timeout_seconds: Option<u64>,
}

pub(super) fn definition() -> Definition {
    let seconds =
        json!({ "type": "integer", "description": format!("By default {DEFAULT_SECONDS}.") });
    Definition {
        name: "shell".to_owned(),
        description: "Runs a command with sh, and returns its output and exit status.".to_owned(),
        parameters: json!({
            "type": "object",
            "properties": { "command": { "type": "string" }, "timeout_seconds": seconds },
            "required": ["command"],
        }),
    }
}

pub(super) async fn run(Run { command, timeout_seconds }: Run) -> Output {
    let seconds = timeout_seconds.unwrap_or(DEFAULT_SECONDS);
    execute(&command, seconds).await.map_err(|error| format!("Cannot run sh: {error}"))
}

async fn execute(command: &str, seconds: u64) -> io::Result<String> {
    let (reader, writer) = io::pipe()?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;

    let mut excerpt = Excerpt::default();
    let ended = {
        let mut collect = std::pin::pin!(async {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                excerpt.push(&buffer[..count]);
            }
        });
        let mut wait = std::pin::pin!(timeout(Duration::from_secs(seconds), child.wait()));
        tokio::select! {
            () = &mut collect => wait.await,
            ended = &mut wait => {
                let _ = timeout(LINGER, collect).await;
                ended
            }
        }
    };
    let ending = match ended {
        Ok(status) => status?.to_string(),
        Err(_) => {
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                kill_process_group(group, Signal::KILL)?;
            }
            format!("killed after {seconds} s")
        }
    };
    Ok(format!("{}\n[{ending}]", excerpt.into_text().trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_streams_and_the_status_come_back() {
        let output = execute("echo out; echo err >&2; exit 3", 60).await.unwrap();
        assert_eq!(output, "out\nerr\n[exit status: 3]");
    }

    #[tokio::test]
    async fn a_long_output_keeps_its_ends_and_says_what_is_missing() {
        let output = execute("echo first; head -c 1000000 /dev/zero; echo last", 60).await.unwrap();
        assert!(output.starts_with("first\n") && output.ends_with("last\n[exit status: 0]"));
        assert!(output.contains("[967243 bytes are left out here]") && output.len() < 33_000);
    }

    #[tokio::test]
    async fn an_endless_command_is_killed() {
        assert!(execute("yes", 1).await.unwrap().ends_with("[killed after 1 s]"));
    }

    #[tokio::test]
    async fn a_background_process_does_not_hold_up_the_turn() {
        let output = execute("(while echo >&2; do sleep 0.1; done) & echo done", 60).await.unwrap();
        assert_eq!(output.trim_start(), "done\n[exit status: 0]");
    }
}
