//! Predicts the counts of tokenizers that are not bundled.
//!
//! Text is split as o200k splits it, and each piece adds to a few classes: digits, punctuation,
//! or the words, letters and rare tokens of its script. A tokenizer is a weight for each class,
//! fitted by `scripts/fit_text_classes.py`.

use std::sync::LazyLock;

use super::o200k::{self, Tokens};

/// Each script lasts from its first character to the next entry's.
const SCRIPTS: [(char, Script); 23] = {
    use Script::*;
    [
        ('\0', Ascii),
        ('\u{80}', Latin),
        ('\u{370}', Greek),
        ('\u{400}', Cyrillic),
        ('\u{530}', Caucasian),
        ('\u{590}', Hebrew),
        ('\u{600}', Arabic),
        ('\u{700}', Other),
        ('\u{900}', Devanagari),
        ('\u{980}', Bengali),
        ('\u{a00}', OtherIndic),
        ('\u{e00}', Thai),
        ('\u{e80}', Other),
        ('\u{10a0}', Caucasian),
        ('\u{1100}', Other),
        ('\u{1e00}', Vietnamese),
        ('\u{1f00}', Other),
        ('\u{3040}', Kana),
        ('\u{3100}', Other),
        ('\u{4e00}', Han),
        ('\u{a000}', Other),
        ('\u{ac00}', Hangul),
        ('\u{d7b0}', Other),
    ]
};

#[derive(Clone, Copy, strum::EnumCount, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Script {
    Ascii,
    Latin,
    Vietnamese,
    Greek,
    Cyrillic,
    Caucasian,
    Hebrew,
    Arabic,
    Devanagari,
    Bengali,
    OtherIndic,
    Thai,
    Kana,
    Han,
    Hangul,
    Other,
}

const FOR_EACH_SCRIPT: [&str; 5] = ["word", "further_token", "uncommon", "rare", "letter"];

#[derive(Clone, Copy, strum::EnumCount, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Shape {
    DigitGroup,
    FurtherDigit,
    Space,
    SpaceCharacter,
    Newline,
    Punctuation,
    FurtherPunctuation,
    PunctuationBeforeNewline,
    PunctuationBeforeWord,
    Symbol,
    SymbolByte,
    Contraction,
    Capital,
}

const SHAPES: usize = <Shape as strum::EnumCount>::COUNT;
const CLASSES: usize = SHAPES + <Script as strum::EnumCount>::COUNT * FOR_EACH_SCRIPT.len();

/// The names of the classes, in the order of their rows in `data/classes.tsv`.
pub fn class_names() -> impl Iterator<Item = String> {
    use strum::VariantNames;
    let scripts = Script::VARIANTS.iter();
    let of_scripts = scripts.flat_map(|script| FOR_EACH_SCRIPT.map(|of| format!("{script}_{of}")));
    Shape::VARIANTS.iter().map(ToString::to_string).chain(of_scripts)
}

/// How often each class occurs in a text.
pub fn classes(text: &str) -> [u64; CLASSES] {
    let mut counts = Counts([0; CLASSES]);
    o200k::pieces(text, |piece, tokens| counts.add(&text[piece], tokens));
    counts.0
}

pub(super) fn count(text: &str, families: &[&str]) -> u64 {
    let counts = classes(text);
    let wanted = WEIGHTS.iter().filter(|(family, _)| families.contains(family));
    let totals = wanted.map(|(_, weights)| weights.iter().zip(counts).map(|(w, n)| w * n).sum());
    (totals.max().unwrap_or(0u64) + 500) / 1000
}

/// Thousandths of a token for each class, by family.
static WEIGHTS: LazyLock<Vec<(&str, Vec<u64>)>> =
    LazyLock::new(|| crate::columns(include_str!("../../data/classes.tsv")).collect());

struct Counts([u64; CLASSES]);

impl Counts {
    fn add(&mut self, text: &str, tokens: Tokens) {
        let (bytes, all) = (text.len() as u64, u64::from(tokens.all));
        if text.chars().take(2).any(char::is_alphabetic) {
            self.add_word(text, tokens);
        } else if text.starts_with(|first: char| first.is_ascii_digit()) {
            self.shape(Shape::DigitGroup, 1);
            self.shape(Shape::FurtherDigit, bytes - 1);
        } else if text.trim_start().is_empty() {
            self.shape(if text.contains('\n') { Shape::Newline } else { Shape::Space }, all);
            self.shape(Shape::SpaceCharacter, bytes - 1);
        } else {
            let marks = text.trim();
            self.shape(Shape::PunctuationBeforeNewline, text.contains('\n').into());
            if marks.is_ascii() {
                self.shape(Shape::Punctuation, all);
                // Long rules of one character merge in every vocabulary.
                self.shape(Shape::FurtherPunctuation, marks.len().min(4) as u64 - 1);
            } else {
                self.shape(Shape::Symbol, all);
                self.shape(Shape::SymbolByte, bytes);
            }
        }
    }

    fn add_word(&mut self, text: &str, tokens: Tokens) {
        let word = text.trim_start_matches(|lead: char| !lead.is_alphabetic());
        self.shape(Shape::PunctuationBeforeWord, (word != text && !text.starts_with(' ')).into());
        self.shape(Shape::Contraction, word.contains('\'').into());
        self.shape(
            Shape::Capital,
            word.bytes().filter(u8::is_ascii_uppercase).skip(1).count() as u64,
        );

        let mut highest = '\0';
        for letter in word.chars() {
            highest = highest.max(letter);
            self.0[first_class(letter) + 4] += 1;
        }
        let of_word = [1, tokens.all - 1, tokens.uncommon, tokens.rare];
        for (count, more) in self.0[first_class(highest)..].iter_mut().zip(of_word) {
            *count += u64::from(more);
        }
    }

    fn shape(&mut self, shape: Shape, more: u64) {
        self.0[shape as usize] += more;
    }
}

/// Where the classes of a letter's script begin.
fn first_class(letter: char) -> usize {
    let after =
        if letter.is_ascii() { 1 } else { SCRIPTS.partition_point(|(from, _)| *from <= letter) };
    SHAPES + SCRIPTS[after - 1].1 as usize * FOR_EACH_SCRIPT.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_a_row_for_each_class_in_order() {
        let rows = crate::table(include_str!("../../data/classes.tsv")).skip(1);
        assert_eq!(rows.map(|row| row[0]).collect::<Vec<_>>(), class_names().collect::<Vec<_>>());
    }
}
