//! Text with `${{ placeholders }}`. It is split up when it is read, so what is filled in later is
//! never searched for placeholders.

use std::{borrow::Cow, num::NonZeroU32, str::FromStr};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use sekisho_protocol::Json;
use serde::{
    Deserialize,
    de::{Error, IntoDeserializer},
};

/// What a definition may ask for when it starts a CLI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Variable {
    Prompt,
    Violations,
    Model,
    BaseUrl,
    ApiKey,
    Staging,
    Inputs,
    Workdir,
    Home,
    InputLimit,
    OutputLimit,
    ContextLimit,
    CompactAt,
    /// `compact_at / N`, for a CLI that wants a share of its own window.
    #[serde(skip)]
    CompactShareOf(NonZeroU32),
    Args,
    Session,
    Brief,
    Sekisho,
}

impl FromStr for Variable {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.split_once('/') {
            Some((left, right)) if left.trim() == "compact_at" => {
                right.trim().parse().map(Self::CompactShareOf).map_err(Error::custom)
            }
            _ => Self::deserialize(name.into_deserializer()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String", bound = "P: FromStr<Err: std::fmt::Display>")]
pub(crate) struct Text<P = Variable>(Vec<Piece<P>>);

#[derive(Clone, Debug, PartialEq)]
enum Piece<P> {
    Literal(String),
    Placeholder(P),
}

impl<P: FromStr<Err: std::fmt::Display>> TryFrom<String> for Text<P> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, opened)) = rest.split_once("${{") {
            let (name, after) = opened.split_once("}}").ok_or("a `${{` lacks its closing `}}`")?;
            let placeholder = name
                .trim()
                .parse()
                .map_err(|cause| format!("`${{{{{name}}}}}` is not a placeholder: {cause}"))?;
            pieces.extend([Piece::Literal(before.to_owned()), Piece::Placeholder(placeholder)]);
            rest = after;
        }
        pieces.push(Piece::Literal(rest.to_owned()));
        pieces.retain(|piece| !matches!(piece, Piece::Literal(text) if text.is_empty()));
        Ok(Self(pieces))
    }
}

impl<P> Text<P> {
    pub(crate) fn fill(&self, value_of: impl Fn(&P) -> Json) -> String {
        let text_of = |piece: &Piece<P>| match piece {
            Piece::Literal(text) => text.clone(),
            Piece::Placeholder(placeholder) => plain(value_of(placeholder)),
        };
        self.0.iter().map(text_of).collect()
    }

    /// The placeholder, if the text is nothing else.
    pub(crate) fn alone(&self) -> Option<&P> {
        match self.0.as_slice() {
            [Piece::Placeholder(placeholder)] => Some(placeholder),
            _ => None,
        }
    }

    pub(crate) fn literal(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }
}

impl Text {
    pub(crate) fn uses(&self, variable: Variable) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Placeholder(used) if *used == variable))
    }
}

impl<P> JsonSchema for Text<P> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AgentText".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// A string without its quotes, nothing for null, and JSON for the rest.
pub(crate) fn plain(value: Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text,
        other => other.to_string(),
    }
}

/// Any value, with placeholders in its strings and keys. It is filled in as a value and serialised
/// afterwards, so that the file's own syntax quotes whatever went in.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "Json", inline)]
pub(crate) enum Document {
    Scalar(Json),
    Text(Text),
    List(Vec<Document>),
    Map(Vec<(Text, Document)>),
}

impl TryFrom<Json> for Document {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        match json {
            Json::String(text) => text.try_into().map(Self::Text),
            Json::Array(items) => {
                items.into_iter().map(Self::try_from).collect::<Result<_, _>>().map(Self::List)
            }
            Json::Object(map) => map
                .into_iter()
                .map(|(key, value)| Ok((key.try_into()?, value.try_into()?)))
                .collect::<Result<_, _>>()
                .map(Self::Map),
            scalar => Ok(Self::Scalar(scalar)),
        }
    }
}

impl Document {
    pub(crate) fn fill(&self, value_of: &impl Fn(&Variable) -> Json) -> Json {
        match self {
            Self::Scalar(value) => value.clone(),
            // A placeholder that stands alone keeps its type: a limit is written as a number.
            Self::Text(text) => text.alone().map_or_else(|| text.fill(value_of).into(), value_of),
            Self::List(items) => items.iter().map(|item| item.fill(value_of)).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, item)| (key.fill(value_of), item.fill(value_of)))
                .collect(),
        }
    }
}

/// Fills in named documents. One whose name comes again is merged over the earlier one.
pub(crate) fn fill_and_merge<'a, K: std::hash::Hash + Eq>(
    documents: impl Iterator<Item = (&'a K, &'a Document)>,
    value_of: &impl Fn(&Variable) -> Json,
) -> IndexMap<&'a K, Json> {
    let mut filled = IndexMap::new();
    for (name, document) in documents {
        merge(filled.entry(name).or_default(), document.fill(value_of));
    }
    filled
}

fn merge(base: &mut Json, change: Json) {
    match (base, change) {
        (Json::Object(base), Json::Object(changes)) => {
            for (key, change) in changes {
                merge(base.entry(key).or_insert(Json::Null), change);
            }
        }
        (base, change) => *base = change,
    }
}
