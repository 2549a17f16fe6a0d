//! A vocabulary in which every piece is one token, and the shortest way to spell a text in it.

use std::collections::VecDeque;

pub(super) struct Trie {
    /// In breadth-first order, so that the children of a node are neighbours. The root is first.
    nodes: Vec<Node>,
    /// The byte that leads to each node.
    labels: Vec<u8>,
}

struct Node {
    first_child: u32,
    children: u8,
    ends_piece: bool,
}

impl Trie {
    /// `pieces` are sorted and distinct, and hold no zero byte.
    pub(super) fn new(pieces: &[&[u8]]) -> Self {
        let mut trie = Self { nodes: Vec::new(), labels: vec![0] };
        let mut waiting = VecDeque::from([(pieces, 0)]);
        while let Some((below, depth)) = waiting.pop_front() {
            let ends_piece = below.first().is_some_and(|piece| piece.len() == depth);
            let first_child =
                u32::try_from(trie.labels.len()).expect("a bundled vocabulary is small");
            let mut node = Node { first_child, children: 0, ends_piece };
            for child in below[usize::from(ends_piece)..].chunk_by(|a, b| a[depth] == b[depth]) {
                trie.labels.push(child[0][depth]);
                waiting.push_back((child, depth + 1));
                node.children += 1;
            }
            trie.nodes.push(node);
        }
        trie
    }

    /// The fewest pieces that spell `text`. Any single byte counts as a piece.
    pub(super) fn fewest_pieces(&self, text: &[u8]) -> u64 {
        /// Longer than any piece, so a ring of this size holds every count still needed.
        const RING: usize = 512;
        let mut fewest = [u64::MAX; RING];
        fewest[0] = 0;
        for start in 0..text.len() {
            let with_one_more = std::mem::replace(&mut fewest[start % RING], u64::MAX) + 1;
            let mut reach = |end: usize| fewest[end % RING] = fewest[end % RING].min(with_one_more);
            reach(start + 1);
            let mut node = &self.nodes[0];
            for (length, byte) in (1..RING).zip(&text[start..]) {
                let first = node.first_child as usize;
                let labels = &self.labels[first..first + usize::from(node.children)];
                let Some(child) = memchr::memchr(*byte, labels) else { break };
                node = &self.nodes[first + child];
                if node.ends_piece {
                    reach(start + length);
                }
            }
        }
        fewest[text.len() % RING]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_is_not_always_the_shortest_spelling() {
        let trie = Trie::new(&[b"ab", b"abc", b"cde"]);
        assert_eq!(trie.fewest_pieces(b"abcde"), 2);
        assert_eq!(trie.fewest_pieces(&b"abcdex".repeat(1000)), 3000);
        assert_eq!(trie.fewest_pieces(b""), 0);
    }
}
