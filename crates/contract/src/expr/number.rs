//! Arithmetic as a spreadsheet does it: whole numbers are exact, and decimals keep 15 digits, so
//! that the noise of binary fractions neither builds up nor decides a comparison.

use std::cmp::Ordering;

use serde_json::Number;

use super::operators::Operator;

const DIGITS: usize = 15;
/// Decimals this close, relative to their size, are equal…
const NOISE: f64 = 1e-14;
/// …unless they are this far apart, so that a cent counts in a total of any size.
const MAX_NOISE: f64 = 0.001;
/// Below this, an `f64` holds every whole number.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn as_f64(number: &Number) -> f64 {
    number.as_f64().unwrap_or_default()
}

/// `2.0` is as whole as `2`: JSON does not tell them apart, and nor do the models that write it.
#[expect(clippy::cast_possible_truncation, reason = "the value is whole and in range")]
pub(super) fn as_whole(number: &Number) -> Option<i128> {
    let value = as_f64(number);
    number.as_i128().or((value.fract() == 0.0 && value.abs() < EXACT).then_some(value as i128))
}

pub(super) fn from_f64(value: f64) -> Result<Number, String> {
    let number = Number::from_f64(value).ok_or("the result is not a finite number")?;
    Ok(as_whole(&number).and_then(Number::from_i128).unwrap_or(number))
}

pub(super) fn compare(a: &Number, b: &Number) -> Ordering {
    if let (Some(a), Some(b)) = (as_whole(a), as_whole(b)) {
        return a.cmp(&b);
    }
    let (a, b) = (as_f64(a), as_f64(b));
    let noise = (a.abs().max(b.abs()) * NOISE).min(MAX_NOISE);
    if (a - b).abs() <= noise { Ordering::Equal } else { a.total_cmp(&b) }
}

/// Unlike [`compare`], a total order, which sorting needs.
pub(super) fn order(a: &Number, b: &Number) -> Ordering {
    as_f64(a).total_cmp(&as_f64(b)).then(as_whole(a).cmp(&as_whole(b)))
}

pub(super) fn calculate(operator: Operator, a: &Number, b: &Number) -> Result<Number, String> {
    let (x, y) = (as_f64(a), as_f64(b));
    if y == 0.0 && matches!(operator, Operator::Divide | Operator::Remainder) {
        return Err("it divides by zero".into());
    }
    if let (Some(a), Some(b)) = (as_whole(a), as_whole(b))
        && (operator != Operator::Divide || a % b == 0)
    {
        let whole = match operator {
            Operator::Add => a.checked_add(b),
            Operator::Subtract => a.checked_sub(b),
            Operator::Multiply => a.checked_mul(b),
            Operator::Divide => a.checked_div(b),
            _ => a.checked_rem(b),
        };
        return whole
            .and_then(Number::from_i128)
            .ok_or_else(|| "the result does not fit in 64 bits".into());
    }
    let larger = x.abs().max(y.abs());
    from_f64(match operator {
        Operator::Add => tidy(x + y, larger),
        Operator::Subtract => tidy(x - y, larger),
        Operator::Multiply => tidy(x * y, x * y),
        Operator::Divide => quotient(x, y),
        _ => tidy(x - quotient(x, y).trunc() * y, x),
    })
}

/// A quotient that does not end keeps all its digits, so that multiplying restores the dividend.
fn quotient(x: f64, y: f64) -> f64 {
    let (raw, tidied) = (x / y, tidy(x / y, x / y));
    if (raw - tidied).abs() <= raw.abs() * 2.0 * f64::EPSILON { tidied } else { raw }
}

/// Rounds to the last reliable digit of a number the size of `scale`, but never coarser than cents.
#[expect(clippy::cast_possible_truncation, reason = "an exponent has three digits")]
fn tidy(value: f64, scale: f64) -> f64 {
    if !scale.is_normal() {
        return value;
    }
    let places = (DIGITS as f64 - 1.0 - scale.abs().log10().floor()).max(2.0) as usize;
    format!("{value:.places$}").parse().unwrap_or(value)
}
