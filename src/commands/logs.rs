use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use sekisho_engine::{Phase, Run};
use sekisho_protocol::{Body, MessageId, TaskName};
use sekisho_runner::Store;
use serde_json::json;

use super::RunName;
use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
const CHUNK_BYTES: u64 = 1 << 20;

/// Print what a run's jobs printed
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Only this job, or one of its items as `JOB[KEY]`
    job: Option<TaskName>,
    /// Go on printing until the run stops
    #[arg(long, short)]
    follow: bool,
    /// Print the bytes as they are, terminal escapes included, and without headings
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Print a line of JSON for each piece of a log
    #[arg(long)]
    json: bool,
}

/// The log of one attempt.
struct Log {
    id: MessageId,
    task: TaskName,
    round: u32,
    attempt: u32,
    printed: u64,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (store, mut run) = self.run.load()?;
        if let Some(job) = self
            .job
            .as_ref()
            .filter(|job| !run.tasks().any(|task| TaskName::of_job(&job.job).covers(&task.name)))
        {
            return Err(Failure::Invalid(format!(
                "run {0} has no job `{job}`: `sekisho show {0}` lists its jobs",
                run.id
            )));
        }
        let (mut logs, mut seen, mut heading, mut is_silent) = (Vec::new(), 0, None, true);
        loop {
            let is_last_look = !self.follow || !store.has_live_owner(run.id);
            for message in store.messages(run.id, seen) {
                let message = message?;
                run.apply(&message);
                seen = message.id.seq;
                if let (Body::Task(task), Some(name)) = (&message.body, message.subject())
                    && self.job.as_ref().is_none_or(|job| {
                        job.covers(name) || task.fallback.as_deref() == Some(&*job.job)
                    })
                {
                    logs.push(Log {
                        id: message.id,
                        task: name.clone(),
                        round: task.round,
                        attempt: task.attempt,
                        printed: 0,
                    });
                }
            }
            // One attempt of the job that was asked for needs no heading.
            if let (Some(_), [only], None) = (&self.job, &logs[..], heading) {
                heading = Some(only.id);
            }
            for log in &mut logs {
                let is_whole = is_last_look || !log.is_growing(&run);
                self.print_more(&store, log, is_whole, &mut heading)?;
                is_silent &= log.printed == 0;
            }
            if is_last_look {
                if is_silent {
                    ui::say(format_args!("nothing was printed: see `sekisho show {}`", run.id));
                }
                return Ok(ExitCode::SUCCESS);
            }
            logs.retain(|log| log.is_growing(&run));
            std::thread::sleep(FOLLOW_INTERVAL);
        }
    }

    fn print_more(
        &self,
        store: &Store,
        log: &mut Log,
        is_whole: bool,
        heading: &mut Option<MessageId>,
    ) -> Result<()> {
        loop {
            let mut bytes = store.read_log(log.id, log.printed, CHUNK_BYTES)?;
            if !is_whole || bytes.len() as u64 == CHUNK_BYTES {
                // The last bytes may be half a character.
                bytes.truncate(
                    bytes.len()
                        - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()),
                );
            }
            if bytes.is_empty() {
                return Ok(io::stdout().flush()?);
            }
            log.printed += bytes.len() as u64;
            let text = String::from_utf8_lossy(&bytes);
            if self.raw {
                io::stdout().write_all(&bytes)?;
            } else if self.json {
                ui::print_json([
                    json!({ "job": log.task, "round": log.round, "attempt": log.attempt, "text": text }),
                ])?;
            } else {
                if let Some(earlier) =
                    Some(heading.replace(log.id)).filter(|&earlier| earlier != Some(log.id))
                {
                    let gap = if earlier.is_some() { "\n" } else { "" };
                    ui::print(format_args!(
                        "{gap}==> {} (round {}, attempt {}) <==",
                        log.task, log.round, log.attempt
                    ))?;
                }
                io::stdout().write_all(text::inert(&text).as_bytes())?;
            }
        }
    }
}

impl Log {
    fn is_growing(&self, run: &Run) -> bool {
        run.task(&self.task)
            .is_some_and(|task| task.phase == Phase::Running && task.is_attempt(self.id))
    }
}
