//! The words of CEL.

use std::ops::Range;

use sekisho_protocol::Value;

use super::{number, scan};

/// The longer of two that start alike comes first.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", ".", "(", ")", "[", "]", "{", "}", ",", "<", ">", "+", "-",
    "*", "/", "%", "!", "?", ":",
];
const BAD_STRING: &str =
    "this string is not closed, or has an unknown `\\` escape; write r'…' for a pattern";

pub(super) struct Token {
    pub kind: Lexeme,
    pub range: Range<usize>,
}

#[derive(PartialEq)]
pub(super) enum Lexeme {
    Name,
    /// Punctuation, an operator, or `in`.
    Symbol,
    /// Without its sign.
    Number,
    Literal(Value),
    Malformed(&'static str),
    Unknown,
    End,
}

/// The first token at or after the byte `from`.
pub(super) fn next(source: &str, from: usize) -> Token {
    let mut rest = source[from..].trim_ascii_start();
    while rest.starts_with("//") {
        rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_ascii_start();
    }
    let start = source.len() - rest.len();
    let word = &rest[..run(rest.as_bytes(), |byte| byte.is_ascii_alphanumeric() || *byte == b'_')];
    let (kind, length) = match rest.as_bytes() {
        [] => (Lexeme::End, 0),
        [b'\'' | b'"', ..] => string(rest, 0),
        [b'r' | b'R', b'\'' | b'"', ..] => string(rest, 1),
        [b'b' | b'B', b'\'' | b'"', ..] => {
            (Lexeme::Malformed("bytes are not supported; use a string"), 1)
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Lexeme::Number, numeral(rest.as_bytes())),
        _ if !word.is_empty() => (keyword(word).unwrap_or(Lexeme::Name), word.len()),
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => (Lexeme::Symbol, symbol.len()),
            None => {
                let letters = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
                (Lexeme::Unknown, letters.max(rest.ceil_char_boundary(1)))
            }
        },
    };
    Token { kind, range: start..start + length }
}

fn keyword(word: &str) -> Option<Lexeme> {
    match word {
        "true" | "false" => Some(Lexeme::Literal(Value::Bool(word == "true"))),
        "null" => Some(Lexeme::Literal(Value::Null)),
        "in" => Some(Lexeme::Symbol),
        _ => None,
    }
}

fn run(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| belongs(byte)).count()
}

/// The length of the number that `text` starts with.
fn numeral(text: &[u8]) -> usize {
    let digits = |from: usize| from + run(&text[from..], u8::is_ascii_digit);
    let unsigned = |end: usize| end + usize::from(matches!(text.get(end), Some(b'u' | b'U')));
    if let [b'0', b'x', first, ..] = text
        && first.is_ascii_hexdigit()
    {
        return unsigned(2 + run(&text[2..], u8::is_ascii_hexdigit));
    }
    let whole = digits(0);
    let end = if let [b'.', b'0'..=b'9', ..] = text[whole..] { digits(whole + 1) } else { whole };
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        _ if end == whole => unsigned(end),
        _ => end,
    }
}

/// The value of a [`Lexeme::Number`]. None if it is out of range.
pub(super) fn number_value(text: &str, is_negative: bool) -> Option<Value> {
    let whole = |digits: &str, radix| {
        let unsigned = digits.strip_suffix(['u', 'U']);
        let size = u64::from_str_radix(unsigned.unwrap_or(digits), radix).ok()?;
        match (is_negative, unsigned) {
            (true, _) => 0_i64.checked_sub_unsigned(size).map(Into::into),
            (false, Some(_)) => Some(size.into()),
            (false, None) => i64::try_from(size).ok().map(Into::into),
        }
    };
    let number = match text.strip_prefix("0x") {
        Some(digits) => whole(digits, 16),
        None if text.contains(['.', 'e', 'E']) => {
            let size: f64 = text.parse().ok()?;
            number::from_f64(if is_negative { -size } else { size }).ok()
        }
        None => whole(text, 10),
    };
    number.map(Value::Number)
}

/// The string whose quote is at `open`, after any `r`.
fn string(text: &str, open: usize) -> (Lexeme, usize) {
    let (quote, end) = scan::string(text.as_bytes(), open);
    let body = text.get(open + quote..end - quote).filter(|_| end <= text.len());
    let body = body.filter(|body| quote == 3 || !body.contains(['\n', '\r']));
    let value = body.and_then(|body| match open {
        0 if body.contains('\\') => unescape(body).map(|text| text.as_str().into()),
        _ => Some(body.into()),
    });
    match value {
        Some(value) => (Lexeme::Literal(value), end),
        None => (Lexeme::Malformed(BAD_STRING), open + 1),
    }
}

fn unescape(mut body: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((plain, escape)) = body.split_once('\\') {
        let code = |digits: Range<usize>, radix| {
            let written = escape.get(digits.clone()).filter(|it| !it.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(written, radix).ok()?)?, digits.end))
        };
        let (character, length) = match escape.chars().next()? {
            'a' => ('\x07', 1),
            'b' => ('\x08', 1),
            'f' => ('\x0c', 1),
            'n' => ('\n', 1),
            'r' => ('\r', 1),
            't' => ('\t', 1),
            'v' => ('\x0b', 1),
            itself @ ('"' | '\'' | '\\' | '?' | '`') => (itself, 1),
            '0'..='3' => code(0..3, 8)?,
            'x' | 'X' => code(1..3, 16)?,
            'u' => code(1..5, 16)?,
            'U' => code(1..9, 16)?,
            _ => return None,
        };
        text += plain;
        text.push(character);
        body = &escape[length..];
    }
    Some(text + body)
}
