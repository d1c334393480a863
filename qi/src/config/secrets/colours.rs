//! Reading text without its colour codes, which `grep --color` puts in the middle of a secret.

use std::ops::Range;

const ESCAPE: u8 = 0x1b;

/// A text with its colour codes taken out.
pub struct Plain {
    pub bytes: Vec<u8>,
    /// For each code: where it stood in `bytes`, and how many bytes are out once it is.
    gaps: Vec<(usize, usize)>,
}

impl Plain {
    /// Returns `None` if the text has no codes.
    pub fn of(coloured: &[u8]) -> Option<Self> {
        let mut plain = Self { bytes: Vec::new(), gaps: Vec::new() };
        let mut copied = 0;
        for start in memchr::memchr_iter(ESCAPE, coloured) {
            let Some(length) = code_length(&coloured[start..]) else { continue };
            plain.bytes.extend_from_slice(&coloured[copied..start]);
            copied = start + length;
            plain.gaps.push((plain.bytes.len(), copied - plain.bytes.len()));
        }
        if plain.gaps.is_empty() {
            return None;
        }
        plain.bytes.extend_from_slice(&coloured[copied..]);
        Some(plain)
    }

    /// Where a part of the plain text, which must not be empty, lies in the coloured text.
    pub fn place_in_original(&self, place: Range<usize>) -> Range<usize> {
        self.position(place.start)..self.position(place.end - 1) + 1
    }

    fn position(&self, at: usize) -> usize {
        let gaps_before = self.gaps.partition_point(|(gap, _)| *gap <= at);
        at + self.gaps[..gaps_before].last().map_or(0, |(_, removed)| *removed)
    }
}

/// The length of the code that a text starts with: one that sets a colour, or clears the line.
fn code_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(&[ESCAPE, b'['])?;
    let numbers = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b';' | b':')).count();
    matches!(rest.get(numbers)?, b'm' | b'K').then_some(numbers + 3)
}
