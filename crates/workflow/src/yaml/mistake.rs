//! Why a text is not a YAML document that can be used, in the user's words.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::parse::MAX_DEPTH;
use crate::{
    diagnostic::{Code, Problems},
    source::{FileId, Span},
};

const QUOTE_IT: &str = "check the indentation, and put quotes around a value that holds `: `, ` #`, \
                        a bracket or a brace";
const SPLIT_IT: &str = "split the workflow, or move data to an input";

pub(super) struct Mistake {
    cause: Cause,
    span: Span,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Syntax(String),
    #[error("the file is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("with its aliases expanded, the file holds too many values")]
    TooManyValues,
    #[error("YAML reads `{0}` as a tag")]
    Tag(String),
    #[error("the key `{0}` is given twice")]
    RepeatedKey(String),
    #[error("this key is not text")]
    KeyIsNotText,
    #[error("the file holds more than one YAML document")]
    SecondDocument,
    #[error("this alias is inside the value that it stands for")]
    AliasWithinAnchor,
    #[error("`<<` takes a map, or a list of maps")]
    BadMerge,
}

impl Cause {
    pub(super) fn at(self, span: Span) -> Mistake {
        Mistake { cause: self, span }
    }
}

impl Mistake {
    pub(super) fn of_parser(error: &ScanError, source: &str, file: FileId) -> Self {
        let at = source.char_indices().nth(error.marker().index());
        let (start, width) = at.map_or((source.trim_end().len(), 0), |(at, c)| (at, c.len_utf8()));
        let cause = match error.kind() {
            // The scanner looks ahead through brackets, and meets its own limit first.
            ErrorKind::RecursionLimitExceeded => Cause::TooDeep,
            _ => Cause::Syntax(error.info()),
        };
        cause.at(Span { file, start, end: start + width })
    }

    pub(super) fn report(&self, source: &str, problems: &mut Problems) {
        let (code, fix) = match self.cause {
            Cause::TooDeep | Cause::TooManyValues => (Code::TooLarge, SPLIT_IT),
            Cause::Tag(_) => (Code::InvalidYaml, "put quotes around a value that starts with `!`"),
            Cause::RepeatedKey(_) => (Code::InvalidYaml, "remove or rename one of them"),
            Cause::SecondDocument => (Code::InvalidYaml, "keep one workflow in a file"),
            Cause::AliasWithinAnchor => (Code::InvalidYaml, "write the value out"),
            Cause::BadMerge => (Code::InvalidYaml, "name an anchor, as in `<<: *shared`"),
            Cause::Syntax(_) | Cause::KeyIsNotText => {
                // The parser may stumble a line or two after the cause.
                let start = self.span.start;
                let line_end = source[start..].find('\n').map_or(source.len(), |at| start + at);
                let slip = source[..line_end].rsplit('\n').take(3).find_map(common_slip);
                (Code::InvalidYaml, slip.unwrap_or(QUOTE_IT))
            }
        };
        problems.add(code, self.span, self.cause.to_string(), fix);
    }
}

/// The fix, if the line holds something that looks like YAML and is not.
pub(super) fn common_slip(line: &str) -> Option<&'static str> {
    let is_odd_space = |c: char| c.is_whitespace() && c != ' ';
    let text = line.trim_start_matches(' ');
    let after_colon = text.split_once(':').map_or("", |(_, value)| value);
    Some(match () {
        () if text.starts_with("```") => "remove the code fence around the workflow",
        () if text.starts_with("//") => "start a comment with `#`",
        () if text.starts_with(is_odd_space) => "indent with plain spaces, not tabs or wide spaces",
        () if after_colon.starts_with(is_odd_space) => {
            "put a plain space after the `:`, not a wide or no-break one"
        }
        () if text
            .split_once('：')
            .is_some_and(|(key, _)| key.is_ascii() && !key.contains(' ')) =>
        {
            "write `: ` in place of the wide `：`"
        }
        () => return None,
    })
}
