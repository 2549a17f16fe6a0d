//! Surveys a PDF in one pass: its pages, and how much text they show in which characters.
//!
//! Objects are never followed, so loops and broken cross-references cost nothing.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use memchr::memmem;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;

use crate::text::Tokenizer;

/// All streams together may grow to this many times the file's size, and to `MAX_INFLATED`.
const MAX_GROWTH: usize = 20;
const MAX_INFLATED: usize = 64 << 20;
/// Assumed of a file that cannot be read: small pages, full of text.
const BYTES_ON_A_PAGE: usize = 10_000;
const GLYPHS_ON_A_PAGE: u64 = 4000;
/// Text that prices a glyph, for the letters in each range.
const SAMPLES: [(RangeInclusive<char>, &str); 4] = [
    (
        '\0'..='\u{36f}',
        "3.2 Terms of delivery\nThe supplier ships each order within 14 days of its confirmation, \
         unless Annex B says\notherwise. The invoice (EUR 1,280) is payable on receipt.\n",
    ),
    (
        '\u{370}'..='\u{8ff}',
        "Поставщик отправляет заказ в течение 14 дней. Счёт оплачивается сразу.",
    ),
    ('\u{900}'..='\u{1cff}', "आपूर्तिकर्ता हर ऑर्डर 14 दिनों में भेजता है। बिल मिलने पर भुगतान करें।"),
    ('\u{2e80}'..='\u{faff}', "納入業者は注文確定後十四日以内に発送し、請求書は受領時に支払う。"),
];

#[derive(Debug, Default)]
pub(crate) struct Pdf {
    pub pages: u64,
    pub images: u64,
    /// The letters that the fonts map their glyphs to.
    alphabet: BTreeSet<char>,
    literal_bytes: u64,
    hex_bytes: u64,
    two_byte_fonts: bool,
    partly_unread: bool,
}

impl Pdf {
    pub(crate) fn survey(file: &[u8]) -> Self {
        let mut pdf = Self::default();
        let mut room = file.len().saturating_mul(MAX_GROWTH).min(MAX_INFLATED);
        let mut rest = file;
        while let Some(keyword) = stream_start(rest) {
            let (objects, data) = (&rest[..keyword], &rest[keyword + 6..]);
            let end = memmem::find(data, b"endstream").unwrap_or(data.len());
            rest = data.get(end + 9..).unwrap_or_default();
            pdf.read_objects(objects);

            let dictionary = &objects[memmem::rfind(objects, b" obj").unwrap_or(0)..];
            let says = |name: &[u8]| names(dictionary, name).next().is_some();
            if says(b"/Image") {
                pdf.images += 1;
            } else if !says(b"/Length1") && !says(b"/XRef") && !says(b"/Metadata") {
                match unfilter(data[..end].trim_ascii_start(), says, &mut room) {
                    Some(objects) if says(b"/ObjStm") => pdf.read_objects(&objects),
                    Some(map) if memmem::find(&map, b"begincmap").is_some() => pdf.read_map(&map),
                    Some(content) => pdf.read_content(&content),
                    None => pdf.partly_unread = true,
                }
            }
        }
        pdf.read_objects(rest);
        if pdf.pages == 0 {
            pdf.pages = file.len().div_ceil(BYTES_ON_A_PAGE) as u64;
        }
        pdf
    }

    /// The text is never put together: its glyphs are priced like the letters of its fonts.
    pub(crate) fn text_tokens(&self, tokenizer: Tokenizer) -> f64 {
        let rate = |text: &str| tokenizer.count(text) as f64 / text.chars().count() as f64;
        let (mut letters, mut rates) = (1.0, rate(SAMPLES[0].1));
        for (range, sample) in SAMPLES {
            let found = self.alphabet.range(range).count() as f64;
            letters += found;
            rates += if found > 0.0 { found * rate(sample) } else { 0.0 };
        }
        self.glyphs() as f64 * rates / letters
    }

    fn glyphs(&self) -> u64 {
        let shown = self.literal_bytes + self.hex_bytes / if self.two_byte_fonts { 2 } else { 1 };
        if self.partly_unread { shown.max(self.pages * GLYPHS_ON_A_PAGE) } else { shown }
    }

    fn read_objects(&mut self, objects: &[u8]) {
        let is_page = |kind: &[u8]| {
            kind.starts_with(b"/Page") && !kind.get(5).is_some_and(u8::is_ascii_alphabetic)
        };
        self.pages +=
            names(objects, b"/Type").filter(|kind| is_page(kind.trim_ascii_start())).count() as u64;
        self.two_byte_fonts |= names(objects, b"/Type0").next().is_some();
    }

    /// Counts the strings between `BT` and `ET`.
    fn read_content(&mut self, content: &[u8]) {
        let mut in_text = false;
        let mut at = 0;
        while let Some(byte) = content.get(at) {
            let rest = &content[at + 1..];
            let is_operator = at == 0 || content[at - 1].is_ascii_whitespace();
            at += 1;
            match byte {
                b'B' | b'E'
                    if is_operator
                        && rest.starts_with(b"T")
                        && rest.get(1).is_none_or(|next| b" \r\n/".contains(next)) =>
                {
                    in_text = *byte == b'B';
                }
                b'(' if in_text => at += self.read_literal(rest),
                b'<' if in_text => {
                    let digits = rest.iter().take_while(|digit| digit.is_ascii_hexdigit()).count();
                    self.hex_bytes += digits as u64 / 2;
                    at += digits;
                }
                _ => {}
            }
        }
    }

    /// Returns the bytes read.
    fn read_literal(&mut self, literal: &[u8]) -> usize {
        let (mut at, mut open) = (0, 1);
        while let Some(byte) = literal.get(at) {
            at += 1;
            match byte {
                b'(' => open += 1,
                b')' if open == 1 => break,
                b')' => open -= 1,
                b'\\' => {
                    let octal =
                        literal[at..].iter().take(3).take_while(|digit| digit.is_ascii_digit());
                    at += octal.count().max(1);
                }
                _ => {}
            }
            self.literal_bytes += 1;
        }
        // Typesetters leave a wide gap in place of a space.
        if let Some([b'-', gap @ ..]) = literal.get(at..at + 4) {
            self.literal_bytes += u64::from(gap.iter().all(u8::is_ascii_digit));
        }
        at
    }

    /// Takes the last code on each line of a `ToUnicode` map, which is a character.
    fn read_map(&mut self, map: &[u8]) {
        let character = |line: &[u8]| {
            let code = &line[memchr::memrchr(b'<', line)? + 1..];
            char::from_u32(u32::from_str_radix(str::from_utf8(code.get(..4)?).ok()?, 16).ok()?)
        };
        let lines = map.split(|byte| b"\r\n".contains(byte));
        self.alphabet.extend(lines.filter_map(character).filter(|c| c.is_alphabetic()));
    }
}

fn stream_start(bytes: &[u8]) -> Option<usize> {
    memmem::find_iter(bytes, b"stream").find(|at| matches!(bytes.get(at + 6), Some(b'\r' | b'\n')))
}

/// What follows each use of a name, but not of a longer one.
fn names<'a>(bytes: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let rests = memmem::find_iter(bytes, name).map(|at| &bytes[at + name.len()..]);
    rests.filter(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}

/// `None` for a stream that is encrypted, damaged, in a rare filter, or past the `room` left.
fn unfilter<'a>(
    data: &'a [u8],
    says: impl Fn(&[u8]) -> bool,
    room: &mut usize,
) -> Option<Cow<'a, [u8]>> {
    let mut data = Cow::Borrowed(data);
    if says(b"/ASCII85Decode") {
        data = ascii85(&data).into();
    }
    if says(b"/FlateDecode") {
        let inflated = decompress_to_vec_zlib_with_limit(&data, *room);
        *room = room
            .saturating_sub(inflated.as_ref().map_or_else(|error| error.output.len(), Vec::len));
        data = inflated.ok()?.into();
    } else if says(b"/Filter") && !says(b"/ASCII85Decode") {
        return None;
    }
    Some(data)
}

fn ascii85(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut group, mut digits) = (Vec::new(), 0u32, 0usize);
    let text = text.iter().take_while(|digit| **digit != b'~');
    for digit in text {
        match digit {
            b'z' => digits = 5,
            b'!'..=b'u' => {
                (group, digits) =
                    (group.wrapping_mul(85).wrapping_add(u32::from(digit - b'!')), digits + 1)
            }
            _ => {}
        }
        if digits == 5 {
            bytes.extend(group.to_be_bytes());
            (group, digits) = (0, 0);
        }
    }
    let padded = (digits..5).fold(group, |group, _| group.wrapping_mul(85).wrapping_add(84));
    bytes.extend(&padded.to_be_bytes()[..digits.max(1) - 1]);
    bytes
}

#[cfg(test)]
mod tests {
    use miniz_oxide::deflate::compress_to_vec_zlib;
    use proptest::prelude::*;

    use super::*;

    fn stream(kind: &str, content: &[u8]) -> Vec<u8> {
        let head = format!("1 0 obj <<{kind}/Filter/FlateDecode>>\nstream\r\n");
        [head.as_bytes(), &compress_to_vec_zlib(content, 1), b"\nendstream endobj\n"].concat()
    }

    #[test]
    fn pages_and_text_are_found_inside_compressed_streams() {
        let file = [
            b"%PDF-1.7\n2 0 obj <</Type /Pages>> endobj 3 0 obj <</Type\n/Page>> endobj\n".to_vec(),
            stream("/Type/ObjStm", b"<</Type/Page/Parent 2 0 R>><</Type/Page>><</Subtype/Type0>>"),
            stream("", b"(not shown) BT [(a(b)\\051\\n)-333(c)] TJ <00010002> Tj ET (nor this)"),
            stream("", b"begincmap\n<0001> <95A2>\n<0002> <6240>\nendcmap"),
            stream("/Subtype/Image", b"BT (pixels) ET"),
            b"4 0 obj <</Filter[/ASCII85Decode]>> stream\n6<#'U@:E^q+B3(u78s~>endstream".to_vec(),
        ];
        let pdf = Pdf::survey(&file.concat());
        assert_eq!((pdf.pages, pdf.images, pdf.glyphs()), (3, 1, 8 + 2 + 3));
        assert_eq!(String::from_iter(pdf.alphabet), "所関");
    }

    #[test]
    fn a_bomb_is_cut_off_and_counted_as_full_pages() {
        let bomb = stream("", &[b"BT (", &vec![b'a'; 4 << 20][..], b") Tj ET"].concat());
        let pdf = Pdf::survey(&[b"%PDF-1.7 <</Type/Page>>", &bomb.repeat(3)[..]].concat());
        assert!(
            pdf.partly_unread && (GLYPHS_ON_A_PAGE..3 << 22).contains(&pdf.glyphs()),
            "{pdf:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_jumble_of_syntax_has_at_least_one_page(
            file in "(stream\n|endstream| obj|/Type|/Page|/ObjStm|/ASCII85Decode|/FlateDecode|begincmap| BT | ET |[()<>\\\\\n0aé~z-]){1,40}",
        ) {
            prop_assert!(Pdf::survey(file.as_bytes()).pages >= 1);
        }
    }
}
