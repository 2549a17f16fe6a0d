//! How long a piece of audio or video lasts, from its container.

use memchr::memmem;

/// Assumed where no header tells: 16 kbit/s is low even for speech, so the guess errs long.
const BYTES_PER_SECOND_AT_LEAST: f64 = 2000.0;
/// No model takes a longer clip, so a header that claims more is wrong.
const LONGEST_SECONDS: f64 = 24.0 * 3600.0;

pub(crate) fn seconds(clip: &[u8]) -> f64 {
    let stated = match clip {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => wav(clip),
        [b'f', b'L', b'a', b'C', ..] => flac(clip),
        [b'O', b'g', b'g', b'S', ..] => ogg(clip),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => mp4(clip),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => webm(clip),
        _ => frames(clip),
    };
    let plausible = stated.filter(|seconds| *seconds > 0.0 && *seconds <= LONGEST_SECONDS);
    plausible.unwrap_or(clip.len() as f64 / BYTES_PER_SECOND_AT_LEAST)
}

/// Whether a video may have a sound track.
pub(crate) fn has_sound(video: &[u8]) -> bool {
    let holds = |name: &[u8]| memmem::find(video, name).is_some();
    match video {
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => holds(b"smhd"),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => holds(b"\x83\x81\x02"),
        _ => true,
    }
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn after<'a>(bytes: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    Some(&bytes[memmem::find(bytes, name)? + name.len()..])
}

/// The data's own length field is not used: a file that was streamed leaves it unset.
fn wav(clip: &[u8]) -> Option<f64> {
    let bytes_per_second = u32::from_le_bytes(at(after(clip, b"fmt ")?, 12)?);
    Some(after(clip, b"data")?.get(4..)?.len() as f64 / f64::from(bytes_per_second))
}

fn flac(clip: &[u8]) -> Option<f64> {
    let info = u64::from_be_bytes(at(clip, 18)?);
    Some((info & ((1 << 36) - 1)) as f64 / (info >> 44) as f64)
}

fn ogg(clip: &[u8]) -> Option<f64> {
    let samples = u64::from_le_bytes(at(clip, memmem::rfind(clip, b"OggS\0")? + 6)?);
    let first_page = &clip[..clip.len().min(512)];
    let rate = match after(first_page, b"OpusHead") {
        Some(_) => 48_000,
        None => u32::from_le_bytes(at(after(first_page, b"\x01vorbis")?, 5)?),
    };
    Some(samples as f64 / f64::from(rate))
}

fn mp4(clip: &[u8]) -> Option<f64> {
    let header = after(after(clip, b"moov")?, b"mvhd")?;
    let (scale, ticks) = match header.first()? {
        0 => (at(header, 12)?, u32::from_be_bytes(at(header, 16)?).into()),
        _ => (at(header, 20)?, u64::from_be_bytes(at(header, 24)?)),
    };
    Some(ticks as f64 / f64::from(u32::from_be_bytes(scale)))
}

/// In ticks of a millisecond, the format's default.
fn webm(clip: &[u8]) -> Option<f64> {
    let header = &clip[..clip.len().min(8192)];
    let ticks = match after(header, b"\x44\x89\x88") {
        Some(double) => f64::from_be_bytes(at(double, 0)?),
        None => f32::from_be_bytes(at(after(header, b"\x44\x89\x84")?, 0)?).into(),
    };
    Some(ticks / 1000.0)
}

/// MP3 and raw AAC state no length, so their frames are added up.
fn frames(clip: &[u8]) -> Option<f64> {
    let start = match clip {
        [b'I', b'D', b'3', ..] => {
            10 + at::<4>(clip, 6)?.iter().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f))
        }
        _ => 0,
    };
    let (mut offset, mut seconds) = (start, 0.0);
    while let Some((length, lasts)) =
        at(clip, offset).and_then(|header| mp3_frame(header).or(aac_frame(header)))
    {
        offset += length;
        seconds += lasts;
    }
    // Whatever follows is taken to be more of the same.
    Some(seconds * clip.len().checked_sub(start)? as f64 / (offset - start) as f64)
}

/// The bytes and seconds of an MPEG layer III frame.
fn mp3_frame(header: [u8; 6]) -> Option<(usize, f64)> {
    const MPEG_1: [u32; 14] = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
    const MPEG_2: [u32; 14] = [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
    let (kilobits, samples, divisor) = match (header[0], header[1] & 0xfe) {
        (0xff, 0xfa) => (MPEG_1, 1152, 1),
        (0xff, 0xf2) => (MPEG_2, 576, 2),
        (0xff, 0xe2) => (MPEG_2, 576, 4),
        _ => return None,
    };
    let kilobits = kilobits.get(usize::from(header[2] >> 4).checked_sub(1)?)?;
    let rate: u32 = [44_100, 48_000, 32_000].get(usize::from(header[2] >> 2 & 3))? / divisor;
    let length = samples * kilobits * 125 / rate + u32::from(header[2] >> 1 & 1);
    Some((length as usize, f64::from(samples) / f64::from(rate)))
}

/// The bytes and seconds of an ADTS frame.
fn aac_frame(header: [u8; 6]) -> Option<(usize, f64)> {
    const RATES: [u32; 12] = [
        96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025,
        8000,
    ];
    let length = u32::from_be_bytes([0, header[3], header[4], header[5]]) >> 5 & 0x1fff;
    let rate = RATES.get(usize::from(header[2] >> 2 & 0xf))?;
    let is_frame = header[0] == 0xff && header[1] & 0xf6 == 0xf0 && length >= 7;
    is_frame.then(|| (length as usize, 1024.0 / f64::from(*rate)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Two and a half seconds in each container, cut down to the fields that tell.
    fn clips() -> [Vec<u8>; 8] {
        let padded =
            |header: &[u8], length: usize| [header, &vec![0; length - header.len()]].concat();
        let ogg_end = [&b"OggS\0\x04"[..], &120_000u64.to_le_bytes()].concat();
        [
            padded(b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data", 20_044),
            [&padded(b"fLaC", 18)[..], &(8000u64 << 44 | 20_000).to_be_bytes()].concat(),
            [&b"OggS\0\x02 OpusHead"[..], &ogg_end].concat(),
            [&b"OggS\0\x02 \x01vorbis\0\0\0\0\x01"[..], &48_000u32.to_le_bytes(), &ogg_end].concat(),
            [&padded(b"\0\0\0\0ftypmoov\0\0\0\0mvhd", 32)[..], &600u32.to_be_bytes(), &1500u32.to_be_bytes()].concat(),
            [&b"\x1a\x45\xdf\xa3\x44\x89\x88"[..], &2500f64.to_be_bytes()].concat(),
            [padded(b"ID3\x04\0\0\0\0\x01\0", 138), padded(b"\xff\xfb\x94\0", 384).repeat(104)].concat(),
            padded(b"\xff\xf1\x60\x40\x0c\x9f", 100).repeat(39),
        ]
    }

    #[test]
    fn each_container_tells_its_length() {
        for clip in clips() {
            assert!((seconds(&clip) - 2.5).abs() < 0.01, "{:?}: {}", &clip[..8], seconds(&clip));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_damaged_header_still_gives_a_length(
            container in 0..8usize,
            damage in prop::collection::vec((0..150usize, prop_oneof![Just(0), Just(255), any::<u8>()]), 0..12),
            cut in 1..1000usize,
        ) {
            let mut clip = clips()[container].clone();
            clip.truncate(cut);
            let length = clip.len();
            damage.into_iter().for_each(|(at, byte)| clip[at % length] = byte);
            prop_assert!(seconds(&clip) > 0.0 && seconds(&clip) <= LONGEST_SECONDS);
        }
    }
}
