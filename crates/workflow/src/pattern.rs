//! The files that a job declares.

use std::fmt;

use fast_glob::ErrorKind;
use serde::Serialize;

/// A relative path without `..`, or a glob for such paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FilePattern(String);

impl FilePattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Why it is not a glob. It then matches only the file of its own name.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        Some(match fast_glob::validate(&self.0).err()?.kind {
            ErrorKind::UnclosedBrace => "a `{` is not closed",
            ErrorKind::UnclosedBracket => "a `[` is not closed",
            ErrorKind::TrailingBackslash => "it ends with `\\`",
            _ => "it has more than 10 pairs of braces",
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_glob(&self) -> bool {
        self.0.contains(['*', '?', '[', '{', '\\'])
    }

    /// A file that has the pattern's very name matches it too.
    pub fn matches(&self, name: &str) -> bool {
        // To the library, a `!` at the start negates the rest.
        let glob = self.0.trim_start_matches('!');
        let rest = name.strip_prefix(&self.0[..self.0.len() - glob.len()]);
        self.0 == name
            || self.is_glob() && rest.is_some_and(|rest| fast_glob::glob_match(glob, rest))
    }
}

impl fmt::Display for FilePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::FilePattern;

    #[test]
    fn a_pattern_matches_as_in_a_shell() {
        let cases = [
            ("*.md", "記事 1.md", "a/b.md"),
            ("*", ".hidden", "a/b"),
            ("logs/**", "logs/a/b", "logs2/a"),
            ("**/*.{png,jpg}", "a.jpg", "a/b.gif"),
            ("[!a-c]?.txt", "d1.txt", "a1.txt"),
            ("a[1].txt", "a[1].txt", "a2.txt"),
            (r"a\*", "a*", "ab"),
            ("!*.md", "!a.md", "a.txt"),
        ];
        for (text, inside, outside) in cases {
            let pattern = FilePattern::new(text);
            assert!(pattern.matches(inside) && !pattern.matches(outside), "{text}");
        }
    }
}
