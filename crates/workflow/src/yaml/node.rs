//! A YAML document as a tree, with aliases and merges expanded.

use sekisho_contract::parse_yaml;
use sekisho_protocol::Json;

use crate::source::Span;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// A scalar's own text. For anything else, the key that it stands under.
    pub(crate) span: Span,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Text(Box<str>),
    /// Written without quotes, so it may be a number or a boolean. It keeps its spelling: where text
    /// is wanted, `1.10` is not `1.1`.
    Plain(Box<str>),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) key_span: Span,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Plain(text) => Some(text),
            _ => None,
        }
    }

    /// The number or boolean that it is, by the rules of every other YAML file that Sekisho reads.
    /// One that is not finite (a commit called `1e999`) is good only as text.
    pub(super) fn typed(&self) -> Option<Json> {
        let Content::Plain(text) = &self.content else { return None };
        let is_word =
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte));
        let may_be_number = is_word && !text.starts_with(char::is_alphabetic);
        if !may_be_number && self.boolean().is_none() {
            return None;
        }
        // JSON's spellings are the usual ones, and much quicker to read.
        let value = text.parse().or_else(|_| parse_yaml(text)).ok()?;
        matches!(value, Json::Bool(_) | Json::Number(_)).then_some(value)
    }

    /// `yes` and `no` count only where nothing but a boolean can be meant.
    pub(crate) fn boolean(&self) -> Option<bool> {
        let text = self.text()?;
        let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        let is_true = is_among(["true", "yes", "on"]);
        (is_true || is_among(["false", "no", "off"])).then_some(is_true)
    }

    pub(crate) fn entries_mut(&mut self) -> Option<&mut Vec<Entry>> {
        match &mut self.content {
            Content::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Roughly the memory that a copy takes.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Entry>()
            + match &self.content {
                Content::List(items) => items.iter().map(Self::weight).sum(),
                Content::Map(entries) => {
                    entries.iter().map(|e| e.key.len() + e.value.weight()).sum()
                }
                _ => self.text().map_or(0, str::len),
            }
    }

    /// How many lists and maps deep it goes.
    pub(super) fn depth(&self) -> usize {
        match &self.content {
            Content::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Content::Map(entries) => 1 + entries.iter().map(|e| e.value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }
}
