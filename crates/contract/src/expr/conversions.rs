//! `bool`, `int`, `uint`, `double` and `string`.

use sekisho_protocol::Value;
use serde_json::Number;

use super::{
    functions::Outcome,
    number,
    term::{Budget, Fault, Term},
    time::Time,
};
use crate::text::clip;

pub(super) fn bool(values: &[Value], _: &mut Budget) -> Outcome {
    Ok(Some(Value::Bool(match values {
        [Value::Bool(value)] => *value,
        [Value::String(text)] => match &**text {
            "1" | "t" | "true" | "True" | "TRUE" => true,
            "0" | "f" | "false" | "False" | "FALSE" => false,
            _ => return Err(is_not(text, "true or false")),
        },
        _ => return Ok(None),
    })))
}

/// A timestamp gives its seconds since 1970.
pub(super) fn int(terms: &[Term], budget: &mut Budget) -> Result<Option<Term>, Fault> {
    let value = match terms {
        [Term::Time(time @ Time::Timestamp(_))] => {
            Some(Value::Number(time.extent().as_secs().into()))
        }
        [Term::Data(value)] => whole::<i64>(value, budget)?,
        _ => None,
    };
    Ok(value.map(Term::Data))
}

pub(super) fn uint(values: &[Value], budget: &mut Budget) -> Outcome {
    let [value] = values else { return Ok(None) };
    whole::<u64>(value, budget)
}

#[expect(clippy::cast_possible_truncation, reason = "it is meant to, and saturates out of range")]
fn whole<N: TryFrom<i128> + Into<Number>>(value: &Value, budget: &mut Budget) -> Outcome {
    let whole = match value {
        Value::Number(value) => number::as_whole(value).unwrap_or(number::as_f64(value) as i128),
        Value::String(text) => {
            budget.spend(text.len())?;
            text.parse().map_err(|_| is_not(text, "a whole number"))?
        }
        _ => return Ok(None),
    };
    let whole = N::try_from(whole).map_err(|_| "the number is out of range")?;
    Ok(Some(Value::Number(whole.into())))
}

pub(super) fn double(values: &[Value], budget: &mut Budget) -> Outcome {
    let value = match values {
        [Value::Number(value)] => number::as_f64(value),
        [Value::String(text)] => {
            budget.spend(text.len())?;
            text.parse().map_err(|_| is_not(text, "a number"))?
        }
        _ => return Ok(None),
    };
    Ok(Some(Value::Number(number::from_f64(value)?)))
}

pub(super) fn string(terms: &[Term], budget: &mut Budget) -> Result<Option<Term>, Fault> {
    let text = match terms {
        [text @ Term::Data(Value::String(_))] => return Ok(Some(text.clone())),
        [Term::Data(Value::Bool(value))] => value.to_string(),
        [Term::Data(Value::Number(value))] => digits(value),
        [Term::Time(time)] => time.to_string(),
        _ => return Ok(None),
    };
    budget.spend(text.len())?;
    Ok(Some(Value::String(text.into()).into()))
}

/// With no exponent, and no `.0`.
pub(super) fn digits(value: &Number) -> String {
    number::as_whole(value).map_or_else(|| number::as_f64(value).to_string(), |it| it.to_string())
}

fn is_not(text: &str, wanted: &str) -> Fault {
    format!("`{}` is not {wanted}", clip(text, 60)).into()
}
