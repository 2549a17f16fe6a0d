//! Which parts of its variables an expression reads.

use std::{fmt, ops::Range};

use sekisho_protocol::Value;

use super::syntax::{Kind, Loop, Node};
use crate::text::field_path;

/// A root variable, then the fixed names under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub segments: Vec<String>,
    pub range: Range<usize>,
}

impl Path {
    /// At its end, or on the way there.
    pub(super) fn meets_null(&self, roots: &[(&str, Value)]) -> bool {
        let mut names = self.segments.iter();
        let root = names.next().and_then(|name| roots.iter().find(|(root, _)| root == name));
        std::iter::successors(root.map(|(_, value)| value), |value| value.get(names.next()?))
            .any(|value| *value == Value::Null)
    }
}

/// A root variable, then each step taken from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub segments: Vec<Segment>,
    pub range: Range<usize>,
    /// The positions in `segments` of the fields that the expression allows to be absent: it tests
    /// them with `has` or `in`, or picks them with `?`.
    pub guarded: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Field(String),
    /// An item of a list, or a field whose name is computed.
    Each,
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.segments.iter().fold(String::new(), |path, segment| match segment {
            Segment::Field(name) => field_path(&path, name),
            Segment::Each => path + "[]",
        }))
    }
}

pub(super) fn is_plain_path(node: &Node) -> bool {
    match &node.kind {
        Kind::Root(_) => true,
        Kind::Pick { of, key, optional: false } => key.as_str().is_some() && is_plain_path(of),
        _ => false,
    }
}

pub(super) fn segments(node: &Node) -> Option<Vec<String>> {
    match &node.kind {
        Kind::Root(name) => Some(vec![name.clone()]),
        Kind::Pick { of, key, .. } | Kind::Has { of, key } => {
            let name = key.as_str()?;
            let mut segments = segments(of)?;
            segments.push(name.into());
            Some(segments)
        }
        _ => None,
    }
}

pub(super) fn paths(node: &Node) -> Vec<Path> {
    let Some(mut segments) = segments(node) else {
        return node.children().flat_map(paths).collect();
    };
    let range = match &node.kind {
        Kind::Has { of, .. } => of.range.start..node.range.end - 1,
        _ => node.range.clone(),
    };
    segments.shrink_to_fit();
    vec![Path { segments, range }]
}

pub(super) fn reads(root: &Node) -> Vec<Read> {
    let mut tracer = Tracer::default();
    tracer.read(root);
    for read in &mut tracer.reads {
        let is_guarded =
            |end: &usize| tracer.guards.iter().any(|guard| *guard == read.segments[..=*end]);
        read.guarded = (0..read.segments.len()).filter(is_guarded).collect();
    }
    tracer.reads
}

/// Where a value came from: the value at `segments`, inside as many new lists as `wrapped` says.
#[derive(Clone, PartialEq)]
struct Origin {
    segments: Vec<Segment>,
    wrapped: usize,
}

impl Origin {
    fn step(mut self, segment: Segment) -> Self {
        match self.wrapped.checked_sub(1) {
            Some(wrapped) => self.wrapped = wrapped,
            None => self.segments.push(segment),
        }
        self
    }

    fn wrap(self) -> Self {
        Self { wrapped: self.wrapped + 1, ..self }
    }
}

/// Chained loops can multiply origins.
const MAX_ORIGINS: usize = 256;

#[derive(Default)]
struct Tracer {
    locals: Vec<Vec<Origin>>,
    reads: Vec<Read>,
    guards: Vec<Vec<Segment>>,
}

impl Tracer {
    /// Traces a node, and records it if it ends a path.
    fn read(&mut self, node: &Node) -> Vec<Origin> {
        let mut origins = self.trace(node);
        origins.dedup();
        origins.truncate(MAX_ORIGINS);
        if let Kind::Root(_) | Kind::Local(_) | Kind::Pick { .. } | Kind::Has { .. } = node.kind {
            self.reads.extend(origins.iter().map(|origin| Read {
                segments: origin.segments.clone(),
                range: node.range.clone(),
                guarded: Vec::new(),
            }));
        }
        origins
    }

    fn trace(&mut self, node: &Node) -> Vec<Origin> {
        match &node.kind {
            Kind::Root(name) => {
                vec![Origin { segments: vec![Segment::Field(name.clone())], wrapped: 0 }]
            }
            Kind::Local(position) => self.locals[*position].clone(),
            Kind::Pick { of, key, optional } => {
                let origins = self.trace(of);
                self.pick(origins, key, *optional || is_optional(of))
            }
            Kind::Has { of, key } => {
                let origins = self.trace(of);
                self.pick(origins, key, true)
            }
            Kind::Binary { operator: super::operators::Operator::In, sides } => {
                let origins = self.read(&sides[1]);
                self.pick(origins, &sides[0], true);
                Vec::new()
            }
            Kind::Loop { kind, over, only_if, body } => {
                let list = self.read(over);
                self.locals
                    .push(list.iter().map(|origin| origin.clone().step(Segment::Each)).collect());
                if let Some(only_if) = only_if {
                    self.read(only_if);
                }
                let mapped = self.read(body);
                self.locals.pop();
                match kind {
                    Loop::Map => mapped.into_iter().map(Origin::wrap).collect(),
                    Loop::Filter | Loop::SortBy => list,
                    Loop::All | Loop::Exists | Loop::ExistsOne => Vec::new(),
                }
            }
            kind => {
                let parts: Vec<_> = node.children().map(|child| self.read(child)).collect();
                let (parts, skipped) =
                    (parts.into_iter(), usize::from(matches!(kind, Kind::Conditional(_))));
                let origins = parts.skip(skipped).flatten();
                match kind {
                    Kind::List(_) => origins.map(Origin::wrap).collect(),
                    Kind::Call { name, .. } if &**name == "flatten" => {
                        origins.map(|origin| origin.step(Segment::Each)).collect()
                    }
                    Kind::Call { .. } | Kind::Binary { .. } | Kind::Conditional(_) => {
                        origins.collect()
                    }
                    _ => Vec::new(),
                }
            }
        }
    }

    fn pick(&mut self, origins: Vec<Origin>, key: &Node, is_guard: bool) -> Vec<Origin> {
        self.read(key);
        let segment = || key.as_str().map_or(Segment::Each, |name| Segment::Field(name.into()));
        let picked: Vec<_> = origins.into_iter().map(|origin| origin.step(segment())).collect();
        if is_guard {
            self.guards.extend(picked.iter().map(|origin| origin.segments.clone()));
        }
        picked
    }
}

/// Whether the node is a chain of picks with a `?` in it, which covers all that follows.
pub(super) fn is_optional(node: &Node) -> bool {
    matches!(&node.kind, Kind::Pick { of, optional, .. } if *optional || is_optional(of))
}
