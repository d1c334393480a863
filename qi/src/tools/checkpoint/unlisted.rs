//! Finding out whether a run touched the folders that its checkpoint did not list.
//!
//! They can hold a hundred thousand files, so this is done on undo and not after every run.

use std::collections::HashSet;
use std::path::Path;

use super::facts::{Facts, Kind};
use super::record::{Reason, Record, Skipped};

/// The parts of `.git` that change only on purpose. Even `git status` writes to other parts.
const REFERENCES: [&str; 6] = ["HEAD", "logs/HEAD", "refs", "packed-refs", "hooks", "config"];

pub fn touched(record: &Record) -> Vec<Skipped> {
    // A file tool's changes there have copies of their own.
    let restored = record
        .changes
        .iter()
        .flat_map(|change| [Some(&*change.path), change.path.parent()])
        .flatten();
    let search = Search { record, restored: restored.collect() };
    let mut skipped = Vec::new();
    for path in &record.unlisted {
        let folder =
            record.moves.iter().find(|moved| moved.from == *path).map_or(path, |moved| &moved.to);
        let reason = if path.iter().any(|name| name == ".git") || folder.join("commondir").exists()
        {
            REFERENCES
                .iter()
                .any(|name| search.finds_change(&folder.join(name)))
                .then_some(Reason::Repository)
        } else {
            let is_cache = folder.ends_with("__pycache__") || folder.join("CACHEDIR.TAG").exists();
            search.finds_change(folder).then_some(if is_cache {
                Reason::Cache
            } else {
                Reason::Changed
            })
        };
        skipped.extend(reason.map(|reason| Skipped { path: path.clone(), reason }));
    }
    skipped
}

struct Search<'a> {
    record: &'a Record,
    restored: HashSet<&'a Path>,
}

impl Search<'_> {
    fn finds_change(&self, path: &Path) -> bool {
        let Ok(mut facts) = path.symlink_metadata().map(|metadata| Facts::from(&metadata)) else {
            return false;
        };
        let is_folder = facts.kind == Kind::Folder;
        if is_folder {
            // Moving a folder changes nothing in it.
            facts.changed = facts.modified;
        }
        let time = &self.record.time;
        let is_the_runs = facts.has_changed_since(time.start)
            && facts.changed <= time.end
            && !self.record.is_in_pause(&facts);
        if is_the_runs && !self.restored.contains(path) {
            return true;
        }
        is_folder
            && path
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| self.finds_change(&entry.path()))
    }
}
