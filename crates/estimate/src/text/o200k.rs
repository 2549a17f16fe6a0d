//! OpenAI's o200k tokenizer, with two shortcuts: ASCII is split without the regular expression,
//! and the counts of recent pieces are remembered.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ahash::RandomState;

/// A run of text that no token crosses: a word, a group of digits, punctuation or space.
pub(super) struct Piece<'a> {
    pub text: &'a str,
    pub tokens: Tokens,
}

/// A token's id is its rank by frequency, so smaller vocabularies tend to lack the high ones.
#[derive(Clone, Copy)]
pub(super) struct Tokens {
    pub all: u32,
    pub uncommon: u32,
    pub rare: u32,
}

const UNCOMMON_FROM: u32 = 25_000;
const RARE_FROM: u32 = 80_000;

struct Loaded {
    tokenizer: &'static bpe_openai::Tokenizer,
    hasher: RandomState,
    /// Each slot is a piece's hash, with its three counts in place of the lowest 12 bits.
    recent: Vec<AtomicU64>,
}

static LOADED: OnceLock<Loaded> = OnceLock::new();

pub(super) fn is_loaded() -> bool {
    LOADED.get().is_some()
}

pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = Piece<'_>> {
    let loaded = LOADED.get_or_init(|| Loaded {
        tokenizer: bpe_openai::o200k_base(),
        hasher: RandomState::new(),
        recent: std::iter::repeat_with(AtomicU64::default).take(1 << 16).collect(),
    });
    std::iter::from_fn(move || {
        let length = match ascii_piece(text.as_bytes()) {
            Some(length) => length,
            None => loaded.tokenizer.split(text).next()?.len(),
        };
        let (piece, rest) = text.split_at(length);
        text = rest;
        Some(Piece { text: piece, tokens: loaded.tokens(piece.as_bytes()) })
    })
}

impl Loaded {
    fn tokens(&self, piece: &[u8]) -> Tokens {
        let hash = self.hasher.hash_one(piece);
        let slot = &self.recent[(hash & 0xffff) as usize];
        let entry = slot.load(Ordering::Relaxed);
        if entry >> 12 == hash >> 12 {
            let nibble = |shift: u32| (entry >> shift & 0xf) as u32;
            return Tokens { all: nibble(0), uncommon: nibble(4), rare: nibble(8) };
        }
        let ids = self.tokenizer.bpe.encode_via_backtracking(piece);
        let from = |rank: u32| ids.iter().map(|id| u32::from(*id >= rank)).sum();
        let tokens = Tokens { all: from(0), uncommon: from(UNCOMMON_FROM), rare: from(RARE_FROM) };
        if tokens.all < 16 {
            let counts = tokens.all | tokens.uncommon << 4 | tokens.rare << 8;
            slot.store(hash & !0xfff | u64::from(counts), Ordering::Relaxed);
        }
        tokens
    }
}

/// The length of the first piece, where ASCII alone settles it and the case is a common one.
fn ascii_piece(text: &[u8]) -> Option<usize> {
    let skip = |from: usize, keep: fn(&u8) -> bool| {
        from + text[from..].iter().take_while(|byte| keep(byte)).count()
    };
    let (first, second) = (*text.first()?, *text.get(1)?);
    let leads = first == b' ' || first.is_ascii_punctuation();
    let end = if first.is_ascii_alphabetic() || leads && second.is_ascii_alphabetic() {
        let end = skip(skip(usize::from(leads), u8::is_ascii_uppercase), u8::is_ascii_lowercase);
        // A contraction may follow.
        (text.get(end) != Some(&b'\'')).then_some(end)?
    } else if first.is_ascii_digit() {
        text.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count()
    } else if first.is_ascii_punctuation() || first == b' ' && second.is_ascii_punctuation() {
        let end = skip(1, u8::is_ascii_punctuation);
        skip(end, |byte| b"\r\n/".contains(byte))
    } else {
        let end = skip(0, |byte| b" \t\r\n".contains(byte));
        text.get(end).filter(|next| next.is_ascii_graphic())?;
        return match text[..end].iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(newline) => Some(newline + 1),
            // The last space belongs to the next piece.
            None => (end > 1).then(|| end - 1),
        };
    };
    text.get(end)
        .is_none_or(|next| next.is_ascii_graphic() || b" \t\n".contains(next))
        .then_some(end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(3000))]

        #[test]
        fn the_shortcuts_change_no_count(text in "[abstRE01   \n\n\r\t'./({é日²\u{301}\u{a0}\u{b}\u{1}]{0,40}") {
            let library = bpe_openai::o200k_base();
            let expected = library.split(&text).map(|piece| (piece, library.bpe.count(piece.as_bytes())));
            let found = pieces(&text).map(|piece| (piece.text, piece.tokens.all as usize));
            prop_assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        }
    }
}
