//! The addresses of the pages, and of the API that they act through.
//!
//! Whatever a job or a model may have named goes in the query, where it is encoded.

use std::fmt;

use maud::Render;
use sekisho_protocol::{FileRef, MessageId, RunId, TaskName};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url(String);

impl Url {
    pub(crate) fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.push(if self.0.contains('?') { '&' } else { '?' });
        self.0.extend([key, "="]);
        self.0.extend(form_urlencoded::byte_serialize(value.to_string().as_bytes()));
        self
    }

    pub(crate) fn with_any(self, key: &str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |url, value| url.with(key, value))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Render for Url {
    fn render_to(&self, html: &mut String) {
        self.0.render_to(html);
    }
}

pub(crate) fn runs() -> Url {
    Url("/".to_owned())
}

pub(crate) fn workflows() -> Url {
    Url("/workflows".to_owned())
}

pub(crate) fn workflow(name: &str) -> Url {
    Url("/workflow".to_owned()).with("name", name)
}

pub(crate) fn inbox() -> Url {
    Url("/inbox".to_owned())
}

pub(crate) fn drift() -> Url {
    Url("/drift".to_owned())
}

pub(crate) fn run(run: RunId) -> Url {
    Url(format!("/runs/{run}"))
}

pub(crate) fn tree(run: RunId) -> Url {
    Url(format!("/runs/{run}/tree"))
}

pub(crate) fn sends(run: RunId) -> Url {
    Url(format!("/runs/{run}/sends"))
}

pub(crate) fn send(run: RunId, position: usize) -> Url {
    Url(format!("/runs/{run}/sends/{position}"))
}

pub(crate) fn report(run: RunId) -> Url {
    Url(format!("/runs/{run}/report"))
}

pub(crate) fn job(run: RunId, task: &TaskName) -> Url {
    Url(format!("/runs/{run}/job")).with("name", task)
}

pub(crate) fn attempt(task: &TaskName, attempt: MessageId) -> Url {
    job(attempt.run, task).with("attempt", attempt.seq)
}

pub(crate) fn file(run: RunId, file: &FileRef) -> Url {
    Url(format!("/runs/{run}/files/{}", file.sha256)).with("name", &file.name)
}

/// A place within a report.
pub(crate) fn section(number: usize) -> Url {
    Url(format!("#job-{number}"))
}

pub(crate) fn raw_file(run: RunId, file: &FileRef) -> Url {
    api(run, &format!("files/{}", file.sha256))
}

pub(crate) fn start() -> Url {
    Url("/api/runs".to_owned())
}

pub(crate) fn api(run: RunId, operation: &str) -> Url {
    Url(format!("/api/runs/{run}/{operation}"))
}

pub(crate) fn raw_log(attempt: MessageId) -> Url {
    api(attempt.run, &format!("logs/{attempt}"))
}
