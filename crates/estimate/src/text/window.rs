//! Finds where o200k's pieces start in 64 bytes at a time, without its regular expression.
//!
//! Each class of character is a mask with a bit for each byte, so `<< 1` means "comes after" and
//! `>> 1` "comes before". Whatever is not plain ASCII is left to the expression.

pub(super) const WIDTH: usize = 64;

/// A bit for each byte that surely starts a piece, given that the first does. There is none for
/// the first, nor from the first byte that this cannot judge, such as a zero.
pub(super) fn starts(window: &[u8; WIDTH]) -> u64 {
    let [lower, upper, digit, blank, newline, punctuation, apostrophe, space_or_slash] =
        masks(window);
    let (letter, space, slash) =
        (lower | upper, blank & space_or_slash, punctuation & space_or_slash);
    let not_letter = digit | blank | newline | punctuation;
    let contraction = apostrophe & letter << 1 & !(not_letter >> 1);
    let plain = (letter | not_letter) & !contraction;

    // Punctuation takes the line breaks after it, and any slashes among those.
    let taken = onwards(newline & punctuation << 1, newline | slash);
    let (punctuation, newline) = (punctuation & !taken, newline & !taken);

    // White space runs to its last line break. Of the blanks after that, the last stands apart.
    let white = blank | newline;
    let last_blank = blank & !(white >> 1);
    let indent = onwards(last_blank.reverse_bits(), blank.reverse_bits()).reverse_bits();
    let mut starts = first(white) | first(indent) | last_blank;

    // A space joins the punctuation after it, and one blank or mark joins the word after it.
    let marks = first(punctuation) & !(space << 1);
    starts |= marks | first(letter) & !((blank | marks) << 1) | upper & lower << 1;

    let mut group = first(digit);
    while group != 0 {
        starts |= group;
        group = group << 3 & digit & digit << 1 & digit << 2;
    }

    // How white space splits depends on what follows it.
    let judged = (plain & !plain.wrapping_add(1)) & !white;
    starts & u64::MAX.unbounded_shr(judged.leading_zeros()) & !1
}

/// The first bit of each run.
fn first(runs: u64) -> u64 {
    runs & !(runs << 1)
}

/// Each run, from the first of `seeds` in it to its end. A carry does the spreading.
fn onwards(seeds: u64, runs: u64) -> u64 {
    (runs.wrapping_add(seeds) ^ runs | seeds) & runs
}

/// For each byte, a word whose eight bytes say whether it is of each class.
static CLASSES: [u64; 256] = {
    let mut table = [0; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = u64::from_le_bytes([
            byte.is_ascii_lowercase() as u8,
            byte.is_ascii_uppercase() as u8,
            byte.is_ascii_digit() as u8,
            matches!(byte, b' ' | b'\t') as u8,
            matches!(byte, b'\r' | b'\n') as u8,
            byte.is_ascii_punctuation() as u8,
            (byte == b'\'') as u8,
            matches!(byte, b' ' | b'/') as u8,
        ]);
        byte += 1;
    }
    table
};

fn masks(window: &[u8; WIDTH]) -> [u64; 8] {
    let mut rows = [0; 8];
    for (row, bytes) in rows.iter_mut().zip(window.as_chunks::<8>().0) {
        *row = bytes.iter().rfold(0, |row, byte| row * 2 + CLASSES[usize::from(*byte)]);
    }
    // A row has eight bits of every class. Transposing the bytes gathers each class in one word.
    for (step, low) in
        [(1, 0x00ff_00ff_00ff_00ff), (2, 0x0000_ffff_0000_ffff), (4, 0x0000_0000_ffff_ffff_u64)]
    {
        for pair in 0..4 {
            let row = pair / step * 2 * step + pair % step;
            let swapped = (rows[row] >> (8 * step) ^ rows[row + step]) & low;
            rows[row] ^= swapped << (8 * step);
            rows[row + step] ^= swapped;
        }
    }
    rows
}
