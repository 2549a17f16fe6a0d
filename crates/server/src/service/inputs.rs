//! A client's inputs, turned into what `-i NAME=VALUE` would give.
//!
//! A client never names a path on this machine. It sends a file's content, or leaves the default.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use sekisho_protocol::Json;
use sekisho_workflow::{InputKind, Plan};
use serde::Deserialize;
use tempfile::TempDir;

use crate::{Code, Result};

const MAX_UPLOADS: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

/// A file as an input, with either `text` or `base64`. A `files` or `dir` input takes a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upload {
    /// In a `dir`, its path from that folder.
    name: String,
    text: Option<String>,
    base64: Option<String>,
}

#[derive(Default)]
pub(super) struct Given {
    pub(super) texts: Vec<(String, String)>,
    /// Where the uploads are until the run has stored them.
    pub(super) uploads: Option<TempDir>,
    folders: usize,
}

/// What is wrong with one input.
enum Problem {
    Unfit(String),
    Disk(io::Error),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl Given {
    pub(super) fn new(plan: &Plan, mut inputs: IndexMap<String, Json>) -> Result<Self> {
        let (mut given, mut problems) = (Self::default(), Vec::new());
        for (name, input) in &plan.inputs {
            let texts = match inputs.swap_remove(name).filter(|value| !value.is_null()) {
                Some(value) => given.texts_of(input.kind, value),
                None if input.default.is_some() => continue,
                None => Err(Problem::Unfit("it has no default: give it a value".to_owned())),
            };
            match texts {
                Ok(texts) => given.texts.extend(texts.into_iter().map(|text| (name.clone(), text))),
                Err(Problem::Unfit(why)) => problems.push(format!("input `{name}`: {why}")),
                Err(Problem::Disk(error)) => {
                    return Err(Code::Internal.because(format!("cannot keep an upload: {error}")));
                }
            }
        }
        if let Some(unknown) = inputs.into_keys().next() {
            // The Runner says which there are, and that says more than a missing input would.
            return Ok(Self { texts: vec![(unknown, String::new())], ..Self::default() });
        }
        if problems.is_empty() {
            Ok(given)
        } else {
            Err(Code::Invalid.because(problems.join("\n")))
        }
    }

    fn texts_of(
        &mut self,
        kind: InputKind,
        value: Json,
    ) -> std::result::Result<Vec<String>, Problem> {
        let text = match (kind, value) {
            (_, value) if kind.is_on_disk() => {
                let paths = self.save(kind, uploads(kind, value).map_err(Problem::Unfit)?)?;
                return Ok(paths.iter().map(|path| path.display().to_string()).collect());
            }
            (InputKind::Json, value) => value.to_string(),
            // A form has nothing but strings, so one may spell a number or a boolean.
            (_, Json::String(text)) => text,
            (InputKind::Integer | InputKind::Number, Json::Number(number)) => number.to_string(),
            (InputKind::Boolean, Json::Bool(value)) => value.to_string(),
            _ => return Err(Problem::Unfit(format!("it must be {}", kind.description()))),
        };
        Ok(vec![text])
    }

    fn save(
        &mut self,
        kind: InputKind,
        uploads: Vec<Upload>,
    ) -> std::result::Result<Vec<PathBuf>, Problem> {
        if kind == InputKind::Dir {
            let folder = self.new_folder()?;
            uploads.into_iter().try_for_each(|upload| upload.save_in(&folder).map(drop))?;
            return Ok(vec![folder]);
        }
        let alone = |upload: Upload| match upload.name.contains('/') {
            true => {
                Err(Problem::Unfit(format!("`{}` has a folder: give its name alone", upload.name)))
            }
            false => upload.save_in(&self.new_folder()?),
        };
        uploads.into_iter().map(alone).collect()
    }

    fn new_folder(&mut self) -> io::Result<PathBuf> {
        use std::os::unix::fs::PermissionsExt;

        let private = fs::Permissions::from_mode(0o700);
        let make = || tempfile::Builder::new().prefix("sekisho-").permissions(private).tempdir();
        let top = self.uploads.take().map_or_else(make, Ok)?;
        self.folders += 1;
        let folder = self.uploads.insert(top).path().join(self.folders.to_string());
        fs::create_dir(&folder).map(|()| folder)
    }
}

fn uploads(kind: InputKind, value: Json) -> std::result::Result<Vec<Upload>, String> {
    const SHAPE: &str = r#"{"name": …, "text": …} or {"name": …, "base64": …}"#;
    let values = match value {
        Json::Array(values) => values,
        one => vec![one],
    };
    match (kind, values.len()) {
        (InputKind::File, 0 | 2..) => return Err("it takes one file".to_owned()),
        (InputKind::Files, 0) => return Err("it takes at least one file".to_owned()),
        (_, count) if count > MAX_UPLOADS => {
            return Err(format!("it has more than {MAX_UPLOADS} files"));
        }
        _ => {}
    }
    let read = |value: Json| match value {
        Json::String(_) => Err(format!("a client cannot name a path: send the file as {SHAPE}")),
        _ => serde_json::from_value(value).map_err(|error| format!("{error}: a file is {SHAPE}")),
    };
    values.into_iter().map(read).collect()
}

impl Upload {
    fn save_in(self, folder: &Path) -> std::result::Result<PathBuf, Problem> {
        let Self { name, text, base64 } = self;
        let unfit = |why: &str| Problem::Unfit(format!("the file `{name:.100}` {why}"));
        let is_plain = |part: &str| {
            matches!(Path::new(part).components().next(), Some(Component::Normal(_)))
                && !part.contains(char::is_control)
        };
        if name.len() > MAX_NAME_BYTES || !name.split('/').all(is_plain) {
            return Err(unfit("needs a plain, relative name, without `..`"));
        }
        let bytes = match (text, base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(mut encoded)) => {
                // The `base64` program wraps its lines.
                encoded.retain(|character| !character.is_ascii_whitespace());
                STANDARD
                    .decode(encoded)
                    .map_err(|error| unfit(&format!("is not base64: {error}")))?
            }
            _ => return Err(unfit("needs either `text` or `base64`")),
        };
        let path = folder.join(&name);
        let made = fs::create_dir_all(path.parent().unwrap_or(folder));
        let written = made.and_then(|()| File::create_new(&path)?.write_all(&bytes));
        written.map(|()| path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
                unfit("has the name of another file or folder")
            }
            io::ErrorKind::InvalidFilename => unfit("has too long a name"),
            _ => error.into(),
        })
    }
}
