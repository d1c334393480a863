//! The hunks of a unified diff.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{DiffOp, DiffTag, group_diff_ops};

/// After this, what is left counts as replaced whole.
const PATIENCE: Duration = Duration::from_millis(200);

/// The hunks of a diff, without the lines that name the file.
pub fn body(diff: &str) -> impl Iterator<Item = &str> {
    const HEADINGS: &[&str] = &["diff --git ", "index ", "--- ", "+++ "];
    let has_hunks = diff.contains("\n@@");
    // A change of mode, or of a binary file, has no hunks, and is told by its other lines.
    diff.lines().skip_while(move |line| {
        if has_hunks { !line.starts_with("@@") } else { HEADINGS.iter().any(|heading| line.starts_with(heading)) }
    })
}

fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    // `TextDiff` would link every algorithm of the library, which is 500 KB.
    let mut changes = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) =
        myers::diff_deadline(&mut changes, old, 0..old.len(), new, 0..new.len(), Some(Instant::now() + PATIENCE));
    changes.into_inner().into_inner().into_ops()
}

/// The old line whose place a new line has.
#[derive(Clone, Copy)]
pub struct Counterpart {
    pub line: usize,
    /// Whether the new line was added near that line, and does not repeat or replace it.
    pub is_added: bool,
}

/// A counterpart for each line of `new`.
pub fn counterparts(old: &[&str], new: &[&str]) -> Vec<Counterpart> {
    let mut found = Vec::with_capacity(new.len());
    for (_, before, after) in compare(old, new).iter().map(DiffOp::as_tag_tuple) {
        for offset in 0..after.len() {
            let line = (before.start + offset).min(before.end.saturating_sub(1));
            found.push(Counterpart { line, is_added: offset >= before.len() });
        }
    }
    found
}

/// What turns `old` into `new`, with `context` unchanged lines around each change.
pub fn hunks(old: &str, new: &str, context: usize) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let put = |text: &mut String, mark: char, lines: &[&str]| {
        for line in lines {
            text.push(mark);
            text.push_str(line);
            text.push_str(if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" });
        }
    };
    let mut text = String::new();
    for hunk in group_diff_ops(compare(&old, &new), context) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for (tag, before, after) in hunk.iter().map(|change| change.as_tag_tuple()) {
            put(&mut text, if tag == DiffTag::Equal { ' ' } else { '-' }, &old[before]);
            put(&mut text, '+', if tag == DiffTag::Equal { &[] } else { &new[after] });
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn git_turns_the_old_text_into_the_new(old in "([abc]\r?\n){0,40}a?", edits in prop::collection::vec((0..40usize, "([ad]\n){0,2}d?"), 1..4)) {
            let mut lines: Vec<_> = old.split_inclusive('\n').map(str::to_owned).collect();
            for (at, text) in edits {
                let at = at.min(lines.len());
                lines.splice(at..(at + 1).min(lines.len()), [text]);
            }
            let new = lines.concat();
            prop_assume!(old != new);
            let folder = tempfile::tempdir()?;
            std::fs::write(folder.path().join("text"), &old)?;
            std::fs::write(folder.path().join("patch"), format!("--- a/text\n+++ b/text\n{}", super::hunks(&old, &new, 3)))?;
            let git = std::process::Command::new("git").args(["apply", "-v", "patch"]).current_dir(&folder).output()?;
            let said = String::from_utf8_lossy(&git.stderr);
            prop_assert!(git.status.success() && !said.contains("offset"), "{said}");
            prop_assert_eq!(std::fs::read_to_string(folder.path().join("text"))?, new);
        }
    }
}
