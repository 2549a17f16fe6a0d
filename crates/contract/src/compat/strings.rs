//! Strings worth trying against a schema: of its formats, at its lengths, and matching its patterns.

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::schema::dialect::plain_pattern;

/// The longest string or list that is tried.
pub(super) const MAX_LENGTH: usize = 1 << 17;

pub(crate) fn format_example(format: &str) -> Option<&'static str> {
    Some(match format {
        "date" => "2024-01-31",
        "date-time" => "2024-01-31T09:00:00Z",
        "duration" => "P1D",
        "email" | "idn-email" => "name@example.com",
        "hostname" | "idn-hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "json-pointer" => "/a",
        "relative-json-pointer" => "0/a",
        "time" => "09:00:00Z",
        "uri" | "uri-reference" | "uri-template" | "iri" | "iri-reference" => {
            "https://example.com/a"
        }
        "uuid" => "123e4567-e89b-42d3-a456-426614174000",
        _ => return None,
    })
}

/// `text`, lengthened with its last character.
pub(super) fn padded(text: &str, length: usize) -> String {
    let filler = std::iter::repeat(text.chars().last().unwrap_or('a'));
    text.chars().chain(filler).take(length).collect()
}

/// Strings that are likely to match, some of them of the given lengths. The validator has the last
/// word, so it does no harm that look-arounds are ignored.
pub(super) fn matching(pattern: &str, lengths: &[usize]) -> Vec<String> {
    let Ok(tree) = regex_syntax::parse(&without_lookarounds(&plain_pattern(pattern))) else {
        return Vec::new();
    };
    let write = |seed, extra| {
        let mut writer = Writer { text: String::new(), random: seed, extra, steps: 2 * MAX_LENGTH };
        writer.write(&tree);
        writer.text
    };
    let shortest = write(None, 0);
    let mut found = vec![shortest.clone(), format!("{shortest}!"), format!("!{shortest}")];
    for &length in lengths {
        found.extend([
            write(None, length.saturating_sub(shortest.chars().count())),
            padded(&shortest, length),
        ]);
    }
    found.extend(
        (0..24u8).map(|seed| write(Some(fastrand::Rng::with_seed(seed.into())), seed.into())),
    );
    found
}

fn without_lookarounds(pattern: &str) -> String {
    let (mut kept, mut depth, mut in_class, mut is_escaped) = (String::new(), 0, false, false);
    for (at, character) in pattern.char_indices() {
        let starts_lookaround =
            || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[at..].starts_with(start));
        let was_inside = depth > 0;
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '[' | ']' => in_class = character == '[',
            '(' if !in_class && (was_inside || starts_lookaround()) => depth += 1,
            ')' if !in_class && was_inside => depth -= 1,
            _ => {}
        }
        kept.extend((!was_inside && depth == 0).then_some(character));
    }
    kept
}

struct Writer {
    text: String,
    /// Without it, the first choice is taken every time.
    random: Option<fastrand::Rng>,
    /// Repeats that may still be added beyond the least.
    extra: usize,
    steps: usize,
}

impl Writer {
    fn choose(&mut self, count: usize) -> usize {
        self.random.as_mut().map_or(0, |random| random.usize(..count.max(1)))
    }

    fn write(&mut self, tree: &Hir) {
        self.steps = self.steps.saturating_sub(1);
        match tree.kind() {
            HirKind::Literal(literal) => self.text += &String::from_utf8_lossy(&literal.0),
            HirKind::Class(Class::Unicode(class)) => {
                let has = |c: &char| {
                    class
                        .ranges()
                        .iter()
                        .take(64)
                        .any(|range| (range.start()..=range.end()).contains(c))
                };
                let mut readable = ('a'..='z').chain('0'..='9').chain(' '..='~').filter(has);
                // A position past the readable ones stands for the rest of the class.
                let position = if self.random.is_some() {
                    self.choose(readable.clone().count() * 5 / 4 + 1)
                } else {
                    0
                };
                let other =
                    class.ranges().get(self.choose(class.ranges().len())).map(|range| range.end());
                self.text.extend(readable.nth(position).or(other));
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(options) => {
                let position = self.choose(options.len());
                self.write(&options[position]);
            }
            HirKind::Repetition(repeat) => {
                let room = repeat
                    .max
                    .map_or(self.extra, |max| self.extra.min((max - repeat.min) as usize));
                let extra = room - self.choose(room + 1);
                self.extra -= extra;
                for _ in 0..repeat.min as usize + extra {
                    if self.steps == 0 || self.text.len() > MAX_LENGTH {
                        break;
                    }
                    self.write(&repeat.sub);
                }
            }
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        }
    }
}
