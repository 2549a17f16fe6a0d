//! Turns `-i NAME=VALUE` and defaults into the values of a run, and stores the files among them.

use std::{
    fs::File,
    path::{Path, PathBuf},
    slice,
};

use globset::GlobBuilder;
use indexmap::{IndexMap, IndexSet};
use sekisho_protocol::{FileRef, Json, Value};
use sekisho_workflow::{Input, InputKind, Plan};
use walkdir::WalkDir;

use crate::{Error, definitions::utf8, error::Context, files::hash_files};

const MAX_FILES: usize = 100_000;

#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) values: IndexMap<String, Value>,
    /// The files and folders that they came from.
    pub(crate) paths: Vec<String>,
}

/// Is given files by their paths and names.
type Intake<'a> = &'a dyn Fn(Vec<(PathBuf, String)>) -> Result<Vec<FileRef>, Error>;

/// An input whose files have been found, but not yet stored.
enum Found {
    Plain(Value),
    File(PathBuf),
    Files(Vec<PathBuf>),
    Dir(PathBuf, Vec<PathBuf>),
}

/// `given` paths are relative to the current folder, and defaults to `folder`. `kept` values, from
/// an earlier run, come before defaults.
pub(crate) fn resolve(
    plan: &Plan,
    folder: &Path,
    given: &[(String, String)],
    kept: Inputs,
    intake: Intake<'_>,
) -> Result<Inputs, Error> {
    let mut problems = Vec::new();
    for (name, _) in given.iter().filter(|(name, _)| !plan.inputs.contains_key(name)) {
        let known: Vec<_> = plan.inputs.keys().map(|name| format!("`{name}`")).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        problems.push(format!("the workflow has no input `{name}`; it has {known}"));
    }
    let mut found = Vec::new();
    for (name, input) in &plan.inputs {
        let texts: Vec<_> =
            given.iter().filter(|(other, _)| other == name).map(|(_, text)| &**text).collect();
        let value = match (kept.values.get(name), &texts[..]) {
            (Some(value), []) => Ok(Found::Plain(value.clone())),
            (None, []) => from_default(name, input, folder),
            _ => from_texts(input.kind, &texts, Path::new("")),
        };
        match value {
            Ok(value) => found.push((name, value)),
            Err(problem) => problems.push(format!("input `{name}`: {problem}")),
        }
    }
    if !problems.is_empty() {
        return Err(Error::Invalid(problems.join("\n")));
    }
    let mut inputs = Inputs { values: IndexMap::new(), paths: kept.paths };
    for (name, value) in found {
        let value = inputs.store(value, intake)?;
        inputs.values.insert(name.clone(), value);
    }
    Ok(inputs)
}

/// The values of those that are `given` alone. No file is stored.
pub(crate) fn given_values(
    plan: &Plan,
    given: &[(String, String)],
) -> Result<IndexMap<String, Value>, Error> {
    let values = plan.inputs.keys().map(|name| (name.clone(), Value::Null)).collect();
    let blanks = Inputs { values, paths: Vec::new() };
    let mut values = resolve(plan, Path::new(""), given, blanks, &hash_files)?.values;
    values.retain(|name, _| given.iter().any(|(other, _)| other == name));
    Ok(values)
}

fn from_default(name: &str, input: &Input, folder: &Path) -> Result<Found, String> {
    let default =
        input.default.as_ref().ok_or_else(|| format!("it has no default: pass `-i {name}=…`"))?;
    match (input.kind, default) {
        (InputKind::File | InputKind::Files | InputKind::Dir, Json::String(path)) => {
            from_texts(input.kind, &[path], folder)
        }
        (InputKind::Files, Json::Array(paths)) => from_texts(
            input.kind,
            &paths.iter().filter_map(Json::as_str).collect::<Vec<_>>(),
            folder,
        ),
        _ => Ok(Found::Plain(default.clone().into())),
    }
}

fn from_texts(kind: InputKind, texts: &[&str], base: &Path) -> Result<Found, String> {
    let plain = |json: Option<Json>, wanted: &str| {
        json.map(|json| Found::Plain(json.into()))
            .ok_or_else(|| format!("`{}` is not {wanted}", texts[0]))
    };
    match (kind, texts) {
        (InputKind::Files, _) => {
            let mut files = IndexSet::new();
            for pattern in texts {
                files.extend(matching(pattern, base)?);
            }
            Ok(Found::Files(files.into_iter().collect()))
        }
        (InputKind::String, [text]) => Ok(Found::Plain((*text).into())),
        (InputKind::Integer, [text]) => {
            plain(text.trim().parse::<i64>().ok().map(Json::from), "a whole number")
        }
        (InputKind::Number, [text]) => {
            let whole = text.trim().parse::<i64>().ok().map(Json::from);
            let decimal = || {
                text.trim().parse().ok().and_then(serde_json::Number::from_f64).map(Json::Number)
            };
            plain(whole.or_else(decimal), "a number such as 1250.5")
        }
        (InputKind::Boolean, [text]) => plain(
            text.trim().to_ascii_lowercase().parse::<bool>().ok().map(Json::from),
            "`true` or `false`",
        ),
        (InputKind::Json, [text]) => sekisho_contract::parse_json(text)
            .map(|json| Found::Plain(json.into()))
            .map_err(|error| format!("it is not JSON: {error}")),
        (InputKind::File, [path]) => match expand(path, base) {
            path if path.is_file() => Ok(Found::File(path)),
            path => Err(format!("there is no file {}", path.display())),
        },
        (InputKind::Dir, [path]) => match expand(path, base) {
            path if path.is_dir() => {
                Ok(Found::Dir(path.clone(), files_below(&path, |name| name != ".git")?))
            }
            path => Err(format!("there is no folder {}", path.display())),
        },
        _ => Err("it is given more than once, which only a `files` input may be".to_owned()),
    }
}

/// A shell leaves the `~` of `NAME=~/file` alone.
pub(crate) fn expand(path: impl AsRef<Path>, base: &Path) -> PathBuf {
    let in_home = path.as_ref().strip_prefix("~").ok();
    in_home
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| base.join(path))
}

/// A file, the files in a folder, or those that a glob matches. Hidden ones must be named.
fn matching(pattern: &str, base: &Path) -> Result<Vec<PathBuf>, String> {
    let literal = expand(pattern, base);
    let files = if literal.is_file() {
        vec![literal.clone()]
    } else if literal.is_dir() {
        files_below(&literal, |name| !name.starts_with('.'))?
    } else {
        glob(pattern, base)?
    };
    match files.len() {
        0 => Err(format!("no file matches {}", literal.display())),
        _ => within_limit(files),
    }
}

fn glob(pattern: &str, base: &Path) -> Result<Vec<PathBuf>, String> {
    let parts: Vec<_> = pattern.split_inclusive('/').collect();
    let fixed = parts
        .iter()
        .take_while(|part| part.ends_with('/') && !part.contains(['*', '?', '[', '{']))
        .count();
    let (top, rest) = (expand(parts[..fixed].concat(), base).join("."), parts[fixed..].concat());
    let glob = GlobBuilder::new(&rest).literal_separator(true).case_insensitive(true).build();
    let glob = glob
        .map_err(|error| format!("`{pattern}` is neither a file nor a glob: {}", error.kind()))?
        .compile_matcher();
    if !top.is_dir() {
        return Ok(Vec::new());
    }
    let depth = if rest.contains("**") { usize::MAX } else { parts.len() - fixed };
    let names_hidden = parts[fixed..].iter().any(|part| part.starts_with('.'));
    let walk = WalkDir::new(&top).min_depth(1).max_depth(depth).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|entry| {
        names_hidden || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let is_wanted = |path: &PathBuf| {
        path.strip_prefix(&top).is_ok_and(|rest| glob.is_match(rest)) && path.is_file()
    };
    let paths = walk
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .filter(|path| path.as_ref().map_or(true, is_wanted));
    paths.take(MAX_FILES + 1).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Links are left out, since they may lead anywhere, and so is `.env*`, as it is from a `workdir`.
fn files_below(folder: &Path, wanted: fn(&str) -> bool) -> Result<Vec<PathBuf>, String> {
    let walk =
        WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || (wanted(&name) && !name.starts_with(".env"))
        });
    let files =
        walk.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    let paths = files.take(MAX_FILES + 1).map(|entry| entry.map(walkdir::DirEntry::into_path));
    within_limit(paths.collect::<Result<_, _>>().map_err(|error| error.to_string())?)
}

fn within_limit(files: Vec<PathBuf>) -> Result<Vec<PathBuf>, String> {
    if files.len() > MAX_FILES {
        Err(format!("it has more than {MAX_FILES} files"))
    } else {
        Ok(files)
    }
}

impl Inputs {
    fn store(&mut self, found: Found, intake: Intake<'_>) -> Result<Value, Error> {
        let (value, paths) = match found {
            Found::Plain(value) => (value, Vec::new()),
            Found::File(path) => {
                (store_inputs(slice::from_ref(&path), None, intake)?.remove(0).into(), vec![path])
            }
            Found::Files(paths) => {
                let files = store_inputs(&paths, None, intake)?;
                (Value::List(files.into_iter().map(Value::from).collect()), paths)
            }
            Found::Dir(folder, paths) => {
                let files = store_inputs(&paths, Some(&folder), intake)?;
                let entries = files.into_iter().map(|file| (file.name.clone(), file.into()));
                (Value::map(entries), vec![folder])
            }
        };
        for path in paths {
            self.paths.push(utf8(&path.canonicalize().on("find", &path)?)?);
        }
        Ok(value)
    }
}

/// Each is named by its path from `folder`, or else by its own name.
fn store_inputs(
    paths: &[PathBuf],
    folder: Option<&Path>,
    intake: Intake<'_>,
) -> Result<Vec<FileRef>, Error> {
    let named = |path: &PathBuf| {
        File::open(path).map_err(|cause| {
            Error::Invalid(format!("cannot read the input {}: {cause}", path.display()))
        })?;
        let name = folder.or(path.parent()).and_then(|folder| path.strip_prefix(folder).ok());
        Ok((path.clone(), utf8(name.unwrap_or(path))?))
    };
    intake(paths.iter().map(named).collect::<Result<_, Error>>()?)
}
