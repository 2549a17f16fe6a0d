//! OpenAI's o200k tokenizer, with two shortcuts: ASCII is split without the regular expression,
//! and the counts of recent pieces are remembered.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ahash::RandomState;

use super::window::{self, WIDTH};

/// A token's id is its rank by frequency, so smaller vocabularies tend to lack the high ones.
#[derive(Clone, Copy)]
pub(super) struct Tokens {
    pub all: u32,
    pub uncommon: u32,
    pub rare: u32,
}

const UNCOMMON_FROM: u32 = 25_000;
const RARE_FROM: u32 = 80_000;
/// A piece up to this length is hashed as one number.
const SHORT: usize = size_of::<u128>();

struct Loaded {
    tokenizer: &'static bpe_openai::Tokenizer,
    hasher: RandomState,
    /// Each slot is a piece's hash, with its three counts in place of the lowest 12 bits.
    recent: Box<[[AtomicU64; 2]]>,
}

static LOADED: OnceLock<Loaded> = OnceLock::new();

pub(super) fn is_loaded() -> bool {
    LOADED.get().is_some()
}

pub(super) fn count(text: &str) -> u64 {
    let mut count = 0;
    pieces(text, |_, tokens| count += u64::from(tokens.all));
    count
}

/// Visits each run that no token crosses: a word, a group of digits, punctuation or space.
pub(super) fn pieces(text: &str, mut visit: impl FnMut(Range<usize>, Tokens)) {
    let loaded = LOADED.get_or_init(|| Loaded {
        tokenizer: bpe_openai::o200k_base(),
        hasher: RandomState::new(),
        recent: std::iter::repeat_with(Default::default).take(1 << 16).collect(),
    });
    let mut padded;
    let mut found = [(0, Lookup::default()); WIDTH];
    let mut at = 0;
    while let rest @ [first, ..] = &text.as_bytes()[at..] {
        let ahead: &[u8; WIDTH + SHORT] = match rest.first_chunk() {
            Some(ahead) => ahead,
            None => {
                padded = [0; WIDTH + SHORT];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let mut ends = ahead.first_chunk().filter(|_| first.is_ascii()).map_or(0, window::starts);
        // All are looked up before any is used, so that the waits for memory overlap.
        let (mut start, mut count) = (0, 0);
        while ends != 0 {
            let end = ends.trailing_zeros() as usize;
            let hash = match (ahead[start..].first_chunk(), KEEP.get(end - start)) {
                (Some(bytes), Some(keep)) => {
                    loaded.hasher.hash_one(u128::from_le_bytes(*bytes) & keep)
                }
                _ => loaded.hasher.hash_one(&ahead[start..end]),
            };
            found[count] = (end, loaded.look_up(hash));
            (start, count, ends) = (end, count + 1, ends & (ends - 1));
        }
        if count == 0 {
            let piece = loaded.tokenizer.split(&text[at..]).next().map_or(rest, str::as_bytes);
            found[0] = (piece.len(), loaded.look_up(loaded.hasher.hash_one(piece)));
            count = 1;
        }
        let window_start = at;
        for (end, lookup) in &found[..count] {
            let piece = at..window_start + end;
            at = piece.end;
            let tokens = lookup.tokens();
            let encode = || loaded.encode(lookup.hash, &text.as_bytes()[piece.clone()]);
            visit(piece.clone(), tokens.unwrap_or_else(encode));
        }
    }
}

/// By length, the bits that belong to a short piece. It holds no zero, so they name it alone.
static KEEP: [u128; SHORT + 1] = {
    let mut keep = [0; SHORT + 1];
    let mut length = 1;
    while length <= SHORT {
        keep[length] = keep[length - 1] << 8 | 0xff;
        length += 1;
    }
    keep
};

/// A piece's hash, and the two slots that could hold its counts.
#[derive(Clone, Copy, Default)]
struct Lookup {
    hash: u64,
    entries: [u64; 2],
}

impl Lookup {
    fn tokens(&self) -> Option<Tokens> {
        let [newer, older] = self.entries;
        let names_piece = |entry: u64| entry >> 12 == self.hash >> 12;
        let entry = select_unpredictable(names_piece(newer), newer, older);
        let nibble = |shift: u32| (entry >> shift & 0xf) as u32;
        names_piece(entry).then(|| Tokens { all: nibble(0), uncommon: nibble(4), rare: nibble(8) })
    }
}

impl Loaded {
    fn slots(&self, hash: u64) -> &[AtomicU64; 2] {
        &self.recent[(hash & 0xffff) as usize]
    }

    fn look_up(&self, hash: u64) -> Lookup {
        let [newer, older] = self.slots(hash);
        Lookup { hash, entries: [newer.load(Ordering::Relaxed), older.load(Ordering::Relaxed)] }
    }

    #[cold]
    fn encode(&self, hash: u64, piece: &[u8]) -> Tokens {
        let ids = self.tokenizer.bpe.encode_via_backtracking(piece);
        let from = |rank: u32| ids.iter().map(|id| u32::from(*id >= rank)).sum();
        let tokens = Tokens { all: from(0), uncommon: from(UNCOMMON_FROM), rare: from(RARE_FROM) };
        if tokens.all < 16 {
            let counts = tokens.all | tokens.uncommon << 4 | tokens.rare << 8;
            let entry = hash & !0xfff | u64::from(counts);
            let [newer, older] = self.slots(hash);
            older.store(newer.swap(entry, Ordering::Relaxed), Ordering::Relaxed);
        }
        tokens
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[track_caller]
    fn check(text: &str) {
        let library = bpe_openai::o200k_base();
        let expected = library.split(text).map(|it| (it, library.bpe.count(it.as_bytes())));
        let mut found = Vec::new();
        pieces(text, |piece, tokens| found.push((&text[piece], tokens.all as usize)));
        assert_eq!(found, expected.collect::<Vec<_>>());
    }

    #[test]
    fn prose_code_and_tables_split_as_the_library_splits_them() {
        check(include_str!("../../data/NOTICE"));
        check(include_str!("../../data/classes.tsv"));
        check(include_str!("../request.rs"));
    }

    proptest! {
        #![proptest_config(crate::seeded(600))]

        #[test]
        fn the_shortcuts_change_no_count(
            mixed in "[abstRE01   \n\n\r\t'./({é日²ſ\u{301}\u{a0}\u{b}\u{1}\u{0}]{0,40}",
            ascii in "([asRE01  \n\r\t'.//(]| {1,70}|[as]{1,20}|[0-9]{1,9}|[ \n/.]{1,9}){0,50}",
        ) {
            check(&mixed);
            check(&ascii);
        }
    }
}
