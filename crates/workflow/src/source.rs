//! Where a workflow's files come from, and the record of those that were read.

use std::{collections::BTreeMap, io, ops::Range};

use indexmap::IndexMap;

use crate::diagnostic::{Code, Problems};

/// The largest workflow, prompt or schema file. A [`Sources`] need not read more than one byte
/// past it.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// What a workflow may come to, with its prompt files and defaults written out in every job.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Bounds the search for a key, so that many mistakes in a long file stay quick to place.
const MAX_SEARCHED_BYTES: usize = 1 << 14;

/// The files of a workflow's folder. Paths are relative to that folder, and may start with `..`.
pub trait Sources {
    fn read(&self, relative: &str) -> io::Result<Vec<u8>>;

    /// The files below `folder`, at any depth. Empty if there is no such folder.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
}

impl Sources for BTreeMap<String, String> {
    fn read(&self, relative: &str) -> io::Result<Vec<u8>> {
        let text = self.get(relative).ok_or(io::ErrorKind::NotFound)?;
        Ok(text.clone().into_bytes())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        Ok(self.keys().filter(|path| path.starts_with(&prefix)).cloned().collect())
    }
}

/// The path that `relative` is from `folder`, without `.` and with `..` only at its start, so that
/// a file has one name however it is reached.
pub(crate) fn join(folder: &str, relative: &str) -> String {
    if relative.starts_with('/') {
        return relative.to_owned();
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.pop_if(|last| *last != "..").is_some() => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// A position in [`Files`]. The workflow file is the first.
pub(crate) type FileId = usize;

/// Bytes of a file, on character boundaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) file: FileId,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("there is no such file")]
    Missing,
    #[error("{0}")]
    Io(io::Error),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText,
}

impl Unreadable {
    pub(crate) fn report(&self, path: &str, span: Span, problems: &mut Problems) {
        let (code, fix) = match self {
            Self::Missing => {
                (Code::UnreadableFile, "check the path, which starts at the workflow's folder")
            }
            Self::Io(_) => (Code::UnreadableFile, "make it a file that you may read"),
            Self::TooLarge => (Code::TooLarge, "move data to an input"),
            Self::NotText => (Code::UnreadableFile, "save it as UTF-8"),
        };
        problems.add(code, span, format!("cannot read `{path}`: {self}"), fix);
    }
}

/// The text of every file that has been read.
pub(crate) struct Files<'a> {
    pub(crate) sources: &'a dyn Sources,
    texts: IndexMap<String, String>,
    expanded_bytes: usize,
}

impl<'a> Files<'a> {
    pub(crate) fn new(sources: &'a dyn Sources) -> Self {
        Self { sources, texts: IndexMap::new(), expanded_bytes: 0 }
    }

    pub(crate) fn open(&mut self, path: &str) -> Result<FileId, Unreadable> {
        if let Some(known) = self.texts.get_index_of(path) {
            return Ok(known);
        }
        let bytes = self.sources.read(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Unreadable::Missing,
            _ => Unreadable::Io(error),
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Unreadable::TooLarge);
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(Unreadable::NotText);
        }
        Ok(self.texts.insert_full(path.to_owned(), text.replace("\r\n", "\n")).0)
    }

    pub(crate) fn replace(&mut self, file: FileId, text: String) {
        self.texts[file] = text;
    }

    pub(crate) fn path(&self, file: FileId) -> Option<&str> {
        self.texts.get_index(file).map(|(path, _)| path.as_str())
    }

    pub(crate) fn text(&self, file: FileId) -> &str {
        self.texts.get_index(file).map_or("", |(_, text)| text)
    }

    pub(crate) fn whole(&self, file: FileId) -> Span {
        Span { file, start: 0, end: self.text(file).len() }
    }

    /// Counts text that is copied into one more job, and says whether there is room for it.
    pub(crate) fn expand(&mut self, bytes: usize, span: Span, problems: &mut Problems) -> bool {
        let had_room = self.expanded_bytes <= MAX_EXPANDED_BYTES;
        self.expanded_bytes = self.expanded_bytes.saturating_add(bytes);
        let has_room = self.expanded_bytes <= MAX_EXPANDED_BYTES;
        if had_room && !has_room {
            let message = format!(
                "the schemas, and the prompt files and defaults of every job, come to more than {} MiB",
                MAX_EXPANDED_BYTES >> 20
            );
            problems.add(Code::TooLarge, span, message, "pass long text as an input");
        }
        has_room
    }

    /// The place of `range` in `source`, which starts at `offset` in the value at `holder`. YAML
    /// may have unquoted and folded that value, and then the offsets do not fit the file.
    pub(crate) fn place(
        &self,
        holder: Span,
        offset: usize,
        source: &str,
        range: &Range<usize>,
    ) -> Span {
        let text = self.text(holder.file).get(holder.range()).unwrap_or_default();
        let Some(part) = source.get(range.clone()) else { return holder };
        let is_verbatim = |at: &usize| text.get(*at..).is_some_and(|rest| rest.starts_with(source));
        let searched =
            text.get(offset..).map(|rest| &rest[..rest.floor_char_boundary(MAX_SEARCHED_BYTES)]);
        let found =
            Some(offset).filter(is_verbatim).or_else(|| Some(offset + searched?.find(source)?));
        match found.map(|at| holder.start + at + range.start) {
            Some(start) => Span { start, end: start + part.len(), ..holder },
            None => {
                let end = holder.start + text.floor_char_boundary(MAX_SEARCHED_BYTES);
                self.narrow(Span { end, ..holder }, part)
            }
        }
    }

    /// The first place in `span` where `word` stands on its own, or else all of `span`.
    pub(crate) fn narrow(&self, span: Span, word: &str) -> Span {
        let text = self.text(span.file).get(span.range()).unwrap_or_default();
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone = |at: &usize| {
            let joins_before = word.starts_with(is_name) && text[..*at].ends_with(is_name);
            let joins_after =
                word.ends_with(is_name) && text[at + word.len()..].starts_with(is_name);
            !(word.is_empty() || joins_before || joins_after)
        };
        match text.match_indices(word).map(|(at, _)| at).find(stands_alone) {
            Some(at) => Span { start: span.start + at, end: span.start + at + word.len(), ..span },
            None => span,
        }
    }

    /// Where the keys of `path` next follow each other, from the start of `span`.
    pub(crate) fn follow(&self, span: Span, path: &[String]) -> Span {
        let end = self.text(span.file).floor_char_boundary(span.start + MAX_SEARCHED_BYTES);
        let keys = path.iter().filter(|key| key.parse::<usize>().is_err());
        keys.fold(span, |found, key| {
            let rest = Span { start: found.end.min(end), end, ..span };
            Some(self.narrow(rest, key)).filter(|narrowed| *narrowed != rest).unwrap_or(found)
        })
    }

    /// The character at a line and column, both from 1.
    pub(crate) fn position(&self, file: FileId, line: usize, column: usize) -> Span {
        let text = self.text(file);
        let lines = text.split_inclusive('\n').take(line.saturating_sub(1));
        let line_start: usize = lines.map(str::len).sum();
        let found = text[line_start..].char_indices().nth(column.saturating_sub(1));
        let start = found.map_or(text.len(), |(at, _)| line_start + at);
        Span { file, start, end: text.ceil_char_boundary(start + 1) }
    }

    pub(crate) fn into_texts(self) -> BTreeMap<String, String> {
        self.texts.into_iter().collect()
    }
}
