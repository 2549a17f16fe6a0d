//! Files and values, shown as what they are.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use sekisho_protocol::{Digest, FileRef, Json, Value};

use crate::{
    format::{bytes, counted},
    markdown,
    parts::scrolling,
    url,
    view::{Medium, View},
};

/// Of one value.
const MAX_LISTED_FILES: usize = 200;
/// What each preview counts for at least, so that many small files use the room up too.
const LEAST_CHARGE: usize = 4_000;
/// Longer text scrolls in its box.
const SHORT_TEXT: (usize, usize) = (20, 1_500);

/// How many more bytes of content a page may take, which keeps it quick whatever a job left.
pub(crate) struct Room {
    text: Cell<usize>,
    text_each: usize,
    /// For images and sound that are embedded in a report.
    media: Cell<usize>,
    /// The files that a report holds already.
    embedded: RefCell<HashSet<Digest>>,
}

impl Room {
    pub(crate) fn new(text: usize, text_each: usize, media: usize) -> Self {
        Self { text: text.into(), text_each, media: media.into(), embedded: RefCell::default() }
    }

    /// Grants as much of `wanted` as it can.
    pub(crate) fn take_text(&self, wanted: usize) -> usize {
        let granted = wanted.min(self.text_each).min(self.text.get());
        self.text.update(|left| left.saturating_sub(granted.max(LEAST_CHARGE)));
        granted
    }

    fn take_media(&self, wanted: usize) -> bool {
        self.media.get().checked_sub(wanted).map(|left| self.media.set(left)).is_some()
    }
}

/// The type of a file that a browser shows or plays without running anything in it. So not SVG.
fn media_type(name: &str) -> Option<&'static str> {
    Some(match &*extension(name) {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "wav" => "audio/wav",
        "mp3" => "audio/mpeg",
        "ogg" | "oga" | "opus" => "audio/ogg",
        "flac" => "audio/flac",
        "m4a" => "audio/mp4",
        _ => return None,
    })
}

fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Plain,
    Markdown,
    Json,
    Diff,
}

impl View<'_> {
    /// A value under its name, and then each file in it.
    pub(crate) fn value(&self, name: &str, value: &Value) -> Markup {
        let files = value.files();
        let is_only_files = match value {
            Value::List(items) => {
                !files.is_empty() && items.iter().all(|it| matches!(it, Value::File(_)))
            }
            other => matches!(other, Value::File(_)),
        };
        html! {
            @match value {
                _ if is_only_files => {}
                Value::String(text) => (self.text(name, text)),
                _ => (self.json(name, &value.to_json_with(&mut |file| file.name.clone().into()))),
            }
            (self.files(name, &files))
        }
    }

    pub(crate) fn text(&self, name: &str, text: &str) -> Markup {
        self.written(name, text, Syntax::Plain)
    }

    pub(crate) fn json(&self, name: &str, json: &Json) -> Markup {
        self.written(name, &format!("{json:#}"), Syntax::Json)
    }

    fn written(&self, name: &str, text: &str, syntax: Syntax) -> Markup {
        let shown = &text[..text.floor_char_boundary(self.room.take_text(text.len()))];
        html! {
            figure.preview {
                figcaption { b { (name) } }
                (typeset(name, shown, syntax))
                @if shown.len() < text.len() {
                    p.wait {
                        (shortened(shown.len(), text.len() as u64)) " "
                        code { (self.uncut) } " has all of it."
                    }
                }
            }
        }
    }

    /// `input` is the name under which a task was given them, if any.
    pub(crate) fn files(&self, input: &str, files: &[&FileRef]) -> Markup {
        html! {
            @for file in files.iter().take(MAX_LISTED_FILES) { (self.file(input, file)) }
            @if files.len() > MAX_LISTED_FILES {
                p.wait.toned {
                    "Not shown: " (counted(files.len() - MAX_LISTED_FILES, "more file")) "."
                }
            }
        }
    }

    pub(crate) fn file(&self, input: &str, file: &FileRef) -> Markup {
        let is_new = self.is_live() || self.room.embedded.borrow_mut().insert(file.sha256);
        let content = match media_type(&file.name) {
            _ if !is_new => Ok(html! { p.soft { "It is shown further up." } }),
            Some(media_type) => self.media(file, media_type),
            None => self.text_file(file),
        };
        html! {
            figure.preview data-key={ (input) ":" (file.sha256) } {
                figcaption {
                    @if !input.is_empty() { b { (input) } }
                    span.mono { (file.name) }
                    small title={ "SHA-256 " (file.sha256) } {
                        (bytes(file.size)) " · " (format!("{:.12}", file.sha256))
                    }
                    @if self.is_live() {
                        a href=(url::raw_file(self.run.id, file)) download { "Download" }
                    }
                }
                (content.unwrap_or_else(|problem| html! { p.wait { (problem) } }))
            }
        }
    }

    fn media(&self, file: &FileRef, media_type: &str) -> Result<Markup, String> {
        let source = match self.medium {
            Medium::Live => url::raw_file(self.run.id, file).to_string(),
            Medium::Report(_) if self.room.take_media(size(file)) => {
                let content = STANDARD.encode(self.read(file, size(file))?);
                format!("data:{media_type};base64,{content}")
            }
            Medium::Report(_) => {
                return Err("It is too large to be part of this report.".to_owned());
            }
        };
        Ok(html! {
            @if media_type.starts_with("image/") {
                img src=(source) alt=(file.name);
            } @else {
                audio src=(source) controls preload="metadata" aria-label=(file.name) {}
            }
        })
    }

    fn text_file(&self, file: &FileRef) -> Result<Markup, String> {
        let content = self.read(file, self.room.take_text(size(file)))?;
        let is_whole = content.len() == size(file);
        let text = content.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        // A cut may fall within a character.
        let slack = if is_whole { 0 } else { 3 };
        if text.len() + slack < content.len() || text.contains('\0') {
            return Ok(html! { p.soft { "This is not UTF-8 text, so it has no preview." } });
        }
        let syntax = match &*extension(&file.name) {
            "md" | "markdown" => Syntax::Markdown,
            "json" | "jsonl" => Syntax::Json,
            "diff" | "patch" => Syntax::Diff,
            _ => Syntax::Plain,
        };
        Ok(html! {
            (typeset(&file.name, text.trim_start_matches('\u{feff}'), syntax))
            @if file.size == 0 { p.soft { "The file is empty." } }
            @if !is_whole {
                p.wait {
                    (shortened(text.len(), file.size))
                    @if self.is_live() {
                        " " a href=(url::file(self.run.id, file)) { "Open it" } " or download it."
                    }
                }
            }
        })
    }

    /// The first `limit` bytes. The store checks a file's hash only where that is all of them.
    fn read(&self, file: &FileRef, limit: usize) -> Result<Vec<u8>, String> {
        self.store.read_file(file, 0, limit as u64).map_err(|error| error.to_string())
    }
}

fn size(file: &FileRef) -> usize {
    usize::try_from(file.size).unwrap_or(usize::MAX)
}

fn shortened(shown: usize, whole: u64) -> String {
    match shown {
        0 => format!("There is no room here for its {}.", bytes(whole)),
        _ => format!("This is only the first {} of {}.", bytes(shown as u64), bytes(whole)),
    }
}

fn typeset(name: &str, text: &str, syntax: Syntax) -> Markup {
    let is_short = text.lines().count() <= SHORT_TEXT.0 && text.len() <= SHORT_TEXT.1;
    let boxed = |content| if is_short { content } else { scrolling(name, content) };
    // HTML drops a line break that directly follows `<pre>`.
    let plain = || boxed(html! { pre { "\n" (text) } });
    match syntax {
        _ if text.is_empty() => html! {},
        Syntax::Plain => plain(),
        Syntax::Json => boxed(json(text)),
        Syntax::Diff => diff(text),
        // Rendering leaves things out, such as the definition of a link that nothing uses.
        Syntax::Markdown => html! {
            div.prose { (markdown::render(text)) }
            details.more { summary { "Source" } (plain()) }
        },
    }
}

/// Colours JSON as it is written, so that nothing is reordered, rounded or left out.
fn json(text: &str) -> Markup {
    let mut rest = text;
    let tokens = std::iter::from_fn(|| {
        let is_plain = |c: char| c.is_whitespace() || "{}[],:".contains(c);
        let (class, length) = match rest.chars().next()? {
            '"' => {
                let length = string_length(rest);
                let is_key = rest[length..].trim_start().starts_with(':');
                (Some(if is_key { "key" } else { "text" }), Some(length))
            }
            first if is_plain(first) => (None, rest.find(|c| !is_plain(c))),
            _ => (Some("literal"), rest.find(is_plain)),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some((class, token))
    });
    html! {
        pre.json { @for (class, token) in tokens {
            @if let Some(class) = class { span class=(class) { (token) } } @else { (token) }
        } }
    }
}

/// Of the string that `text` starts with, its quotes included.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 1)
}

fn diff(text: &str) -> Markup {
    // Within a hunk, `--- x` is a removed line that read `-- x`.
    let lines = text.split_inclusive('\n').scan(false, |in_hunk, line| {
        *in_hunk =
            line.starts_with("@@") || *in_hunk && line.starts_with([' ', '+', '-', '\\', '\n']);
        Some((*in_hunk, line))
    });
    html! {
        pre.diff { @for (in_hunk, line) in lines {
            @match line.chars().next() {
                _ if !in_hunk => b { (line) },
                Some('+') => ins { (line) },
                Some('-') => del { (line) },
                Some('@') => span.hunk { (line) },
                _ => span { (line) },
            }
        } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_coloured_and_otherwise_left_alone() {
        assert_eq!(
            json(r#"{"a\"": ["<\\", 1.10], "é"#).into_string(),
            "<pre class=\"json\">{<span class=\"key\">&quot;a\\&quot;&quot;</span>: [\
             <span class=\"text\">&quot;&lt;\\\\&quot;</span>, <span class=\"literal\">1.10</span>], \
             <span class=\"text\">&quot;é</span></pre>"
        );
    }

    #[test]
    fn a_removed_line_is_not_taken_for_a_header() {
        assert_eq!(
            diff("--- a\n@@ -1 +1 @@\n--- b\n+<c>\n").into_string(),
            "<pre class=\"diff\"><b>--- a\n</b><span class=\"hunk\">@@ -1 +1 @@\n</span>\
             <del>--- b\n</del><ins>+&lt;c&gt;\n</ins></pre>"
        );
    }
}
