//! An expression as a tree, with a byte range on every node.

use std::ops::Range;

use sekisho_protocol::Value;

use super::operators::Operator;

pub(super) struct Node {
    pub kind: Kind,
    pub range: Range<usize>,
    /// Of the tree below it; a leaf has 1.
    pub height: u16,
}

pub(super) enum Kind {
    Literal(Value),
    Root(String),
    /// The variable of an enclosing loop, counted from the outermost.
    Local(usize),
    /// `of.key`, `of[key]`, and their forms with `?`.
    Pick {
        of: Box<Node>,
        key: Box<Node>,
        optional: bool,
    },
    Has {
        of: Box<Node>,
        key: Box<Node>,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Not(Box<Node>),
    /// `&&` is decided by a false side, and `||` by a true one.
    Logic {
        decided_by: bool,
        sides: Box<[Node; 2]>,
    },
    Binary {
        operator: Operator,
        sides: Box<[Node; 2]>,
    },
    /// The condition, then its two outcomes.
    Conditional(Box<[Node; 3]>),
    /// A method's receiver is its first argument.
    Call {
        name: Box<str>,
        name_range: Range<usize>,
        arguments: Box<[Node]>,
    },
    Loop {
        kind: Loop,
        over: Box<Node>,
        only_if: Option<Box<Node>>,
        body: Box<Node>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    SortBy,
}

pub(super) const LOOPS: [(&str, Loop); 7] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("existsOne", Loop::ExistsOne),
    ("filter", Loop::Filter),
    ("map", Loop::Map),
    ("sortBy", Loop::SortBy),
];

impl Node {
    pub(super) fn new(kind: Kind, range: Range<usize>) -> Self {
        let node = Self { kind, range, height: 0 };
        Self { height: 1 + node.children().map(|child| child.height).max().unwrap_or(0), ..node }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        let (mut named, mut listed, mut entries) = ([None; 3], &[][..], &[][..]);
        match &self.kind {
            Kind::Literal(_) | Kind::Root(_) | Kind::Local(_) => {}
            Kind::Pick { of, key, .. } | Kind::Has { of, key } => {
                named = [Some(of), Some(key), None]
            }
            Kind::Not(node) => named[0] = Some(node),
            Kind::Loop { over, only_if, body, .. } => {
                named = [Some(over), only_if.as_ref(), Some(body)]
            }
            Kind::List(nodes) => listed = &nodes[..],
            Kind::Call { arguments, .. } => listed = &arguments[..],
            Kind::Logic { sides, .. } | Kind::Binary { sides, .. } => listed = &sides[..],
            Kind::Conditional(parts) => listed = &parts[..],
            Kind::Map(pairs) => entries = &pairs[..],
        }
        let named = named.into_iter().flatten().map(Box::as_ref);
        named.chain(listed).chain(entries.iter().flat_map(|(key, value)| [key, value]))
    }
}
