//! Wording that the terminal and the pages share.

use std::borrow::Cow;

/// Spells out whatever a terminal would act on, or that would reorder the text around it.
pub fn inert(text: &str) -> Cow<'_, str> {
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
pub fn one_line(text: &str, width: usize) -> String {
    let mut characters = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(width).collect();
    line.extend(characters.next().map(|_| '…'));
    inert(&line).into_owned()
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
