//! The values that are known to be secret, and one search for all of them.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use indexmap::IndexMap;

/// A long value is also recognised by this many bytes from either end, since a command may have cut
/// it.
const FRAGMENT: usize = 20;
const LONG_VALUE: usize = 28;

#[derive(Default)]
pub struct Known {
    needles: IndexMap<String, Meaning>,
    /// The automaton is built on first use, and again after each addition.
    finder: OnceLock<Option<AhoCorasick>>,
}

enum Meaning {
    Value,
    /// The needle is the start of this value.
    StartOf(String),
    /// The needle is the end of this value.
    EndOf(String),
    /// Only this part of the needle is secret, and only where the whole needle stands.
    Part(Range<usize>),
}

impl Known {
    /// Adds a value that is masked wherever it stands.
    pub fn add(&mut self, value: &str) {
        self.insert(value, Meaning::Value);
        if value.len() >= LONG_VALUE && value.is_ascii() {
            self.insert(&value[..FRAGMENT], Meaning::StartOf(value.to_owned()));
            self.insert(&value[value.len() - FRAGMENT..], Meaning::EndOf(value.to_owned()));
        }
    }

    /// Adds a value that could be an ordinary word, and so is masked only between `before` and
    /// `after`.
    pub fn add_between(&mut self, before: &str, value: &str, after: &str) {
        self.insert(
            &[before, value, after].concat(),
            Meaning::Part(before.len()..before.len() + value.len()),
        );
    }

    fn insert(&mut self, needle: &str, meaning: Meaning) {
        if !self.needles.contains_key(needle) {
            self.needles.insert(needle.to_owned(), meaning);
            self.finder.take();
        }
    }

    pub fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        if self.needles.is_empty() {
            return Vec::new();
        }
        let build = || {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(self.needles.keys())
        };
        let Some(finder) = self.finder.get_or_init(|| build().ok()) else {
            // Only billions of states make the build fail, and nothing must get through then.
            return Vec::from_iter(Some(0..bytes.len()));
        };
        let mut places = Vec::new();
        for found in finder.find_overlapping_iter(bytes) {
            let Range { start, end } = found.range();
            match &self.needles[found.pattern().as_usize()] {
                Meaning::Value => places.push(start..end),
                Meaning::StartOf(value) => {
                    let shared = bytes[start..]
                        .iter()
                        .zip(value.as_bytes())
                        .take_while(|(a, b)| a == b)
                        .count();
                    places.push(start..start + shared);
                }
                Meaning::EndOf(value) => {
                    let backwards = bytes[..end].iter().rev().zip(value.as_bytes().iter().rev());
                    places.push(end - backwards.take_while(|(a, b)| a == b).count()..end);
                }
                Meaning::Part(part)
                    if bytes.get(start + part.end).is_some_and(u8::is_ascii_alphanumeric) => {}
                Meaning::Part(part) => places.push(start + part.start..start + part.end),
            }
        }
        places
    }

    /// Whether `bytes` ends in the beginning of a known value.
    pub fn may_continue(&self, bytes: &[u8]) -> bool {
        self.needles.keys().any(|needle| {
            (1..needle.len()).any(|length| bytes.ends_with(&needle.as_bytes()[..length]))
        })
    }
}
