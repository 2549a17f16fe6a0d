//! What a part of an expression evaluates to, how it fails, and how much work it may do.

use std::ops::Range;

use sekisho_protocol::Value;

/// A unit is about a byte allocated or a few nanoseconds spent.
const BUDGET: usize = 200_000_000;
pub(super) const ITEM_COST: usize = size_of::<Value>();

#[derive(Clone)]
pub(super) enum Term {
    Data(Value),
    /// From `a.?b`.
    Optional(Option<Value>),
    /// A timestamp or duration, or a list that holds one.
    Time(cel::Value),
}

pub(super) struct Fault {
    pub reason: String,
    /// Of the innermost node that failed.
    pub range: Option<Range<usize>>,
}

pub(super) struct Budget(usize);

impl Term {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Data(value) => value.kind(),
            Self::Optional(_) => "an optional value",
            Self::Time(cel::Value::Timestamp(_)) => "a timestamp",
            Self::Time(cel::Value::Duration(_)) => "a duration",
            Self::Time(_) => "a list",
        }
    }

    pub(super) fn into_bool(self) -> Result<bool, Fault> {
        match self {
            Self::Data(Value::Bool(value)) => Ok(value),
            other => Err(format!("it is {}, not true or false", other.kind()).into()),
        }
    }
}

impl From<bool> for Term {
    fn from(value: bool) -> Self {
        Self::Data(Value::Bool(value))
    }
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        Self::Data(value)
    }
}

impl Fault {
    pub(super) fn within(mut self, range: &Range<usize>) -> Self {
        self.range.get_or_insert_with(|| range.clone());
        self
    }
}

impl<S: Into<String>> From<S> for Fault {
    fn from(reason: S) -> Self {
        Self { reason: reason.into(), range: None }
    }
}

impl Budget {
    pub(super) fn full() -> Self {
        Self(BUDGET)
    }

    /// Once this has failed it always fails, so no `||` can hide it.
    pub(super) fn spend(&mut self, cost: usize) -> Result<(), Fault> {
        self.0 = self.0.saturating_sub(cost);
        if self.is_spent() {
            Err("it takes too much time or memory; do this work in a job".into())
        } else {
            Ok(())
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Pays for a value as if it were written out, since one that shares its parts may be huge.
    pub(super) fn weigh(&mut self, value: &Value) -> Result<(), Fault> {
        self.spend(ITEM_COST)?;
        match value {
            Value::String(text) => self.spend(text.len()),
            Value::List(items) => items.iter().try_for_each(|item| self.weigh(item)),
            Value::Map(map) => map.iter().try_for_each(|(key, item)| {
                self.spend(key.len())?;
                self.weigh(item)
            }),
            _ => Ok(()),
        }
    }
}
