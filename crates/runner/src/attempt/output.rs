//! Where what a job prints goes: to its log, with secrets masked, and into its result.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use sekisho_agent_cli::Transcript;
use sekisho_protocol::code;

use super::{Stop, secrets::Secrets};
use crate::{Error, logs::LogWriter};

pub(super) const MAX_RESULT_BYTES: usize = 64 << 20;
const MAX_LOG_BYTES: u64 = 1 << 30;
const TAIL_BYTES: usize = 8 << 10;
const MAX_QUOTED_CHARACTERS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Out,
    Err,
}

pub(super) struct Output<'a> {
    /// For an agent, what reads its standard output.
    pub(super) transcript: Option<Transcript>,
    /// A script's standard output, to just past the limit; an agent's unfinished line.
    stdout: Vec<u8>,
    secrets: &'a Secrets,
    /// For each stream, the end that may yet turn out to be the start of a secret.
    held_back: [Vec<u8>; 2],
    log: LogWriter,
    logged_bytes: u64,
    echo: bool,
    tail: Vec<u8>,
    error_tail: Vec<u8>,
}

impl<'a> Output<'a> {
    /// With `echo`, it goes to the Runner's own streams instead of into a result.
    pub(super) fn new(log: LogWriter, secrets: &'a Secrets, echo: bool) -> Self {
        Self {
            transcript: None,
            stdout: Vec::new(),
            held_back: Default::default(),

            logged_bytes: 0,
            tail: Vec::new(),
            error_tail: Vec::new(),
            secrets,
            log,
            echo,
        }
    }

    pub(super) fn begin_turn(&mut self) {
        self.stdout.clear();
    }

    pub(super) fn take(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Stop> {
        if self.logged_bytes > MAX_LOG_BYTES {
            return Err(code::LIMIT_EXCEEDED
                .because("it printed more than 1 GiB: write large output to a file")
                .into());
        }
        if stream == Stream::Out && self.transcript.is_some() {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                self.stdout.extend(piece);
                if piece.ends_with(b"\n") || self.stdout.len() > MAX_RESULT_BYTES {
                    self.transcribe_line()?;
                }
            }
            return Ok(());
        }
        if stream == Stream::Out && !self.echo && self.stdout.len() <= MAX_RESULT_BYTES {
            self.stdout.extend(bytes);
        }
        Ok(self.log_masked(stream, bytes)?)
    }

    pub(super) fn end_turn(&mut self) -> Result<(), Error> {
        if self.transcript.is_some() && !self.stdout.is_empty() {
            self.transcribe_line()?;
        }
        for stream in [Stream::Out, Stream::Err] {
            let rest = std::mem::take(&mut self.held_back[stream as usize]);
            self.log(stream, &self.secrets.mask(&rest))?;
        }
        Ok(())
    }

    /// What stands for the result where the job left no `result.json`.
    pub(super) fn final_words(&self) -> &[u8] {
        match &self.transcript {
            Some(transcript) => transcript.final_message().unwrap_or_default().as_bytes(),
            None => &self.stdout,
        }
    }

    /// An agent's own word that it failed.
    pub(super) fn reported_error(&self) -> Option<String> {
        let error = self.transcript.as_ref()?.error()?;
        Some(quoted(&String::from_utf8_lossy(&self.secrets.mask(error.as_bytes()))))
    }

    pub(super) fn last_error_line(&self) -> Option<String> {
        String::from_utf8_lossy(&self.error_tail)
            .lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty())
            .map(quoted)
    }

    /// The end of the log.
    pub(super) fn tail(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.tail)
    }

    fn transcribe_line(&mut self) -> Result<(), Error> {
        let line = std::mem::take(&mut self.stdout);
        let readable = self
            .transcript
            .as_mut()
            .and_then(|transcript| transcript.feed(&String::from_utf8_lossy(&line)));
        readable.map_or(Ok(()), |text| self.log_masked(Stream::Out, format!("{text}\n").as_bytes()))
    }

    fn log_masked(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Error> {
        let masked = self.secrets.mask_part(&mut self.held_back[stream as usize], bytes);
        self.log(stream, &masked)
    }

    fn log(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        keep_end(&mut self.tail, bytes);
        if stream == Stream::Err {
            keep_end(&mut self.error_tail, bytes);
        }
        if self.echo {
            // Whoever reads may have left. The log still has it all.
            let _ = tokio::task::block_in_place(|| match stream {
                Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
                Stream::Err => io::stderr().write_all(bytes),
            });
        }
        self.logged_bytes += bytes.len() as u64;
        self.log.append(bytes)
    }
}

fn keep_end(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
