use std::{
    env,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::ExitCode,
};

use sekisho_protocol::{
    CALLS_VARIABLE, CallAnswer, CallHeader, Json, MAX_REQUEST_BYTES, check_request_size, code,
};
use serde_json::json;

use crate::{
    error::{Failure, Result, exit_code},
    ui::{self, text::one_line},
};

const MAX_JOB_CHARACTERS: usize = 256;

/// From inside a job, call one of its `delegates` and print the answer as JSON
#[derive(clap::Args)]
pub(super) struct Args {
    /// An `on_demand` job
    job: String,
    /// The request, or `-` to read it from standard input
    #[arg(value_name = "JSON", allow_hyphen_values = true)]
    request: String,
    /// Accepted like everywhere else: the answer is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let answer = self.answer()?;
        ui::print_json([&answer])?;
        let Some(refusal) = answer.refusal else { return Ok(ExitCode::SUCCESS) };
        // It is a script's last word if it stops here, and so becomes the reason of its failure.
        let said =
            format!("the call to `{}` ended in {}: {}", self.job, refusal.code, refusal.reason);
        ui::say(one_line(&said, usize::MAX));
        Ok(exit_code(refusal.origin.run_status()))
    }

    fn answer(&self) -> Result<CallAnswer> {
        let Ok(line) = env::var(CALLS_VARIABLE) else {
            if env::var_os("SEKISHO_TASK").is_none() {
                return Err(Failure::invalid(
                    "`sekisho call` works only inside a job that has `delegates`; to start a \
                     workflow, use `sekisho run`",
                ));
            }
            let reason = "this job has no `delegates`: list the callee there";
            return Ok(code::NOT_DELEGATED.because(reason).into());
        };
        let text = self.request_text()?;
        if let Err(refusal) = check_request_size(&text) {
            return Ok(refusal.into());
        }
        let request = sekisho_contract::parse_reply(&text).map_err(|error| {
            Failure::Invalid(format!(
                "the request is not JSON ({error}): write it like '{{\"topic\": \"tides\"}}', or \
                 '\"tides\"' for a string"
            ))
        })?;
        self.exchange(&line, &request).map_err(|error| {
            Failure::Failed(format!(
                "cannot reach the Runner ({error}): a call needs the job's own {CALLS_VARIABLE}, \
                 and its loopback network"
            ))
        })
    }

    /// To just past the limit.
    fn request_text(&self) -> io::Result<Vec<u8>> {
        if self.request != "-" {
            return Ok(self.request.clone().into_bytes());
        }
        let mut text = Vec::new();
        io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut text)?;
        Ok(text)
    }

    fn exchange(&self, line: &str, request: &Json) -> io::Result<CallAnswer> {
        let (address, token) = line.split_once('/').ok_or(io::ErrorKind::InvalidInput)?;
        let address: SocketAddr = address.parse().map_err(io::Error::other)?;
        let job = format!("{:.MAX_JOB_CHARACTERS$}", self.job);
        let header = json!(CallHeader { token: token.to_owned(), job });
        let mut runner = TcpStream::connect(address)?;
        runner.write_all(format!("{header}\n{request}\n").as_bytes())?;
        let mut answer = String::new();
        if BufReader::new(runner).read_line(&mut answer)? == 0 {
            return Err(io::Error::other("it hung up"));
        }
        Ok(serde_json::from_str(&answer)?)
    }
}
