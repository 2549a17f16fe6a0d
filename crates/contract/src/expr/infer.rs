//! Finds an expression's mistakes without running it. What is not known is `Any`, and passes.

use std::ops::Range;

use sekisho_protocol::Value;

use super::{
    functions::{FUNCTIONS, Function, Gives},
    operators::Operator,
    quote, reads,
    syntax::{Kind, LOOPS, Loop, Node},
};
use crate::{Shape, text::clip};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TypeProblem {
    pub kind: ProblemKind,
    pub message: String,
    /// Bytes of the expression's source.
    pub range: Range<usize>,
    /// The name that is unknown. Empty for a mismatch.
    pub name: String,
    /// For an unknown field, the path that it was picked from, if that is a fixed one: `["jobs"]`
    /// means that `name` is an unknown job.
    pub owner: Vec<String>,
    /// Shared, so that a problem stays cheap among 10,000 jobs.
    among: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    UnknownRoot,
    UnknownField,
    UnknownFunction,
    /// A string is compared with one that it can never be.
    UnknownChoice,
    Mismatch,
}

impl TypeProblem {
    /// The names that could stand where the unknown one does.
    pub fn candidates(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        match &self.among {
            Shape::Object(object) => Box::new(object.fields.keys().map(String::as_str)),
            Shape::Choice(names) => Box::new(names.iter().map(String::as_str)),
            Shape::File => Box::new(["name", "size", "sha256"].into_iter()),
            _ => Box::new(std::iter::empty()),
        }
    }
}

pub(super) fn run(root: &Node, source: &str, roots: &[(&str, Shape)]) -> (Shape, Vec<TypeProblem>) {
    let mut inference = Inference { source, roots, locals: Vec::new(), problems: Vec::new() };
    (inference.shape(root), inference.problems)
}

struct Inference<'a> {
    source: &'a str,
    roots: &'a [(&'a str, Shape)],
    locals: Vec<Shape>,
    problems: Vec<TypeProblem>,
}

impl Inference<'_> {
    fn shape(&mut self, node: &Node) -> Shape {
        match &node.kind {
            Kind::Literal(value) => Shape::like(&Value::to_json(value)),
            Kind::Local(position) => self.locals[*position].clone(),
            Kind::Root(name) => match self.roots.iter().find(|(root, _)| root == name) {
                Some((_, shape)) => shape.clone(),
                None => {
                    let among = Shape::choice(self.roots.iter().map(|(root, _)| *root));
                    let message = format!("there is no `{name}` here");
                    self.report(ProblemKind::UnknownRoot, message, &node.range, name, among)
                }
            },
            Kind::Pick { of, key, .. } => self.pick(of, key),
            Kind::Has { of, key } => {
                self.pick(of, key);
                Shape::Bool
            }
            Kind::List(items) => Shape::list(Shape::any_of(self.shapes(items))),
            Kind::Map(entries) => {
                let values = self.shapes(entries.iter().map(|(_, value)| value));
                self.shapes(entries.iter().map(|(key, _)| key));
                match entries.iter().map(|(key, _)| key.as_str()).collect::<Option<Vec<_>>>() {
                    Some(names) if !names.is_empty() => {
                        Shape::closed(names.into_iter().zip(values))
                    }
                    _ => Shape::map(Shape::any_of(values)),
                }
            }
            Kind::Not(operand) => self.condition(operand),
            Kind::Logic { sides, .. } => {
                self.condition(&sides[0]);
                self.condition(&sides[1])
            }
            Kind::Binary { operator, sides } => self.binary(*operator, sides, &node.range),
            Kind::Conditional(parts) => {
                self.condition(&parts[0]);
                Shape::any_of(self.shapes(&parts[1..]))
            }
            Kind::Call { name, name_range, arguments } => self.call(name, name_range, arguments),
            Kind::Loop { kind, over, only_if, body } => {
                self.repeat(*kind, over, only_if.as_deref(), body)
            }
        }
    }

    fn shapes<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Vec<Shape> {
        nodes.into_iter().map(|node| self.shape(node)).collect()
    }

    fn condition(&mut self, node: &Node) -> Shape {
        let shape = self.shape(node);
        if !shape.may_be(&Shape::Bool) {
            self.wanted("true or false", node, &shape);
        }
        Shape::Bool
    }

    fn pick(&mut self, of: &Node, key: &Node) -> Shape {
        let (owner, key_shape) = (self.shape(of), self.shape(key));
        match (&owner, key.as_str()) {
            (Shape::Any | Shape::Null, _) | (Shape::File, None) => Shape::Any,
            (Shape::List(item), None) if key_shape.may_be(&Shape::Number) => Shape::clone(item),
            (Shape::List(_), None) => self.wanted("a position in the list", key, &key_shape),
            (Shape::Object(object), None) if object.fields.is_empty() => {
                object.rest.clone().unwrap_or_default()
            }
            (Shape::Object(_), None) => Shape::Any,
            (Shape::Object(_) | Shape::File, Some(name)) => {
                owner.field(name).unwrap_or_else(|| {
                    let message = format!("`{}` has no field `{}`", self.quote(of), clip(name, 60));
                    self.report(
                        ProblemKind::UnknownField,
                        message,
                        &key.range,
                        name,
                        owner.clone(),
                    );
                    if let Some(problem) = self.problems.last_mut() {
                        problem.owner = reads::segments(of).unwrap_or_default();
                    }
                    Shape::Any
                })
            }
            (Shape::List(_), Some(name)) => {
                let (list, name) = (self.quote(of), clip(name, 60));
                let message = format!(
                    "`{list}` is a list, so it has no field `{name}`; pick an item, or use `.map(x, x.{name})`"
                );
                self.mismatch(message, &key.range)
            }
            _ => self.mismatch(
                format!("`{}` is {}, so it has no fields", self.quote(of), owner.kind()),
                &key.range,
            ),
        }
    }

    fn binary(
        &mut self,
        operator: Operator,
        [left, right]: &[Node; 2],
        range: &Range<usize>,
    ) -> Shape {
        use Shape::{Any, Bool, Choice, List, Number, Object, String};
        let (a, b) = (self.shape(left), self.shape(right));
        match (operator, &a, &b) {
            (Operator::Equal | Operator::NotEqual, ..) => {
                self.compare(&a, (right, &b), range);
                self.check_choice(&b, left);
                Bool
            }
            (Operator::In, _, List(item)) => {
                match &right.kind {
                    Kind::List(options) => {
                        options.iter().for_each(|option| self.check_choice(&a, option))
                    }
                    _ => self.compare(item, (left, &a), range),
                }
                Bool
            }
            (Operator::In, _, Any | Object(_)) => Bool,
            (Operator::Add, List(_), List(_)) => a.or(&b),
            (Operator::Add, List(_), Any) | (Operator::Add, Any, List(_)) => Shape::list(Any),
            (Operator::Add | Operator::Subtract, Any, Any) => Any,
            (Operator::Add, String | Choice(_) | Any, String | Choice(_) | Any) => String,
            (_, Number | Any, Number | Any) if operator.is_arithmetic() => Number,
            (
                _,
                Any | Bool | Number | String | Choice(_),
                Any | Bool | Number | String | Choice(_),
            ) if operator != Operator::In && !operator.is_arithmetic() && a.may_be(&b) => Bool,
            _ => self.mismatch(operator.mismatch(a.kind(), b.kind()), range),
        }
    }

    fn compare(&mut self, a: &Shape, (node, b): (&Node, &Shape), range: &Range<usize>) {
        if !a.may_be(b) && !matches!((a, b), (Shape::Null, _) | (_, Shape::Null)) {
            self.mismatch(format!("{} is never equal to {}", a.kind(), b.kind()), range);
        }
        self.check_choice(a, node);
    }

    fn check_choice(&mut self, shape: &Shape, node: &Node) {
        if let (Shape::Choice(options), Some(text)) = (shape, node.as_str())
            && !options.iter().any(|option| option == text)
        {
            let message = format!("{} is not one of the possible values", self.quote(node));
            self.report(ProblemKind::UnknownChoice, message, &node.range, text, shape.clone());
        }
    }

    fn call(&mut self, name: &str, range: &Range<usize>, arguments: &[Node]) -> Shape {
        let shapes = self.shapes(arguments);
        let function = match Function::named(name) {
            Ok(function) => function,
            Err(message) => {
                let names = FUNCTIONS
                    .iter()
                    .map(|function| function.name)
                    .chain(LOOPS.map(|(name, _)| name));
                return self.report(
                    ProblemKind::UnknownFunction,
                    message,
                    range,
                    name,
                    Shape::choice(names.chain(["has"])),
                );
            }
        };
        if let Err(message) = function.check_count(arguments.len()) {
            return self.mismatch(message, range);
        }
        for ((takes, shape), node) in function.takes.iter().zip(&shapes).zip(arguments) {
            if let Some(wanted) = takes.refuses(shape) {
                self.wanted(&format!("{wanted}, which `{name}` needs"), node, shape);
            }
        }
        match (function.gives, &shapes[0]) {
            (Gives::Unknown, _) => Shape::Any,
            (Gives::ABool, _) => Shape::Bool,
            (Gives::ANumber, _) => Shape::Number,
            (Gives::AText, _) | (Gives::TheFirst, Shape::Choice(_)) => Shape::String,
            (Gives::SomeTexts, _) => Shape::list(Shape::String),
            (Gives::AList, list) => {
                Shape::list(list.item().and_then(|inner| inner.item()).unwrap_or_default())
            }
            (Gives::TheFirst, first) => first.clone(),
            (Gives::Either, _) => Shape::any_of(shapes),
        }
    }

    fn repeat(&mut self, kind: Loop, over: &Node, only_if: Option<&Node>, body: &Node) -> Shape {
        let item = match self.shape(over) {
            Shape::Object(_) => Shape::String,
            shape => shape.item().unwrap_or_else(|| self.wanted("a list", over, &shape)),
        };
        self.locals.push(item.clone());
        if let Some(only_if) = only_if {
            self.condition(only_if);
        }
        let computed = if let Loop::Map | Loop::SortBy = kind {
            self.shape(body)
        } else {
            self.condition(body)
        };
        self.locals.pop();
        match kind {
            Loop::Map => Shape::list(computed),
            Loop::Filter | Loop::SortBy => Shape::list(item),
            Loop::All | Loop::Exists | Loop::ExistsOne => Shape::Bool,
        }
    }

    fn quote(&self, node: &Node) -> String {
        quote(self.source, &node.range)
    }

    fn wanted(&mut self, wanted: &str, node: &Node, found: &Shape) -> Shape {
        let found = match found {
            Shape::List(item) if !matches!(**item, Shape::Any) => {
                format!("a list in which each item is {}", item.kind())
            }
            _ => found.kind().into(),
        };
        self.mismatch(format!("`{}` is {found}, not {wanted}", self.quote(node)), &node.range)
    }

    fn mismatch(&mut self, message: String, range: &Range<usize>) -> Shape {
        self.report(ProblemKind::Mismatch, message, range, "", Shape::Any)
    }

    /// Gives `Any`, so that one mistake is reported once.
    fn report(
        &mut self,
        kind: ProblemKind,
        message: String,
        range: &Range<usize>,
        name: &str,
        among: Shape,
    ) -> Shape {
        self.problems.push(TypeProblem {
            kind,
            message,
            range: range.clone(),
            name: name.into(),
            owner: Vec::new(),
            among,
        });
        Shape::Any
    }
}
