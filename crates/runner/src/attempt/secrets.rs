//! Finds a job's secrets in what it puts out.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use aho_corasick::AhoCorasick;
use serde_json::json;

const MASK: &[u8] = b"***";

#[derive(Clone)]
pub(super) struct Secrets {
    /// Each secret's name with one of its spellings: as it is, and as JSON escapes it.
    spellings: Vec<(String, String)>,
    /// Absent for a job without secrets, which then pays nothing.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let spell = |(name, value): (&String, &String)| {
            // A key that was read from a file often has a line end, which a job would strip.
            let value = Some(value.trim()).filter(|value| !value.is_empty()).unwrap_or(value);
            let escaped = json!(value).to_string();
            [value, &escaped[1..escaped.len() - 1]]
                .map(|spelling| (name.clone(), spelling.to_owned()))
        };
        let spellings: Vec<_> = secrets.flat_map(spell).collect();
        let finder = (!spellings.is_empty()).then(|| {
            AhoCorasick::new(spellings.iter().map(|(_, text)| text))
                .expect("an environment is far below its limits")
        });
        Self { spellings, finder }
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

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
