//! Finds a job's secrets in what it puts out.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    io::{self, Read},
};

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

const MASK: &[u8] = b"***";
/// Fewer letters would turn up by chance in any large file of base64.
const MIN_BASE64_LETTERS: usize = 9;

#[derive(Clone)]
pub(super) struct Secrets {
    /// Each secret's name with one of its [`spellings`].
    spellings: Vec<(String, String)>,
    /// Absent for a job without secrets, which then pays nothing.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let spell = |(name, value): (&'a String, &'a String)| {
            // A key that was read from a file often has a line end, which a job would strip.
            let value = Some(value.trim()).filter(|value| !value.is_empty()).unwrap_or(value);
            spellings(value).into_iter().map(move |spelling| (name.clone(), spelling))
        };
        let spellings: Vec<_> = secrets.flat_map(spell).collect();
        let finder = (!spellings.is_empty()).then(|| {
            AhoCorasick::new(spellings.iter().map(|(_, text)| text))
                .expect("an environment is far below its limits")
        });
        Self { spellings, finder }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    /// The name of a secret that it holds.
    pub(super) fn find(&self, content: impl Read) -> io::Result<Option<&str>> {
        let found = self
            .finder
            .as_ref()
            .and_then(|finder| finder.stream_find_iter(content).next())
            .transpose()?;
        Ok(found.map(|found| &*self.spellings[found.pattern()].0))
    }

    pub(super) fn mask<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if self.finder.is_none() {
            return text.into();
        }
        let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
        for (start, end) in self.stretches(text) {
            masked.extend([&text[done..start], MASK].concat());
            done = end;
        }
        masked.extend(&text[done..]);
        masked.into()
    }

    /// Masks the next part of a stream. An end that may be the start of a secret stays in `held`.
    pub(super) fn mask_part<'t>(&self, held: &mut Vec<u8>, part: &'t [u8]) -> Cow<'t, [u8]> {
        if self.finder.is_none() {
            return part.into();
        }
        held.extend(part);
        let spellings = || self.spellings.iter().map(|(_, text)| text.as_bytes());
        let earliest = held.len().saturating_sub(spellings().map(<[u8]>::len).max().unwrap_or(0));
        let may_go_on = |&start: &usize| {
            spellings()
                .any(|text| text.len() > held.len() - start && text.starts_with(&held[start..]))
        };
        let undecided = (earliest..held.len()).find(may_go_on).unwrap_or(held.len());
        let straddling = self
            .stretches(held)
            .into_iter()
            .find(|&(start, end)| start < undecided && undecided < end);
        let rest = held.split_off(straddling.map_or(undecided, |(start, _)| start));
        self.mask(&std::mem::replace(held, rest)).into_owned().into()
    }

    /// Where the secrets are, in order. Those that overlap make one stretch.
    fn stretches(&self, text: &[u8]) -> Vec<(usize, usize)> {
        let mut stretches: Vec<(usize, usize)> = Vec::new();
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
            let mut start = found.start();
            while let Some((earlier, _)) = stretches.pop_if(|(_, end)| *end > start) {
                start = start.min(earlier);
            }
            stretches.push((start, found.end()));
        }
        stretches
    }
}

/// As it is, and as a program may print it without meaning to: in JSON, in a URL, and in base64, as
/// `curl -v` shows a password.
fn spellings(secret: &str) -> BTreeSet<String> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let json = json!(secret).to_string();
    let url = utf8_percent_encode(secret, RESERVED).to_string();
    // It may start at any byte of a group of three, and shares its outer letters with its neighbours.
    let base64 = (0..3usize).filter_map(|offset| {
        let letters = BASE64_STANDARD_NO_PAD.encode(" ".repeat(offset) + secret);
        let own = letters.get((offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6)?;
        (own.len() >= MIN_BASE64_LETTERS).then(|| own.to_owned())
    });
    [secret.to_owned(), json[1..json.len() - 1].to_owned(), url].into_iter().chain(base64).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_secret_is_found_in_a_url_and_in_a_basic_login() {
        let (name, value) = ("A".to_owned(), "p@ss/word".to_owned());
        let secrets = Secrets::new([(&name, &value)].into_iter());
        let login = |user| BASE64_STANDARD_NO_PAD.encode(format!("{user}:{value}"));

        for text in ["?key=p%40ss%2Fword&".to_owned(), login("a"), login("ab"), login("abc")] {
            assert_eq!(secrets.find(text.as_bytes()).unwrap(), Some("A"), "{text}");
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let values = [("A", "hunter"), ("B", "hunter22\nline"), ("C", "to\"ken\n")];
        let values: BTreeMap<_, _> =
            values.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let secrets = Secrets::new(values.iter());
        let text = b"a hunter22\nline, a hunter2, to\\\"ken, to\"ken hunt";

        for size in 1..text.len() {
            let (mut held, mut masked) = (Vec::new(), Vec::new());
            text.chunks(size).for_each(|part| masked.extend(&*secrets.mask_part(&mut held, part)));
            masked.extend(&*secrets.mask(&held));
            assert_eq!(
                String::from_utf8(masked).unwrap(),
                "a ***, a ***2, ***, *** hunt",
                "{size}"
            );
        }
    }
}
