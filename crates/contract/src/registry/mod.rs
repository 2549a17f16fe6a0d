//! The versioned schemas in `schemas/<name>/<version>.json`, or `.yaml`.

mod bundle;
mod lint;
mod lock;

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use sekisho_protocol::Json;

pub use self::lock::Pin;
use crate::{
    Schema, SchemaError, SyntaxError, parse_json, parse_yaml,
    text::{clip, listing},
};

/// The registry's folder, beside the workflow.
pub const SCHEMA_FOLDER: &str = "schemas";
pub const LOCK_FILE: &str = "schemas/lock.json";
/// A reader need not take more than one byte past this from a file.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;

/// `summary@1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SchemaId {
    pub name: String,
    pub version: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Registry {
    documents: Arc<BTreeMap<SchemaId, Document>>,
    /// Those of `documents` that are sound.
    schemas: Arc<BTreeMap<SchemaId, Schema>>,
    pins: Arc<lock::Pins>,
    /// JSON and YAML files whose place does not give a name and a version.
    strays: Arc<[String]>,
}

#[derive(Debug)]
struct Document {
    path: String,
    /// `None` if the file does not parse.
    json: Option<Json>,
}

/// A mistake in one of the registry's files.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct RegistryProblem {
    pub kind: RegistryProblemKind,
    /// Relative to the workflow's folder.
    pub file: String,
    /// Line and column, from 1, where the file does not parse.
    pub position: Option<(usize, usize)>,
    /// The keys that lead to the mistake, where it does.
    pub path: Vec<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryProblemKind {
    Invalid,
    /// A version that the lock file pins has changed or gone.
    BrokenPin,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("`{0}` does not name a schema; write NAME@VERSION, as in `summary@1`")]
    Malformed(String),
    #[error("there is no `{SCHEMA_FOLDER}/{}/{}.json` or `.yaml`{hint}", id.name, id.version)]
    Missing { id: SchemaId, hint: String },
    /// [`Registry::new`] has reported why.
    #[error("`{0}` has a mistake in it")]
    Invalid(String),
}

impl Registry {
    /// Whether [`new`](Self::new) has a use for this file.
    pub fn reads(path: &str) -> bool {
        let is_hidden = path.split('/').any(|part| part.starts_with('.'));
        let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        !is_hidden && matches!(extension.as_deref(), Some("json" | "yaml" | "yml"))
    }

    /// Takes the files under `schemas/`, the lock file among them, by their paths from the
    /// workflow's folder. Whatever is sound is usable, despite the problems.
    pub fn new<P: AsRef<str>, T: AsRef<str>>(
        files: impl IntoIterator<Item = (P, T)>,
    ) -> (Self, Vec<RegistryProblem>) {
        let mut files: Vec<_> =
            files.into_iter().filter(|(path, _)| Self::reads(path.as_ref())).collect();
        files.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));

        let (mut documents, mut strays, mut problems) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut pins = lock::Pins::new();
        for (path, text) in &files {
            let (path, text) = (path.as_ref(), text.as_ref());
            if path == LOCK_FILE {
                pins =
                    lock::parse(text).map_err(|problem| problems.push(problem)).unwrap_or_default();
            } else if let Some(id) = SchemaId::of_file(path) {
                let json =
                    parse_schema_file(path, text).map_err(|problem| problems.push(problem)).ok();
                if let Some(twin) =
                    documents.insert(id.clone(), Document { path: path.into(), json })
                {
                    problems.push(RegistryProblem::new(
                        path,
                        format!("`{}` is also {id}; keep one of them", twin.path),
                    ));
                }
            } else {
                strays.push(path.to_owned());
            }
        }

        let mut registry = Self {
            documents: documents.into(),
            pins: pins.into(),
            strays: strays.into(),
            ..Self::default()
        };
        let schemas = registry.documents.iter().filter_map(|(id, document)| {
            let schema = registry.build(Some(id), document.json.clone()?);
            let schema = schema
                .map_err(|error| problems.push(RegistryProblem::in_schema(&document.path, error)));
            Some((id.clone(), schema.ok()?))
        });
        registry.schemas = Arc::new(schemas.collect());
        problems.extend(registry.broken_pins(&[]));
        (registry, problems)
    }

    /// Looks up `NAME@VERSION`.
    pub fn get(&self, reference: &str) -> Result<&Schema, LookupError> {
        let id = reference.parse()?;
        let document = self.document(&id)?;
        self.schemas.get(&id).ok_or_else(|| LookupError::Invalid(document.path.clone()))
    }

    /// The sound schemas, by name and then version.
    pub fn iter(&self) -> impl Iterator<Item = (&SchemaId, &Schema)> {
        self.schemas.iter()
    }

    /// The file that defines a schema.
    pub fn file(&self, id: &SchemaId) -> Option<&str> {
        self.documents.get(id).map(|document| document.path.as_str())
    }

    /// Files that look like schemas, but are not at `<name>/<version>`.
    pub fn strays(&self) -> &[String] {
        &self.strays
    }

    /// A schema written in a workflow, whose `$ref`s may name this registry's.
    pub fn inline(&self, json: Json) -> Result<Schema, SchemaError> {
        self.build(None, json)
    }

    /// A schema from elsewhere, in which a keyword that looks misspelt is let be.
    pub fn foreign(&self, json: Json) -> Result<Schema, SchemaError> {
        Schema::compile(None, bundle::bundle(self, None, json)?)
    }

    fn build(&self, id: Option<&SchemaId>, json: Json) -> Result<Schema, SchemaError> {
        lint::check_spelling(&json)?;
        Schema::compile(id.map(|id| (id.name.clone(), id.version)), bundle::bundle(self, id, json)?)
    }

    fn document(&self, id: &SchemaId) -> Result<&Document, LookupError> {
        self.documents.get(id).ok_or_else(|| {
            let is_like = |known: &&SchemaId| {
                strsim::damerau_levenshtein(&known.name.to_lowercase(), &id.name.to_lowercase())
                    <= 2
            };
            let similar =
                listing(self.documents.keys().filter(is_like).map(|known| format!("`{known}`")));
            let hint = match self.strays.iter().find(|stray| stray.contains(&id.name)) {
                Some(stray) => format!("; rename `{}` if that is the one", clip(stray, 200)),
                None if similar.is_empty() => similar,
                None => format!("; the registry has {similar}"),
            };
            LookupError::Missing { id: id.clone(), hint }
        })
    }
}

/// Reads a schema's text as JSON or YAML, by the file's extension.
pub fn parse_schema_file(path: &str, text: &str) -> Result<Json, RegistryProblem> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(RegistryProblem::new(
            path,
            format!("a schema may have at most {} MiB", MAX_SCHEMA_BYTES >> 20),
        ));
    }
    let is_yaml =
        [".yaml", ".yml"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending));
    let parsed = if is_yaml { parse_yaml(text) } else { parse_json(text) };
    parsed.map_err(|error| RegistryProblem::in_syntax(path, error))
}

impl SchemaId {
    fn new(name: &str, version: &str) -> Option<Self> {
        let is_name =
            !name.is_empty() && !name.contains(|c: char| c.is_control() || "/@#".contains(c));
        let is_version = version.bytes().all(|byte| byte.is_ascii_digit());
        Some(Self {
            name: name.into(),
            version: version.parse().ok().filter(|_| is_name && is_version)?,
        })
    }

    fn of_file(path: &str) -> Option<Self> {
        let (name, file) = path.strip_prefix(SCHEMA_FOLDER)?.strip_prefix('/')?.split_once('/')?;
        Self::new(name, file.rsplit_once('.')?.0)
    }
}

impl FromStr for SchemaId {
    type Err = LookupError;

    fn from_str(text: &str) -> Result<Self, LookupError> {
        let id = text.split_once('@').and_then(|(name, version)| Self::new(name, version));
        id.ok_or_else(|| LookupError::Malformed(clip(text, 100)))
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

impl RegistryProblem {
    fn new(file: &str, message: String) -> Self {
        Self {
            kind: RegistryProblemKind::Invalid,
            file: file.into(),
            position: None,
            path: Vec::new(),
            message,
        }
    }

    fn in_syntax(file: &str, error: SyntaxError) -> Self {
        Self { position: Some((error.line, error.column)), ..Self::new(file, error.cause) }
    }

    fn in_schema(file: &str, error: SchemaError) -> Self {
        Self { path: error.path, ..Self::new(file, error.message) }
    }
}

impl fmt::Display for RegistryProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&clip(&self.file, 300))?;
        if let Some((line, column)) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", SchemaError::at(&self.path, &self.message))
    }
}
