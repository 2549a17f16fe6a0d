//! What is wrong with a workflow, where, and what to do about it.

use std::{collections::HashSet, fmt, ops::Range};

use serde::Serialize;

use crate::{
    source::{Files, Span},
    suggest::Speller,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    /// Relative to the outermost workflow's folder.
    pub file: String,
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    pub message: String,
    pub fix: String,
    #[serde(skip)]
    pub(crate) bytes: Range<usize>,
    #[serde(skip)]
    pub(crate) line_start: usize,
}

/// Only an error stops a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// Stable, and each explained in `docs/diagnostics.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    UnreadableFile,
    InvalidYaml,
    TooLarge,
    UnknownKey,
    MissingKey,
    MisplacedKey,
    IgnoredKey,
    InvalidValue,
    InvalidName,
    InvalidSchedule,

    NameCollision,
    ReservedVariable,
    Interpolation,
    UnknownAgent,
    UnknownProvider,
    UnknownJob,
    UnknownInput,
    UnknownState,
    UnknownField,
    UnknownFile,
    UnknownName,
    InvalidExpression,
    TypeMismatch,
    Cycle,
    UnreachableJob,
    NeverRuns,
    IneffectiveAfter,
    LikelySlip,
    InvalidLoop,
    InvalidFallback,
    InvalidDelegation,
    UnknownSchema,
    InvalidSchema,
    PinnedSchemaChanged,
    IncompatibleHandOff,
    UnprovenHandOff,
    LevelTooLow,
    UnreviewedOutput,
    NeedlessStrictness,
}

impl Code {
    pub fn severity(self) -> Severity {
        match self {
            Self::NeverRuns | Self::LikelySlip | Self::IneffectiveAfter | Self::UnprovenHandOff => {
                Severity::Warning
            }
            Self::NeedlessStrictness | Self::IgnoredKey => Severity::Note,
            _ => Severity::Error,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Problem {
    code: Code,
    span: Span,
    message: String,
    fix: String,
}

/// The problems found so far.
#[derive(Default)]
pub(crate) struct Problems {
    found: Vec<Problem>,
    /// A mistake under `defaults` or behind an alias is met once for each job that shares it.
    seen: HashSet<Problem>,
    pub(crate) speller: Speller,
}

impl Problems {
    pub(crate) fn add(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let problem = Problem { code, span, message: message.into(), fix: fix.into() };
        if self.seen.insert(problem.clone()) {
            self.found.push(problem);
        }
    }

    /// Reports a message of the form "cause; fix", or one that needs `otherwise` as its fix.
    pub(crate) fn add_advised(&mut self, code: Code, span: Span, message: &str, otherwise: &str) {
        let (cause, fix) = message.split_once("; ").unwrap_or((message, otherwise));
        self.add(code, span, cause, fix);
    }

    /// Reports a name that is not among `known`, and offers the nearest that is.
    pub(crate) fn unknown<'k>(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
        otherwise: &str,
    ) {
        let fix = self.speller.advice(name, known.into_iter(), otherwise);
        self.add(code, span, message, fix);
    }

    /// In the order of the files, each of which is read through once to count its lines.
    pub(crate) fn locate(mut self, files: &Files, entry: &str) -> Vec<Diagnostic> {
        self.found.sort_by_key(|problem| (problem.span.file, problem.span.start));
        let mut diagnostics = Vec::with_capacity(self.found.len());
        for problems in self.found.chunk_by(|a, b| a.span.file == b.span.file) {
            let file = problems[0].span.file;
            let mut characters = files.text(file).char_indices().peekable();
            let (mut line, mut column, mut line_start) = (1, 1, 0);
            for problem in problems {
                while let Some((at, passed)) =
                    characters.next_if(|(at, _)| *at < problem.span.start)
                {
                    column += 1;
                    if passed == '\n' {
                        (line, column, line_start) = (line + 1, 1, at + 1);
                    }
                }
                diagnostics.push(Diagnostic {
                    severity: problem.code.severity(),
                    code: problem.code,
                    file: files.path(file).unwrap_or(entry).to_owned(),
                    line,
                    column,
                    message: problem.message.clone(),
                    fix: problem.fix.clone(),
                    bytes: problem.span.range(),
                    line_start,
                });
            }
        }
        diagnostics
    }
}
