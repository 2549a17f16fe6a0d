//! Counts plain text as a family of models does.

pub(crate) mod classes;
mod claude;
mod o200k;
mod trie;
mod window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tokenizer {
    /// OpenAI's, from GPT-4o on.
    O200k,
    /// Claude 3 to 4.6.
    Claude3,
    /// Claude 4.7 and later.
    Claude47,
    /// Predicted from o200k's pieces: the highest count among these columns of `data/classes.tsv`.
    Like(&'static [&'static str]),
}

impl Tokenizer {
    pub(crate) fn count(self, text: &str) -> u64 {
        match self {
            Self::O200k => o200k::count(text),
            Self::Claude3 => claude::GENERATION_3.count(text),
            Self::Claude47 => claude::GENERATION_4_7.count(text),
            Self::Like(families) => classes::count(text, families),
        }
    }

    /// Whether counting would start at once, without loading a vocabulary.
    pub(crate) fn is_loaded(self) -> bool {
        match self {
            Self::O200k | Self::Like(_) => o200k::is_loaded(),
            Self::Claude3 => claude::GENERATION_3.is_loaded(),
            Self::Claude47 => claude::GENERATION_4_7.is_loaded(),
        }
    }
}
