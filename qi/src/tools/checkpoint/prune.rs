//! Keeping the store small.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use super::facts::{Facts, Moment};
use super::journal;
use super::snapshot::Snapshot;
use super::store::{Store, hex};
use super::tree::Content;
use crate::base::files;

const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_FOR: Duration = DAY.saturating_mul(14);
/// Older copies go early once they take this much.
const HISTORY_LIMIT: u64 = 1 << 30;

fn age(path: &Path) -> Duration {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// At most once a day, drops the stores that lie unused, and the copies that are old and not in
/// `latest`.
pub fn now_and_then(store: &Store, latest: &Snapshot) {
    let marker = store.folder.join("pruned");
    let is_first = !marker.exists();
    let is_in_use = || journal::pending(store).any(|journal| age(&journal) < DAY);
    if (!is_first && age(&marker) < DAY) || is_in_use() || fs::write(&marker, "").is_err() {
        return;
    }
    for other in files::children(store.folder.parent().unwrap_or(&store.folder)) {
        if age(&other) > KEPT_FOR {
            let _ = fs::remove_dir_all(other);
        }
    }
    if !is_first {
        drop_old_copies(store, latest);
        drop_git_objects(store);
    }
}

fn drop_old_copies(store: &Store, latest: &Snapshot) {
    let mut current = HashSet::new();
    for (_, entry) in latest.tree.entries() {
        if let Content::Store(digest) = &entry.content {
            current.insert(store.object(&hex(digest)));
        }
    }
    let all = ["objects", "runs", "pending"]
        .into_iter()
        .flat_map(|name| files::children(&store.folder.join(name)));
    let mut candidates: Vec<_> =
        all.filter(|path| !current.contains(path)).map(|path| (age(&path), path)).collect();
    candidates.sort();
    let mut total = 0;
    for (age, path) in candidates {
        total += path.metadata().map_or(0, |metadata| metadata.len());
        // However large they are, the last day's copies may be all that is left of what undo
        // removed.
        if age > KEPT_FOR || (total > HISTORY_LIMIT && age > DAY) {
            let _ = fs::remove_file(path);
        }
    }
    let _ = fs::remove_file(store.folder.join("index.json"));
}

/// Lets go of the objects that the project's repository dropped over a day ago. Records have copies
/// of their own.
fn drop_git_objects(store: &Store) {
    let folders = files::children(&store.folder.join("git/objects"));
    for path in folders
        .iter()
        .filter(|folder| !folder.ends_with("info"))
        .flat_map(|folder| files::children(folder))
    {
        if Facts::at(&path)
            .is_some_and(|facts| facts.links == 1 && facts.changed.after(DAY) < Moment::now())
        {
            let _ = fs::remove_file(path);
        }
    }
}
