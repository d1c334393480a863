//! Records of format 1, which knew only files and links.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::facts::{Facts, Kind, Moment};
use super::record::{Change, FORMAT, Reason, Record, Skipped, State};

#[derive(Deserialize)]
struct OldRecord {
    first: String,
    changes: Vec<OldChange>,
}

#[derive(Deserialize)]
struct OldChange {
    path: PathBuf,
    before: Option<OldState>,
    after: Option<OldState>,
    /// How many of the folders above it the run made.
    #[serde(default)]
    new_folders: usize,
}

#[derive(Deserialize)]
struct OldState {
    object: String,
    /// A link has no mode.
    mode: Option<u32>,
}

fn state(kind: Kind, mode: Option<u32>, object: Option<String>) -> State {
    State { kind, mode, owner: None, object, size: 0, modified: Moment::default(), hard_link: None }
}

fn file(old: &OldState) -> State {
    state(
        if old.mode.is_some() { Kind::File } else { Kind::Link },
        old.mode,
        Some(old.object.clone()),
    )
}

fn change_at<'a>(changes: &'a mut BTreeMap<PathBuf, Change>, path: &Path) -> &'a mut Change {
    let unchanged = || Change { path: path.into(), before: None, after: None, in_place: true };
    changes.entry(path.to_owned()).or_insert_with(unchanged)
}

/// `sent` is when the run's prompt was sent.
pub fn convert(json: serde_json::Value, sent: Moment) -> Result<Record> {
    let old: OldRecord = serde_json::from_value(json)?;
    let mut changes = BTreeMap::new();
    let mut skipped = Vec::new();
    for change in &old.changes {
        // Format 1 took some files for new that had only been moved or had stopped being ignored.
        if change.before.is_none()
            && Facts::at(&change.path).is_some_and(|facts| facts.is_older_than(sent))
        {
            skipped.push(Skipped { path: change.path.as_path().into(), reason: Reason::MovedIn });
            continue;
        }
        let converted = change_at(&mut changes, &change.path);
        converted.before = change.before.as_ref().map(file);
        converted.after = change.after.as_ref().map(file);
    }
    let folder = || state(Kind::Folder, None, None);
    for change in &old.changes {
        for (depth, above) in change.path.ancestors().skip(1).enumerate() {
            if change.after.is_some() && depth < change.new_folders {
                change_at(&mut changes, above).after.get_or_insert_with(folder);
            } else if change.before.is_some()
                && let Some(replaced) = changes.get_mut(above)
            {
                replaced.before.get_or_insert_with(folder);
            }
        }
    }
    let changes = changes.into_values().collect();
    Ok(Record { version: FORMAT, messages: vec![old.first], changes, skipped, ..Record::default() })
}
