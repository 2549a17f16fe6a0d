//! Runs one command in the attempt's cell, within its time, and judges how it ended.

use std::{
    fs::File,
    io::{self, Seek, Write},
    os::fd::OwnedFd,
    path::PathBuf,
    time::Duration,
};

use jiff::SignedDuration;
use rustix::fs::{MemfdFlags, memfd_create};
use sekisho_engine::Prospect;
use sekisho_gate::{Fault, Verdict};
use sekisho_protocol::{Refusal, code};
use sekisho_sandbox::{
    Error::{NotExecutable, NotFound},
    Exit,
};
use sekisho_workflow::{Command, Kind};
use serde_json::json;
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, time::Instant};

use super::{Attempt, Stop, output::Stream, verify::Flaw};
use crate::error::Context;

/// An agent may take what there is of such a reply for its answer, and exit 0.
const UNFINISHED_REPLY: [&str; 2] = [sekisho_gate::code::CUT_OFF, sekisho_gate::code::FILTERED];
/// How `sekisho call` ends after a `budget` refusal.
const OVER_BUDGET: Exit = Exit::Code(5);
/// What a pipe holds.
const READ_BYTES: usize = 64 * 1024;

pub(super) struct Invocation {
    pub(super) argv: Vec<String>,
    /// Besides the attempt's own.
    pub(super) env: Vec<(String, String)>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) stdin: Stdin,
}

pub(super) enum Stdin {
    Empty,
    Text(String),
    /// The Runner's.
    Shared,
}

impl Invocation {
    pub(super) fn of_job(command: &Command, share_stdin: bool) -> Self {
        let stdin = if share_stdin { Stdin::Shared } else { Stdin::Empty };
        Self { argv: argv_of(command), env: Vec::new(), cwd: None, stdin }
    }
}

/// With `-e`, a failing line is not covered up by the lines after it.
pub(crate) fn argv_of(command: &Command) -> Vec<String> {
    match command {
        Command::Shell(script) => ["/bin/sh", "-ec", script].map(str::to_owned).into(),
        Command::Argv(argv) => argv.clone(),
    }
}

impl Attempt<'_> {
    /// Succeeds if the command says that it has delivered, and no layer around it says otherwise.
    /// Returns what is wrong with its `refusal.json`, if it left one that cannot be read.
    pub(super) async fn take_turn(&mut self, invocation: Invocation) -> Result<Option<Flaw>, Stop> {
        self.output.begin_turn();
        let ended = self.execute(invocation, Stream::Out).await;
        self.cell.kill().await;
        self.output.end_turn()?;
        let Verdict { budget, fault } = match &self.session {
            Some(session) => session.settle().await,
            None => Verdict::default(),
        };
        // The first cause comes first: a job that the gate stopped may well refuse or hang.
        if let Some(refusal) = budget {
            return Err(self.naming_inputs(refusal).into());
        }
        let exit = ended?;
        let garbled_refusal = match self.read_refusal() {
            Ok(Some(refusal)) => return Err(refusal.into()),
            other => other.err(),
        };
        // A script that stops at a call which ran out of budget has run out of it too.
        let over_budget = self.calls.as_ref().and_then(|calls| calls.over_budget());
        if let Some(refusal) = over_budget.filter(|_| exit == OVER_BUDGET) {
            return Err(refusal.into());
        }
        let failure = self.failure(exit);
        let is_agent = matches!(self.job.kind, Kind::Agent(_));
        match fault {
            Some(fault)
                if failure.is_some()
                    || (is_agent && UNFINISHED_REPLY.contains(&fault.refusal.code.as_str())) =>
            {
                Err(provider_stop(fault))
            }
            _ => failure.map_or(Ok(garbled_refusal), Err),
        }
    }

    /// Runs a command of the Runner's own in the cell. What it prints is logged, and is no result.
    pub(super) async fn run_aside(&mut self, argv: Vec<String>) -> Result<(), Stop> {
        let invocation = Invocation { argv, env: Vec::new(), cwd: None, stdin: Stdin::Empty };
        let exit = self.execute(invocation, Stream::Err).await?;
        self.failure(exit).map_or(Ok(()), Err)
    }

    async fn execute(&mut self, invocation: Invocation, stdout_as: Stream) -> Result<Exit, Stop> {
        let Invocation { argv, env, cwd, stdin } = invocation;
        let (mut stdout, stdout_end) = pipe().to("make a pipe")?;
        let (mut stderr, stderr_end) = pipe().to("make a pipe")?;
        let command = sekisho_sandbox::Command {
            argv: argv.into_iter().map(Into::into).collect(),
            env: self
                .env
                .iter()
                .cloned()
                .chain(env.into_iter().map(|(name, value)| (name, value.into())))
                .collect(),
            cwd: cwd.unwrap_or_else(|| self.cwd.clone()),
            stdin: stdin.open().to("prepare the standard input")?,
            stdout: stdout_end,
            stderr: stderr_end,
        };
        self.await_permission().await?;
        // It counts as launched from before the attempt to start it, unless that finds no program.
        let earlier = self.launched_at;
        let launched_at = *self.launched_at.get_or_insert_with(Instant::now);
        self.cell.spawn(command).await?;

        let (mut out, mut err) = (Vec::with_capacity(READ_BYTES), Vec::with_capacity(READ_BYTES));
        let (mut out_is_open, mut err_is_open, mut exit) = (true, true, None);
        let mut heard_at = Instant::now();
        loop {
            if let (Some(exit), false, false) = (exit, out_is_open, err_is_open) {
                return Ok(exit);
            }
            let patience = match exit {
                Some(_) => Duration::MAX,
                None => self.patience(launched_at, heard_at)?,
            };
            tokio::select! {
                ended = self.cell.wait(), if exit.is_none() => {
                    if matches!(ended, Err(NotFound { .. } | NotExecutable { .. })) {
                        self.launched_at = earlier;
                    }
                    exit = Some(ended?);
                }
                read = stdout.read_buf(&mut out), if out_is_open => out_is_open = read.to("read a job's output")? > 0,
                read = stderr.read_buf(&mut err), if err_is_open => err_is_open = read.to("read a job's output")? > 0,
                () = tokio::time::sleep(patience) => {}
            }
            for (stream, bytes) in [(stdout_as, &mut out), (Stream::Err, &mut err)] {
                if !bytes.is_empty() {
                    self.output.take(stream, bytes)?;
                    bytes.clear();
                    heard_at = Instant::now();
                }
            }
        }
    }

    /// How long the command may go on before it must be looked at again.
    fn patience(&self, launched_at: Instant, heard_at: Instant) -> Result<Duration, Stop> {
        let process = &self.job.process;
        let left = |limit: Duration, used: Duration, refusal: fn(String) -> Refusal| {
            let left = limit.checked_sub(used).filter(|left| !left.is_zero());
            let limit = SignedDuration::try_from(limit).unwrap_or(SignedDuration::MAX);
            left.ok_or_else(|| Stop::Refused(refusal(format!("{limit:#}")), Prospect::Passing))
        };
        let in_all = left(process.timeout, launched_at.elapsed(), |limit| {
            code::TIMEOUT.because(format!(
                "it ran for {limit} without finishing: raise `timeout` if it needs longer"
            ))
        })?;
        let Some(idle_timeout) = process.idle_timeout else { return Ok(in_all) };
        let quiet_for = self
            .session
            .iter()
            .map(|session| session.idle_for())
            .chain(self.calls.iter().map(|calls| calls.idle_for()))
            .fold(heard_at.elapsed(), Duration::min);
        let in_silence = left(idle_timeout, quiet_for, |limit| {
            code::IDLE_TIMEOUT.because(format!("it neither printed nor sent anything for {limit}: raise `idle_timeout` if that is normal"))
        })?;
        Ok(in_all.min(in_silence))
    }

    fn failure(&self, exit: Exit) -> Option<Stop> {
        let reported = self.output.reported_error();
        let (what, detail) = match exit {
            Exit::Code(0) if reported.is_none() => return None,
            Exit::Code(0) => {
                ("the agent says that it failed".to_owned(), json!({ "exit_code": 0 }))
            }
            Exit::Code(code) => {
                (format!("the command exited with status {code}"), json!({ "exit_code": code }))
            }
            Exit::Signal(signal) => {
                (format!("the command was killed by signal {signal}"), json!({ "signal": signal }))
            }
            Exit::Exceeded(limit) => {
                let reason =
                    format!("it passed its limit of {limit}: raise `limits` if it needs more");
                return Some(code::LIMIT_EXCEEDED.because(reason).into());
            }
        };
        let denials = self.egress.denials();
        if let Some(denial) = denials.last() {
            let mut context = detail;
            (context["denied"], context["output"]) = (json!(denials), self.output.tail().into());
            let refusal = code::NETWORK_DENIED.because(format!("{what}, after this: {denial}"));
            return Some(Stop::Refused(refusal.with_context(context), Prospect::Passing));
        }
        let (mut context, last_words) =
            (detail, reported.or_else(|| self.output.last_error_line()));
        context["output"] = self.output.tail().into();
        let reason = last_words.map_or(what.clone(), |words| {
            let is_stray_write = words.contains("Read-only file system");
            let hint = if is_stray_write {
                " (a job writes to $SEKISHO_STAGING, $TMPDIR and $HOME)"
            } else {
                ""
            };
            format!("{what}: {words}{hint}")
        });
        Some(Stop::Refused(
            code::COMMAND_FAILED.because(reason).with_context(context),
            Prospect::Passing,
        ))
    }

    /// The gate knows only that a send was too large. Its likely cause is among the inputs.
    fn naming_inputs(&self, mut refusal: Refusal) -> Refusal {
        let files = self.launch.task.with.values().flat_map(|value| value.files());
        let largest = files
            .max_by_key(|file| file.size)
            .filter(|_| refusal.code == sekisho_gate::code::INPUT_TOO_LARGE);
        if let Some(file) = largest {
            refusal.reason = format!(
                "{}. The largest input is {} ({} bytes)",
                refusal.reason.trim_end_matches('.'),
                file.name,
                file.size
            );
            refusal.context["largest_input"] = json!(file.name);
        }
        refusal
    }
}

fn provider_stop(fault: Fault) -> Stop {
    let prospect = match fault {
        _ if fault.refusal.code == sekisho_gate::code::QUOTA_EXHAUSTED => {
            Prospect::Later(fault.resets_at)
        }
        Fault { passing: true, .. } => Prospect::Passing,
        Fault { passing: false, .. } => Prospect::Lasting,
    };
    Stop::Refused(fault.refusal, prospect)
}

fn pipe() -> io::Result<(Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((Receiver::from_owned_fd(reader.into())?, writer.into()))
}

impl Stdin {
    fn open(self) -> io::Result<Option<OwnedFd>> {
        Ok(Some(match self {
            Self::Empty => return Ok(None),
            Self::Text(text) => {
                let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
                file.write_all(text.as_bytes())?;
                file.rewind()?;
                file.into()
            }
            // Through a pipe, since the real one may be a terminal or a file that it could write to.
            Self::Shared => {
                let (reader, mut writer) = io::pipe()?;
                std::thread::Builder::new()
                    .spawn(move || io::copy(&mut io::stdin(), &mut writer))?;
                reader.into()
            }
        }))
    }
}
