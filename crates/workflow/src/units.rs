//! Durations and sizes, which always carry a unit.

use std::time::Duration;

use schemars::JsonSchema;
use sekisho_contract::parse_duration;
use serde::Deserialize;

/// Keeps every deadline within what a timestamp can hold.
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

/// A duration, such as `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct Time(pub(crate) Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some(signed) = parse_duration(&text) else {
            return Err(format!(
                "`{text}` is not a duration: write it with a unit, such as `90s`, `1h30m` or `2d`"
            ));
        };
        match Duration::try_from(signed) {
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!("`{text}` is out of range: write more than 0 and at most 100 years")),
        }
    }
}

/// A number of bytes, such as `500MB` or `2GiB`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct Size(pub(crate) u64);

const SIZE_UNITS: [(&str, u64); 9] = [
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

impl TryFrom<String> for Size {
    type Error = String;

    #[expect(clippy::cast_possible_truncation, reason = "within range, and part of a byte is none")]
    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = SIZE_UNITS.iter().find(|(name, _)| unit.trim().eq_ignore_ascii_case(name));
        let number = number.trim().parse::<f64>().ok();
        match number.zip(unit).map(|(number, (_, bytes))| number * *bytes as f64) {
            Some(bytes) if (1.0..1e18).contains(&bytes) => Ok(Self(bytes as u64)),
            _ => Err(format!(
                "`{text}` is not a size: write it with a unit, such as `500MB` or `2GiB`"
            )),
        }
    }
}
