//! What a part of an expression evaluates to, how it fails, and how much work it may do.

use std::{ops::Range, sync::Arc};

use sekisho_protocol::Value;

use super::time::Time;

/// A unit is about a byte allocated or a few nanoseconds spent.
const BUDGET: usize = 200_000_000;
pub(super) const ITEM_COST: usize = size_of::<Value>();
const TIME_TEXT_COST: usize = 100;

#[derive(Clone, PartialEq)]
pub(super) enum Term {
    Data(Value),
    /// From `a.?b`.
    Optional(Option<Value>),
    Time(Time),
    /// A list of nothing but times. Among other values, a time is its text.
    Times(Arc<[Time]>),
}

pub(super) struct Fault {
    pub reason: String,
    /// Of the innermost node that failed.
    pub range: Option<Range<usize>>,
    /// It picked a field or an item that is not there.
    pub is_absence: bool,
}

pub(super) struct Budget(usize);

impl Term {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Data(value) => value.kind(),
            Self::Optional(_) => "an optional value",
            Self::Time(time) => time.kind(),
            Self::Times(_) => "a list",
        }
    }

    pub(super) fn list(items: Vec<Self>, budget: &mut Budget) -> Result<Self, Fault> {
        budget.spend(items.len() * ITEM_COST)?;
        let as_time = |item: &Self| if let Self::Time(time) = item { Some(*time) } else { None };
        if !items.is_empty()
            && let Some(times) = items.iter().map(as_time).collect()
        {
            return Ok(Self::Times(times));
        }
        let items = items.into_iter().map(|item| item.into_data(budget));
        Ok(Value::List(items.collect::<Result<_, _>>()?).into())
    }

    /// `None` unless it is a list.
    pub(super) fn items(&self) -> Option<Box<dyn Iterator<Item = Self> + '_>> {
        match self {
            Self::Data(Value::List(items)) => Some(Box::new(items.iter().cloned().map(Self::Data))),
            Self::Times(times) => Some(Box::new(times.iter().copied().map(Self::Time))),
            _ => None,
        }
    }

    /// As JSON can hold it: a time is its text, and a missing optional value is null.
    pub(super) fn into_data(self, budget: &mut Budget) -> Result<Value, Fault> {
        Ok(match self {
            Self::Data(value) => value,
            Self::Optional(value) => value.unwrap_or_default(),
            Self::Time(time) => {
                budget.spend(TIME_TEXT_COST)?;
                time.into()
            }
            Self::Times(times) => {
                budget.spend(times.len() * TIME_TEXT_COST)?;
                Value::list(times.iter().copied().map(Value::from))
            }
        })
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
        Self { reason: reason.into(), range: None, is_absence: false }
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
