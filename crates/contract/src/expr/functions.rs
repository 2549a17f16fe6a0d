//! Every function, with what it takes and gives. Each can also be called as a method of its first
//! argument.

use std::collections::HashSet;

use sekisho_protocol::Value;
use serde_json::Number;

use self::{Gives::*, Takes::*};
use super::{
    conversions, number,
    operators::{self, Operator},
    strings,
    term::{Budget, Fault, ITEM_COST, Term},
    time::{self, Part},
};
use crate::Shape;

const CALL_COST: usize = 100;

pub(super) struct Function {
    pub name: &'static str,
    pub takes: &'static [Takes],
    /// How many of the last arguments may be left out.
    pub optional: usize,
    pub gives: Gives,
    body: Body,
}

#[derive(Clone, Copy)]
pub(super) enum Takes {
    Anything,
    Num,
    Text,
    List,
    Numbers,
    Texts,
    TextOrList,
    Sized,
}

#[derive(Clone, Copy)]
pub(super) enum Gives {
    Unknown,
    ABool,
    ANumber,
    AText,
    SomeTexts,
    AList,
    TheFirst,
    Either,
}

/// `None` if the function does not take values of these kinds.
pub(super) type Outcome = Result<Option<Value>, Fault>;
type TextBody = fn(&str, &[Value], &mut Budget) -> Outcome;

enum Body {
    OnData(fn(&[Value], &mut Budget) -> Outcome),
    OnText(TextBody),
    TimePart(Part),
    OnTerms(fn(&[Term], &mut Budget) -> Result<Option<Term>, Fault>),
}

const fn define(
    name: &'static str,
    takes: &'static [Takes],
    optional: usize,
    gives: Gives,
    body: Body,
) -> Function {
    Function { name, takes, optional, gives, body }
}

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = {
    use Body::*;
    &[
        define("size",            &[Sized],                 0, ANumber,   OnTerms(size)),
        define("type",            &[Anything],              0, AText,     OnTerms(type_name)),
        define("dyn",             &[Anything],              0, Unknown,   OnTerms(|terms, _| Ok(terms.first().cloned()))),
        define("bool",            &[Anything],              0, ABool,     OnData(conversions::bool)),
        define("int",             &[Anything],              0, ANumber,   OnTerms(conversions::int)),
        define("uint",            &[Anything],              0, ANumber,   OnData(conversions::uint)),
        define("double",          &[Anything],              0, ANumber,   OnData(conversions::double)),
        define("string",          &[Anything],              0, AText,     OnTerms(conversions::string)),

        define("hasValue",        &[Anything],              0, ABool,     OnTerms(has_value)),
        define("value",           &[Anything],              0, TheFirst,  OnTerms(or_else)),
        define("orValue",         &[Anything, Anything],    0, Either,    OnTerms(or_else)),

        define("sum",             &[Numbers],               0, ANumber,   OnData(sum)),
        define("math.abs",        &[Num],                   0, ANumber,   OnData(|values, _| whole_or(values, i128::abs, f64::abs))),
        define("math.ceil",       &[Num],                   0, ANumber,   OnData(|values, _| whole_or(values, i128::from, f64::ceil))),
        define("math.floor",      &[Num],                   0, ANumber,   OnData(|values, _| whole_or(values, i128::from, f64::floor))),
        define("math.round",      &[Num],                   0, ANumber,   OnData(|values, _| whole_or(values, i128::from, f64::round))),
        define("math.trunc",      &[Num],                   0, ANumber,   OnData(|values, _| whole_or(values, i128::from, f64::trunc))),
        define("math.least",      &[Anything; 8],           7, ANumber,   OnData(|values, budget| extreme(values, budget, <[_]>::first))),
        define("math.greatest",   &[Anything; 8],           7, ANumber,   OnData(|values, budget| extreme(values, budget, <[_]>::last))),

        define("distinct",        &[List],                  0, TheFirst,  OnData(distinct)),
        define("flatten",         &[List],                  0, AList,     OnData(flatten)),
        define("reverse",         &[TextOrList],            0, TheFirst,  OnData(reverse)),
        define("slice",           &[List, Num, Num],        0, TheFirst,  OnData(slice)),
        define("sort",            &[List],                  0, TheFirst,  OnData(sort)),
        define("join",            &[Texts, Text],           1, AText,     OnData(strings::join)),

        define("charAt",          &[Text, Num],             0, AText,     OnText(strings::char_at)),
        define("contains",        &[Text, Text],            0, ABool,     OnText(strings::contains)),
        define("endsWith",        &[Text, Text],            0, ABool,     OnText(strings::ends_with)),
        define("format",          &[Text, List],            0, AText,     OnText(strings::format)),
        define("indexOf",         &[Text, Text, Num],       1, ANumber,   OnText(strings::index_of)),
        define("lastIndexOf",     &[Text, Text, Num],       1, ANumber,   OnText(strings::last_index_of)),
        define("lowerAscii",      &[Text],                  0, AText,     OnText(strings::lower)),
        define("matches",         &[Text, Text],            0, ABool,     OnText(strings::matches)),
        define("replace",         &[Text, Text, Text, Num], 1, AText,     OnText(strings::replace)),
        define("split",           &[Text, Text, Num],       1, SomeTexts, OnText(strings::split)),
        define("startsWith",      &[Text, Text],            0, ABool,     OnText(strings::starts_with)),
        define("substring",       &[Text, Num, Num],        1, AText,     OnText(strings::substring)),
        define("trim",            &[Text],                  0, AText,     OnText(strings::trim)),
        define("upperAscii",      &[Text],                  0, AText,     OnText(strings::upper)),

        define("timestamp",       &[Anything],              0, Unknown,   OnTerms(time::timestamp)),
        define("duration",        &[Text],                  0, Unknown,   OnTerms(time::duration)),
        define("getFullYear",     &[Anything, Text],        1, ANumber,   TimePart(Part::Year)),
        define("getMonth",        &[Anything, Text],        1, ANumber,   TimePart(Part::Month)),
        define("getDate",         &[Anything, Text],        1, ANumber,   TimePart(Part::Date)),
        define("getDayOfMonth",   &[Anything, Text],        1, ANumber,   TimePart(Part::DayOfMonth)),
        define("getDayOfWeek",    &[Anything, Text],        1, ANumber,   TimePart(Part::DayOfWeek)),
        define("getDayOfYear",    &[Anything, Text],        1, ANumber,   TimePart(Part::DayOfYear)),
        define("getHours",        &[Anything, Text],        1, ANumber,   TimePart(Part::Hours)),
        define("getMinutes",      &[Anything, Text],        1, ANumber,   TimePart(Part::Minutes)),
        define("getSeconds",      &[Anything, Text],        1, ANumber,   TimePart(Part::Seconds)),
        define("getMilliseconds", &[Anything, Text],        1, ANumber,   TimePart(Part::Milliseconds)),
    ]
};

impl Takes {
    /// What was wanted, if a value of this shape will not do.
    pub(super) fn refuses(self, shape: &Shape) -> Option<&'static str> {
        let list_of = |wanted: Shape| shape.item().is_some_and(|item| item.may_be(&wanted));
        let text_or_list = shape.may_be(&Shape::String) || list_of(Shape::Any);
        let (fits, wanted) = match self {
            Anything => return None,
            Num => (shape.may_be(&Shape::Number), "a number"),
            Text => (shape.may_be(&Shape::String), "a string"),
            List => (list_of(Shape::Any), "a list"),
            Numbers => (list_of(Shape::Number), "a list of numbers"),
            Texts => (list_of(Shape::String), "a list of strings"),
            TextOrList => (text_or_list, "a string or a list"),
            Sized => {
                (text_or_list || matches!(shape, Shape::Object(_)), "a string, a list or an object")
            }
        };
        (!fits).then_some(wanted)
    }
}

impl Function {
    pub(super) fn named(name: &str) -> Result<&'static Self, String> {
        let found = FUNCTIONS.iter().find(|function| function.name == name);
        found.ok_or_else(|| format!("there is no function `{name}`"))
    }

    pub(super) fn check_count(&self, given: usize) -> Result<(), String> {
        let (least, most) = (self.takes.len() - self.optional, self.takes.len());
        let wanted = match most {
            _ if (least..=most).contains(&given) => return Ok(()),
            1 => "1 value".into(),
            _ if least == most => format!("{most} values"),
            _ => format!("{least} to {most} values"),
        };
        Err(format!("`{}` takes {wanted}, counting any before the dot, but has {given}", self.name))
    }

    pub(super) fn call(&self, arguments: &[Term], budget: &mut Budget) -> Result<Term, Fault> {
        self.check_count(arguments.len())?;
        budget.spend(CALL_COST)?;
        let result = match self.body {
            Body::OnTerms(body) => body(arguments, budget)?,
            Body::TimePart(part) => part.of(arguments, budget)?,
            Body::OnData(body) => {
                let values = arguments.iter().map(|term| match term {
                    Term::Data(value) => Some(value.clone()),
                    _ => None,
                });
                match values.collect::<Option<Vec<_>>>() {
                    Some(values) => body(&values, budget)?.map(Term::Data),
                    None => None,
                }
            }
            Body::OnText(body) => on_text(body, arguments, budget)?.map(Term::Data),
        };
        result.ok_or_else(|| {
            let kinds: Vec<_> = arguments.iter().map(Term::kind).collect();
            format!("`{}` does not work on {}", self.name, kinds.join(" and ")).into()
        })
    }
}

fn on_text(body: TextBody, arguments: &[Term], budget: &mut Budget) -> Outcome {
    let mut values = Vec::new();
    for argument in arguments {
        // `format` takes a list of times too.
        let (Term::Data(_) | Term::Times(_)) = argument else { return Ok(None) };
        let value = argument.clone().into_data(budget)?;
        budget.weigh(&value)?;
        values.push(value);
    }
    let [Value::String(text), rest @ ..] = &values[..] else { return Ok(None) };
    body(text, rest, budget)
}

fn size(terms: &[Term], budget: &mut Budget) -> Result<Option<Term>, Fault> {
    let size = match terms {
        [Term::Data(Value::List(items))] => items.len(),
        [Term::Data(Value::Map(map))] => map.len(),
        [Term::Data(Value::String(text))] => {
            budget.spend(text.len() / 16)?;
            text.chars().count()
        }
        [Term::Times(times)] => times.len(),
        _ => return Ok(None),
    };
    Ok(Some(Value::Number(size.into()).into()))
}

fn type_name(terms: &[Term], _: &mut Budget) -> Result<Option<Term>, Fault> {
    let [Term::Data(value)] = terms else { return Ok(None) };
    let name = match value {
        Value::Null => "null_type",
        Value::Bool(_) => "bool",
        Value::Number(value) if number::as_whole(value).is_some() => "int",
        Value::Number(_) => "double",
        Value::String(_) => "string",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::File(_) => "file",
    };
    Ok(Some(Value::from(name).into()))
}

fn has_value(terms: &[Term], _: &mut Budget) -> Result<Option<Term>, Fault> {
    let [Term::Optional(value)] = terms else { return Ok(None) };
    Ok(Some(value.is_some().into()))
}

fn or_else(terms: &[Term], _: &mut Budget) -> Result<Option<Term>, Fault> {
    match terms {
        [Term::Optional(Some(value)), ..] => Ok(Some(value.clone().into())),
        [Term::Optional(None), default] => Ok(Some(default.clone())),
        [Term::Optional(None)] => Err("it has no value".into()),
        _ => Err("it needs an optional value, as in `a.?b`".into()),
    }
}

fn sum(values: &[Value], budget: &mut Budget) -> Outcome {
    let [Value::List(items)] = values else { return Ok(None) };
    let mut total = Term::Data(Value::Number(0.into()));
    for item in items.iter() {
        total =
            Operator::Add.apply(total, Value::Number(as_number(item)?.clone()).into(), budget)?;
    }
    total.into_data(budget).map(Some)
}

fn as_number(item: &Value) -> Result<&Number, Fault> {
    match item {
        Value::Number(number) => Ok(number),
        other => Err(format!("it needs numbers, and one value is {}", other.kind()).into()),
    }
}

fn whole_or(values: &[Value], on_whole: fn(i128) -> i128, on_decimal: fn(f64) -> f64) -> Outcome {
    let [Value::Number(value)] = values else { return Ok(None) };
    Ok(match number::as_whole(value) {
        Some(whole) => Number::from_i128(on_whole(whole)).map(Value::Number),
        None => Some(Value::Number(number::from_f64(on_decimal(number::as_f64(value)))?)),
    })
}

fn extreme(values: &[Value], budget: &mut Budget, end: fn(&[usize]) -> Option<&usize>) -> Outcome {
    let numbers = if let [Value::List(items)] = values { items } else { values };
    numbers.iter().try_for_each(|item| as_number(item).map(drop))?;
    let position = *end(&sorted_positions(numbers, budget)?).ok_or("the list is empty")?;
    Ok(Some(numbers[position].clone()))
}

fn distinct(values: &[Value], budget: &mut Budget) -> Outcome {
    let [Value::List(items)] = values else { return Ok(None) };
    budget.weigh(&values[0])?;
    // Lists of strings are the long ones, and need no search.
    let (mut texts, mut kept) = (HashSet::new(), Vec::new());
    for item in items.iter() {
        let is_new = match item {
            Value::String(text) => texts.insert(text),
            _ => !operators::contains(&kept, item, budget)?,
        };
        kept.extend(is_new.then(|| item.clone()));
    }
    Ok(Some(Value::list(kept)))
}

fn flatten(values: &[Value], budget: &mut Budget) -> Outcome {
    let [Value::List(items)] = values else { return Ok(None) };
    let mut flat = Vec::new();
    for item in items.iter() {
        let inner = if let Value::List(inner) = item { inner } else { std::slice::from_ref(item) };
        budget.spend((inner.len() + 1) * ITEM_COST)?;
        flat.extend_from_slice(inner);
    }
    Ok(Some(Value::list(flat)))
}

fn reverse(values: &[Value], budget: &mut Budget) -> Outcome {
    values.iter().try_for_each(|value| budget.weigh(value))?;
    Ok(match values {
        [Value::List(items)] => Some(Value::list(items.iter().rev().cloned())),
        [Value::String(text)] => Some(Value::String(text.chars().rev().collect::<String>().into())),
        _ => None,
    })
}

fn slice(values: &[Value], budget: &mut Budget) -> Outcome {
    let [Value::List(items), Value::Number(start), Value::Number(end)] = values else {
        return Ok(None);
    };
    let part = position(start).zip(position(end)).and_then(|(start, end)| items.get(start..end));
    let part =
        part.ok_or_else(|| format!("a list of {} has no items {start} to {end}", items.len()))?;
    budget.spend(part.len() * ITEM_COST)?;
    Ok(Some(Value::List(part.into())))
}

pub(super) fn position(index: &Number) -> Option<usize> {
    number::as_whole(index)?.try_into().ok()
}

fn sort(values: &[Value], budget: &mut Budget) -> Outcome {
    let [Value::List(items)] = values else { return Ok(None) };
    Ok(Some(Value::list(sorted_positions(items, budget)?.into_iter().map(|at| items[at].clone()))))
}

pub(super) fn sorted_positions(keys: &[Value], budget: &mut Budget) -> Result<Vec<usize>, Fault> {
    let all = |is: fn(&Value) -> bool| keys.iter().all(is);
    if !all(|key| matches!(key, Value::Number(_))) && !all(|key| matches!(key, Value::String(_))) {
        return Err("only numbers, or only strings, can be sorted".into());
    }
    keys.iter().try_for_each(|key| budget.weigh(key))?;
    let mut positions: Vec<_> = (0..keys.len()).collect();
    positions.sort_by(|&a, &b| match (&keys[a], &keys[b]) {
        (Value::Number(a), Value::Number(b)) => number::order(a, b),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        _ => std::cmp::Ordering::Equal,
    });
    Ok(positions)
}
