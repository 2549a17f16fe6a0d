//! Where the providers' APIs differ, with a file for each vendor.

mod anthropic;
mod gemini;
mod openai;

pub(crate) use anthropic::BEARER_VARIABLE;
use sekisho_estimate::{Request, Wire};
use sekisho_protocol::{Api, Json};

use crate::{edit::Edits, reject::Rejection, route::Route, usage::Usage};

/// What all the calls of one API have in common.
pub(crate) trait Vendor {
    /// `path` is what follows `/<provider>`.
    fn route(&self, method: &str, path: &str) -> Option<Route>;

    /// The part of a base URL's path to which a route's is added, as the vendor's clients have it.
    fn base_path<'a>(&self, path: &'a str) -> &'a str {
        path.strip_suffix("/v1").or(path.strip_suffix("/v1beta")).unwrap_or(path)
    }

    /// Where the key from this variable goes, unless it is a bearer token.
    fn key_header(&self, variable: &str) -> Option<&'static str>;

    fn error_body(&self, rejection: &Rejection) -> Json;
}

/// One form of request for a generation, and of its reply.
pub(crate) trait Format {
    fn edits(&self, request: &Request<'_>, host: Option<&str>, model: &str) -> Edits;

    fn usage(&self, reported: &Json) -> Option<Usage>;

    /// Clients recognise this error by the provider's own words, and compact when they see them.
    fn too_long(&self, input: u64, limit: u64) -> String;
}

pub(crate) fn vendor(api: Api) -> &'static dyn Vendor {
    match api {
        Api::OpenAi => &openai::OpenAi,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
    }
}

pub(crate) fn format(wire: Wire) -> &'static dyn Format {
    match wire {
        Wire::Chat => &openai::Chat,
        Wire::Responses => &openai::Responses,
        Wire::Anthropic => &anthropic::Anthropic,
        Wire::Gemini => &gemini::Gemini,
    }
}
