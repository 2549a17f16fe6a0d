//! Short forms of values, and text made harmless for a terminal.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use sekisho_protocol::{Refusal, Spend, Value};

/// Spells out whatever a terminal would act on, or that would reorder the text around it.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_active(character) {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown.into()
}

/// At most `width` characters, with line breaks as spaces.
pub(crate) fn one_line(text: &str, width: usize) -> String {
    let mut characters = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(width).collect();
    line.extend(characters.next().map(|_| '…'));
    inert(&line).into_owned()
}

pub(crate) fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}", "")).collect::<Vec<_>>().join("\n")
}

/// A string as it is, and anything else as JSON.
pub(crate) fn value(value: &Value) -> String {
    value.scalar_text().unwrap_or_else(|| value.to_json().to_string())
}

pub(crate) fn refusal(refusal: &Refusal) -> String {
    format!("{} ({}): {}", refusal.code, refusal.origin, refusal.reason)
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

/// The parts that are not empty.
pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// As one word of a command that the user is told to type.
pub(crate) fn shell_word(word: impl ToString) -> String {
    let word = word.to_string();
    if word.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c)) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelt_out() {
        assert_eq!(
            inert("a\u{1b}[2J\rb\r\n\u{9b}\u{202e}é\t"),
            "a\\u{1b}[2J\\rb\n\\u{9b}\\u{202e}é\t"
        );
    }
}
