//! Keeps an answer small enough for a model's context.

use schemars::JsonSchema;
use sekisho_protocol::Json;
use serde::Serialize;

use crate::{Code, Result};

const MAX_ANSWER_BYTES: usize = 48 * 1024;
/// The longest text and list, in the order in which they are tried. Ids and names always fit.
const CUTS: [(usize, usize); 6] =
    [(8_000, 200), (2_000, 100), (500, 50), (200, 20), (200, 5), (200, 1)];
/// A larger object is somebody's data. Those that a schema of ours describes keep every field.
const MIN_FIELDS: usize = 40;

#[derive(Serialize, JsonSchema)]
pub(super) struct Fitted<T> {
    #[serde(flatten)]
    pub answer: T,
    /// Long texts and lists were cut short. Ask for one job or a later offset, or use `read`.
    pub truncated: bool,
}

/// `answer` is a [`Fitted`].
pub(super) fn answer(mut answer: Json) -> Result<Json> {
    let mut cuts = CUTS.into_iter();
    while answer.to_string().len() > MAX_ANSWER_BYTES {
        let (text_bytes, items) = cuts.next().ok_or_else(|| {
            Code::TooLarge.because("the answer is too large: ask for one job, or use `read`")
        })?;
        cut(&mut answer, text_bytes, items);
        answer["truncated"] = true.into();
    }
    Ok(answer)
}

pub(super) fn text(mut text: String) -> String {
    clip(&mut text, MAX_ANSWER_BYTES / 4);
    text
}

fn cut(value: &mut Json, text_bytes: usize, items: usize) {
    match value {
        Json::String(text) => clip(text, text_bytes),
        Json::Array(list) => {
            list.truncate(items);
            list.iter_mut().for_each(|item| cut(item, text_bytes, items));
        }
        Json::Object(fields) => {
            *fields = std::mem::take(fields).into_iter().take(items.max(MIN_FIELDS)).collect();
            fields.values_mut().for_each(|field| cut(field, text_bytes, items));
        }
        _ => {}
    }
}

fn clip(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
}
