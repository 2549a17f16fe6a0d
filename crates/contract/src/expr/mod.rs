//! CEL expressions over [`Value`].
//!
//! The `cel` crate would copy every input, iterate maps in random order and refuse to add a whole
//! number to a decimal. It serves as the oracle in the tests instead.

mod conversions;
mod eval;
mod functions;
mod infer;
mod number;
mod operators;
mod parser;
mod reads;
pub(crate) mod scan;
mod strings;
mod syntax;
mod term;
mod time;
mod tokens;

use std::{fmt, ops::Range, sync::Arc};

use sekisho_protocol::Value;

pub use self::{
    infer::{ProblemKind, TypeProblem},
    reads::{Path, Read, Segment},
    time::{parse_duration, time_zone},
};
use crate::{Shape, text::clip};

#[derive(Clone)]
pub struct Expr(Arc<Parsed>);

struct Parsed {
    source: String,
    root: syntax::Node,
    paths: Box<[Path]>,
}

/// Text that is not an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ExprError {
    pub message: String,
    /// Bytes of the text that was parsed.
    pub range: Range<usize>,
}

/// An expression that has no value for the data that it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot evaluate `{part}`: {reason}")]
pub struct EvalError {
    /// The piece of the expression that failed.
    pub part: String,
    pub reason: String,
}

impl Expr {
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        let root = parser::parse(source)?;
        let paths = reads::paths(&root).into();
        Ok(Self(Arc::new(Parsed { source: source.into(), root, paths })))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Each longest run of fixed names that starts at a root variable, in source order. Nothing
    /// outside these paths is read.
    pub fn paths(&self) -> &[Path] {
        &self.0.paths
    }

    /// The path, if the expression is nothing else.
    pub fn as_path(&self) -> Option<&Path> {
        self.paths().first().filter(|_| reads::is_plain_path(&self.0.root))
    }

    /// Like [`paths`](Self::paths), but followed through indexes and loop variables, so that it
    /// shows every field that is picked: `a.map(x, x.b)` reads `a` and `a[].b`.
    pub fn reads(&self) -> Vec<Read> {
        reads::reads(&self.0.root)
    }

    pub fn eval(&self, roots: &[(&str, Value)]) -> Result<Value, EvalError> {
        eval::run(&self.0.root, roots, self.as_path().is_some()).map_err(|it| self.failure(it))
    }

    /// Null if it fails for want of a value: something that it reads is null, or is not there.
    pub fn eval_if_present(&self, roots: &[(&str, Value)]) -> Result<Value, EvalError> {
        let lacks_a_value = || self.paths().iter().any(|path| path.meets_null(roots));
        match eval::run(&self.0.root, roots, self.as_path().is_some()) {
            Err(fault) if fault.is_absence || lacks_a_value() => Ok(Value::Null),
            outcome => outcome.map_err(|it| self.failure(it)),
        }
    }

    /// Evaluates a condition. Nothing but a boolean counts as true or false.
    pub fn holds(&self, roots: &[(&str, Value)]) -> Result<bool, EvalError> {
        match self.eval(roots)? {
            Value::Bool(holds) => Ok(holds),
            other => {
                let reason = format!("it is {}, not true or false", other.kind());
                Err(self.error(self.0.root.range.clone(), reason))
            }
        }
    }

    /// The shape of the value, and the mistakes that no data could make right.
    pub fn infer(&self, roots: &[(&str, Shape)]) -> (Shape, Vec<TypeProblem>) {
        infer::run(&self.0.root, self.source(), roots)
    }

    fn failure(&self, fault: term::Fault) -> EvalError {
        self.error(fault.range.unwrap_or(self.0.root.range.clone()), fault.reason)
    }

    fn error(&self, range: Range<usize>, reason: String) -> EvalError {
        EvalError { part: quote(self.source(), &range), reason }
    }
}

fn quote(source: &str, range: &Range<usize>) -> String {
    clip(source.get(range.clone()).unwrap_or(source), 120)
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.source()).finish()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source())
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}
