//! A command's output in constant memory: its head and tail for the model, and the whole in a
//! capped, private file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::base::{files, new_id, text};
use crate::config::Paths;

const FILE_LIMIT: u64 = 64 << 20;

pub fn folder(paths: &Paths) -> PathBuf {
    paths.agent.join("output")
}

pub struct Log {
    pub path: PathBuf,
    file: File,
    size: u64,
    /// This is false once something has been left out, for the cap or a full disk.
    is_whole: bool,
}

impl Log {
    pub fn create(folder: &Path) -> io::Result<Self> {
        files::create_private_dir(folder)?;
        files::prune(folder);
        let path = folder.join(format!("{}.log", new_id()));
        Ok(Self {
            file: files::private().append(true).create_new(true).open(&path)?,
            path,
            size: 0,
            is_whole: true,
        })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.is_whole {
            let room = bytes.len().min((FILE_LIMIT - self.size) as usize);
            self.is_whole = self.file.write_all(&bytes[..room]).is_ok() && room == bytes.len();
            self.size += room as u64;
        }
    }
}

pub struct Capture<'a> {
    folder: &'a Path,
    limit: usize,
    total: u64,
    /// Everything, until there is more than `limit`.
    head: Vec<u8>,
    tail: Vec<u8>,
    log: Option<io::Result<Log>>,
}

impl<'a> Capture<'a> {
    pub fn new(folder: &'a Path, limit: usize) -> Self {
        Self { folder, limit, total: 0, head: Vec::new(), tail: Vec::new(), log: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        if self.total <= self.limit as u64 {
            return self.head.extend_from_slice(bytes);
        }
        if self.log.is_none() {
            let mut all = std::mem::take(&mut self.head);
            all.extend_from_slice(bytes);
            // The end of a build or test run says more than its start.
            self.head = all[..self.limit / 4].to_vec();
            self.log = Some(Log::create(self.folder));
            return self.spill(&all);
        }
        self.spill(bytes);
    }

    fn spill(&mut self, bytes: &[u8]) {
        if let Some(Ok(log)) = &mut self.log {
            log.push(bytes);
        }
        push_tail(&mut self.tail, bytes, self.limit - self.head.len());
    }

    /// The text for the model, and the file that holds more.
    pub fn finish(self) -> (String, Option<PathBuf>) {
        let is_utf8 = match self.log {
            Some(_) => text::is_utf8_when_whole(&self.head) && text::is_utf8_when_whole(&self.tail),
            None => str::from_utf8(&self.head).is_ok(),
        };
        let note = if is_utf8 {
            ""
        } else {
            "[The output is not all UTF-8. Other bytes are shown as \u{fffd}.]\n"
        };
        // A byte that is not UTF-8 becomes three, so the limit is applied to the text as well.
        let head = String::from_utf8_lossy(&self.head);
        let tail = String::from_utf8_lossy(&self.tail);
        let Some(log) = self.log else {
            return (note.to_owned() + &text::shorten(&head, self.limit), None);
        };
        let head = text::head(&head, self.head.len());
        let tail = text::tail(&tail, self.tail.len());
        // Cut between lines where one is near, and never inside a character.
        let head = head
            .rsplit_once('\n')
            .filter(|(_, rest)| rest.len() < 500)
            .map_or(head, |(lines, _)| lines);
        let tail = tail
            .split_once('\n')
            .filter(|(rest, _)| rest.len() < 500)
            .map_or(tail, |(_, lines)| lines);
        let head = head.trim_end_matches('\u{fffd}');
        let tail = tail.trim_start_matches('\u{fffd}');
        let saved = match &log {
            Ok(log) if log.is_whole => format!("All of it is in {}", log.path.display()),
            Ok(log) => format!("Its start is in {}", log.path.display()),
            Err(error) => format!("It could not be saved: {error}"),
        };
        let text = format!(
            "{note}{head}\n[The middle of {} bytes of output is left out. {saved}]\n{tail}",
            self.total
        );
        (text, log.ok().map(|log| log.path))
    }
}

/// Appends to a buffer that keeps only its last `limit` bytes.
pub fn push_tail(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let bytes = &bytes[bytes.len().saturating_sub(limit)..];
    buffer.drain(..(buffer.len() + bytes.len()).saturating_sub(limit));
    buffer.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Capture;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

            #[test]
            fn however_output_arrives_its_ends_are_shown_and_the_whole_is_saved(
                output in "[a語😀\n]{0,200}", piece in 1..50usize, limit in 16..300usize,
            ) {
                let folder = tempfile::tempdir()?;
                let mut capture = Capture::new(folder.path(), limit);
                for bytes in output.as_bytes().chunks(piece) {
    capture.push(bytes);
    }
                let (text, saved) = capture.finish();
                match (text.split_once("\n[The middle").zip(text.split_once("]\n")), saved) {
                    (Some(((head, _), (_, tail))), Some(saved)) => {
                        prop_assert!(output.starts_with(head) && output.ends_with(tail));
                        prop_assert!(head.len() + tail.len() <= limit && output.len() > limit);
                        prop_assert_eq!(std::fs::read_to_string(saved)?, output);
                    }
                    _ => prop_assert!(text == output && text.len() <= limit),
                }
            }
        }
}
