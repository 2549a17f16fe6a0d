//! Numbers and times, as a person would write them.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use maud::{Markup, html};
pub(crate) use sekisho_insight::text::{counted, number};
use sekisho_protocol::Usd;

/// To the cent, unless it is less than a dollar.
pub(crate) fn money(amount: Usd) -> String {
    match f64::from(amount) {
        _ if amount == Usd::ZERO => "$0".to_owned(),
        ..0.00005 => "<$0.0001".to_owned(),
        ..1.0 => format!("{amount:.4}"),
        _ => format!("{amount:.2}"),
    }
}

pub(crate) fn bytes(size: u64) -> String {
    match size {
        ..1_000 => format!("{size} B"),
        1_000..1_000_000 => format!("{:.1} kB", size as f64 / 1e3),
        _ => format!("{:.1} MB", size as f64 / 1e6),
    }
}

pub(crate) fn duration(length: SignedDuration) -> String {
    match length.as_secs() {
        ..1 => format!("{} ms", length.as_millis().max(0)),
        1..60 => format!("{:.1} s", length.as_secs_f64()),
        seconds @ 60..3_600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ 3_600..86_400 => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> String {
    duration(to.duration_since(from))
}

/// In the machine's time zone, which the tooltip names.
pub(crate) fn time(at: Timestamp) -> Markup {
    time_as(at, &local(at, "%-d %b %Y, %H:%M"))
}

pub(crate) fn clock(at: Timestamp) -> Markup {
    time_as(at, &local(at, "%T"))
}

pub(crate) fn ago(at: Timestamp) -> Markup {
    match Timestamp::now().duration_since(at).as_mins() {
        0 => time_as(at, "just now"),
        minutes @ 1..60 => time_as(at, &format!("{minutes} min ago")),
        minutes @ 60..1_440 => time_as(at, &format!("{} h ago", minutes / 60)),
        _ => time(at),
    }
}

fn time_as(at: Timestamp, text: &str) -> Markup {
    html! { time datetime={ (format!("{at:.3}")) } title=(local(at, "%F %T %Z")) { (text) } }
}

fn local(at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// A status or the like, without its underscores.
pub(crate) fn words(name: impl ToString) -> String {
    name.to_string().replace('_', " ")
}

/// A length in SVG, since the pages' policy allows no inline style.
pub(crate) fn percent(share: f64) -> String {
    format!("{:.2}%", share.clamp(0.0, 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_the_digits_that_matter() {
        assert_eq!([0, 999, 1_234_567].map(number), ["0", "999", "1,234,567"]);
        let amounts = ["0", "0.00001", "0.01234", "12.345678"].map(|it| money(it.parse().unwrap()));
        assert_eq!(amounts, ["$0", "<$0.0001", "$0.0123", "$12.35"]);
        let lengths = [12, 1_500, 61_000, 3_720_000].map(SignedDuration::from_millis);
        assert_eq!(lengths.map(duration), ["12 ms", "1.5 s", "1m 01s", "1h 02m"]);
    }
}
