//! Reads and inflates request bodies, within limits.

use std::{
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use axum::http::{HeaderMap, StatusCode, header::CONTENT_ENCODING};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::reject::Rejection;

/// Of a request, before and after it is inflated. No provider takes more.
const MAX_BYTES: usize = 50 << 20;
/// Of all the requests that one session has in memory.
const MAX_BYTES_AT_ONCE: usize = 1 << 30;
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Keeps a client with many connections from filling the memory of the gate's process.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<Semaphore>);

/// Bytes that count against an allowance for as long as anything refers to them.
struct Counted {
    bytes: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Allowance {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES_AT_ONCE)))
    }

    pub(crate) async fn read(&self, body: &mut Incoming) -> Result<Bytes, Rejection> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut permit = self.take(declared, declared)?;
        let mut bytes = Vec::with_capacity(declared);
        loop {
            let frame = match timeout(STALL_TIMEOUT, body.frame()).await {
                Ok(Some(frame)) => frame.map_err(Rejection::malformed)?,
                Ok(None) => return Ok(Bytes::from_owner(Counted { bytes, _permit: permit })),
                Err(_) => return Err(Rejection::malformed("the request body stopped arriving")),
            };
            let Ok(data) = frame.into_data() else { continue };
            let total = bytes.len() + data.len();
            if total > permit.num_permits() {
                permit.merge(self.take(total - permit.num_permits(), total)?);
            }
            bytes.extend_from_slice(&data);
        }
    }

    /// Inflates `body`, and stops at the limit however small it was.
    pub(crate) fn decode(&self, encoding: Encoding, body: &[u8]) -> Result<Bytes, Rejection> {
        let inflate = || -> io::Result<Vec<u8>> {
            let reader: Box<dyn Read> = match encoding {
                Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
                Encoding::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(body)),
                Encoding::Zstd => {
                    let mut decoder = zstd::Decoder::with_buffer(body)?;
                    decoder.window_log_max(MAX_BYTES.ilog2())?;
                    Box::new(decoder)
                }
            };
            let mut bytes = Vec::new();
            reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = inflate().map_err(|error| {
            Rejection::malformed(format!("the body is not what its Content-Encoding says: {error}"))
        })?;
        let permit = self.take(bytes.len(), bytes.len())?;
        Ok(Bytes::from_owner(Counted { bytes, _permit: permit }))
    }

    /// Takes `more` bytes for a body that has `total` with them.
    fn take(&self, more: usize, total: usize) -> Result<OwnedSemaphorePermit, Rejection> {
        let more = u32::try_from(more).ok().filter(|_| total <= MAX_BYTES).ok_or_else(|| {
            let message = format!("the request body is over {} MiB: send less", MAX_BYTES >> 20);
            Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
        })?;
        self.0.clone().try_acquire_many_owned(more).map_err(|_| {
            let message = "too many large requests are in flight: send fewer at once";
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message)
        })
    }
}

/// Most clients write a whole request before they read. Closing on them would hide the error.
pub(crate) fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(DISCARD_TIMEOUT, drain));
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Gzip,
    Deflate,
    Zstd,
}

impl Encoding {
    pub(crate) fn of(headers: &HeaderMap) -> Result<Option<Self>, Rejection> {
        let Some(name) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
        match name.as_bytes().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => Ok(None),
            b"gzip" | b"x-gzip" => Ok(Some(Self::Gzip)),
            b"deflate" => Ok(Some(Self::Deflate)),
            b"zstd" => Ok(Some(Self::Zstd)),
            _ => Err(Rejection::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "unsupported_encoding",
                "the gate cannot read this Content-Encoding: use gzip, deflate, zstd or none",
            )),
        }
    }
}
