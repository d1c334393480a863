//! A change as a patch that `git apply` takes.

use std::path::Path;

use anyhow::{Context, Result};

use super::facts::{Facts, Kind};
use super::record::{Change, State, is_same};
use super::snapshot::{FILE_LIMIT, can_copy};
use super::store::Store;
use crate::base::diff::Diff;
use crate::base::files;

impl Store {
    /// Compares how a path was before a change with how it is now. There is no diff if git would
    /// see no difference, and there are two if a file has become a link. `name` is the path as the
    /// patch should give it.
    pub fn patch(&self, change: &Change, name: &Path) -> Result<Vec<Diff>> {
        let is_file = |state: &&State| matches!(state.kind, Kind::File | Kind::Link);
        let now = match Facts::at(&change.path) {
            Some(facts) if can_copy(&facts) => Some(self.current(&change.path, &facts)?),
            facts => facts.map(|facts| State::new(&facts, None)),
        };
        let old = change.before.as_ref().filter(is_file);
        let new = now.as_ref().filter(is_file);
        let mut diffs = match (old, new) {
            _ if is_same(old, new) => Vec::new(),
            (Some(a), Some(b)) if a.kind != b.kind => {
                vec![self.file_patch(name, old, None)?, self.file_patch(name, None, new)?]
            }
            _ => vec![self.file_patch(name, old, new)?],
        };
        diffs.retain(|diff| !diff.is_empty());
        Ok(diffs)
    }

    fn file_patch(&self, name: &Path, old: Option<&State>, new: Option<&State>) -> Result<Diff> {
        let a = quoted("a/", name);
        let b = quoted("b/", name);
        let notes = match (old.map(git_mode), new.map(git_mode)) {
            (None, Some(mode)) => vec![format!("new file mode {mode}")],
            (Some(mode), None) => vec![format!("deleted file mode {mode}")],
            (Some(before), Some(after)) if before != after => {
                vec![format!("old mode {before}"), format!("new mode {after}")]
            }
            _ => Vec::new(),
        };
        let mut diff =
            Diff { heading: vec![format!("diff --git {a} {b}")], notes, hunks: Vec::new() };
        let from = if old.is_some() { &a } else { "/dev/null" };
        let to = if new.is_some() { &b } else { "/dev/null" };
        match (self.text(old)?, self.text(new)?) {
            _ if old.zip(new).is_some_and(|(old, new)| old.has_same_content(new)) => {}
            (Some(old), Some(new)) if old == new => {}
            (Some(old), Some(new)) => {
                diff.heading.extend([format!("--- {from}"), format!("+++ {to}")]);
                diff.hunks = Diff::between(&old, &new).hunks;
            }
            _ => diff.notes.push(format!("Binary files {from} and {to} differ")),
        }
        Ok(diff)
    }

    /// Returns `None` for content that a patch cannot carry as text.
    fn text(&self, state: Option<&State>) -> Result<Option<String>> {
        let Some(state) = state else { return Ok(Some(String::new())) };
        if state.size > FILE_LIMIT {
            return Ok(None);
        }
        let Some(object) = state.object.as_ref() else { return Ok(None) };
        let bytes = files::read_bytes(&self.object(object), FILE_LIMIT)
            .context("the checkpoint has been pruned")?;
        Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
    }
}

fn git_mode(state: &State) -> &'static str {
    match state.mode {
        None => "120000",
        Some(mode) if mode & 0o100 != 0 => "100755",
        Some(_) => "100644",
    }
}

/// Git puts an unusual name in quotes, with octal escapes.
fn quoted(prefix: &str, name: &Path) -> String {
    if let Some(plain) =
        name.to_str().filter(|name| !name.contains(|c: char| c.is_control() || "\"\\".contains(c)))
    {
        return format!("{prefix}{plain}");
    }
    let mut escaped = String::new();
    for byte in name.as_os_str().as_encoded_bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(byte) => escaped.push(char::from(*byte)),
            _ => escaped += &format!("\\{byte:03o}"),
        }
    }
    format!("\"{prefix}{escaped}\"")
}
