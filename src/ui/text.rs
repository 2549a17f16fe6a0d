//! Short forms of values, and text made harmless for a terminal.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
pub(crate) use sekisho_insight::text::*;
use sekisho_protocol::{Spend, Value};

pub(crate) fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}", "")).collect::<Vec<_>>().join("\n")
}

/// A string as it is, and anything else as JSON.
pub(crate) fn value(value: &Value) -> String {
    value.scalar_text().unwrap_or_else(|| value.to_json().to_string())
}

pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> String {
    match to.duration_since(from) {
        short if short.as_secs() < 60 => format!("{:.1}s", short.as_secs_f64()),
        long => format!("{:#}", SignedDuration::from_secs(long.as_secs())),
    }
}

pub(crate) fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

/// Empty where nothing was sent.
pub(crate) fn spend(spend: Spend) -> String {
    if spend == Spend::default() {
        String::new()
    } else {
        format!("{} tokens, {:.4}", spend.tokens, spend.cost)
    }
}
