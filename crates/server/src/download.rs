//! Hands out bytes that a job or a model wrote, in a way that no browser will run them.

use std::ops::Range;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use mime_guess::mime;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sekisho_engine::Run;
use sekisho_protocol::{Digest, FileRef, Value};
use sekisho_runner::Store;

use crate::{Code, Result, Service};

/// Should a browser make a document of the bytes after all, it has no origin and no script.
const POLICY: &str = "sandbox; default-src 'none'; frame-ancestors 'none'";
const TEXT: &str = "text/plain; charset=utf-8";
/// Each takes a request to the store, which may be far away.
const CHUNK_BYTES: u64 = 1 << 20;

/// The part of a file that a request asks for.
pub(crate) struct Part {
    bytes: Range<u64>,
    /// The size of the whole, if this answers a `Range`.
    out_of: Option<u64>,
}

/// A range that lies outside a file of this size.
pub(crate) struct Outside(u64);

/// A file that the run names anywhere, and no other. `range` is the request's header.
pub(crate) async fn file(
    service: &Service,
    run: &str,
    sha256: Digest,
    range: Option<&str>,
) -> Result<Response> {
    let file = service.view(run, move |store, run| find(store, run, sha256)).await?;
    let part = match Part::asked(range, file.size) {
        Ok(part) => part,
        Err(outside) => return Ok(outside.into_response()),
    };
    let (checker, is_range) = (service.clone(), part.out_of.is_some());
    let checked = service.read(move |store| {
        let check = if is_range { Service::check_file_once } else { Service::check_file };
        check(&checker, store, &file).map(|()| file)
    });
    let file = checked.await?;
    let name = file.name.clone();
    let read = move |store: &Store, offset, limit| Ok(store.read_file(&file, offset, limit)?);
    part.reply(service.clone(), &name, read).await
}

pub(crate) fn find(store: &Store, run: &Run, sha256: Digest) -> Result<FileRef> {
    let is_it = |file: &&FileRef| file.sha256 == sha256;
    let delivered = run.tasks().flat_map(|task| task.accepted()).flat_map(|it| &it.files);
    let mut current = delivered.chain(run.start.inputs.values().flat_map(Value::files));
    if let Some(file) = current.find(is_it) {
        return Ok(file.clone());
    }
    // The fold has forgotten the earlier rounds of a loop.
    for message in store.messages(run.id, 0) {
        let message = message?;
        let files = match &message.body {
            sekisho_protocol::Body::Task(task) => {
                task.with.values().flat_map(Value::files).collect()
            }
            sekisho_protocol::Body::Result(accepted) => accepted.files.iter().collect(),
            _ => Vec::new(),
        };
        if let Some(file) = files.into_iter().find(is_it) {
            return Ok(file.clone());
        }
    }
    let id = run.id;
    Err(Code::NotFound
        .because(format!("run {id} has no file {sha256:.12}: /api/runs/{id}/files lists them")))
}

impl Part {
    /// As HTTP allows, a header that is malformed or has several ranges is passed over.
    pub(crate) fn asked(range: Option<&str>, size: u64) -> std::result::Result<Self, Outside> {
        let ranges = range.and_then(|range| http_range_header::parse_range_header(range).ok());
        let ranges = ranges.filter(|ranges| ranges.len() == 1).map(|ranges| ranges.validate(size));
        match ranges.transpose().map_err(|_| Outside(size))?.as_deref() {
            Some([only]) => Ok(Self { bytes: *only.start()..only.end() + 1, out_of: Some(size) }),
            _ => Ok(Self { bytes: 0..size, out_of: None }),
        }
    }

    /// `read` takes an offset and a limit. It is called as the client takes the bytes.
    pub(crate) async fn reply(
        self,
        service: Service,
        name: &str,
        read: impl FnOnce(&Store, u64, u64) -> Result<Vec<u8>> + Clone + Send + 'static,
    ) -> Result<Response> {
        let Range { start, end } = self.bytes;
        let chunks = stream::try_unfold(start, move |offset| {
            let (service, read, limit) =
                (service.clone(), read.clone(), CHUNK_BYTES.min(end - offset));
            async move {
                let chunk = service.read(move |store| read(store, offset, limit)).await?;
                let next = offset + chunk.len() as u64;
                Result::Ok((next > offset).then_some((chunk, next)))
            }
        });
        // Once the head has gone, an error can only break the connection off.
        let mut rest = Box::pin(chunks.fuse());
        let chunks = stream::iter(rest.try_next().await?.map(Ok)).chain(rest);
        let (media_type, disposition) = presentation(name);
        let name = utf8_percent_encode(name.rsplit('/').next().unwrap_or(name), NON_ALPHANUMERIC);
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_DISPOSITION, format!("{disposition}; filename*=UTF-8''{name}")),
            (header::CONTENT_SECURITY_POLICY, POLICY.to_owned()),
            (header::CONTENT_LENGTH, (end - start).to_string()),
            (header::ACCEPT_RANGES, "bytes".to_owned()),
        ];
        let range = self
            .out_of
            .map(|size| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))]);
        let status = if range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
        Ok((status, headers, range, Body::from_stream(chunks)).into_response())
    }
}

impl IntoResponse for Outside {
    fn into_response(self) -> Response {
        let Self(size) = self;
        let error =
            Code::BadRange.because(format!("there are {size} bytes: ask for a range within them"));
        ([(header::CONTENT_RANGE, format!("bytes */{size}"))], error).into_response()
    }
}

/// The media type and disposition. HTML, scripts and styles are plain text.
fn presentation(name: &str) -> (String, &'static str) {
    let guess = mime_guess::from_path(name).first_or_octet_stream();
    let is_patch = name.ends_with(".patch");
    match (guess.type_(), guess.suffix()) {
        // An `<img>` shows it and runs nothing; opened by itself, it is saved instead.
        (mime::IMAGE, Some(mime::XML)) => (guess.to_string(), "attachment"),
        (mime::IMAGE | mime::AUDIO | mime::VIDEO, None) => (guess.to_string(), "inline"),
        (kind, _) if kind == mime::TEXT || guess.subtype() == mime::JSON || is_patch => {
            (TEXT.to_owned(), "inline")
        }
        _ => (mime::APPLICATION_OCTET_STREAM.to_string(), "attachment"),
    }
}
