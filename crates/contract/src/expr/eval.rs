//! Walks an expression over borrowed values. Reading a path costs the same whatever lies beside it.

use std::{borrow::Cow, sync::Arc};

use indexmap::IndexMap;
use sekisho_protocol::Value;

use super::{
    functions::{self, Function},
    number, operators,
    syntax::{Kind, Loop, Node},
    term::{Budget, Fault, ITEM_COST, Term},
};
use crate::text::{clip, listing};

const NODE_COST: usize = 10;

pub(super) fn run(root: &Node, roots: &[(&str, Value)], is_path: bool) -> Result<Value, Fault> {
    let mut evaluation = Evaluation { roots, locals: Vec::new(), budget: Budget::full() };
    let value = evaluation.data(root)?;
    if !is_path {
        evaluation.budget.weigh(&value)?;
    }
    Ok(value)
}

struct Evaluation<'a> {
    roots: &'a [(&'a str, Value)],
    locals: Vec<Term>,
    budget: Budget,
}

impl Evaluation<'_> {
    fn term(&mut self, node: &Node) -> Result<Term, Fault> {
        self.budget.spend(NODE_COST)?;
        self.step(&node.kind)
            .map_err(|fault| if self.budget.is_spent() { fault } else { fault.within(&node.range) })
    }

    fn data(&mut self, node: &Node) -> Result<Value, Fault> {
        self.term(node)?.into_data(&mut self.budget)
    }

    fn condition(&mut self, node: &Node) -> Result<bool, Fault> {
        self.term(node)?.into_bool().map_err(|fault| fault.within(&node.range))
    }

    /// The text of times would put `100s` before `20s`.
    fn sort_key(&mut self, node: &Node) -> Result<Value, Fault> {
        match self.term(node)? {
            Term::Time(time) => Ok(Value::Number(number::from_f64(time.extent().as_secs_f64())?)),
            term => term.into_data(&mut self.budget),
        }
    }

    fn terms(&mut self, nodes: &[Node]) -> Result<Vec<Term>, Fault> {
        nodes.iter().map(|node| self.term(node)).collect()
    }

    fn step(&mut self, kind: &Kind) -> Result<Term, Fault> {
        match kind {
            Kind::Literal(value) => Ok(value.clone().into()),
            Kind::Local(position) => Ok(self.locals[*position].clone()),
            Kind::Root(name) => match self.roots.iter().find(|(root, _)| root == name) {
                Some((_, value)) => Ok(value.clone().into()),
                None => Err("nothing has that name here".into()),
            },
            Kind::Pick { of, key, optional } => {
                let (of, key) = (self.term(of)?, self.data(key)?);
                self.pick(of, &key, *optional)
            }
            Kind::Has { of, key } => {
                let (of, key) = (self.term(of)?, self.data(key)?);
                Ok((!matches!(self.pick(of, &key, true)?, Term::Optional(None))).into())
            }
            Kind::List(items) => Term::list(self.terms(items)?, &mut self.budget),
            Kind::Map(entries) => self.map(entries),
            Kind::Not(operand) => Ok((!self.condition(operand)?).into()),
            Kind::Logic { decided_by, sides } => {
                self.decide(*decided_by, sides.iter(), Self::condition)
            }
            Kind::Binary { operator, sides } => {
                operator.apply(self.term(&sides[0])?, self.term(&sides[1])?, &mut self.budget)
            }
            Kind::Conditional(parts) => {
                let outcome = if self.condition(&parts[0])? { &parts[1] } else { &parts[2] };
                self.term(outcome)
            }
            Kind::Call { name, arguments, .. } => {
                Function::named(name)?.call(&self.terms(arguments)?, &mut self.budget)
            }
            Kind::Loop { kind, over, only_if, body } => {
                self.repeat(*kind, over, only_if.as_deref(), body)
            }
        }
    }

    fn pick(&mut self, of: Term, key: &Value, optional: bool) -> Result<Term, Fault> {
        let (of, optional) = match of {
            Term::Data(value) => (value, optional),
            Term::Optional(value) => (value.unwrap_or_default(), true),
            Term::Times(ref times)
                if let Value::Number(index) = key
                    && let Some(time) = functions::position(index).and_then(|at| times.get(at))
                    && !optional =>
            {
                return Ok(Term::Time(*time));
            }
            Term::Times(_) => (of.into_data(&mut self.budget)?, optional),
            Term::Time(_) => return Err(format!("{} has no fields", of.kind()).into()),
        };
        let name = match key {
            Value::String(name) => Cow::Borrowed(&**name),
            _ => operators::key(key, &mut self.budget)?.into(),
        };
        self.budget.spend(name.len())?;
        let found = match (&of, key) {
            (Value::Map(map), _) => map.get(&*name).cloned(),
            (Value::List(items), Value::Number(index)) => {
                functions::position(index).and_then(|at| items.get(at)).cloned()
            }
            (Value::File(file), _) => match &*name {
                "name" => Some(file.name.as_str().into()),
                "size" => Some(Value::Number(file.size.into())),
                "sha256" => Some(file.sha256.to_string().as_str().into()),
                _ => None,
            },
            (Value::Null, _) if optional => None,
            _ => return Err(format!("{} has no field `{}`", of.kind(), clip(&name, 60)).into()),
        };
        match found {
            _ if optional => Ok(Term::Optional(found)),
            Some(value) => Ok(value.into()),
            None => Err(Fault { is_absence: true, ..missing(&of, &clip(&name, 60)).into() }),
        }
    }

    fn map(&mut self, entries: &[(Node, Node)]) -> Result<Term, Fault> {
        let mut map = IndexMap::new();
        for (key, value) in entries {
            self.budget.spend(8 * ITEM_COST)?;
            let name = operators::key(&self.data(key)?, &mut self.budget)?;
            if map.insert(name, self.data(value)?).is_some() {
                return Err(Fault::from("the object already has this key").within(&key.range));
            }
        }
        Ok(Value::Map(Arc::new(map)).into())
    }

    /// As CEL has it, a case that decides the outcome outweighs another that fails.
    fn decide<T>(
        &mut self,
        decided_by: bool,
        cases: impl Iterator<Item = T>,
        mut test: impl FnMut(&mut Self, T) -> Result<bool, Fault>,
    ) -> Result<Term, Fault> {
        let mut failure = None;
        for case in cases {
            match test(self, case) {
                Ok(outcome) if outcome == decided_by => return Ok(decided_by.into()),
                Ok(_) => {}
                Err(fault) if self.budget.is_spent() => return Err(fault),
                Err(fault) => {
                    self.budget.spend(10 * NODE_COST)?;
                    failure.get_or_insert(fault);
                }
            }
        }
        failure.map_or(Ok((!decided_by).into()), Err)
    }

    fn repeat(
        &mut self,
        kind: Loop,
        over: &Node,
        only_if: Option<&Node>,
        body: &Node,
    ) -> Result<Term, Fault> {
        let over = self.term(over)?;
        let items = match &over {
            Term::Data(Value::Map(map)) => {
                Box::new(map.keys().map(|key| Term::Data(key.as_str().into())))
            }
            other => other
                .items()
                .ok_or_else(|| format!("it needs a list or an object, not {}", other.kind()))?,
        };
        if let Loop::All | Loop::Exists = kind {
            return self.decide(kind == Loop::Exists, items, |this, item| {
                this.with(&item, body, Self::condition)
            });
        }
        let (mut kept, mut keys) = (Vec::new(), Vec::new());
        for item in items {
            let test =
                if matches!(kind, Loop::Filter | Loop::ExistsOne) { Some(body) } else { only_if };
            if test.map_or(Ok(true), |test| self.with(&item, test, Self::condition))? {
                self.budget.spend(size_of::<Term>())?;
                if kind == Loop::SortBy {
                    keys.push(self.with(&item, body, Self::sort_key)?);
                }
                kept.push(if kind == Loop::Map {
                    self.with(&item, body, Self::term)?
                } else {
                    item
                });
            }
        }
        match kind {
            Loop::ExistsOne => return Ok((kept.len() == 1).into()),
            Loop::SortBy => {
                let positions = functions::sorted_positions(&keys, &mut self.budget)?;
                kept = positions.into_iter().map(|at| kept[at].clone()).collect();
            }
            _ => {}
        }
        Term::list(kept, &mut self.budget)
    }

    fn with<T>(&mut self, item: &Term, node: &Node, evaluate: fn(&mut Self, &Node) -> T) -> T {
        self.locals.push(item.clone());
        let outcome = evaluate(self, node);
        self.locals.pop();
        outcome
    }
}

fn missing(of: &Value, name: &str) -> String {
    match of {
        Value::List(items) => format!("a list of {} has no item {name}", items.len()),
        Value::Map(map) if map.is_empty() => {
            format!("there is no field `{name}`; the object is empty")
        }
        Value::Map(map) => {
            format!("there is no field `{name}`; the object has {}", listing(map.keys()))
        }
        _ => format!("there is no field `{name}`; a file has name, size, sha256"),
    }
}
