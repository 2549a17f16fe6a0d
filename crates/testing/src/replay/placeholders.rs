//! Stands `<sekisho:NAME>` for each thing that is particular to one attempt on one machine.

use std::{cmp::Reverse, path::Path};

use regex::{Captures, Regex, RegexBuilder};
use sekisho_protocol::Json;

use super::edit_strings;

/// A secret that is shorter is a word that ordinary text is full of.
const MIN_LENGTH: usize = 4;
const CELL: &str = "cell";

pub(super) struct Placeholders {
    /// Each placeholder with its text, the longest text first.
    pairs: Vec<(String, String)>,
    finder: Option<Regex>,
    cell: String,
}

impl Placeholders {
    pub(super) fn new(cell: &Path, particulars: &[(String, String)]) -> Self {
        let pairs = particulars.iter().filter(|(_, text)| text.len() >= MIN_LENGTH);
        let mut pairs: Vec<_> =
            pairs.map(|(name, text)| (placeholder(name), text.clone())).collect();
        // Inside a tool call's arguments, JSON is itself a string.
        let escaped = pairs.iter().map(|(name, text)| {
            let quoted = Json::from(text.as_str()).to_string();
            (name.clone(), quoted[1..quoted.len() - 1].to_owned())
        });
        let mut spellings: Vec<_> = pairs.iter().cloned().chain(escaped).collect();
        spellings.sort_by_key(|(_, text)| Reverse(text.len()));
        let texts: Vec<_> = spellings.iter().map(|(_, text)| regex::escape(text)).collect();
        // A result may name the cell of the job that made it, so any cell counts.
        let state = particulars.iter().find(|(name, _)| name == "state");
        let cells =
            state.map(|(_, state)| format!("|{}/cells/[0-9a-f-]+/[0-9]+", regex::escape(state)));
        let cells = format!(r"(?:/cell{})/[0-9]+(?-u:\b)", cells.unwrap_or_default());
        let pattern = [format!("({cells})")].into_iter().chain(texts).collect::<Vec<_>>().join("|");
        let finder = RegexBuilder::new(&pattern).size_limit(usize::MAX).build().ok();
        pairs.extend(spellings);
        Self { pairs, finder, cell: cell.to_string_lossy().into_owned() }
    }

    pub(super) fn put_in(&self, json: &mut Json) {
        edit_strings(json, &|text| {
            let Some(finder) = &self.finder else { return text.clear() };
            *text = finder.replace_all(text, |found: &Captures| self.name_of(found, text)).into();
        });
    }

    fn name_of(&self, found: &Captures, within: &str) -> String {
        let whole = found.get_match();
        let (before, text, after) =
            (&within[..whole.start()], whole.as_str(), &within[whole.end()..]);
        if found.get(1).is_some() {
            return placeholder(CELL);
        }
        // `/app` or `/root` also turns up in a URL, and at the start of a word.
        let is_escape = before.ends_with("\\n") || before.ends_with("\\t");
        let is_inside_a_word = after.starts_with(char::is_alphanumeric)
            || (before.ends_with(char::is_alphanumeric) && !is_escape);
        let name = self.pairs.iter().find(|(_, other)| other == text).map(|(name, _)| name);
        let is_chance = |name: &&String| {
            is_inside_a_word && text.rfind('/') == Some(0) && !name.contains("secret")
        };
        name.filter(|name| !is_chance(name)).map_or(text, String::as_str).to_owned()
    }

    /// A key has no counterpart in a test, so its placeholder stays.
    pub(super) fn fill(&self, json: &mut Json) {
        edit_strings(json, &|text| {
            if text.contains("<sekisho:") {
                let filled = text.replace(&placeholder(CELL), &self.cell);
                *text = self.pairs.iter().fold(filled, |text, (name, own)| text.replace(name, own));
            }
        });
    }
}

fn placeholder(name: &str) -> String {
    format!("<sekisho:{name}>")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on(cell: &str, folder: &str) -> Placeholders {
        let particulars = [("workdir", folder), ("workflow", folder), ("state", "/var/s")];
        Placeholders::new(Path::new(cell), &particulars.map(|(a, b)| (a.to_owned(), b.to_owned())))
    }

    #[test]
    fn paths_move_and_text_that_only_looks_like_them_stays() {
        let mut json =
            json!(["/app/a /apple x.org/app", "/cell/7/staging /var/s/cells/ab-1/3/22/tmp"]);

        on("/cell/7", "/app").put_in(&mut json);
        on("/cell/90", "/srv/b").fill(&mut json);

        assert_eq!(json, json!(["/srv/b/a /apple x.org/app", "/cell/90/staging /cell/90/tmp"]));
    }
}
