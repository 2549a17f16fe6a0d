//! Shows a person what they are asked to decide, and on a terminal asks them there and then.

use std::io::{self, Write};

use sekisho_engine::{Choice, Phase, TaskState, Wait};
use sekisho_protocol::{FileRef, Value};
use sekisho_runner::Store;

use super::{say, text};
use crate::error::Result;

const MAX_SHOWN_FILE_BYTES: u64 = 1 << 20;

/// Everything that the task was given, from the store: the very bytes that a decision is bound to.
pub(crate) fn content(store: &Store, task: &TaskState) -> Result<String> {
    let Some(issued) = &task.issued else { return Ok(String::new()) };
    let mut parts = Vec::new();
    for (name, value) in issued.task.with.iter().filter(|(_, value)| **value != Value::Null) {
        let files = value.files();
        match value {
            Value::File(_) => {}
            Value::String(text) => parts.push(format!("{name}:\n{}", text::indented(text, 2))),
            _ => {
                let json = value.to_json_with(&mut |file| file.name.clone().into());
                parts.push(format!("{name}:\n{}", text::indented(&format!("{json:#}"), 2)));
            }
        }
        for file in files {
            let heading =
                format!("{name}: {} ({} bytes, sha256 {:.12})", file.name, file.size, file.sha256);
            parts.push(format!("{heading}\n{}", text::indented(&file_text(store, file)?, 2)));
        }
    }
    parts.extend(
        issued.task.answer_schema.iter().map(|schema| format!("the answer must fit: {schema}")),
    );
    Ok(parts.join("\n"))
}

fn file_text(store: &Store, file: &FileRef) -> Result<String> {
    let mut bytes = Vec::new();
    if file.size <= MAX_SHOWN_FILE_BYTES {
        store.copy_file(file, &mut bytes)?;
    }
    let text = String::from_utf8(bytes).ok().filter(|text| text.len() as u64 == file.size);
    Ok(text.unwrap_or_else(|| {
        "(too large or not text: `sekisho inbox --out DIR` gives you a copy)".to_owned()
    }))
}

/// `None` leaves the question for later.
pub(crate) fn ask(store: &Store, task: &TaskState) -> Result<Option<Choice>> {
    let Some(issued) = task.issued.as_ref().filter(|_| task.phase == Phase::Waiting(Wait::Answer))
    else {
        return Ok(None);
    };
    say(format_args!(
        "\n{}\n\n{}: {}",
        content(store, task)?,
        task.name,
        task.question().unwrap_or_default()
    ));
    let wants_json = issued.task.answer_schema.is_some();
    let prompt = if wants_json {
        "the answer as JSON, [r]eject or [l]ater? "
    } else {
        "[a]pprove, [r]eject or [l]ater? "
    };
    while let Some(line) = read_line(prompt)? {
        match &*line.to_lowercase() {
            "" | "l" | "later" => break,
            "a" | "approve" | "y" | "yes" if !wants_json => return Ok(Some(Choice::Approve)),
            "r" | "reject" | "n" | "no" => {
                let feedback = read_line("feedback, if any: ")?.filter(|text| !text.is_empty());
                return Ok(Some(Choice::Reject { feedback }));
            }
            _ if wants_json => match sekisho_contract::parse_json(&line) {
                Ok(answer) => return Ok(Some(Choice::Answer(answer))),
                Err(error) => say(format_args!("that is not JSON: {error}")),
            },
            _ => {}
        }
    }
    Ok(None)
}

fn read_line(prompt: &str) -> io::Result<Option<String>> {
    io::stderr().write_all(prompt.as_bytes())?;
    Ok(io::stdin().lines().next().transpose()?.map(|line| line.trim().to_owned()))
}
