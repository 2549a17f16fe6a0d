//! Reading JSON and YAML as people, scripts and models really write them, within limits.

use std::{collections::HashSet, fmt};

use sekisho_protocol::Json;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::text::clip;

/// How deep lists and objects may nest. It leaves room for an envelope around the value.
pub const MAX_NESTING: usize = 64;
/// What aliases may add to a document that is read whole.
const MAX_ALIASED_NODES: usize = 50_000;

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

/// For every YAML file that Sekisho reads. `no` stays a string and `007` keeps its zeros; a repeated
/// key or an unknown tag is an error; and aliases cannot make a small file large.
pub fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_nodes: 1_000_000,
            max_events: 2_000_000,
            max_total_scalar_bytes: 32 << 20,
            max_merge_keys: 50_000,
            // One anchor that every job uses is ordinary; the limits above bound what it expands to.
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub fn parse_yaml(text: &str) -> Result<Json, SyntaxError> {
    let mut options = yaml_options();
    if let Some(budget) = &mut options.budget {
        budget.max_nodes = budget.max_nodes.min(text.len() + MAX_ALIASED_NODES);
    }
    serde_saphyr::from_str_with_options(without_bom(text), options).map_err(|error| {
        let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
        let cause = match error.budget_breach() {
            Some(_) => format!("the file is too large, or nests more than {MAX_NESTING} deep, once its aliases are expanded"),
            None => without_position(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
        };
        let (line, column): (usize, _) = (line.try_into().unwrap_or(1), column.try_into().unwrap_or(1));
        // The parser often notices only on the next line.
        let mut nearby = text.lines().zip(1..=line).skip(line.saturating_sub(2));
        let cause = match nearby.find(|(text, _)| text.contains(['\u{a0}', '\u{3000}'])) {
            Some((_, line)) => format!("{cause}; line {line} has a no-break or full-width space"),
            None => cause,
        };
        SyntaxError { line, column, cause }
    })
}

/// Strict JSON, after any byte-order mark. A repeated key is an error, since readers differ on it.
pub fn parse_json(text: &str) -> Result<Json, SyntaxError> {
    let text = without_bom(text);
    parse_part(text, 0, text.len())
}

/// JSON as a job or a model wrote it, which may be inside one code fence.
pub fn parse_reply(bytes: &[u8]) -> Result<Json, SyntaxError> {
    let text = without_bom(str::from_utf8(bytes).map_err(|error| {
        let valid = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        error_after(&valid, "the text is not UTF-8".into())
    })?);
    let (start, end) = inside_fence(text).unwrap_or((0, text.len()));
    parse_part(text, start, end)
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

fn inside_fence(text: &str) -> Option<(usize, usize)> {
    let opened = text.trim_start().strip_prefix("```")?.trim_start_matches(['`', ' ']);
    let has_language = opened.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("json"));
    let body = if has_language {
        opened.trim_start_matches(|c: char| c.is_ascii_alphanumeric())
    } else {
        opened
    };
    let start = text.len() - body.len();
    Some((start, start + body.trim_end().strip_suffix("```")?.trim_end_matches('`').len()))
}

fn parse_part(text: &str, start: usize, end: usize) -> Result<Json, SyntaxError> {
    let part = &text[start..end];
    let unambiguous =
        Unambiguous { depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(part));
    unambiguous.and_then(|()| serde_json::from_str(part)).map_err(|error| {
        let line: usize =
            part.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let at = part.floor_char_boundary(line + error.column().saturating_sub(1));
        let cause = without_position(&error.to_string());
        let cause = match cause.as_str() {
            _ if part.trim().is_empty() => "there is nothing, where JSON was expected".into(),
            _ if error.is_eof() => "the JSON ends before it is complete".into(),
            "trailing characters" => "there is more text after the JSON value".into(),
            "expected value" | "expected ident" => {
                let rest =
                    if part[..at].trim_start().len() < 5 { part.trim_start() } else { &part[at..] };
                format!("expected a JSON value, found `{}`", clip(rest.trim_end(), 30))
            }
            _ => cause,
        };
        error_after(&text[..start + at], cause)
    })
}

fn without_position(message: &str) -> String {
    clip(message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause), 200)
}

fn error_after(text: &str, cause: String) -> SyntaxError {
    let column = text.chars().rev().take_while(|&c| c != '\n').count() + 1;
    SyntaxError { line: text.matches('\n').count() + 1, column, cause }
}

/// A pass that keeps nothing, and refuses repeated keys and deep nesting.
#[derive(Clone, Copy)]
struct Unambiguous {
    depth: usize,
}

impl Unambiguous {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_NESTING {
            return Err(E::custom(format!(
                "lists and objects may nest at most {MAX_NESTING} deep"
            )));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Unambiguous {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = ();

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (inner, mut keys) = (self.inner()?, HashSet::new());
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!(
                    "the key `{}` appears twice",
                    clip(&key, 60)
                )));
            }
            entries.next_value_seed(inner)?;
        }
        Ok(())
    }
}
