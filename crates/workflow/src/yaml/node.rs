//! A YAML document as a tree, with aliases and merges expanded.

use std::fmt;

use sekisho_contract::yaml_options;
use sekisho_protocol::Json;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{
    Error, Location, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter,
    budget::BudgetBreach,
};

use crate::{
    diagnostic::{Code, Problems},
    source::{FileId, Span},
};

/// Keeping places takes much stack for each level, so this is less than other files may have.
const MAX_DEPTH: usize = 40;
const MAX_ALIASED_VALUES: usize = 300_000;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// A scalar's own text. For anything else, the key that it stands under.
    pub(crate) span: Span,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Text(String),
    /// A number or boolean, with its spelling: where text is wanted, `1.10` is not `1.1`.
    Plain(Json, String),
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
            Content::Text(text) | Content::Plain(_, text) => Some(text),
            _ => None,
        }
    }

    /// `yes` and `no` count only where nothing but a boolean can be meant.
    pub(crate) fn boolean(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn entries_mut(&mut self) -> Option<&mut Vec<Entry>> {
        match &mut self.content {
            Content::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Roughly the memory that a copy takes.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.content {
                Content::List(items) => items.iter().map(Self::weight).sum(),
                Content::Map(entries) => {
                    entries.iter().map(|e| e.key.len() + e.value.weight()).sum()
                }
                _ => self.text().map_or(0, str::len),
            }
    }

    /// Fills in what the parser does not hand to a visitor.
    fn finish(&mut self, source: &str, parent: Span) {
        self.span.file = parent.file;
        match &mut self.content {
            Content::Text(_) => return,
            Content::Plain(value, spelling) => {
                let written = source.get(self.span.range()).filter(|text| !text.is_empty());
                *spelling = written.map_or_else(|| value.to_string(), str::to_owned);
                return;
            }
            _ => self.span = parent,
        }
        match &mut self.content {
            Content::List(items) => {
                for item in items {
                    let place = match &item.content {
                        Content::Map(entries) => entries
                            .first()
                            .map(|entry| Span { file: parent.file, ..entry.key_span }),
                        _ => None,
                    };
                    item.finish(source, place.unwrap_or(parent));
                }
            }
            Content::Map(entries) => {
                for entry in entries {
                    entry.key_span.file = parent.file;
                    entry.value.finish(source, entry.key_span);
                }
            }
            _ => {}
        }
    }
}

/// JSON is YAML, but for a few characters that only JSON allows in a string unescaped. None unless
/// the source is JSON with one of those.
pub(crate) fn escape_json(source: &str) -> Option<String> {
    let is_unprintable =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let is_json = || serde_json::from_str::<de::IgnoredAny>(source).is_ok();
    let escape =
        |c: char| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    (source.contains(is_unprintable) && is_json()).then(|| source.chars().map(escape).collect())
}

/// Parses a workflow file.
pub(crate) fn parse(source: &str, file: FileId, problems: &mut Problems) -> Option<Node> {
    let mut options = yaml_options();
    options.budget.get_or_insert_default().max_depth = MAX_DEPTH;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    match serde_saphyr::from_str_with_options::<Node>(source, options) {
        Ok(mut root) => {
            root.finish(source, Span { file, ..Span::default() });
            Some(root)
        }
        Err(error) => {
            report(&error, source, file, problems);
            None
        }
    }
}

fn report(error: &Error, source: &str, file: FileId, problems: &mut Problems) {
    let offset = error.location().map_or(0, |location| location.span().offset());
    let at = source.char_indices().nth(usize::try_from(offset).unwrap_or(usize::MAX));
    let (start, width) = at.map_or((source.trim_end().len(), 0), |(at, c)| (at, c.len_utf8()));
    let mut span = Span { file, start, end: start + width };
    if let Error::UnsupportedTag { tag, .. } = error.original_error()
        && let Some(start) = source[..start].rfind(tag)
    {
        span = Span { start, end: start + tag.len(), ..span };
    }
    let mut too_large = |message: String| {
        problems.add(Code::TooLarge, span, message, "split the workflow, or move data to an input");
    };
    let (message, fix) = match error.original_error() {
        error if is_too_deep(error) => {
            return too_large(format!("the file is nested more than {MAX_DEPTH} levels deep"));
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            return too_large(
                "with its aliases expanded, the file holds too many values".to_owned(),
            );
        }
        Error::UnsupportedTag { tag, .. } => (
            format!("YAML reads `{tag}` as a tag"),
            "put quotes around a value that starts with `!`",
        ),
        Error::DuplicateMappingKey { key: Some(key), .. } => {
            (format!("the key `{key}` is given twice"), "remove or rename one of them")
        }
        Error::MultipleDocuments { .. } => {
            ("the file holds more than one YAML document".to_owned(), "keep one workflow in a file")
        }
        other => {
            // The parser may stumble a line or two after the cause.
            let line_end = source[start..].find('\n').map_or(source.len(), |at| start + at);
            let fix = source[..line_end].rsplit('\n').take(3).find_map(common_slip).unwrap_or(
                "check the indentation, and put quotes around a value that holds `: `, ` #`, a \
                 bracket or a brace",
            );
            (UserMessageFormatter.format_message(other).into_owned(), fix)
        }
    };
    problems.add(Code::InvalidYaml, span, message, fix);
}

/// The fix, if the line holds something that looks like YAML and is not.
pub(super) fn common_slip(line: &str) -> Option<&'static str> {
    let is_odd_space = |c: char| c.is_whitespace() && c != ' ';
    let text = line.trim_start_matches(' ');
    let after_colon = text.split_once(':').map_or("", |(_, value)| value);
    Some(match () {
        () if text.starts_with("```") => "remove the code fence around the workflow",
        () if text.starts_with("//") => "start a comment with `#`",
        () if text.starts_with(is_odd_space) => "indent with plain spaces, not tabs or wide spaces",
        () if after_colon.starts_with(is_odd_space) => {
            "put a plain space after the `:`, not a wide or no-break one"
        }
        () if text
            .split_once('：')
            .is_some_and(|(key, _)| key.is_ascii() && !key.contains(' ')) =>
        {
            "write `: ` in place of the wide `：`"
        }
        () => return None,
    })
}

fn is_too_deep(error: &Error) -> bool {
    // The scanner looks ahead through brackets, and meets its own limit before the budget's.
    matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. }))
        || error.to_string().starts_with("recursion limit")
}

fn span_of(location: Location) -> Span {
    let bytes = |count: Option<u64>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
    let start = bytes(location.span().byte_offset());
    Span { file: 0, start, end: start + bytes(location.span().byte_len()) }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(from)?;
        Ok(Self { span: span_of(defined), content: value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

fn plain<E>(value: impl Into<Json>) -> Result<Content, E> {
    Ok(Content::Plain(value.into(), String::new()))
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Content, E> {
        plain(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Content, E> {
        plain(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Content, E> {
        plain(value)
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Content, E> {
        plain(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Content, E> {
        plain(value as f64)
    }

    /// One that is not finite (a commit called `1e999`) becomes null, and is good only as text.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Content, E> {
        plain(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            entries.push(Entry { key: key.value, key_span: span_of(key.defined), value });
        }
        Ok(Content::Map(entries))
    }
}
