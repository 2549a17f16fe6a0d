//! A serde deserializer over [`Node`]s, which reports mistakes in the user's words.

use std::fmt;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor, value::MapAccessDeserializer,
};

use super::{Content, Entry, Node, mistake::common_slip};
use crate::{
    diagnostic::{Code, Problems},
    source::Span,
    suggest,
};

/// Asking for a tuple struct of this name gives a sequence: the node's [`Header`], and then its
/// value as often as it is asked for. A failure to read the value leaves the sequence usable.
pub(super) const PROBE: &str = "$probe";

/// The file, start and end of a node's span, and its form: [`SCALAR`], [`LIST`] or [`MAP`].
pub(super) type Header = (usize, usize, usize, usize);
pub(super) const SCALAR: usize = 0;
pub(super) const LIST: usize = 1;
pub(super) const MAP: usize = 2;

const MAP_WORDS: &str = "keys with values";

/// None if the node is no `T`, which has then been reported.
pub(crate) fn decode<T: DeserializeOwned>(node: &Node, problems: &mut Problems) -> Option<T> {
    Decoder { node, problems }.read(std::marker::PhantomData).ok()
}

/// Reports each key that is not `known`, and drops it or, where it is a near miss, corrects it, so
/// that one slip is not also reported as all that follows from it.
pub(crate) fn keep_known_keys(entries: &mut Vec<Entry>, known: &[&str], problems: &mut Problems) {
    if entries.iter().all(|entry| known.contains(&&*entry.key)) {
        return;
    }
    let corrections = correct_keys(entries, known, problems);
    let corrected = entries.drain(..).zip(corrections);
    *entries = corrected.filter_map(|(e, key)| Some(Entry { key: key?.to_owned(), ..e })).collect();
}

fn correct_keys<'k>(
    entries: &[Entry],
    known: &[&'k str],
    problems: &mut Problems,
) -> Vec<Option<&'k str>> {
    let exact = |entry: &Entry| known.iter().copied().find(|key| *key == entry.key);
    let mut keys: Vec<_> = entries.iter().map(exact).collect();
    let mut taken: Vec<_> = keys.iter().flatten().copied().collect();
    for (entry, key) in entries.iter().zip(&mut keys).filter(|(_, key)| key.is_none()) {
        let (name, choices) = (&entry.key, known.iter().copied());
        let fix = match suggest::synonym(name, known) {
            Some(ours) => format!("did you mean `{ours}`?"),
            None if let Some(fix) = common_slip(name) => fix.to_owned(),
            None => {
                let nearest = problems.speller.nearest(name, choices.clone());
                *key = nearest.filter(|key| !taken.contains(key));
                taken.extend(*key);
                problems.speller.advice(name, choices, "remove it")
            }
        };
        problems.add(Code::UnknownKey, entry.key_span, format!("unknown key `{name}`"), fix);
    }
    keys
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("already reported")]
    Reported,
    #[error("expected {0}")]
    Expected(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{0}` is not one of the choices")]
    NoSuchChoice(String, &'static [&'static str]),
    /// From a type's own validation: the cause, a colon, and the fix.
    #[error("{0}")]
    Invalid(String),
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::Expected(expected.to_string())
    }

    fn invalid_value(_: de::Unexpected, _: &dyn de::Expected) -> Self {
        Self::Expected("a value within range".to_owned())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing(key)
    }

    fn unknown_variant(name: &str, choices: &'static [&'static str]) -> Self {
        Self::NoSuchChoice(name.to_owned(), choices)
    }
}

struct Decoder<'a> {
    node: &'a Node,
    problems: &'a mut Problems,
}

impl<'a> Decoder<'a> {
    /// Reads this node, and reports here whatever was not reported further in.
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let Self { node, problems } = self;
        seed.deserialize(Decoder { node, problems }).map_err(|error| {
            let message = error.to_string();
            let (code, message, fix) = match error {
                Error::Reported => return error,
                Error::Missing(key) => (Code::MissingKey, message, format!("add `{key}`")),
                Error::Expected(wanted) => {
                    let message = format!("{message}, found {}", describe(node));
                    let fix = match node.content {
                        Content::List(_) | Content::Map(_) if wanted == "text" => {
                            "put quotes around text that starts with `[` or `{`, or holds `: `"
                                .to_owned()
                        }
                        _ if wanted == MAP_WORDS
                            && let Some(fix) = node.text().and_then(common_slip) =>
                        {
                            fix.to_owned()
                        }
                        _ if wanted == MAP_WORDS => "write each entry as `name: value`".to_owned(),
                        _ => format!("write {wanted}"),
                    };
                    (Code::InvalidValue, message, fix)
                }
                Error::NoSuchChoice(name, choices) => {
                    let fix = match problems.speller.nearest(&name, choices.iter().copied()) {
                        Some(nearest) => format!("did you mean `{nearest}`?"),
                        None => format!("use {}", suggest::either(choices)),
                    };
                    (Code::InvalidValue, message, fix)
                }
                Error::Invalid(_) => {
                    let (cause, fix) = message.rsplit_once(": ").unwrap_or((&message, "change it"));
                    (Code::InvalidValue, cause.to_owned(), fix.to_owned())
                }
            };
            problems.add(code, node.span, message, fix);
            Error::Reported
        })
    }

    /// A key with nothing under it is an empty map.
    fn entries(&self) -> Result<&'a [Entry], Error> {
        match &self.node.content {
            Content::Map(entries) => Ok(entries),
            Content::Null => Ok(&[]),
            _ => expected(MAP_WORDS),
        }
    }

    /// Quotes around a number change nothing where only a number can be meant.
    fn number(&self) -> Option<serde_json::Number> {
        match self.node.typed() {
            Some(value) => value.as_number().cloned(),
            None => self.node.text()?.trim().parse().ok(),
        }
    }
}

fn describe(node: &Node) -> String {
    match (&node.content, node.text()) {
        (_, Some(text)) if text.len() <= 40 => format!("`{text}`"),
        (_, Some(_)) => "text".to_owned(),
        (Content::Null, _) => "nothing".to_owned(),
        (Content::List(_), _) => "a list".to_owned(),
        _ => MAP_WORDS.to_owned(),
    }
}

fn expected<T>(what: &str) -> Result<T, Error> {
    Err(Error::Expected(what.to_owned()))
}

macro_rules! read_as {
    ($method:ident: $($alias:ident)*) => {$(
        fn $alias<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$method(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.content {
            Content::Null => visitor.visit_unit(),
            Content::Text(text) | Content::Plain(text) => match self.node.typed() {
                Some(value) => value.deserialize_any(visitor).map_err(de::Error::custom),
                None => visitor.visit_str(text),
            },
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.boolean() {
            Some(value) => visitor.visit_bool(value),
            None => expected("`true` or `false`"),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // A program that wrote the file may have put `3.0` for `3`.
        let whole = |number: serde_json::Number| {
            number.as_u64().or_else(|| number.to_string().strip_suffix(".0")?.parse().ok())
        };
        match self.number().and_then(whole) {
            Some(number) => visitor.visit_u64(number),
            None => expected("a whole number that is not negative"),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.number().and_then(|number| number.as_f64()) {
            Some(number) => visitor.visit_f64(number),
            None => expected("a plain number"),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.text() {
            Some(text) if text.contains('\0') => expected("text without a NUL character"),
            Some(text) => visitor.visit_str(text),
            None => expected("text"),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.content {
            Content::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.node.content {
            Content::List(items) => items.as_slice(),
            Content::Null => &[],
            _ => return expected("a list"),
        };
        visitor.visit_seq(Items { header: None, nodes: items.iter(), problems: self.problems })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name != PROBE {
            return self.deserialize_seq(visitor);
        }
        let form = match self.node.content {
            Content::Text(_) | Content::Plain(_) => SCALAR,
            Content::List(_) | Content::Null => LIST,
            Content::Map(_) => MAP,
        };
        let Span { file, start, end } = self.node.span;
        let (header, nodes) = (Some([file, start, end, form]), std::iter::repeat(self.node));
        visitor.visit_seq(Items { header, nodes, problems: self.problems })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.entries()?.iter().map(|entry| (entry.key.as_str(), entry));
        visitor.visit_map(Entries { entries, value: None, problems: self.problems })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = self.entries()?;
        let keys = correct_keys(entries, fields, self.problems);
        let mut entries: Vec<_> =
            keys.into_iter().zip(entries).filter_map(|(key, entry)| Some((key?, entry))).collect();
        // Another crate's type stops at its first bad value, so the keys further in go before those.
        entries.sort_by_key(|(_, entry)| entry.value.text().is_some());
        let entries = entries.into_iter();
        visitor.visit_map(Entries { entries, value: None, problems: self.problems })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.node.text(), self.entries()) {
            (Some(name), _) => visitor.visit_enum(name.into_deserializer()),
            (_, Ok([entry])) => {
                let entries = std::iter::once((entry.key.as_str(), entry));
                let map = Entries { entries, value: None, problems: self.problems };
                visitor.visit_enum(MapAccessDeserializer::new(map))
            }
            _ => expected(&suggest::either(choices)),
        }
    }

    read_as!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    read_as!(deserialize_f64: deserialize_f32);
    read_as!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 bytes byte_buf unit unit_struct tuple ignored_any
    }
}

struct Items<'a, I> {
    header: Option<[usize; 4]>,
    nodes: I,
    problems: &'a mut Problems,
}

impl<'de, 'a, I: Iterator<Item = &'a Node>> SeqAccess<'de> for Items<'a, I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if let Some(header) = self.header.take() {
            return seed.deserialize(de::value::SeqDeserializer::new(header.into_iter())).map(Some);
        }
        self.nodes
            .next()
            .map(|node| Decoder { node, problems: self.problems }.read(seed))
            .transpose()
    }
}

struct Entries<'a, I> {
    entries: I,
    value: Option<&'a Node>,
    problems: &'a mut Problems,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Entry)>> MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, entry)) = self.entries.next() else { return Ok(None) };
        self.value = Some(&entry.value);
        let node = Node { span: entry.key_span, content: Content::Text(key.into()) };
        Decoder { node: &node, problems: self.problems }.read(seed).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        self.entries.size_hint().1
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let node = self.value.take().ok_or_else(|| de::Error::custom("a value has no key"))?;
        Decoder { node, problems: self.problems }.read(seed)
    }
}
