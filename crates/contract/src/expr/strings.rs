//! The functions on text, as CEL's strings extension has them. Positions count characters.
//!
//! Each is given its text, then its other arguments, and has been charged for their size.

use regex::Regex;
use sekisho_protocol::Value::{self, List, Number, String as Text};

use super::{
    conversions,
    functions::{Outcome, position},
    number,
    term::{Budget, Fault, ITEM_COST},
};
use crate::text::{clip, written};

/// A pattern is compiled at each call.
const PATTERN_COST: usize = 2_000;
const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

pub(super) fn contains(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    test(rest, |part| text.contains(part))
}

pub(super) fn starts_with(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    test(rest, |part| text.starts_with(part))
}

pub(super) fn ends_with(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    test(rest, |part| text.ends_with(part))
}

fn test(rest: &[Value], holds: impl FnOnce(&str) -> bool) -> Outcome {
    let [Text(part)] = rest else { return Ok(None) };
    Ok(Some(Value::Bool(holds(part))))
}

pub(super) fn matches(text: &str, rest: &[Value], budget: &mut Budget) -> Outcome {
    let [Text(pattern)] = rest else { return Ok(None) };
    budget.spend(PATTERN_COST)?;
    let pattern = Regex::new(pattern).map_err(|error| {
        // The lines before the last draw the pattern.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{}` is not a pattern: {cause}", clip(pattern, 60))
    })?;
    Ok(Some(Value::Bool(pattern.is_match(text))))
}

pub(super) fn trim(text: &str, _: &[Value], _: &mut Budget) -> Outcome {
    Ok(Some(text.trim().into()))
}

pub(super) fn lower(text: &str, _: &[Value], _: &mut Budget) -> Outcome {
    Ok(Some(Text(text.to_ascii_lowercase().into())))
}

pub(super) fn upper(text: &str, _: &[Value], _: &mut Budget) -> Outcome {
    Ok(Some(Text(text.to_ascii_uppercase().into())))
}

pub(super) fn char_at(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    let [Number(at)] = rest else { return Ok(None) };
    let rest = &text[byte_at(text, at)?..];
    Ok(Some(rest[..rest.ceil_char_boundary(1)].into()))
}

pub(super) fn substring(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    let (start, end) = match rest {
        [Number(start)] => (byte_at(text, start)?, text.len()),
        [Number(start), Number(end)] => (byte_at(text, start)?, byte_at(text, end)?),
        _ => return Ok(None),
    };
    Ok(Some(text.get(start..end).ok_or("it would end before it starts")?.into()))
}

pub(super) fn index_of(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    let (part, from) = match rest {
        [Text(part)] => (part, 0),
        [Text(part), Number(from)] => (part, byte_at(text, from)?),
        _ => return Ok(None),
    };
    found_at(text, text[from..].find(&**part).map(|at| from + at))
}

pub(super) fn last_index_of(text: &str, rest: &[Value], _: &mut Budget) -> Outcome {
    let (part, latest) = match rest {
        [Text(part)] => (part, text.len()),
        [Text(part), Number(latest)] => (part, byte_at(text, latest)?),
        _ => return Ok(None),
    };
    found_at(text, text[..text.floor_char_boundary(latest + part.len())].rfind(&**part))
}

fn found_at(text: &str, byte: Option<usize>) -> Outcome {
    Ok(Some(Number(byte.map_or((-1).into(), |byte| text[..byte].chars().count().into()))))
}

/// The end of the text is a position too.
fn byte_at(text: &str, at: &serde_json::Number) -> Result<usize, String> {
    let mut boundaries = text.char_indices().map(|(byte, _)| byte).chain([text.len()]);
    let byte = position(at).and_then(|at| boundaries.nth(at));
    byte.ok_or_else(|| format!("a string of {} has no position {at}", text.chars().count()))
}

/// How many times something may be done. A negative count sets no limit.
fn at_most(count: &[Value]) -> Option<usize> {
    match count {
        [] => Some(usize::MAX),
        [Number(count)] => Some(number::as_whole(count)?.try_into().unwrap_or(usize::MAX)),
        _ => None,
    }
}

pub(super) fn replace(text: &str, rest: &[Value], budget: &mut Budget) -> Outcome {
    let [Text(old), Text(new), count @ ..] = rest else { return Ok(None) };
    let Some(most) = at_most(count) else { return Ok(None) };
    budget.spend(text.matches(&**old).take(most).count().saturating_mul(new.len()))?;
    Ok(Some(Text(text.replacen(&**old, new, most).into())))
}

pub(super) fn split(text: &str, rest: &[Value], budget: &mut Budget) -> Outcome {
    let [Text(separator), count @ ..] = rest else { return Ok(None) };
    let Some(most) = at_most(count) else { return Ok(None) };
    budget.spend(text.matches(&**separator).take(most).count() * 2 * ITEM_COST)?;
    if !separator.is_empty() {
        return Ok(Some(Value::list(text.splitn(most, &**separator).map(Value::from))));
    }
    // Rust also finds the empty string before the first character, and after the last.
    let parts = text.splitn(most.saturating_add(1), "").skip(1).filter(|part| !part.is_empty());
    Ok(Some(Value::list(parts.map(Value::from))))
}

pub(super) fn join(values: &[Value], budget: &mut Budget) -> Outcome {
    let (items, separator) = match values {
        [List(items)] => (items, ""),
        [List(items), Text(separator)] => (items, &**separator),
        _ => return Ok(None),
    };
    let mut parts = Vec::new();
    for item in items.iter() {
        let Text(part) = item else {
            return Err(format!("it needs strings, and one value is {}", item.kind()).into());
        };
        budget.spend(ITEM_COST + part.len() + separator.len())?;
        parts.push(&**part);
    }
    Ok(Some(Text(parts.join(separator).into())))
}

pub(super) fn format(mut form: &str, rest: &[Value], budget: &mut Budget) -> Outcome {
    let [List(values)] = rest else { return Ok(None) };
    let (mut text, mut values) = (String::new(), values.iter());
    while let Some((plain, after)) = form.split_once('%') {
        let letter = after.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(after.len());
        let clause;
        (clause, form) = after.split_at(after.ceil_char_boundary(letter + 1));
        let filled = match clause {
            "%" => "%".into(),
            _ => fill(clause, values.next().ok_or("the list has too few values")?)?,
        };
        budget.spend(filled.len())?;
        text.extend([plain, &filled]);
    }
    Ok(Some(Text((text + form).into())))
}

/// `clause` is what follows a `%`.
fn fill(clause: &str, value: &Value) -> Result<String, Fault> {
    let places = match clause.strip_suffix('f') {
        Some("") => Some(DEFAULT_PRECISION),
        precision => precision.and_then(|it| it.strip_prefix('.')?.parse().ok()),
    };
    match (clause, places.filter(|places| *places <= MAX_PRECISION), value) {
        ("s" | "d", _, Number(value)) => Ok(conversions::digits(value)),
        ("s", ..) => Ok(written(value)),
        (_, Some(places), Number(value)) => Ok(format!("{:.places$}", number::as_f64(value))),
        ("d", ..) | (_, Some(_), _) => {
            Err(format!("`%{clause}` needs a number, not {}", value.kind()).into())
        }
        _ => Err(format!(
            "`%{}` is not one of `%s`, `%d`, `%f`, `%%`, or `%.2f` with up to {MAX_PRECISION} places",
            clip(clause, 20)
        )
        .into()),
    }
}
