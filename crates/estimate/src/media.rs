//! Reads the size, length or page count of inline media. Every reader takes hostile bytes.

pub(crate) mod clip;
pub(crate) mod image;
pub(crate) mod pdf;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// Decodes base64 as clients write it: in a `data:` URL or not, wrapped, unpadded or URL-safe.
pub(crate) fn decode(data: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true),
    );
    let data = data.split_once(',').map_or(data, |(_, data)| data);
    let standard = data.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => byte,
    });
    LENIENT.decode(standard.collect::<Vec<_>>()).ok()
}
