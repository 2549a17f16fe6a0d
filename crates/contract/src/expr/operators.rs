//! Arithmetic, comparison and membership.

use std::cmp::Ordering;

use sekisho_protocol::Value;

use super::{
    number,
    term::{Budget, Fault, ITEM_COST, Term},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

const SYMBOLS: [(&str, Operator); 12] = [
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
    ("in", Operator::In),
];

/// Rounding a decimal goes through its text.
const ARITHMETIC_COST: usize = 40;

impl Operator {
    pub(super) fn written(symbol: &str) -> Option<Self> {
        SYMBOLS.iter().find(|(known, _)| *known == symbol).map(|(_, operator)| *operator)
    }

    fn symbol(self) -> &'static str {
        SYMBOLS.iter().find(|(_, known)| *known == self).map_or("", |(symbol, _)| symbol)
    }

    /// The higher binds more tightly.
    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::Multiply | Self::Divide | Self::Remainder => 2,
            Self::Add | Self::Subtract => 1,
            _ => 0,
        }
    }

    /// `None` unless it is one of those that ask which side is greater.
    pub(super) fn holds_for(self, ordering: Ordering) -> Option<bool> {
        match self {
            Self::Less => Some(ordering.is_lt()),
            Self::LessOrEqual => Some(ordering.is_le()),
            Self::Greater => Some(ordering.is_gt()),
            Self::GreaterOrEqual => Some(ordering.is_ge()),
            _ => None,
        }
    }

    pub(super) fn is_arithmetic(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Remainder)
    }

    /// Says that the operator does not take values of these kinds.
    pub(super) fn mismatch(self, left: &str, right: &str) -> String {
        let symbol = self.symbol();
        let has = |kind| left == kind || right == kind;
        let hint = match self {
            Self::In if right == "a string" => "; use `text.contains(part)`",
            Self::Add if has("a string") && has("a number") => {
                "; convert with `string(…)` or `double(…)`"
            }
            _ if has("an optional value") => "; give it a default with `.orValue(…)`",
            _ => "",
        };
        format!("`{symbol}` does not work on {left} and {right}{hint}")
    }

    pub(super) fn apply(self, left: Term, right: Term, budget: &mut Budget) -> Result<Term, Fault> {
        let result = match (&left, &right) {
            (Term::Data(left), Term::Data(right)) => {
                self.on_data(left, right, budget)?.map(Term::Data)
            }
            (Term::Optional(_), _) | (_, Term::Optional(_)) => None,
            _ => self.on_times(&left, &right, budget)?,
        };
        result.ok_or_else(|| self.mismatch(left.kind(), right.kind()).into())
    }

    /// At least one side is a time, or a list of them.
    fn on_times(
        self,
        left: &Term,
        right: &Term,
        budget: &mut Budget,
    ) -> Result<Option<Term>, Fault> {
        if let Term::Times(times) = right {
            budget.spend(times.len())?;
        }
        match (self, left, right) {
            (Self::Equal, ..) => Ok(Some((left == right).into())),
            (Self::NotEqual, ..) => Ok(Some((left != right).into())),
            (_, Term::Time(a), Term::Time(b)) => a.apply(self, *b),
            (Self::In, _, Term::Times(times)) => {
                Ok(Some(times.iter().any(|time| *left == Term::Time(*time)).into()))
            }
            (Self::In, _, Term::Data(Value::List(_))) => Ok(Some(false.into())),
            (Self::Add, ..) if let (Some(first), Some(more)) = (left.items(), right.items()) => {
                Term::list(first.chain(more).collect(), budget).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn on_data(
        self,
        left: &Value,
        right: &Value,
        budget: &mut Budget,
    ) -> Result<Option<Value>, Fault> {
        Ok(Some(match (self, left, right) {
            (Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual, ..) => {
                let ordering = compare(left, right, budget)?;
                return Ok(ordering.and_then(|it| self.holds_for(it)).map(Value::Bool));
            }
            (Self::Equal, ..) => Value::Bool(equal(left, right, budget)?),
            (Self::NotEqual, ..) => Value::Bool(!equal(left, right, budget)?),
            (Self::In, _, Value::List(items)) => Value::Bool(contains(items, left, budget)?),
            (Self::In, _, Value::Map(map)) => {
                Value::Bool(key(left, budget).map(|key| map.contains_key(&key))?)
            }
            (Self::In, ..) => return Ok(None),
            (_, Value::Number(a), Value::Number(b)) => {
                budget.spend(ARITHMETIC_COST)?;
                Value::Number(number::calculate(self, a, b)?)
            }
            (Self::Add, Value::String(a), Value::String(b)) => {
                budget.spend(a.len() + b.len())?;
                Value::String([&**a, &**b].concat().into())
            }
            (Self::Add, Value::List(a), Value::List(b)) => {
                budget.spend((a.len() + b.len()) * ITEM_COST)?;
                Value::list(a.iter().chain(b.iter()).cloned())
            }
            _ => return Ok(None),
        }))
    }
}

/// Objects are JSON's, so a number or boolean used as a key stands for its text.
pub(super) fn key(value: &Value, budget: &mut Budget) -> Result<String, Fault> {
    let key = value.scalar_text().ok_or_else(|| format!("{} cannot be a key", value.kind()))?;
    budget.spend(key.len())?;
    Ok(key)
}

pub(super) fn contains(
    items: &[Value],
    wanted: &Value,
    budget: &mut Budget,
) -> Result<bool, Fault> {
    for item in items {
        if equal(item, wanted, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn compare(a: &Value, b: &Value, budget: &mut Budget) -> Result<Option<Ordering>, Fault> {
    Ok(match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => Some(number::compare(a, b)),
        (Value::String(a), Value::String(b)) => {
            budget.spend(a.len().min(b.len()) / 64)?;
            Some(a.cmp(b))
        }
        _ => None,
    })
}

fn equal(a: &Value, b: &Value, budget: &mut Budget) -> Result<bool, Fault> {
    budget.spend(1)?;
    let mut all_equal = |pairs: &mut dyn Iterator<Item = (&Value, Option<&Value>)>| {
        for (a, b) in pairs {
            if !b.map_or(Ok(false), |b| equal(a, b, budget))? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    match (a, b) {
        (Value::List(a), Value::List(b)) if a.len() == b.len() => {
            all_equal(&mut a.iter().zip(b.iter().map(Some)))
        }
        (Value::Map(a), Value::Map(b)) if a.len() == b.len() => {
            all_equal(&mut a.iter().map(|(key, value)| (value, b.get(key))))
        }
        (Value::Null | Value::File(_), _) => Ok(a == b),
        _ => Ok(compare(a, b, budget)? == Some(Ordering::Equal)),
    }
}
