//! A unified diff as the old and new texts that the protocol carries.
//!
//! Whole files would be simpler to send, but a session keeps only the diff, and a replay must show what the run did.

#[derive(Debug, PartialEq)]
pub struct Hunk {
    /// `None` if the file was missing or empty.
    pub old: Option<String>,
    pub new: String,
    /// The first changed line of the new file.
    pub line: usize,
}

/// `None` unless the text is a whole diff, so that one that was cut short is never shown as the change.
pub fn hunks(diff: &str) -> Option<Vec<Hunk>> {
    let (_, body) = diff.strip_prefix("--- ")?.split_once("\n@@ -")?;
    let mut rest = body;
    let mut hunks = Vec::new();
    while let Some(at) = rest.find("\n@@ -") {
        hunks.push(hunk(&rest[..=at])?);
        rest = &rest[at + "\n@@ -".len()..];
    }
    hunks.push(hunk(rest)?);
    Some(hunks)
}

/// `text` begins after the `@@ -` of its header.
fn hunk(text: &str) -> Option<Hunk> {
    let (header, body) = text.split_once(" @@\n")?;
    let range = |range: &str| {
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        start.parse::<usize>().ok().zip(count.parse::<usize>().ok())
    };
    let (old_range, new_range) = header.split_once(" +").and_then(|(old, new)| range(old).zip(range(new)))?;
    let (mut old, mut new) = (Vec::new(), Vec::new());
    let mut lines = body.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let is_unended = lines.next_if(|next| next.starts_with('\\')).is_some();
        let (mark, line) = if is_unended { line.strip_suffix('\n')? } else { line }.split_at_checked(1)?;
        match mark {
            " " => [&mut old, &mut new].into_iter().for_each(|side| side.push(line)),
            "-" => old.push(line),
            "+" => new.push(line),
            _ => return None,
        }
    }
    let context = body.lines().take_while(|line| line.starts_with(' ')).count();
    (old.len() == old_range.1 && new.len() == new_range.1).then(|| Hunk {
        old: (old_range != (0, 0)).then(|| old.concat()),
        new: new.concat(),
        line: new_range.0.saturating_add(context).max(1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_change_comes_back_as_it_was_made() {
        for (old, new) in [("a\n", "b"), ("a", "a\n"), ("-- a\r\n", "@@ -1 +1 @@\r\n"), ("é\n", ""), ("\\\n", "\n")] {
            let diff = crate::tools::diff("f", old.as_bytes(), new.as_bytes(), &Default::default());
            assert_eq!(hunks(&diff), Some(vec![Hunk { old: Some(old.into()), new: new.into(), line: 1 }]), "{diff}");
        }
    }

    #[test]
    fn a_diff_that_was_cut_or_is_binary_has_no_hunks() {
        assert_eq!(hunks(&crate::tools::diff("f", b"", "line\n".repeat(50_000).as_bytes(), &Default::default())), None);
        assert_eq!(hunks(&crate::tools::diff("f", b"\0", b"text", &Default::default())), None);
    }
}
