//! What the checks need to know of a job beyond the plan: where things were written, and why.

use std::{collections::HashMap, ops::Range};

use sekisho_contract::{Expr, Level, Schema};

use crate::{
    JobIndex,
    nesting::Inner,
    source::{Files, Span},
    syntax,
    yaml::At,
};

pub(crate) struct Draft<'a> {
    pub(crate) name: &'a At<String>,
    pub(crate) written: &'a syntax::Job,
    pub(crate) inner: Option<&'a Inner>,
    /// Every expression that parsed, starting with `if` and `each`.
    pub(crate) sites: Box<[Site<'a>]>,
    /// The position in `sites` of each `with` entry.
    pub(crate) entries: HashMap<&'a str, usize>,
    /// The jobs that it names outside expressions.
    pub(crate) links: Box<[Link]>,
    /// A mistake has hidden what the job answers with, so nothing is assumed about that.
    pub(crate) reply_is_unknown: bool,
}

impl<'a> Draft<'a> {
    pub(crate) fn condition(&self) -> Option<&Site<'a>> {
        self.sites.first().filter(|site| matches!(site.role, Role::Condition))
    }

    pub(crate) fn each(&self) -> Option<&Site<'a>> {
        self.sites.iter().take(2).find(|site| matches!(site.role, Role::Each))
    }

    pub(crate) fn entry_site(&self, name: &str) -> Option<&Site<'a>> {
        self.entries.get(name).map(|&position| &self.sites[position])
    }

    pub(crate) fn linked(&self, by: LinkKind) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.by == by)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) job: JobIndex,
    pub(crate) by: LinkKind,
    pub(crate) span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LinkKind {
    Needs,
    After,
    Workspace,
    Fallback,
    SendBack,
    Delegate,
}

/// An expression in its place.
pub(crate) struct Site<'a> {
    pub(crate) expr: Expr,
    pub(crate) role: Role<'a>,
    /// The whole value or prompt file that holds it.
    pub(crate) holder: Span,
    /// Where it starts in the holder's value.
    pub(crate) offset: usize,
}

#[derive(Clone)]
pub(crate) enum Role<'a> {
    Condition,
    Each,
    ItemKey,
    With(Entry<'a>),
    /// In a prompt, a question, `env` or `workspace`.
    Text,
    Once,
    Check,
    Remember(&'a str),
    /// `stop_if`, or the `if` of `send_back`.
    Verdict,
    /// Under the workflow's `outputs`.
    Output(&'a str),
}

impl Role<'_> {
    pub(crate) fn sees_item(&self) -> bool {
        !matches!(self, Self::Condition | Self::Each)
    }

    pub(crate) fn sees_with(&self) -> bool {
        matches!(self, Self::Text | Self::Once) || self.sees_result()
    }

    pub(crate) fn sees_result(&self) -> bool {
        matches!(self, Self::Check | Self::Remember(_) | Self::Verdict)
    }
}

/// An entry under `with`.
#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub(crate) name: &'a str,
    pub(crate) required: bool,
    pub(crate) level: Option<Level>,
    pub(crate) schema: Option<At<Schema>>,
}

impl<'a> Site<'a> {
    pub(crate) fn entry(&self) -> Option<&Entry<'a>> {
        match &self.role {
            Role::With(entry) => Some(entry),
            _ => None,
        }
    }

    pub(crate) fn span(&self, files: &Files) -> Span {
        self.span_of(&(0..self.expr.source().trim_end().len()), files)
    }

    /// The place in the file of some bytes of the expression.
    pub(crate) fn span_of(&self, range: &Range<usize>, files: &Files) -> Span {
        files.place(self.holder, self.offset, self.expr.source(), range)
    }
}
