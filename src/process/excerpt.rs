//! Keeps the start and the end of a stream of any length.

use std::collections::VecDeque;

/// A bounded buffer: half for the first bytes pushed, half for the last.
#[derive(Debug, Clone)]
pub struct Excerpt {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Excerpt {
    pub fn new(max_bytes: usize) -> Self {
        Self { half: max_bytes / 2, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    /// What was kept, with a line that says how much was not. Bytes that are not UTF-8 become `�`.
    pub fn text(&self) -> String {
        let mut bytes = self.head.clone();
        if self.left_out > 0 {
            bytes.extend(format!("\n[… {} bytes left out …]\n", self.left_out).bytes());
        }
        bytes.extend(&self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_stream_is_kept_whole_even_with_a_character_across_the_middle() {
        let mut excerpt = Excerpt::new(8);
        excerpt.push("abcéfg".as_bytes());
        assert_eq!(excerpt.text(), "abcéfg");
    }

    #[test]
    fn a_long_stream_keeps_both_ends_however_it_is_split() {
        for size in 1..=16 {
            let mut excerpt = Excerpt::new(8);
            b"0123456789abcde\xff".chunks(size).for_each(|chunk| excerpt.push(chunk));
            assert_eq!(excerpt.text(), "0123\n[… 8 bytes left out …]\ncde�");
        }
    }
}
