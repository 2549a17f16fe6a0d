//! Wording that the terminal and the pages share.

use std::borrow::Cow;

use sekisho_protocol::Refusal;

/// A terminal would act on it, or it would reorder the text around it.
fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Without a branch for each byte, since most text is like this and some is long.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
}

/// The same JSON, with an escape also for each active character that JSON lets stand as it is.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    if is_printable_ascii(json) {
        return json.into();
    }
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match is_active(character) {
            true => shown += &format!("\\u{:04x}", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown.into()
}

/// Spells out each active character.
pub fn inert(text: &str) -> Cow<'_, str> {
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

/// For a table: on one line, and with any indentation kept.
pub fn cell(text: String) -> String {
    if is_printable_ascii(&text) {
        return text;
    }
    let indentation = text.len() - text.trim_start_matches(' ').len();
    format!("{:indentation$}{}", "", one_line(&text, usize::MAX))
}

/// At most `width` characters, with line breaks as spaces.
pub fn one_line(text: &str, width: usize) -> String {
    let mut characters = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(width).collect();
    line.extend(characters.next().map(|_| '…'));
    inert(&line).into_owned()
}

/// `12,345`.
pub fn number(value: impl TryInto<u64>) -> String {
    let digits = value.try_into().unwrap_or(u64::MAX).to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 run`, `2 runs`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = number(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The parts that are not empty.
pub fn joined<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

pub fn refusal(refusal: &Refusal) -> String {
    format!("{} ({}): {}", refusal.code, refusal.origin, refusal.reason)
}

/// As one word of a command that the user is told to type.
pub fn shell_word(word: impl ToString) -> String {
    let word = word.to_string();
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c)) {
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
