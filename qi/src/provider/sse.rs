//! Server-sent events, from bytes that may be split anywhere.

use std::io;

/// Far above any real event, which is at most one whole reply.
const EVENT_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub struct Parser {
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    data: Vec<u8>,
    /// Lines that are no SSE field. Hosts send errors, and even whole replies, as bare JSON.
    stray: Vec<u8>,
    after_cr: bool,
}

impl Parser {
    /// Calls `event` with the data of each event that `bytes` completes.
    pub fn feed<E: From<io::Error>>(
        &mut self,
        mut bytes: &[u8],
        event: &mut impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else { break };
            if self.partial.is_empty() {
                self.line(&bytes[..end], event)?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, event)?;
            }
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        self.partial.extend_from_slice(bytes);
        if self.partial.len() + self.data.len() + self.stray.len() > EVENT_LIMIT {
            return Err(crate::base::files::too_large(EVENT_LIMIT as u64).into());
        }
        Ok(())
    }

    fn line<E>(
        &mut self,
        line: &[u8],
        event: &mut impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if let Some(value) = line.strip_prefix(b"data:") {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
        } else if line.is_empty() {
            if !self.data.is_empty() {
                match str::from_utf8(&self.data) {
                    Ok(data) => event(data)?,
                    Err(_) => event(&String::from_utf8_lossy(&self.data))?,
                }
                self.data.clear();
            }
        } else if ![&b":"[..], b"event:", b"id:", b"retry:"]
            .iter()
            .any(|field| line.starts_with(field))
        {
            self.stray.extend_from_slice(line);
            self.stray.push(b'\n');
        }
        Ok(())
    }

    /// Whether more than blanks and comments have come since the last event.
    pub fn is_inside_event(&self) -> bool {
        let is_filled = |bytes: &[u8]| !bytes.trim_ascii().is_empty();
        is_filled(&self.stray) || (is_filled(&self.partial) && !self.partial.starts_with(b":"))
    }

    /// Ends the stream: delivers a last event that lacks its blank line, and returns the text that
    /// was no event.
    pub fn finish<E: From<io::Error>>(
        mut self,
        event: &mut impl FnMut(&str) -> Result<(), E>,
    ) -> Result<String, E> {
        self.after_cr = false;
        self.feed(b"\n\n", event)?;
        Ok(String::from_utf8_lossy(&self.stray).into_owned())
    }
}
