//! The stored form of an attempt's requests and replies.
//!
//! Each request of a conversation repeats the one before it, so a body is stored as its difference
//! from an earlier one: the lengths of the start and the end that they share, and what lies between,
//! compressed against what lay there before. An entry is a line of JSON and then those bytes. A
//! pack is any number of whole entries, and an attempt's packs are read as one.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read, Write},
};

use serde::{Deserialize, Serialize};
use zstd::stream::{read::Decoder, write::Encoder};

const LEVEL: i32 = 3;
/// 128 MiB, the most that a decoder accepts unasked.
const MAX_WINDOW_LOG: u32 = 27;
/// Earlier requests stay in memory up to these limits, since one job may hold several conversations.
const MAX_BASES: usize = 64;
const MAX_BASE_BYTES: usize = 8 << 20;
/// Whatever their size.
const MIN_BASES: usize = 4;
/// A request that loses no more than this of its base goes on with that conversation.
const SUPERSEDED_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Request,
    Reply,
}

#[derive(Serialize, Deserialize)]
struct Header {
    send: u64,
    side: Side,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<Shared>,
    packed: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shared {
    /// The position of an earlier entry.
    base: usize,
    head: usize,
    tail: usize,
}

impl Shared {
    fn between(base: usize, earlier: &[u8], body: &[u8]) -> Self {
        const BLOCK: usize = 256;
        fn common<'a, T: PartialEq + ?Sized + 'a>(
            a: impl Iterator<Item = &'a T>,
            b: impl Iterator<Item = &'a T>,
        ) -> usize {
            a.zip(b).take_while(|(a, b)| a == b).count()
        }
        let [these, those] = [earlier, body].map(|it| it.as_chunks::<BLOCK>().0.iter());
        let mut head = BLOCK * common(these, those);
        head += common(earlier[head..].iter(), body[head..].iter());
        let (earlier, body) = (&earlier[head..], &body[head..]);
        let [these, those] = [earlier, body].map(|it| it.as_rchunks::<BLOCK>().1.iter().rev());
        let mut tail = BLOCK * common(these, those);
        tail += common(earlier.iter().rev().skip(tail), body.iter().rev().skip(tail));
        Self { base, head, tail }
    }

    fn middle(self, body: &[u8]) -> Option<&[u8]> {
        body.get(self.head..body.len().checked_sub(self.tail)?)
    }
}

/// Writes the entries of one attempt.
#[derive(Default)]
pub(crate) struct Packer {
    entries: usize,
    /// Requests by their positions, the latest last.
    bases: VecDeque<(usize, Vec<u8>)>,
}

impl Packer {
    pub(crate) fn add(
        &mut self,
        send: u64,
        side: Side,
        body: Vec<u8>,
        pack: &mut Vec<u8>,
    ) -> io::Result<()> {
        let bases = self.bases.iter().enumerate().filter(|_| side == Side::Request);
        let nearest = bases
            .map(|(slot, (position, earlier))| (slot, Shared::between(*position, earlier, &body)))
            // A few bytes may be shared by chance. Among near equals, the latest is the best guess.
            .max_by_key(|(_, shared)| (shared.head + shared.tail) / SUPERSEDED_BYTES);
        let (before, now) = nearest
            .and_then(|(slot, shared)| shared.middle(&self.bases[slot].1).zip(shared.middle(&body)))
            .unwrap_or((&[], &body));
        let packed = compress(before, now)?;
        let (slot, shared) = nearest.unzip();
        serde_json::to_writer(&mut *pack, &Header { send, side, shared, packed: packed.len() })?;
        pack.push(b'\n');
        pack.extend(packed);

        if side == Side::Request {
            if let Some(slot) = slot.filter(|_| before.len() <= SUPERSEDED_BYTES) {
                self.bases.remove(slot);
            }
            self.bases.push_back((self.entries, body));
            self.forget_oldest();
        }
        self.entries += 1;
        Ok(())
    }

    fn forget_oldest(&mut self) {
        let bytes =
            |bases: &VecDeque<(_, Vec<_>)>| bases.iter().map(|(_, it)| it.len()).sum::<usize>();
        while self.bases.len() > MAX_BASES
            || (self.bases.len() > MIN_BASES && bytes(&self.bases) > MAX_BASE_BYTES)
        {
            self.bases.pop_front();
        }
    }
}

fn compress(before: &[u8], now: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = Encoder::with_ref_prefix(Vec::new(), LEVEL, before)?;
    encoder.set_pledged_src_size(Some(now.len() as u64))?;
    if before.len() > 1 << 16 {
        // Otherwise it would look back over too little of a long conversation.
        encoder.long_distance_matching(true)?;
        encoder.window_log(((before.len() + now.len()).ilog2() + 1).min(MAX_WINDOW_LOG))?;
    }
    encoder.write_all(now)?;
    encoder.finish()
}

/// The entries of one attempt.
pub(crate) struct Entries<'a>(Vec<(Header, &'a [u8])>);

impl<'a> Entries<'a> {
    pub(crate) fn read(mut packs: &'a [u8]) -> io::Result<Self> {
        let (mut entries, mut line) = (Vec::new(), Vec::new());
        while packs.read_until(b'\n', &mut line)? > 0 {
            let header: Header = serde_json::from_slice(&std::mem::take(&mut line))?;
            let packed = packs.split_off(..header.packed).ok_or(io::ErrorKind::UnexpectedEof)?;
            entries.push((header, packed));
        }
        Ok(Self(entries))
    }

    /// Of the replies to a send that was tried several times, the last.
    pub(crate) fn body(&self, send: u64, side: Side) -> io::Result<Option<Vec<u8>>> {
        let last =
            self.0.iter().rposition(|(header, _)| header.send == send && header.side == side);
        let base_of =
            |&entry: &usize| Some(self.0[entry].0.shared?.base).filter(|&base| base < entry);
        let chain: Vec<_> = std::iter::successors(last, base_of).collect();
        let mut body = Vec::new();
        for (header, packed) in chain.iter().rev().map(|&entry| &self.0[entry]) {
            let shared = header.shared.unwrap_or(Shared { base: 0, head: 0, tail: 0 });
            let before = shared.middle(&body).ok_or(io::ErrorKind::InvalidData)?;
            let mut now = Vec::new();
            Decoder::with_ref_prefix(*packed, before)?.read_to_end(&mut now)?;
            body.splice(shared.head..shared.head + before.len(), now);
        }
        Ok(last.map(|_| body))
    }
}

#[cfg(test)]
mod tests {
    use sekisho_protocol::Digest;

    use super::*;

    /// 512 bytes that compress to half and no further.
    fn turn(conversation: usize, number: usize) -> String {
        (0..8)
            .map(|part| Digest::of(format!("{conversation} {number} {part}")).to_string())
            .collect()
    }

    /// Holds that many conversations in turn, reads some requests back, and returns the size stored.
    fn stored(conversations: usize, turns: usize, frame: impl Fn(usize, &str) -> String) -> usize {
        let (mut packer, mut pack, mut samples) = (Packer::default(), Vec::new(), Vec::new());
        let mut histories = vec![String::new(); conversations];
        for send in 0..conversations * turns {
            let history = &mut histories[send % conversations];
            *history += &turn(send % conversations, send);
            let body = frame(send, history).into_bytes();
            samples.extend((send % 97 == 0).then(|| (send as u64, body.clone())));
            packer.add(send as u64, Side::Request, body, &mut pack).unwrap();
            packer.add(send as u64, Side::Reply, send.to_string().into(), &mut pack).unwrap();
        }
        let entries = Entries::read(&pack).unwrap();
        for (send, body) in samples {
            assert!(entries.body(send, Side::Request).unwrap() == Some(body), "send {send}");
            assert_eq!(entries.body(send, Side::Reply).unwrap(), Some(send.to_string().into()));
        }
        assert_eq!(entries.body(u64::MAX, Side::Request).unwrap(), None);
        pack.len()
    }

    #[test]
    fn conversations_take_the_room_of_what_was_added_to_them() {
        let plain = |_, history: &str| format!("{{messages:[{history}],tools:[]}}");
        let restless =
            |send, history: &str| format!("{{at:{send},messages:[{history}],cap:{send}}}");

        for (size, turns) in [
            (stored(1, 1000, plain), 1000),
            (stored(12, 100, plain), 1200),
            (stored(1, 300, restless), 300),
        ] {
            assert!(size < turns * 600, "{size} bytes for {turns} turns of 512");
        }
    }

    #[test]
    fn bodies_that_shrink_repeat_or_are_empty_come_back() {
        let bodies = ["", "aaaa", "aa", "aaaaaa", "aaaaaa", "", "ba", "ab"];
        let (mut packer, mut pack) = (Packer::default(), Vec::new());
        for (send, body) in (0..).zip(bodies) {
            packer.add(send, Side::Request, body.into(), &mut pack).unwrap();
        }

        let entries = Entries::read(&pack).unwrap();

        for (send, body) in (0..).zip(bodies) {
            assert_eq!(entries.body(send, Side::Request).unwrap(), Some(body.into()));
        }
    }
}
