//! The hunks of a unified diff.

use std::fmt::Write;
use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};

/// What turns `old` into `new`, with `context` unchanged lines around each change.
pub fn hunks(old: &str, new: &str, context: u32) -> String {
    let input = InternedInput::new(old, new);
    // This one has bounds on its effort, where the histogram algorithm can take quadratic time.
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let put = |text: &mut String, mark: char, side: &[Token], lines: Range<u32>| {
        for line in side[lines.start as usize..lines.end as usize].iter().map(|token| input.interner[*token]) {
            text.push(mark);
            text.push_str(line);
            text.push_str(if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" });
        }
    };
    let changes: Vec<Hunk> = diff.hunks().collect();
    let mut text = String::new();
    for near in changes.chunk_by(|one, next| next.before.start - one.before.end <= 2 * context) {
        let (first, last) = (&near[0], &near[near.len() - 1]);
        let (above, below) =
            (context.min(first.before.start), context.min(input.before.len() as u32 - last.before.end));
        let (before, after) =
            (first.before.start - above..last.before.end + below, first.after.start - above..last.after.end + below);
        let _ = writeln!(text, "@@ -{} +{} @@", place(&before), place(&after));
        let mut at = before.start;
        for change in near {
            put(&mut text, ' ', &input.before, at..change.before.start);
            put(&mut text, '-', &input.before, change.before.clone());
            put(&mut text, '+', &input.after, change.after.clone());
            at = change.before.end;
        }
        put(&mut text, ' ', &input.before, at..before.end);
    }
    text
}

/// An empty range is named by the line above it.
fn place(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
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
