//! Takes the real key out of what a provider sends back, as some quote it in their errors.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use bytes::Bytes;
use memchr::memmem;

use crate::provider::Upstream;

/// A shorter key may be a word, such as `placeholder`, that a model has every right to write.
const MIN_KEY_LEN_IN_SUCCESS: usize = 20;
const MIN_KEY_LEN_IN_ERROR: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Scrubber<'a>(Option<&'a [u8]>);

impl<'a> Scrubber<'a> {
    pub(crate) fn new(upstream: &'a Upstream, status: StatusCode) -> Self {
        let shortest =
            if status.is_success() { MIN_KEY_LEN_IN_SUCCESS } else { MIN_KEY_LEN_IN_ERROR };
        Self(upstream.secret().filter(|key| key.len() >= shortest).map(str::as_bytes))
    }

    pub(crate) fn body(self, body: Bytes) -> Bytes {
        let Some(key) = self.key_in(&body) else { return body };
        let mut scrubbed = body.to_vec();
        for at in memmem::find_iter(&body, key) {
            scrubbed[at..at + key.len()].fill(b'*');
        }
        scrubbed.into()
    }

    pub(crate) fn headers(self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|value| self.key_in(value.as_bytes()).is_some()) {
            *value = HeaderValue::from_static("***");
        }
    }

    fn key_in(self, bytes: &[u8]) -> Option<&'a [u8]> {
        self.0.filter(|key| memmem::find(bytes, key).is_some())
    }
}
