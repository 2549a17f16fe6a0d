//! Builds the tree from the parser's events. Going through serde would take over twice as long.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{self as granit, Event, Parser, StrInput, Tag};

use super::{
    Content, Entry, Node,
    mistake::{Cause, Mistake},
};
use crate::{
    diagnostic::Problems,
    source::{FileId, Span},
};

pub(super) const MAX_DEPTH: usize = 40;
const MAX_VALUES: usize = 2_000_000;
/// Of all that anchors hold and aliases repeat.
const MAX_COPIED_BYTES: usize = 32 << 20;
const MERGE_KEY: &str = "<<";

/// Parses a workflow file.
pub(crate) fn parse(source: &str, file: FileId, problems: &mut Problems) -> Option<Node> {
    let mut options = granit::Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(source, options),
        source,
        file,
        anchors: HashMap::new(),
        values: 0,
        copied_bytes: 0,
    };
    builder.document().map_err(|mistake| mistake.report(source, problems)).ok()
}

/// JSON is YAML, but for a few characters that only JSON allows in a string unescaped. None unless
/// the source is JSON with one of those.
pub(crate) fn escape_json(source: &str) -> Option<String> {
    let is_unprintable =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(source).is_ok();
    let escape =
        |c: char| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    (source.contains(is_unprintable) && is_json()).then(|| source.chars().map(escape).collect())
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    source: &'a str,
    file: FileId,
    anchors: HashMap<usize, Node>,
    values: usize,
    copied_bytes: usize,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Result<Node, Mistake> {
        let top = Span { file: self.file, ..Span::default() };
        let mut root = Node { span: top, content: Content::Null };
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root),
                (event, span) if event.is_node() => {
                    let node = self.node(event, span, top, 0)?;
                    match (&root.content, &node.content) {
                        (_, Content::Null) => {}
                        (Content::Null, _) => root = node,
                        _ => return Err(self.at_first(span, Cause::SecondDocument)),
                    }
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Mistake> {
        let (event, place) = match self.events.next_event() {
            Some(Ok(next)) => next,
            Some(Err(error)) => return Err(Mistake::of_parser(&error, self.source, self.file)),
            None => (Event::stream_end(), granit::Span::empty(granit::Marker::new(0, 0, 0))),
        };
        let span_of = |place: granit::Span| {
            let bytes = place.byte_range().unwrap_or_default();
            Span { file: self.file, start: bytes.start, end: bytes.end }
        };
        let is_known = |tag: &Tag| {
            matches!(
                tag.core_suffix(),
                Some("str" | "int" | "float" | "bool" | "null" | "seq" | "map")
            )
        };
        if let Some(tag) = event.tag().filter(|tag| !is_known(tag)) {
            let span = span_of(place.tag_span().unwrap_or(place));
            return Err(Cause::Tag(tag.original()).at(span));
        }
        Ok((event, span_of(place)))
    }

    /// The value that `event` starts. Unless it is a scalar, its place is `parent`.
    fn node(
        &mut self,
        event: Event<'a>,
        span: Span,
        parent: Span,
        depth: usize,
    ) -> Result<Node, Mistake> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(self.at_first(span, Cause::TooManyValues));
        }
        let anchor = event.anchor_id();
        let mut node = match event {
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, span, depth)?,
            Event::Scalar { value, style, tag, .. } => {
                let is_plain = tag.map_or(style.is_plain(), |tag| tag.core_suffix() != Some("str"));
                let content = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if is_plain => Content::Null,
                    _ if is_plain => Content::Plain(value.into()),
                    _ => Content::Text(value.into()),
                };
                Node { span, content }
            }
            _ if depth == MAX_DEPTH => return Err(self.at_first(span, Cause::TooDeep)),
            Event::SequenceStart { .. } => Node { span, content: self.list(parent, depth + 1)? },
            _ => Node { span, content: self.map(depth + 1)? },
        };
        if node.text().is_none() {
            node.span = parent;
        }
        if let Some(anchor) = anchor {
            self.charge(node.weight(), span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Node, Mistake> {
        let node = self.anchors.get(&anchor).ok_or(Cause::AliasWithinAnchor.at(span))?.clone();
        if depth + node.depth() > MAX_DEPTH {
            return Err(Cause::TooDeep.at(span));
        }
        self.charge(node.weight(), span).map(|()| node)
    }

    fn charge(&mut self, bytes: usize, span: Span) -> Result<(), Mistake> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(self.at_first(span, Cause::TooManyValues));
        }
        Ok(())
    }

    fn list(&mut self, parent: Span, depth: usize) -> Result<Content, Mistake> {
        let mut items = Vec::new();
        while let (event, span) = self.next()?
            && event.is_node()
        {
            let mut item = self.node(event, span, parent, depth)?;
            if let Content::Map(entries) = &item.content {
                item.span = entries.first().map_or(parent, |entry| entry.key_span);
            }
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Content::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Content, Mistake> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        while let (event, key_span) = self.next()?
            && event.is_node()
        {
            let (key, is_merge) = self.key(event, key_span, depth)?;
            let (event, span) = self.next()?;
            let value = self.node(event, span, key_span, depth)?;
            if is_merge {
                gather(value, &mut merged).ok_or(Cause::BadMerge.at(key_span))?;
            } else {
                entries.push(Entry { key, key_span, value });
            }
        }
        if entries.len() + merged.len() > 1 {
            let mut keys = HashSet::with_capacity(entries.len());
            if let Some(again) = entries.iter().find(|entry| !keys.insert(&entry.key)) {
                return Err(self.at_first(again.key_span, Cause::RepeatedKey(again.key.clone())));
            }
            // A key that is written out wins, and then the first that is merged.
            let is_new: Vec<_> = merged.iter().map(|entry| keys.insert(&entry.key)).collect();
            merged =
                merged.into_iter().zip(is_new).filter_map(|(it, new)| new.then_some(it)).collect();
        }
        entries.append(&mut merged);
        entries.shrink_to_fit();
        Ok(Content::Map(entries))
    }

    /// Also says whether it asks for a merge.
    fn key(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
    ) -> Result<(String, bool), Mistake> {
        match self.node(event, span, span, depth)?.content {
            Content::Plain(text) => {
                let is_merge = &*text == MERGE_KEY;
                Ok((text.into(), is_merge))
            }
            Content::Text(text) => Ok((text.into(), false)),
            Content::Null if !span.range().is_empty() => {
                Ok((self.source[span.range()].into(), false))
            }
            _ => Err(self.at_first(span, Cause::KeyIsNotText)),
        }
    }

    /// A mistake at the first character of `span`.
    fn at_first(&self, span: Span, cause: Cause) -> Mistake {
        cause.at(Span { end: self.source.ceil_char_boundary(span.start + 1), ..span })
    }
}

/// Takes the entries of a map, or of a list of maps. None for anything else.
fn gather(merge: Node, entries: &mut Vec<Entry>) -> Option<()> {
    match merge.content {
        Content::Null => {}
        Content::Map(more) => entries.extend(more),
        Content::List(maps) => maps.into_iter().try_for_each(|map| gather(map, entries))?,
        Content::Text(_) | Content::Plain(_) => return None,
    }
    Some(())
}
