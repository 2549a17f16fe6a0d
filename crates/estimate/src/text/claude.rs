//! Claude's tokenizers, which are unpublished, as the `ctok` project reconstructed them.
//!
//! Words are wrapped in markers, their case is moved into a marker, and a single space between
//! two markers is dropped. The count is the fewest pieces of the vocabulary that spell the result.
//! ctok's rules for single rare characters are left out.

use std::sync::OnceLock;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::trie::Trie;

const BEGIN: char = '\u{1}';
const END: char = '\u{2}';
const TITLE_CASE: char = '\u{3}';
const ALL_CAPITALS: char = '\u{4}';

pub(super) struct Generation {
    pieces: &'static [u8],
    trie: OnceLock<Trie>,
    straightens_quotes: bool,
    marks_all_capitals: bool,
    /// Whether a marker comes before text that does not start with one of its own.
    marks_start: bool,
}

pub(super) static GENERATION_3: Generation = Generation {
    pieces: include_bytes!("../../data/claude-3.bin"),
    trie: OnceLock::new(),
    straightens_quotes: true,
    marks_all_capitals: true,
    marks_start: true,
};

pub(super) static GENERATION_4_7: Generation = Generation {
    pieces: include_bytes!("../../data/claude-4.7.bin"),
    trie: OnceLock::new(),
    straightens_quotes: false,
    marks_all_capitals: false,
    marks_start: false,
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    /// Takes a marker on each side where a space touches it.
    Punctuation,
    /// Ideographs, digits, emoji and white space take no markers.
    Bare,
}

impl Generation {
    pub(super) fn is_loaded(&self) -> bool {
        self.trie.get().is_some()
    }

    pub(super) fn count(&self, text: &str) -> u64 {
        let load = || Trie::new(&self.pieces.split(|byte| *byte == 0).collect::<Vec<_>>());
        self.trie.get_or_init(load).fewest_pieces(self.mark(&self.normalise(text)).as_bytes())
    }

    fn normalise(&self, text: &str) -> String {
        let fold = |c: char| match c {
            '\t' | '\n' | ' '..='~' | '\u{3000}' => Some(c),
            '\0' => Some(' '),
            '‘' | '’' if self.straightens_quotes => Some('\''),
            '“' | '”' if self.straightens_quotes => Some('"'),
            '\u{e000}'..='\u{f8ff}' => None,
            _ if c.is_control() => None,
            _ if c.is_whitespace() => Some(' '),
            _ => Some(c),
        };
        if text.is_ascii() || is_nfc(text) {
            text.chars().filter_map(fold).collect()
        } else {
            text.nfc().filter_map(fold).collect()
        }
    }

    fn mark(&self, text: &str) -> String {
        let mut marked = String::with_capacity(text.len() * 3 / 2);
        let mut start = 0;
        let mut previous = if self.marks_start { " " } else { "" };
        if self.marks_start && text.starts_with(|c| c != ' ' && kind(c) == Kind::Bare) {
            marked.push(BEGIN);
        }
        while let Some(first) = text[start..].chars().next() {
            let of_run = kind(first);
            let length = text[start..].find(|c| kind(c) != of_run).unwrap_or(text.len() - start);
            let (run, after) = text[start..].split_at(length);
            match of_run {
                Kind::Word => {
                    let contracted = previous == "'"
                        && matches!(run, "s" | "t" | "d" | "m" | "ll" | "re" | "ve");
                    self.mark_word(run, contracted, &mut marked);
                }
                Kind::Punctuation => {
                    let opens_word = run == "'" && after.starts_with(|c| kind(c) == Kind::Word);
                    if previous.ends_with(' ') && !opens_word {
                        drop_seam(&mut marked);
                        marked.push(BEGIN);
                    }
                    marked.push_str(run);
                    if after.starts_with(' ') && !after.starts_with("  ") {
                        marked.push(END);
                    }
                }
                Kind::Bare => marked.push_str(run),
            }
            previous = run;
            start += length;
        }
        marked
    }

    fn mark_word(&self, word: &str, contracted: bool, marked: &mut String) {
        let mut letters = word.chars();
        let case = if !letters.next().is_some_and(char::is_uppercase) {
            None
        } else if !letters.clone().any(char::is_uppercase) {
            Some(TITLE_CASE)
        } else {
            let long_enough = self.marks_all_capitals && letters.clone().count() >= 3;
            (long_enough && letters.all(char::is_uppercase)).then_some(ALL_CAPITALS)
        };
        drop_seam(marked);
        marked.extend(case);
        marked.extend((!contracted).then_some(BEGIN));
        match case {
            Some(_) => marked.extend(word.chars().flat_map(char::to_lowercase)),
            None => marked.push_str(word),
        }
        marked.push(END);
    }
}

fn drop_seam(marked: &mut String) {
    if marked.strip_suffix(' ').is_some_and(|before| before.ends_with(END)) {
        marked.pop();
    }
}

fn kind(c: char) -> Kind {
    match c {
        'a'..='z' | 'A'..='Z' => Kind::Word,
        '0'..='9' | ' ' | '\t' | '\n' => Kind::Bare,
        _ if c.is_ascii() => Kind::Punctuation,
        '\u{3000}'..='\u{303f}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7a3}'
        | '\u{f900}'..='\u{faff}'
        | '\u{10000}'.. => Kind::Bare,
        _ if c.is_alphabetic() => Kind::Word,
        _ => Kind::Punctuation,
    }
}
