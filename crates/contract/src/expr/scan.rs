//! Finding brackets in CEL source without being misled by its strings and comments.

/// Each byte from `from` on that is outside strings and comments, with its offset.
pub(crate) fn code(source: &str, from: usize) -> impl Iterator<Item = (usize, u8)> {
    let bytes = source.as_bytes();
    let mut at = from;
    std::iter::from_fn(move || {
        loop {
            match *bytes.get(at..)? {
                [] => return None,
                [b'"' | b'\'', ..] => at = string(bytes, at).1,
                [b'/', b'/', ..] => {
                    at += bytes[at..].iter().take_while(|&&byte| byte != b'\n').count()
                }
                [byte, ..] => {
                    at += 1;
                    return Some((at - 1, byte));
                }
            }
        }
    })
}

/// The length of the quotes at `start`, and the offset after those that close them, which is past
/// the end if none do.
pub(super) fn string(bytes: &[u8], start: usize) -> (usize, usize) {
    let triple = [bytes[start]; 3];
    let quote = if bytes[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let is_raw = matches!(bytes[..start], [.., b'r' | b'R']);
    let mut at = start + quote.len();
    while at < bytes.len() && !bytes[at..].starts_with(quote) {
        at += if bytes[at] == b'\\' && !is_raw { 2 } else { 1 };
    }
    (quote.len(), at + quote.len())
}

/// The offset just past the bracket that closes the one at `open`.
pub(super) fn past_closing(source: &str, open: usize) -> usize {
    let mut depth = 0;
    let closing = code(source, open).find(|&(_, byte)| {
        depth += nesting(byte);
        depth == 0
    });
    closing.map_or(source.len(), |(at, _)| at + 1)
}

pub(super) fn nesting(byte: u8) -> i32 {
    match byte {
        b'(' | b'[' | b'{' => 1,
        b')' | b']' | b'}' => -1,
        _ => 0,
    }
}
