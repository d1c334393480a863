//! The difference between two texts, as data and as a unified diff.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag, group_diff_ops};

use super::text;

/// After this long, what is left counts as replaced whole.
const TIME_LIMIT: Duration = Duration::from_millis(200);
/// How many unchanged lines stand around each change.
const CONTEXT: usize = 3;
const NO_NEWLINE: &str = "\\ No newline at end of file";

/// How one file has changed. It prints as a unified diff.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diff {
    /// The lines that name the file, as a patch has them.
    pub heading: Vec<String>,
    /// What there is to say apart from the hunks, such as that the file is binary.
    pub notes: Vec<String>,
    /// The places that changed.
    pub hunks: Vec<Hunk>,
}

/// One place that changed, with the lines around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Hunk {
    /// The indices of its lines in the old file, from 0.
    pub old: std::ops::Range<usize>,
    /// The indices of its lines in the new file, from 0.
    pub new: std::ops::Range<usize>,
    /// Its lines.
    pub lines: Vec<Line>,
}

/// One line of a hunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Line {
    /// Which of the two files has it.
    pub kind: LineKind,
    /// The line, with its ending if it has one.
    pub text: String,
}

/// Which of two files has a line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    /// Both files have it.
    Same,
    /// Only the old file has it.
    Removed,
    /// Only the new file has it.
    Added,
    /// It stands for lines that were left out of a long diff.
    Gap,
}

impl Line {
    /// The line as a unified diff shows it, without its ending.
    pub fn marked(&self) -> String {
        format!("{}{}", self.mark(), super::text_file::split_ending(&self.text).0)
    }

    fn mark(&self) -> &'static str {
        match self.kind {
            LineKind::Same => " ",
            LineKind::Removed => "-",
            LineKind::Added => "+",
            LineKind::Gap => "",
        }
    }
}

impl Hunk {
    /// The line that opens it in a unified diff.
    pub fn header(&self) -> String {
        let range = |lines: &std::ops::Range<usize>| match lines.len() {
            0 => format!("{},0", lines.start),
            1 => lines.end.to_string(),
            count => format!("{},{count}", lines.start + 1),
        };
        format!("@@ -{} +{} @@", range(&self.old), range(&self.new))
    }

    /// Reads a header, into a hunk with no lines yet.
    fn opened_by(line: &str) -> Option<Self> {
        let range = |written: &str| {
            let (first, count) = written.split_once(',').unwrap_or((written, "1"));
            let count: usize = count.parse().ok()?;
            let start = first.parse::<usize>().ok()?.saturating_sub(usize::from(count > 0));
            Some(start..start.saturating_add(count))
        };
        let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
        Some(Self { old: range(old)?, new: range(new)?, lines: Vec::new() })
    }
}

impl Diff {
    /// What turns `old` into `new`. It has no heading yet.
    pub(crate) fn between(old: &str, new: &str) -> Self {
        Self::with_context(old, new, CONTEXT)
    }

    /// Works like [`Self::between`], with this many unchanged lines around each change.
    pub(crate) fn with_context(old: &str, new: &str, context: usize) -> Self {
        let old = Vec::from_iter(old.split_inclusive('\n'));
        let new = Vec::from_iter(new.split_inclusive('\n'));
        let mut hunks = Vec::new();
        for changes in group_diff_ops(compare(&old, &new), context) {
            let (Some(first), Some(last)) = (changes.first(), changes.last()) else { continue };
            let mut lines = Vec::new();
            let mut add = |kind, texts: &[&str]| {
                lines.extend(texts.iter().map(|text| Line { kind, text: (*text).into() }))
            };
            for (tag, before, after) in changes.iter().map(DiffOp::as_tag_tuple) {
                if tag == DiffTag::Equal {
                    add(LineKind::Same, &old[before]);
                } else {
                    add(LineKind::Removed, &old[before]);
                    add(LineKind::Added, &new[after]);
                }
            }
            let old = first.old_range().start..last.old_range().end;
            hunks.push(Hunk { old, new: first.new_range().start..last.new_range().end, lines });
        }
        Self { hunks, ..Self::default() }
    }

    /// Reads a unified diff, which is the form that sessions store and that extensions give.
    pub(crate) fn parse(unified: &str) -> Self {
        let mut diff = Self::default();
        for line in unified.split_inclusive('\n') {
            let words = line.trim_end_matches('\n');
            if let Some(hunk) = Hunk::opened_by(line) {
                diff.hunks.push(hunk);
                continue;
            }
            let Some(hunk) = diff.hunks.last_mut() else {
                let is_heading = line.starts_with("--- ") || line.starts_with("+++ ");
                let list = if is_heading { &mut diff.heading } else { &mut diff.notes };
                list.push(words.into());
                continue;
            };
            let (kind, text) = match line.split_at_checked(1) {
                Some((" ", text)) => (LineKind::Same, text),
                Some(("-", text)) => (LineKind::Removed, text),
                Some(("+", text)) => (LineKind::Added, text),
                _ => (LineKind::Gap, line),
            };
            match hunk.lines.last_mut() {
                Some(last) if words == NO_NEWLINE => {
                    last.text.truncate(last.text.trim_end_matches('\n').len())
                }
                _ => hunk.lines.push(Line { kind, text: text.into() }),
            }
        }
        diff
    }

    /// Whether it shows nothing.
    pub fn is_empty(&self) -> bool {
        self.hunks.is_empty() && self.notes.is_empty()
    }

    /// The lines of all its hunks.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines)
    }

    /// Its notes and hunks as lines to show, without the heading. Only the lines of a file have a
    /// kind.
    pub fn body(&self) -> Vec<(Option<LineKind>, String)> {
        let mut lines: Vec<_> = self.notes.iter().map(|note| (None, note.clone())).collect();
        for hunk in &self.hunks {
            lines.push((None, hunk.header()));
            for line in &hunk.lines {
                lines.push((Some(line.kind), line.marked()));
                if !line.text.ends_with('\n') {
                    lines.push((None, NO_NEWLINE.into()));
                }
            }
        }
        lines
    }

    /// How many lines are of a kind.
    pub fn count(&self, kind: LineKind) -> usize {
        self.lines().filter(|line| line.kind == kind).count()
    }

    /// Rewrites each hunk's lines together. `change` must keep the line breaks as they are.
    pub(crate) fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        for hunk in &mut self.hunks {
            let joined: String = hunk
                .lines
                .iter()
                .flat_map(|line| [line.text.trim_end_matches('\n'), "\n"])
                .collect();
            for (line, words) in hunk.lines.iter_mut().zip(change(&joined).split('\n')) {
                let end = line.text.trim_end_matches('\n').len();
                line.text.replace_range(..end, words);
            }
        }
    }

    /// Keeps both ends of a diff whose lines take over `limit` bytes, with a gap between them.
    pub(crate) fn shorten(&mut self, limit: usize) {
        let size = |line: &Line| line.text.len() + 1;
        let total: usize = self.lines().map(size).sum();
        if total <= limit {
            return;
        }
        let gap = limit / 2..total - limit / 2;
        let mut passed = 0;
        for hunk in &mut self.hunks {
            for line in std::mem::take(&mut hunk.lines) {
                let place = passed..passed + size(&line);
                passed = place.end;
                if place.end <= gap.start || place.start >= gap.end {
                    hunk.lines.push(line);
                } else if place.contains(&gap.start) {
                    let start = text::head(&line.text, gap.start - place.start);
                    hunk.lines.push(Line {
                        kind: line.kind,
                        text: format!("{}\n", start.trim_end_matches('\n')),
                    });
                    hunk.lines.push(Line {
                        kind: LineKind::Gap,
                        text: format!("[{} of {total} bytes left out]\n", gap.len()),
                    });
                }
            }
        }
        self.hunks.retain(|hunk| !hunk.lines.is_empty());
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        // Git tells of a mode between the first line of the heading and the rest.
        let split = if self.hunks.is_empty() {
            self.heading.len()
        } else {
            self.heading.len().saturating_sub(2)
        };
        for line in self.heading[..split].iter().chain(&self.notes).chain(&self.heading[split..]) {
            writeln!(formatter, "{line}")?;
        }
        for hunk in &self.hunks {
            writeln!(formatter, "{}", hunk.header())?;
            for line in &hunk.lines {
                write!(formatter, "{}{}", line.mark(), line.text)?;
                if !line.text.ends_with('\n') {
                    writeln!(formatter, "\n{NO_NEWLINE}")?;
                }
            }
        }
        Ok(())
    }
}

fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    // `TextDiff` would link every algorithm of the library, which is 500 KB.
    let mut changes = Compact::new(Replace::new(Capture::new()), old, new);
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let Ok(()) = myers::diff_deadline(&mut changes, old, 0..old.len(), new, 0..new.len(), deadline);
    changes.into_inner().into_inner().into_ops()
}

/// The old line whose place a new line has.
#[derive(Clone, Copy)]
pub struct Counterpart {
    pub line: usize,
    /// Whether the new line was added near that line, and does not repeat or replace it.
    pub is_added: bool,
}

/// Returns a counterpart for each line of `new`.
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
            let diff = super::Diff::between(&old, &new);
            prop_assert_eq!(&super::Diff::parse(&diff.to_string()), &diff);
            let folder = tempfile::tempdir()?;
            std::fs::write(folder.path().join("text"), &old)?;
            std::fs::write(folder.path().join("patch"), format!("--- a/text\n+++ b/text\n{}", diff))?;
            let git = std::process::Command::new("git").args(["apply", "-v", "patch"]).current_dir(&folder).output()?;
            let said = String::from_utf8_lossy(&git.stderr);
            prop_assert!(git.status.success() && !said.contains("offset"), "{said}");
            prop_assert_eq!(std::fs::read_to_string(folder.path().join("text"))?, new);
        }
    }
}
