//! What the scripts that fit `data/*.tsv` need to see. Not part of the crate's interface.

use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::tally::Part;
pub use crate::text::classes::{class_names, classes};
use crate::{Estimator, Request};

/// A request's frame, its counted tokens, and how many it has of each priced part.
pub fn parts(estimator: &Estimator, request: &Request<'_>, model: &str) -> Value {
    let conversation = estimator.measure(estimator.look_up(request, model));
    let tally = conversation.tally();
    let parts = Part::VARIANTS
        .iter()
        .map(|part| (<&str>::from(part).to_owned(), tally.count(*part).into()));
    json!({
        "frame": conversation.profile.frame_on(request.wire()),
        "counted": tally.counted,
        "parts": parts.collect::<Map<_, _>>(),
    })
}
