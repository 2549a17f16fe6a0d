//! The registry beside the workflow, and the schemas written in it.

use std::collections::HashMap;

use sekisho_contract::{
    LookupError, Registry, RegistryProblemKind, SCHEMA_FOLDER, Schema, SchemaError,
};
use sekisho_protocol::Json;

use crate::{
    diagnostic::{Code, Problems},
    source::{Files, Span, Unreadable, join},
    yaml::At,
};

/// A JSON Schema with none of these says nothing, so it is most likely `fields` without the word.
const TYPING_KEYWORDS: [&str; 8] =
    ["type", "$ref", "enum", "const", "properties", "anyOf", "oneOf", "allOf"];

pub(super) struct Schemas {
    registry: Registry,
    /// By their text, so that jobs which repeat a schema share it.
    compiled: HashMap<String, Result<Schema, SchemaError>>,
}

impl Schemas {
    pub(super) fn load(folder: &str, files: &mut Files, problems: &mut Problems) -> Self {
        let schemas = join(folder, SCHEMA_FOLDER);
        let mut paths = files.sources.list(&schemas).unwrap_or_else(|error| {
            Unreadable::Io(error).report(&schemas, Span::default(), problems);
            Vec::new()
        });
        // The registry knows its files by their paths from its own workflow's folder.
        let start = schemas.len() - SCHEMA_FOLDER.len();
        paths.retain(|path| path.get(start..).is_some_and(Registry::reads));
        paths.sort();
        let mut opened = HashMap::new();
        for path in &paths {
            match files.open(path) {
                Ok(file) if files.expand(files.text(file).len(), Span::default(), problems) => {
                    opened.insert(&path[start..], file);
                }
                Ok(_) => break,
                Err(why) => why.report(path, Span::default(), problems),
            }
        }

        let (registry, found) =
            Registry::new(opened.iter().map(|(path, file)| (path, files.text(*file))));
        for problem in found {
            let file = opened.get(&*problem.file).copied().unwrap_or_default();
            let span = match problem.position {
                Some((line, column)) => files.position(file, line, column),
                None => files.follow(Span { file, start: 0, end: 0 }, &problem.path),
            };
            let code = match problem.kind {
                RegistryProblemKind::Invalid => Code::InvalidSchema,
                RegistryProblemKind::BrokenPin => Code::PinnedSchemaChanged,
            };
            problems.add_advised(code, span, &problem.message, "make the file a valid JSON Schema");
        }
        Self { registry, compiled: HashMap::new() }
    }

    pub(super) fn named(&self, name: &str, span: Span, problems: &mut Problems) -> Option<Schema> {
        let found = self.registry.get(name).cloned().map_err(|error| {
            if !matches!(error, LookupError::Invalid(_)) {
                problems.add_advised(
                    Code::UnknownSchema,
                    span,
                    &error.to_string(),
                    "add that file",
                );
            }
        });
        found.ok()
    }

    pub(super) fn of_fields(
        &mut self,
        fields: &Json,
        span: Span,
        files: &Files,
        problems: &mut Problems,
    ) -> Option<Schema> {
        let compiled = self
            .compiled
            .entry(format!("fields {fields}"))
            .or_insert_with(|| Schema::from_fields(fields));
        reported(compiled, span, files, problems)
    }

    pub(super) fn inline(
        &mut self,
        json: &Json,
        span: Span,
        files: &Files,
        problems: &mut Problems,
    ) -> Option<Schema> {
        if let Some(name) = json.as_str() {
            return self.named(name, span, problems);
        }
        let compiled = self
            .compiled
            .entry(json.to_string())
            .or_insert_with(|| self.registry.inline(json.clone()));
        reported(compiled, span, files, problems)
    }

    /// The `schema` of a `with` entry: as a `result` is written, or a JSON Schema itself.
    pub(super) fn of_input(
        &mut self,
        written: &At<Json>,
        files: &Files,
        problems: &mut Problems,
    ) -> Option<Schema> {
        let At { span, value } = written;
        let only = |key| value.as_object().filter(|keys| keys.len() == 1)?.get(key);
        if let Some(fields) = only("fields") {
            return self.of_fields(fields, *span, files, problems);
        }
        let json = only("schema").unwrap_or(value);
        if json.is_object() && TYPING_KEYWORDS.iter().all(|keyword| json.get(keyword).is_none()) {
            let fix = "write `name@version`, `{ fields: { title: string } }` or a JSON Schema with a `type`";
            problems.add(Code::InvalidSchema, *span, "this schema names no type", fix);
            return None;
        }
        self.inline(json, *span, files, problems)
    }
}

fn reported(
    compiled: &Result<Schema, SchemaError>,
    span: Span,
    files: &Files,
    problems: &mut Problems,
) -> Option<Schema> {
    let report = |error: &SchemaError| {
        let span = files.follow(span, &error.path);
        problems.add_advised(Code::InvalidSchema, span, &error.message, "correct the schema");
    };
    compiled.as_ref().map_err(report).ok().cloned()
}
