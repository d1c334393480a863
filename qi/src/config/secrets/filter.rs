//! Masking output that arrives in pieces.

use std::sync::Arc;

use super::Secrets;
use super::colours::Plain;
use super::shapes::{self, LONGEST};

/// Holds back the end of a stream until it is clear that no secret is cut in two.
pub struct Filter {
    secrets: Arc<Secrets>,
    held: Vec<u8>,
}

impl Filter {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, held: Vec::new() }
    }

    /// Takes more of the stream, and returns the whole lines so far with their secrets masked.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let mut end = self.start_of_line(self.held.len());
        if let Some(key) = shapes::open_private_key(&self.held[..end]) {
            end = self.start_of_line(key);
        }
        if self.held.len() - end > 4 * LONGEST {
            // A line with no end in sight is cut well behind the newest bytes, and never inside a
            // secret.
            end = self.held.len() - 2 * LONGEST;
            let crossing =
                self.secrets.find(&self.held).into_iter().rfind(|place| place.start < end + 200);
            end = crossing.map_or(end, |place| end.max(place.end));
        }
        self.take(end)
    }

    /// Returns the unfinished line too, unless a secret may be starting in it. Call this when the
    /// stream pauses.
    pub fn pause(&mut self) -> Vec<u8> {
        let plain = Plain::of(&self.held);
        let held = plain.as_ref().map_or(&self.held, |plain| &plain.bytes);
        let may_continue = shapes::open_private_key(held).is_some()
            || shapes::may_continue(held)
            || self.secrets.known.read().may_continue(held);
        if may_continue { Vec::new() } else { self.finish() }
    }

    /// Returns all that is left.
    pub fn finish(&mut self) -> Vec<u8> {
        self.take(self.held.len())
    }

    fn start_of_line(&self, at: usize) -> usize {
        memchr::memrchr2(b'\n', b'\r', &self.held[..at]).map_or(0, |end| end + 1)
    }

    fn take(&mut self, end: usize) -> Vec<u8> {
        let masked = self.secrets.hide_bytes(&self.held[..end]).into_owned();
        self.held.drain(..end);
        masked
    }
}
