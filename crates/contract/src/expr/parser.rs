//! CEL's grammar, less bytes, messages and optional entries, read by recursive descent.
//!
//! `the_grammar_is_that_of_the_cel_crate` holds it to the parser that is generated from CEL's own.

use std::{mem, ops::Range};

use sekisho_protocol::Value;

use super::{
    ExprError,
    operators::Operator,
    scan,
    syntax::{Kind, LOOPS, Loop, Node},
    tokens::{self, Lexeme, Token},
};
use crate::text::clip;

const MAX_BYTES: usize = 8 * 1024;
const MAX_BRACKETS: u16 = 16;
/// Of the tree, in which each operator of a chain is a level. All that walks it recurses.
const MAX_DEPTH: u16 = 48;

/// `type(x)` gives one of these as a string, and each stands for its own name.
const TYPE_NAMES: [&str; 7] = ["bool", "double", "int", "list", "map", "null_type", "string"];

type Parsed<T = Node> = Result<T, ExprError>;

pub(super) fn parse(source: &str) -> Parsed {
    check_limits(source)?;
    let next = tokens::next(source, 0);
    let mut parser = Parser { source, next, end: 0, locals: Vec::new(), depth: 0 };
    let root = parser.expression()?;
    if parser.next.kind == Lexeme::End { Ok(root) } else { parser.unexpected() }
}

fn error<T>(message: impl Into<String>, range: Range<usize>) -> Parsed<T> {
    Err(ExprError { message: message.into(), range })
}

fn check_limits(source: &str) -> Parsed<()> {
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

struct Parser<'a> {
    source: &'a str,
    next: Token,
    /// Of the last token that was taken.
    end: usize,
    /// The variables of the enclosing loops.
    locals: Vec<&'a str>,
    depth: u16,
}

/// The grammar, from what binds most loosely.
impl Parser<'_> {
    fn expression(&mut self) -> Parsed {
        let start = self.start();
        let condition = self.logic(true)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.logic(true)?;
        self.expect(":")?;
        let no = self.nested(Self::expression)?;
        self.node(Kind::Conditional(Box::new([condition, yes, no])), start)
    }

    /// A chain of `||`, or with false, of `&&`.
    fn logic(&mut self, decided_by: bool) -> Parsed {
        let mut sides = Vec::new();
        loop {
            let start = self.start();
            let side = if decided_by { self.logic(false)? } else { self.binary(0)? };
            let (range, goes_on) =
                (start..self.end, self.eat(if decided_by { "||" } else { "&&" }));
            if sides.is_empty() && !goes_on {
                return Ok(side);
            }
            sides.push((side, range));
            if !goes_on {
                return Ok(self.balanced(decided_by, sides)?.0);
            }
        }
    }

    /// So that a long chain is a shallow tree. The ranges take in each side's parentheses.
    fn balanced(
        &self,
        decided_by: bool,
        mut sides: Vec<(Node, Range<usize>)>,
    ) -> Parsed<(Node, Range<usize>)> {
        if sides.len() == 1 {
            return Ok(sides.remove(0));
        }
        let later = sides.split_off(sides.len().div_ceil(2));
        let (left, first) = self.balanced(decided_by, sides)?;
        let (right, last) = self.balanced(decided_by, later)?;
        let kind = Kind::Logic { decided_by, sides: Box::new([left, right]) };
        Ok((self.within_depth(Node::new(kind, first.start..last.end))?, first.start..last.end))
    }

    fn binary(&mut self, least_precedence: u8) -> Parsed {
        let start = self.start();
        let mut left = self.unary()?;
        while let Some(operator) = Operator::written(self.symbol())
            && operator.precedence() >= least_precedence
        {
            self.take();
            let right = self.binary(operator.precedence() + 1)?;
            left = self.node(Kind::Binary { operator, sides: Box::new([left, right]) }, start)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let start = self.start();
        if self.eat("!") {
            let operand = self.nested(Self::unary)?;
            return self.node(Kind::Not(operand.into()), start);
        }
        let is_negative = self.eat("-");
        if is_negative && self.next.kind != Lexeme::Number {
            let zero = Node::new(Kind::Literal(Value::Number(0.into())), start..start);
            let sides = Box::new([zero, self.nested(Self::unary)?]);
            return self.node(Kind::Binary { operator: Operator::Subtract, sides }, start);
        }
        let first = self.primary(start, is_negative)?;
        self.members(first, start)
    }

    /// The fields, indexes and methods that follow `of`.
    fn members(&mut self, mut of: Node, start: usize) -> Parsed {
        loop {
            let kind = if self.eat(".") {
                let optional = self.eat("?");
                let name = self.name()?;
                if !optional && self.eat("(") {
                    self.call(Some(of), name, start)?
                } else {
                    let key = Node::new(Kind::Literal(self.source[name.clone()].into()), name);
                    Kind::Pick { of: of.into(), key: key.into(), optional }
                }
            } else if self.eat("[") {
                let optional = self.eat("?");
                let key = self.expression()?;
                self.expect("]")?;
                Kind::Pick { of: of.into(), key: key.into(), optional }
            } else {
                return Ok(of);
            };
            of = self.node(kind, start)?;
        }
    }

    fn primary(&mut self, start: usize, is_negative: bool) -> Parsed {
        let kind = match &self.next.kind {
            Lexeme::Literal(value) => {
                let value = value.clone();
                self.take();
                Kind::Literal(value)
            }
            Lexeme::Number => {
                let digits = self.take();
                match tokens::number_value(&self.source[digits], is_negative) {
                    Some(value) => Kind::Literal(value),
                    None => return error("this number is out of range", start..self.end),
                }
            }
            Lexeme::Name => {
                let name = self.take();
                if self.eat("(") { self.call(None, name, start)? } else { self.variable(name)? }
            }
            _ => match self.symbol() {
                "(" => {
                    self.take();
                    let inner = self.expression()?;
                    self.expect(")")?;
                    return Ok(inner);
                }
                "[" => {
                    self.take();
                    Kind::List(self.list("]", Self::item)?)
                }
                "{" => {
                    self.take();
                    Kind::Map(self.list("}", Self::entry)?)
                }
                _ => return self.unexpected(),
            },
        };
        self.node(kind, start)
    }

    fn variable(&self, name: Range<usize>) -> Parsed<Kind> {
        if self.symbol() == "{" {
            let fields = self.start()..scan::past_closing(self.source, self.start());
            return error("this form of CEL is not supported", fields);
        }
        let name = &self.source[name];
        Ok(match self.locals.iter().rposition(|local| *local == name) {
            Some(position) => Kind::Local(position),
            None if TYPE_NAMES.contains(&name) => Kind::Literal(name.into()),
            None => Kind::Root(name.into()),
        })
    }

    fn item(&mut self) -> Parsed {
        if self.symbol() == "?" {
            return error("optional entries are not supported; use `orValue`", self.take());
        }
        self.expression()
    }

    fn entry(&mut self) -> Parsed<(Node, Node)> {
        let key = self.item()?;
        self.expect(":")?;
        Ok((key, self.expression()?))
    }

    /// Items between commas, and then `close`.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if self.symbol() != close {
                self.expect(",")?;
            }
        }
        items.shrink_to_fit();
        Ok(items)
    }

    /// What follows the `(` of a function, method or loop.
    fn call(
        &mut self,
        mut receiver: Option<Node>,
        mut name_range: Range<usize>,
        start: usize,
    ) -> Parsed<Kind> {
        let mut name = self.source[name_range.clone()].to_owned();
        let is_math = |node: &mut Node| matches!(&node.kind, Kind::Root(root) if root == "math");
        if receiver.take_if(is_math).is_some() {
            name.insert_str(0, "math.");
            name_range.start = start;
        }
        if let Some(&(_, kind)) = LOOPS.iter().find(|(known, _)| *known == name) {
            return self.repetition(kind, receiver)?.ok_or_else(|| ExprError {
                message: format!("write it as `list.{name}(x, …)`, where `x` names each item"),
                range: start..self.end,
            });
        }
        let mut arguments = self.list(")", Self::expression)?;
        arguments.splice(..0, receiver);
        if name != "has" {
            return Ok(Kind::Call { name: name.into(), name_range, arguments: arguments.into() });
        }
        match (arguments.pop().map(|node| node.kind), arguments.is_empty()) {
            (Some(Kind::Pick { of, key, .. }), true) => Ok(Kind::Has { of, key }),
            _ => error("`has` takes one field, as in `has(result.title)`", start..self.end),
        }
    }

    /// The arguments of a loop. None if they are not those that it takes.
    fn repetition(&mut self, kind: Loop, over: Option<Node>) -> Parsed<Option<Kind>> {
        let after = tokens::next(self.source, self.next.range.end).range;
        if self.next.kind != Lexeme::Name || &self.source[after] != "," {
            return self.list(")", Self::expression).map(|_| None);
        }
        let (source, variable) = (self.source, self.take());
        self.expect(",")?;
        self.locals.push(&source[variable]);
        let mut parts = self.list(")", Self::expression)?;
        self.locals.pop();
        let body = parts.pop().map(Box::new);
        let only_if = parts.pop_if(|_| kind == Loop::Map).map(Box::new);
        let whole = over.zip(body).filter(|_| parts.is_empty());
        Ok(whole.map(|(over, body)| Kind::Loop { kind, over: over.into(), only_if, body }))
    }
}

/// Tokens and limits.
impl<'a> Parser<'a> {
    fn start(&self) -> usize {
        self.next.range.start
    }

    /// Empty unless the next token is one.
    fn symbol(&self) -> &'a str {
        if self.next.kind == Lexeme::Symbol { &self.source[self.next.range.clone()] } else { "" }
    }

    fn take(&mut self) -> Range<usize> {
        self.end = self.next.range.end;
        mem::replace(&mut self.next, tokens::next(self.source, self.end)).range
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.symbol() == symbol;
        if is_next {
            self.take();
        }
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { self.unexpected() }
    }

    fn name(&mut self) -> Parsed<Range<usize>> {
        if self.next.kind == Lexeme::Name { Ok(self.take()) } else { self.unexpected() }
    }

    /// A node that ends with the last token taken.
    fn node(&self, kind: Kind, start: usize) -> Parsed {
        self.within_depth(Node::new(kind, start..self.end))
    }

    fn within_depth(&self, node: Node) -> Parsed {
        if node.height > MAX_DEPTH { self.too_deep() } else { Ok(node) }
    }

    /// For the rules that recurse without a bracket.
    fn nested(&mut self, rule: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return self.too_deep();
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    fn too_deep(&self) -> Parsed {
        let message = format!("an expression may nest or chain at most {MAX_DEPTH} operations");
        error(message, 0..self.source.len())
    }

    fn unexpected<T>(&self) -> Parsed<T> {
        let range = self.next.range.clone();
        let token = &self.source[range.clone()];
        let message = match token {
            _ if let Lexeme::Malformed(message) = self.next.kind => message.into(),
            "" => "the expression ends too early".into(),
            "$" | "{" if self.source.contains("${{") => {
                "write the expression bare here, without `${{ }}`".into()
            }
            "=" => "unexpected `=`; compare with `==`".into(),
            "and" | "&" => format!("unexpected `{token}`; write `&&`"),
            "or" | "|" => format!("unexpected `{token}`; write `||`"),
            _ if self.source[..self.end].ends_with("not") => "unexpected `not`; write `!`".into(),
            _ if self.next.kind == Lexeme::Unknown && !token.is_ascii() => {
                format!("unexpected `{token}`; quote text, and write a field as ['name']")
            }
            _ => format!("unexpected `{}`", clip(token, 40)),
        };
        error(message, range)
    }
}
