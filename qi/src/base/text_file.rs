//! How a text file is stored, so that new content can be stored the same way.

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use super::diff;

/// The encoding that a file's byte-order mark names. A file with no mark is taken byte for byte.
#[derive(Clone, Copy)]
pub struct Mark(Option<&'static Encoding>);

impl Mark {
    /// Splits a file into its mark and its content. Marked UTF-16 becomes UTF-8.
    pub fn split(bytes: &[u8]) -> Result<(Self, Vec<u8>)> {
        let Some((encoding, length)) = Encoding::for_bom(bytes) else {
            return Ok((Self(None), bytes.to_vec()));
        };
        if encoding == UTF_8 {
            return Ok((Self(Some(encoding)), bytes[length..].to_vec()));
        }
        let (content, had_errors) = encoding.decode_without_bom_handling(&bytes[length..]);
        ensure!(!had_errors, "it is damaged UTF-16, and saving it would lose bytes");
        Ok((Self(Some(encoding)), content.into_owned().into_bytes()))
    }

    /// The bytes of a file with this mark and content.
    pub fn join(self, content: Vec<u8>) -> Vec<u8> {
        const MARK: &str = "\u{feff}";
        let Some(encoding) = self.0 else { return content };
        let marked =
            [MARK.as_bytes(), content.strip_prefix(MARK.as_bytes()).unwrap_or(&content)].concat();
        if encoding == UTF_8 {
            return marked;
        }
        let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        String::from_utf8_lossy(&marked).encode_utf16().flat_map(to_bytes).collect()
    }
}

/// A line without its ending, and that ending.
pub fn split_ending(line: &str) -> (&str, &str) {
    let words = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
    line.split_at(words.len())
}

/// Gives `new` the line endings of `old`. Where those are mixed, a line that stays keeps its own,
/// and a changed line takes that of the line whose place it has.
pub fn keep_line_endings(old: &str, new: &str) -> String {
    let lines = old.matches('\n').count();
    let with_lf = || new.replace("\r\n", "\n");
    match old.matches("\r\n").count() {
        0 if lines > 0 => return with_lf(),
        0 if old.contains('\r') => return with_lf().replace('\n', "\r"),
        0 => return new.to_owned(),
        crlf if crlf == lines => return with_lf().replace('\n', "\r\n"),
        _ => {}
    }
    let (old_words, old_endings): (Vec<_>, Vec<_>) =
        old.split_inclusive('\n').map(split_ending).unzip();
    let (new_words, new_endings): (Vec<_>, Vec<_>) =
        new.split_inclusive('\n').map(split_ending).unzip();
    let mut text = String::with_capacity(new.len());
    for (at, counterpart) in diff::counterparts(&old_words, &new_words).into_iter().enumerate() {
        text += new_words[at];
        if !new_endings[at].is_empty() {
            text += old_endings[counterpart.line.min(lines - 1)];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::keep_line_endings;

    #[test]
    fn new_content_takes_the_line_endings_of_the_old() {
        for (old, new, expected) in [
            ("a\r\nb", "x\ny\r\n", "x\r\ny\r\n"),
            ("a\n", "x\r\n", "x\n"),
            ("a\rb\r", "x\ny\n", "x\ry\r"),
            ("", "x\r\ny\n", "x\r\ny\n"),
            ("a\r\nb\nc\r\nd", "new\na\nB\nc\nd\ne", "new\r\na\r\nB\nc\r\nd\r\ne"),
        ] {
            assert_eq!(keep_line_endings(old, new), expected);
        }
    }
}
