//! A diff as the old and new texts that the protocol carries.
//!
//! Whole files would be simpler to send, but a session keeps only the diff, and a replay must show
//! what the run did.

use crate::protocol::{Diff, Hunk, LineKind};

#[derive(Debug, PartialEq)]
pub struct Replacement {
    /// This is `None` if the file was missing or empty.
    pub old: Option<String>,
    pub new: String,
    /// This is the number of the first changed line in the new file.
    pub line: usize,
}

/// Returns `None` unless the diff is whole, so that one that was cut short is never shown as the
/// change.
pub fn replacements(diff: &Diff) -> Option<Vec<Replacement>> {
    if diff.hunks.is_empty() {
        return None;
    }
    diff.hunks.iter().map(replacement).collect()
}

fn replacement(hunk: &Hunk) -> Option<Replacement> {
    let side = |own: LineKind| {
        let lines =
            hunk.lines.iter().filter(|line| line.kind == own || line.kind == LineKind::Same);
        lines.map(|line| line.text.as_str()).collect::<Vec<_>>()
    };
    let old = side(LineKind::Removed);
    let new = side(LineKind::Added);
    let has_gap = hunk.lines.iter().any(|line| line.kind == LineKind::Gap);
    if has_gap || old.len() != hunk.old.len() || new.len() != hunk.new.len() {
        return None;
    }
    let context = hunk.lines.iter().take_while(|line| line.kind == LineKind::Same).count();
    Some(Replacement {
        old: (hunk.old != (0..0)).then(|| old.concat()),
        new: new.concat(),
        line: hunk.new.start.saturating_add(context + 1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_change_comes_back_as_it_was_made() {
        for (old, new) in [
            ("a\n", "b"),
            ("a", "a\n"),
            ("-- a\r\n", "@@ -1 +1 @@\r\n"),
            ("é\n", ""),
            ("\\\n", "\n"),
        ] {
            let expected = Replacement { old: Some(old.into()), new: new.into(), line: 1 };
            assert_eq!(replacements(&Diff::between(old, new)), Some(vec![expected]));
        }
    }

    #[test]
    fn a_diff_that_was_cut_or_is_binary_has_no_replacements() {
        let mut long = Diff::between("", &"line\n".repeat(50));
        long.shorten(100);
        assert_eq!(replacements(&long), None);
        assert_eq!(replacements(&Diff::parse("--- f\n+++ f\n (binary)\n")), None);
    }
}
