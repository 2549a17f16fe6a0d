//! How much of each input's text reached a model.
//!
//! Text is compared by its letters and digits alone, in short probes that stay within one line. So
//! it is found however it was escaped, wrapped or numbered by the tool that an agent read it with.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aho_corasick::AhoCorasick;
use sekisho_protocol::Json;

const PROBE_CHARACTERS: usize = 24;
/// Anything shorter could be in any request by chance.
const MIN_PROBE_CHARACTERS: usize = 8;
const MAX_PROBES_PER_INPUT: usize = 200;

pub(super) struct Coverage {
    finder: AhoCorasick,
    /// For each probe, its input and whether it has been seen.
    probes: Vec<(usize, AtomicBool)>,
}

impl Coverage {
    pub(super) fn of(texts: impl Iterator<Item = String>) -> Self {
        let probes = texts
            .enumerate()
            .flat_map(|(input, text)| probes(&text).into_iter().map(move |probe| (input, probe)));
        let (probes, texts): (Vec<_>, Vec<_>) =
            probes.map(|(input, text)| ((input, AtomicBool::new(false)), text)).unzip();
        Self { finder: AhoCorasick::new(texts).expect("the probes are few and short"), probes }
    }

    pub(super) fn saw(&self, request: &[u8]) {
        if self.probes.iter().all(|(_, seen)| seen.load(Relaxed)) {
            return;
        }
        let mut text = String::with_capacity(request.len());
        gather(&serde_json::from_slice(request).unwrap_or_default(), &mut text);
        for found in self.finder.find_overlapping_iter(&text) {
            self.probes[found.pattern()].1.store(true, Relaxed);
        }
    }

    /// Rounded up, so that it is 0 only if none was sent. `None` for an input without text.
    pub(super) fn percent_sent(&self, input: usize) -> Option<u8> {
        let own = || self.probes.iter().filter(|(owner, _)| *owner == input);
        let (seen, all) = (own().filter(|(_, seen)| seen.load(Relaxed)).count(), own().count());
        (all > 0).then(|| (seen * 100).div_ceil(all).try_into().unwrap_or(100))
    }
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| character.is_alphanumeric())
}

fn gather(json: &Json, text: &mut String) {
    match json {
        Json::String(string) => text.extend(letters(string)),
        Json::Array(items) => items.iter().for_each(|item| gather(item, text)),
        Json::Object(fields) => fields.values().for_each(|field| gather(field, text)),
        _ => {}
    }
}

/// Spread evenly over the text.
fn probes(text: &str) -> Vec<String> {
    let pieces = |shortest: usize| {
        text.lines().flat_map(move |line| {
            let mut rest = letters(line);
            std::iter::from_fn(move || {
                let piece: String = rest.by_ref().take(PROBE_CHARACTERS).collect();
                (piece.chars().count() >= shortest).then_some(piece)
            })
        })
    };
    let (shortest, count) = match pieces(MIN_PROBE_CHARACTERS).count() {
        0 => (1, pieces(1).count()),
        count => (MIN_PROBE_CHARACTERS, count),
    };
    pieces(shortest).step_by(count.div_ceil(MAX_PROBES_PER_INPUT).max(1)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_found_through_line_numbers_and_escapes() {
        let read = "The \"first\" line\n潮力発電所が開業しました\n";
        let half = "One half is sent\nand this one never\n";
        let coverage =
            Coverage::of([read, half, "Nobody reads this.", "?!"].map(str::to_owned).into_iter());

        let tool_output = "1\tThe \"first\" line\n2\t潮力発電所が開業しました\n";
        coverage.saw(
            json!({ "messages": [{ "content": tool_output }, "One half is sent"] })
                .to_string()
                .as_bytes(),
        );

        assert_eq!(
            [0, 1, 2, 3].map(|input| coverage.percent_sent(input)),
            [Some(100), Some(50), Some(0), None]
        );
    }
}
