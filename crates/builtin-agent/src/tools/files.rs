//! The `read` and `write` tools.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::json;

use super::{Definition, MAX_OUTPUT_BYTES, Output};
use crate::{attach, wire::Part, write_file};

#[derive(Deserialize)]
pub(super) struct Read {
    path: PathBuf,
    offset: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Write {
    path: PathBuf,
    content: String,
}

pub(super) fn read_definition() -> Definition {
    let offset = json!({ "type": "integer", "description": "Where to go on in a long text." });
    Definition {
        name: "read".to_owned(),
        description: "Reads a text file, an image or a PDF, or lists a folder.".to_owned(),
        parameters: json!({
            "type": "object",
            "properties": { "path": { "type": "string" }, "offset": offset },
            "required": ["path"],
        }),
    }
}

pub(super) fn write_definition() -> Definition {
    Definition {
        name: "write".to_owned(),
        description: "Creates or replaces a text file, and any folders that it needs.".to_owned(),
        parameters: json!({
            "type": "object",
            "properties": { "path": { "type": "string" }, "content": { "type": "string" } },
            "required": ["path", "content"],
        }),
    }
}

pub(super) fn read(Read { path, offset }: Read, media: &mut Vec<Part>) -> Output {
    let content = if path.is_dir() {
        list(&path).map(Part::Text).map_err(|error| format!("cannot be listed: {error}"))
    } else {
        attach::load(&path)
    };
    match content.map_err(|cause| format!("{} {cause}", path.display()))? {
        Part::Text(text) => Ok(page(&text, offset.unwrap_or(0))),
        file => {
            media.push(file);
            Ok("It is attached to the next message.".to_owned())
        }
    }
}

pub(super) fn write(Write { path, content }: Write) -> Output {
    write_file(&path, &content).map_err(|error| error.to_string())?;
    Ok(format!("Wrote {} bytes.", content.len()))
}

fn list(folder: &Path) -> io::Result<String> {
    let line = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let slash = if entry.path().is_dir() { "/" } else { "" };
        Ok(format!("{}{slash}\n", entry.file_name().display()))
    };
    let mut lines = fs::read_dir(folder)?.map(line).collect::<io::Result<Vec<_>>>()?;
    lines.sort();
    Ok(lines.concat())
}

fn page(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + MAX_OUTPUT_BYTES);
    match &text[start..end] {
        "" => "[nothing]".to_owned(),
        last if end == text.len() => last.to_owned(),
        page => format!("{page}\n[{} more bytes: read on with offset {end}]", text.len() - end),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_join_up_to_the_whole_text() {
        let text = "語".repeat(20_000);
        let first = page(&text, 0);
        let (start, notice) = first.split_once('\n').unwrap();

        assert_eq!(notice, "[27234 more bytes: read on with offset 32766]");
        assert_eq!(start.to_owned() + &page(&text, 32_766), text);
        assert_eq!(page(&text, usize::MAX), "[nothing]");
    }
}
