//! The parser's tree, reduced to what Sekisho supports, with a byte range on every node.

use std::{ops::Range, sync::LazyLock};

use cel::{
    IdedExpr, ParseErrors,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo, operators as op},
};
use sekisho_protocol::Value;

use super::{ExprError, number, operators::Operator, scan};
use crate::text::{clip, is_identifier};

const MAX_BYTES: usize = 8 * 1024;
const MAX_BRACKETS: u16 = 16;
/// Of the tree, in which each operator of a chain is a level. The parser's frames are large.
const MAX_DEPTH: u16 = 48;

/// `type(x)` gives one of these as a string, and each stands for its own name.
const TYPE_NAMES: [&str; 7] = ["bool", "double", "int", "list", "map", "null_type", "string"];

pub(super) struct Node {
    pub kind: Kind,
    pub range: Range<usize>,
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
        name: String,
        name_range: Range<usize>,
        arguments: Vec<Node>,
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
    fn string(text: &str, range: Range<usize>) -> Self {
        Self { kind: Kind::Literal(text.into()), range }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub(super) fn children(&self) -> Vec<&Node> {
        match &self.kind {
            Kind::Literal(_) | Kind::Root(_) | Kind::Local(_) => Vec::new(),
            Kind::Pick { of, key, .. } | Kind::Has { of, key } => vec![of, key],
            Kind::List(nodes) | Kind::Call { arguments: nodes, .. } => nodes.iter().collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Kind::Not(node) => vec![node],
            Kind::Logic { sides, .. } | Kind::Binary { sides, .. } => sides.iter().collect(),
            Kind::Conditional(parts) => parts.iter().collect(),
            Kind::Loop { over, only_if, body, .. } => {
                [over].into_iter().chain(only_if).chain([body]).map(Box::as_ref).collect()
            }
        }
    }
}

pub(super) fn parse(source: &str) -> Result<Node, ExprError> {
    // Without the standard macros, so that loops arrive as they were written.
    static GRAMMAR: LazyLock<cel::Env> = LazyLock::new(cel::Env::default);

    check_limits(source)?;
    if let Some(path) = plain_path(source) {
        return Ok(path);
    }
    let parsed = GRAMMAR.parser().max_recursion_depth(MAX_DEPTH).parse_with_source_info(source);
    let (tree, info) = parsed.map_err(|errors| syntax_error(source, &errors))?;
    Lowering { source, info: &info, locals: Vec::new(), depth: 0 }.node(&tree)
}

fn error<T>(message: impl Into<String>, range: Range<usize>) -> Result<T, ExprError> {
    Err(ExprError { message: message.into(), range })
}

fn check_limits(source: &str) -> Result<(), ExprError> {
    let whole = 0..source.len();
    if source.trim().is_empty() {
        return error("the expression is empty", whole);
    }
    if source.len() > MAX_BYTES {
        return error(format!("an expression may have at most {MAX_BYTES} bytes"), whole);
    }
    let mut depth = 0;
    for (at, byte) in scan::code(source, 0) {
        depth += scan::nesting(byte);
        if depth > MAX_BRACKETS.into() {
            return error(format!("brackets may nest at most {MAX_BRACKETS} deep"), at..at + 1);
        }
    }
    Ok(())
}

/// Most expressions are `a.b.c` or `a.b['c']`, and the full parser is many times slower at those.
fn plain_path(source: &str) -> Option<Node> {
    let Some((path, quoted)) = source.split_once("['") else { return dotted_path(source) };
    let name = quoted.strip_suffix("']").filter(|name| !name.contains(['\'', '\\', '\n', '\r']))?;
    let key = Node::string(name, path.len() + 1..source.len() - 1).into();
    let kind = Kind::Pick { of: dotted_path(path)?.into(), key, optional: false };
    Some(Node { kind, range: 0..source.len() })
}

fn dotted_path(source: &str) -> Option<Node> {
    let mut names = source.split('.');
    if !names
        .clone()
        .enumerate()
        .all(|(depth, name)| depth < MAX_DEPTH.into() && is_identifier(name))
    {
        return None;
    }
    let root = names.next().filter(|root| !TYPE_NAMES.contains(root))?;
    Some(names.fold(Node { kind: Kind::Root(root.into()), range: 0..root.len() }, |of, name| {
        let end = of.range.end + 1 + name.len();
        let key = Node::string(name, end - name.len()..end).into();
        Node { kind: Kind::Pick { of: of.into(), key, optional: false }, range: 0..end }
    }))
}

fn syntax_error(source: &str, errors: &ParseErrors) -> ExprError {
    let Some(first) = errors.errors.iter().find(|error| error.pos.0 > 0) else {
        return ExprError { message: too_deep(), range: 0..source.len() };
    };
    let index = |position: isize| usize::try_from(position - 1).unwrap_or(0);
    let line: usize = source.split_inclusive('\n').take(index(first.pos.0)).map(str::len).sum();
    let start = source[line..]
        .char_indices()
        .nth(index(first.pos.1))
        .map_or(source.len(), |(at, _)| line + at);
    let rest = &source[start..];
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let token = &rest[..word.max(rest.ceil_char_boundary(1))];
    let message = match token {
        _ if first.msg.contains("ecursion") => too_deep(),
        _ if !first.msg.starts_with("Syntax error") => clip(&first.msg, 200),
        "" => "the expression ends too early".into(),
        "'" | "\"" if first.msg.contains("token recognition") => {
            "this string is not closed, or has an unknown `\\` escape; write r'…' for a pattern"
                .into()
        }
        "$" | "{" if source.contains("${{") => {
            "write the expression bare here, without `${{ }}`".into()
        }
        "=" => "unexpected `=`; compare with `==`".into(),
        "and" | "&" => format!("unexpected `{token}`; write `&&`"),
        "or" | "|" => format!("unexpected `{token}`; write `||`"),
        _ if source[..start].trim_end().ends_with("not") => "unexpected `not`; write `!`".into(),
        _ if !token.is_ascii() => {
            format!("unexpected `{token}`; quote text, and write a field as ['name']")
        }
        _ => format!("unexpected `{}`", clip(token, 40)),
    };
    ExprError { message, range: start..start + token.len() }
}

fn too_deep() -> String {
    format!("an expression may nest or chain at most {MAX_DEPTH} operations")
}

struct Lowering<'a> {
    source: &'a str,
    info: &'a SourceInfo,
    locals: Vec<&'a str>,
    depth: u16,
}

impl<'a> Lowering<'a> {
    fn node(&mut self, tree: &'a IdedExpr) -> Result<Node, ExprError> {
        // The parser records one token for each node: its operator, or its opening bracket.
        let (first, last) = self.info.offset_for(tree.id).unwrap_or_default();
        let token = self.source.floor_char_boundary(first as usize)
            ..self.source.ceil_char_boundary(last as usize + 1);
        if self.depth == MAX_DEPTH {
            return error(too_deep(), 0..self.source.len());
        }
        self.depth += 1;
        let node = match &tree.expr {
            Expr::Literal(literal) => self.literal(literal, token),
            Expr::Ident(name) => Ok(self.variable(name, token.start)),
            Expr::Select(select) => {
                let of = self.node(&select.operand)?;
                Ok(self.pick(of, self.name_after(token.start, &select.field), false))
            }
            Expr::List(list) if list.optional_indices.is_empty() => {
                let items = self.nodes(&list.elements)?;
                Ok(Node { kind: Kind::List(items), range: self.bracketed(token.start) })
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) if !entry.optional => {
                        Ok((self.node(&entry.key)?, self.node(&entry.value)?))
                    }
                    _ => error("optional entries are not supported; use `orValue`", token.clone()),
                });
                let entries = entries.collect::<Result<_, _>>()?;
                Ok(Node { kind: Kind::Map(entries), range: self.bracketed(token.start) })
            }
            Expr::Call(call) => self.call(call, token.start),
            _ => error("this form of CEL is not supported", self.bracketed(token.start)),
        };
        self.depth -= 1;
        node
    }

    fn nodes(
        &mut self,
        trees: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Vec<Node>, ExprError> {
        trees.into_iter().map(|tree| self.node(tree)).collect()
    }

    fn literal(&self, literal: &LiteralValue, range: Range<usize>) -> Result<Node, ExprError> {
        let value = match literal {
            LiteralValue::Null => Ok(Value::Null),
            LiteralValue::Boolean(value) => Ok(Value::Bool(*value.inner())),
            LiteralValue::Int(value) => Ok(Value::Number((*value.inner()).into())),
            LiteralValue::UInt(value) => Ok(Value::Number((*value.inner()).into())),
            LiteralValue::Double(value) => number::from_f64(*value.inner()).map(Value::Number),
            LiteralValue::String(value) => Ok(value.inner().into()),
            LiteralValue::Bytes(_) => Err("bytes are not supported; use a string".into()),
        };
        match value {
            Ok(value) => Ok(Node { kind: Kind::Literal(value), range }),
            Err(message) => error(message, range),
        }
    }

    fn variable(&self, name: &str, start: usize) -> Node {
        let kind = match self.locals.iter().rposition(|local| *local == name) {
            Some(position) => Kind::Local(position),
            None if TYPE_NAMES.contains(&name) => Kind::Literal(name.into()),
            None => Kind::Root(name.into()),
        };
        Node { kind, range: self.name_after(start, name).range }
    }

    fn pick(&self, of: Node, key: Node, optional: bool) -> Node {
        let range = self.with_parentheses(&of).start..key.range.end;
        Node { kind: Kind::Pick { of: of.into(), key: key.into(), optional }, range }
    }

    fn call(&mut self, call: &'a CallExpr, at: usize) -> Result<Node, ExprError> {
        let name = call.func_name.as_str();
        let (kind, range) = match (name, call.args.as_slice()) {
            (op::INDEX | op::OPT_INDEX, [of, key]) => {
                let (of, key) = (self.node(of)?, self.node(key)?);
                let pick = self.pick(of, key, name == op::OPT_INDEX);
                (pick.kind, pick.range.start..self.bracketed(at).end)
            }
            (op::OPT_SELECT, [of, key]) => {
                let (of, key) = (self.node(of)?, self.node(key)?);
                return Ok(self.pick(
                    of,
                    self.name_after(at, key.as_str().unwrap_or_default()),
                    true,
                ));
            }
            (op::LOGICAL_NOT, [operand]) => {
                let operand = self.node(operand)?;
                let end = self.with_parentheses(&operand).end;
                (Kind::Not(operand.into()), at..end)
            }
            (op::NEGATE, [operand]) => {
                let zero = Node { kind: Kind::Literal(Value::Number(0.into())), range: at..at };
                let sides = Box::new([zero, self.node(operand)?]);
                let end = self.with_parentheses(&sides[1]).end;
                (Kind::Binary { operator: Operator::Subtract, sides }, at..end)
            }
            (op::CONDITIONAL, [condition, yes, no]) => {
                let parts = Box::new([self.node(condition)?, self.node(yes)?, self.node(no)?]);
                let range = self.spanning(&parts[0], &parts[2]);
                (Kind::Conditional(parts), range)
            }
            (_, [left, right]) if !is_identifier(name) && !name.starts_with('.') => {
                let sides = Box::new([self.node(left)?, self.node(right)?]);
                let range = self.spanning(&sides[0], &sides[1]);
                match Operator::named(name) {
                    Some(operator) => (Kind::Binary { operator, sides }, range),
                    None => (Kind::Logic { decided_by: name == op::LOGICAL_OR, sides }, range),
                }
            }
            _ => return self.function(call, at),
        };
        Ok(Node { kind, range })
    }

    fn function(&mut self, call: &'a CallExpr, open: usize) -> Result<Node, ExprError> {
        let mut name = call.func_name.clone();
        let name_start = self.source[..open].rfind(&name).unwrap_or(open);
        let mut name_range = self.name_after(name_start, &name).range;
        let mut receiver = call.target.as_deref().map(|target| self.node(target)).transpose()?;
        let start = receiver.as_ref().map_or(name_start, |node| self.with_parentheses(node).start);
        let range = start..self.bracketed(open).end;

        if receiver
            .take_if(|node| matches!(&node.kind, Kind::Root(root) if root == "math"))
            .is_some()
        {
            name = format!("math.{name}");
            name_range.start = start;
        }
        if let Some((_, kind)) = LOOPS.iter().find(|(known, _)| *known == name) {
            let usage = format!("write it as `list.{name}(x, …)`, where `x` names each item");
            let (over, variable, only_if, body) = match (receiver, call.args.as_slice()) {
                (Some(over), [variable, body]) => (over, variable, None, body),
                (Some(over), [variable, only_if, body]) if *kind == Loop::Map => {
                    (over, variable, Some(only_if), body)
                }
                _ => return error(usage, range),
            };
            let Expr::Ident(variable) = &variable.expr else { return error(usage, range) };
            self.locals.push(variable);
            let only_if = only_if.map(|tree| self.node(tree)).transpose()?.map(Box::new);
            let body = self.node(body)?.into();
            self.locals.pop();
            return Ok(Node {
                kind: Kind::Loop { kind: *kind, over: over.into(), only_if, body },
                range,
            });
        }

        let mut arguments: Vec<_> = receiver.into_iter().chain(self.nodes(&call.args)?).collect();
        if name != op::HAS {
            return Ok(Node { kind: Kind::Call { name, name_range, arguments }, range });
        }
        match (arguments.pop().map(|node| node.kind), arguments.is_empty()) {
            (Some(Kind::Pick { of, key, .. }), true) => {
                Ok(Node { kind: Kind::Has { of, key }, range })
            }
            _ => error("`has` takes one field, as in `has(result.title)`", range),
        }
    }

    fn name_after(&self, from: usize, name: &str) -> Node {
        let found = self.source[from..].find(name).map(|offset| from + offset);
        Node::string(name, found.map_or(from..from, |start| start..start + name.len()))
    }

    fn bracketed(&self, open: usize) -> Range<usize> {
        open..scan::past_closing(self.source, open)
    }

    fn spanning(&self, first: &Node, last: &Node) -> Range<usize> {
        self.with_parentheses(first).start..self.with_parentheses(last).end
    }

    fn with_parentheses(&self, operand: &Node) -> Range<usize> {
        let mut range = operand.range.clone();
        while let Some(before) = self.source[..range.start].trim_end().strip_suffix('(')
            && let Some(after) = self.source[range.end..].trim_start().strip_prefix(')')
        {
            range = before.len()..self.source.len() - after.len();
        }
        range
    }
}
