//! The agent that a job gets when it names no other.
//!
//! It is an ordinary program inside the job's sandbox: its tools are confined as it is, and its only
//! way to a model is the gate. It validates nothing, since the Runner checks whatever it hands in.

#![forbid(unsafe_code)]

mod answer;
mod attach;
mod conversation;
mod dialect;
mod gate;
mod instructions;
mod staging;
mod tools;
mod wire;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use sekisho_protocol::Brief;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{answer::Form, conversation::Conversation};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{0} is not set: the built-in agent runs only as a job")]
    Unset(&'static str),
    #[error("cannot reach the gate: {0}")]
    Unreachable(String),
    #[error("the request to the model failed with HTTP {status}: {message}")]
    Rejected { status: u16, message: String },
    #[error("the model's reply was cut off at its output limit or the end of its window")]
    CutOff,
    #[error("the provider did not let the reply finish: {0}")]
    Unfinished(String),
    #[error("the model's reply is empty")]
    Empty,
    #[error("the model was still calling tools after {0} turns")]
    TooManyTurns(usize),
    #[error("the MCP server `{name}` did not start: {cause}")]
    Mcp { name: String, cause: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

/// Does the task in the file `brief`. With `repair`, mends its last answer, given on standard input
/// what was wrong with it.
pub fn main(brief: &Path, repair: bool) -> ExitCode {
    match run(brief, repair) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say("error", &error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn run(brief: &Path, repair: bool) -> Result<(), Error> {
    let brief: Brief = read_json(brief)?;
    let saved = PathBuf::from(variable("HOME")?).join(".sekisho-conversation.json");
    let form = Form::new(&brief);
    let mut conversation = if repair {
        let mut conversation: Conversation = read_json(&saved)?;
        staging::withdraw(&brief.staging, &conversation.handed_in)?;
        conversation.reject(&brief, &io::read_to_string(io::stdin())?);
        conversation
    } else {
        Conversation::open(&brief, &form)
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(conversation.until_answered(&brief, &form))?;
    conversation.handed_in =
        staging::hand_in(&brief.staging, &answer, &conversation.report(&answer))?;
    write_file(&saved, &json!(conversation).to_string())?;
    say("final", &answer.summary());
    Ok(())
}

/// What a provider's reply comes to, for the fuzzer.
#[doc(hidden)]
pub fn answer_in(brief: &Brief, reply: &sekisho_protocol::Json) -> Option<String> {
    let text = wire::of(brief).reply(reply).ok()?.text;
    Some(Form::new(brief).read(&text).ok()?.summary())
}

/// One line of the transcript that the Runner reads. The files in staging count even if it is lost.
fn say(kind: &str, text: &str) {
    let _ = writeln!(io::stdout(), "{}", json!({ "type": kind, "text": text }));
}

fn variable(name: &'static str) -> Result<String, Error> {
    std::env::var(name).map_err(|_| Error::Unset(name))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).map_err(Error::file(path))
}

fn write_file(path: &Path, content: &str) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, content)).map_err(Error::file(path))
}

#[cfg(test)]
fn test_brief(result_schema: Option<sekisho_protocol::Json>) -> Brief {
    Brief {
        prompt: "Do it.".to_owned(),
        inputs: Vec::new(),
        result_schema,
        files: Vec::new(),
        staging: "/staging".into(),
        provider: "openai".to_owned(),
        api: sekisho_protocol::Api::OpenAi,
        model: "gpt-5-mini".to_owned(),
        tools: sekisho_protocol::Tools::default(),
        delegates: Vec::new(),
    }
}
