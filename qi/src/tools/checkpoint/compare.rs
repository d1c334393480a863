//! From a snapshot and the project as it is now, to a record of what can be taken back and what
//! cannot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::facts::{Facts, Identity, Kind, Moment};
use super::git;
use super::journal::Events;
use super::record::{Change, FORMAT, Move, Reason, Record, Skipped, State, is_same};
use super::snapshot::{Allowance, Snapshot, Watched, can_copy, copy};
use super::store::{Store, hex};
use super::tree::{Content, Entry, IgnoreRules, Tree};
use crate::base::Abort;

/// What the run wrote beyond this is copied only if it is undone.
const RESULTS: Allowance = Allowance { files: 5000, bytes: 256 << 20 };

/// The two sides of a path that may have changed.
#[derive(Default)]
struct Pair {
    before: Option<Entry>,
    after: Option<Entry>,
}

impl Pair {
    fn is_in_place(&self) -> bool {
        self.before
            .as_ref()
            .zip(self.after.as_ref())
            .is_some_and(|(a, b)| a.facts.identity == b.facts.identity)
    }
}

fn state(entry: &Entry) -> State {
    let object = if let Content::Store(digest) = &entry.content { Some(hex(digest)) } else { None };
    State::new(&entry.facts, object)
}

pub fn record(store: &Store, snapshot: &Snapshot, events: &Events) -> Result<Record> {
    let now = scan_again(snapshot)?;
    let mut pairs = differences(snapshot, &now, events);
    let unreadable = unreadable_folders(&snapshot.tree, &now);
    pairs.retain(|path, _| !path.ancestors().skip(1).any(|above| unreadable.contains(above)));
    git::fetch(
        store,
        &mut Vec::from_iter(pairs.values_mut().filter_map(|pair| pair.before.as_mut())),
    );
    copy_results(store, &mut pairs)?;
    let record = Record {
        version: FORMAT,
        messages: events.messages.clone(),
        time: snapshot.taken..Moment::now(),
        pauses: events.pauses.clone(),
        ..Record::default()
    };
    let mut comparison = Comparison {
        snapshot,
        now: &now,
        events,
        record,
        is_data_lost: false,
        overwritten_sizes: HashSet::new(),
    };
    for folder in &unreadable {
        comparison.skip(folder, Reason::Unreadable);
    }
    comparison.is_data_lost = events.may_have_moved_in || !unreadable.is_empty();
    comparison.settle_uncopied(&mut pairs);
    comparison.settle_copied(pairs);
    comparison.note_hard_links();
    comparison.note_emptied_repository();
    comparison.note_unlisted_folders();
    comparison.note_staging();
    let record = comparison.record;
    // Pruning goes by the age of a copy, and these are in use again.
    for state in record.changes.iter().flat_map(|change| change.before.iter().chain(&change.after))
    {
        if let Some(Ok(file)) = state.object.as_ref().map(|name| File::open(store.object(name))) {
            let _ = file.set_modified(SystemTime::now());
        }
    }
    Ok(record)
}

/// Lists the same folders as the snapshot did, wherever they have moved and whatever the ignore
/// rules now say.
fn scan_again(snapshot: &Snapshot) -> Result<Tree> {
    let before = &snapshot.tree;
    let folders = before.entries().filter(|(_, entry)| entry.facts.kind == Kind::Folder);
    let was_listed: HashMap<Identity, bool> = folders
        .map(|(above, entry)| (entry.facts.identity, before.is_listed(&above.join(&entry.name))))
        .collect();
    let mut rules = None;
    Tree::scan(&snapshot.extent, &Abort::new(), |folder, facts| {
        Ok(match was_listed.get(&facts.identity) {
            Some(was_listed) => *was_listed,
            None if facts.is_older_than(snapshot.taken) => false,
            None => {
                before.is_listed(folder)
                    || rules
                        .get_or_insert_with(|| IgnoreRules::new(&snapshot.extent))
                        .enters(folder)
            }
        })
    })
}

/// The folders that are still in their place, but can no longer be looked into.
fn unreadable_folders(before: &Tree, now: &Tree) -> HashSet<PathBuf> {
    let is_in_place = |folder: &Path| match (before.get(folder), now.get(folder)) {
        (Some(then), Some(now)) => then.facts.identity == now.facts.identity,
        (Some(_), None) => false,
        (None, _) => folder.is_dir(),
    };
    let folders = before.folders.keys().map(Path::new);
    folders
        .filter(|folder| !now.is_listed(folder) && is_in_place(folder))
        .map(Path::to_owned)
        .collect()
}

/// The paths whose facts differ, in order.
fn differences(snapshot: &Snapshot, now: &Tree, events: &Events) -> BTreeMap<PathBuf, Pair> {
    let is_unchanged = |then: &Facts, now: &Facts| match then.kind {
        Kind::Folder => {
            now.kind == Kind::Folder && then.identity == now.identity && then.mode == now.mode
        }
        _ => snapshot.is_surely_unchanged(then, now),
    };
    let mut pairs = BTreeMap::<PathBuf, Pair>::new();
    for (folder, entries) in &snapshot.tree.folders {
        let listed_now = now.folders.get(folder).map_or(&[][..], Vec::as_slice);
        for (at, before) in entries.iter().enumerate() {
            let after = listed_now.get(at).filter(|after| after.name == before.name);
            let after = after.or_else(|| now.find(folder, &before.name));
            if after.is_none_or(|after| !is_unchanged(&before.facts, &after.facts)) {
                let pair = Pair { before: Some(before.clone()), after: after.cloned() };
                pairs.insert(Path::new(folder).join(&before.name), pair);
            }
        }
    }
    for (folder, entries) in &now.folders {
        let listed_before = snapshot.tree.folders.get(folder).map_or(&[][..], Vec::as_slice);
        for (at, after) in entries.iter().enumerate() {
            let is_known = listed_before.get(at).is_some_and(|before| before.name == after.name);
            if !is_known && snapshot.tree.find(folder, &after.name).is_none() {
                pairs.insert(
                    Path::new(folder).join(&after.name),
                    Pair { before: None, after: Some(after.clone()) },
                );
            }
        }
    }
    for (path, watched) in &events.watched {
        let before = if let Watched::Present(entry) = watched { Some(entry.clone()) } else { None };
        let name = path.file_name().unwrap_or_default().to_owned();
        let after = Facts::at(path).map(|facts| Entry { name, facts, content: Content::Nowhere });
        // A large folder that has moved takes along what is in it.
        let has_moved_with_folder = path.ancestors().skip(1).any(|above| {
            let is_unlisted = !snapshot.tree.is_listed(above);
            is_unlisted
                && pairs.get(above).is_some_and(|pair| pair.before.is_some() && !pair.is_in_place())
        });
        let is_same = before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(a, b)| is_unchanged(&a.facts, &b.facts));
        if !is_same && !has_moved_with_folder {
            pairs.insert(path.clone(), Pair { before, after });
        }
    }
    pairs
}

/// Keeps what the run left, by which undo later tells whether someone has changed it since.
fn copy_results(store: &Store, pairs: &mut BTreeMap<PathBuf, Pair>) -> Result<()> {
    let mut allowance = RESULTS;
    for (path, pair) in pairs {
        let has_copy_before =
            pair.before.as_ref().is_some_and(|before| before.content != Content::Nowhere);
        if let Some(after) = pair.after.as_mut().filter(|after| can_copy(&after.facts))
            && (has_copy_before || allowance.take(&after.facts))
        {
            after.content = copy(store, path, &after.facts)?;
        }
    }
    Ok(())
}

struct Comparison<'a> {
    snapshot: &'a Snapshot,
    now: &'a Tree,
    events: &'a Events,
    record: Record,
    /// Something that cannot be put back is gone, and any new file may be all that is left of it.
    is_data_lost: bool,
    /// The old sizes of changed files that have no copy. A new file of such a size may be a backup.
    overwritten_sizes: HashSet<u64>,
}

impl Comparison<'_> {
    fn skip(&mut self, path: &Path, reason: Reason) {
        self.record.skipped.push(Skipped { path: path.into(), reason });
    }

    fn has_copy(&self, path: &Path, before: &Entry) -> bool {
        before.content != Content::Nowhere || self.snapshot.tree.is_listed(path)
    }

    /// What has no copy can only be moved back. This takes all such entries out of `pairs`.
    fn settle_uncopied(&mut self, pairs: &mut BTreeMap<PathBuf, Pair>) {
        let arrivals = pairs.iter().filter(|(_, pair)| !pair.is_in_place());
        let mut places: HashMap<Identity, PathBuf> = arrivals
            .filter_map(|(path, pair)| Some((pair.after.as_ref()?.facts.identity, path.clone())))
            .collect();
        let uncopied = pairs.iter().filter(|(path, pair)| {
            pair.before.as_ref().is_some_and(|old| !self.has_copy(path, old))
        });
        let uncopied: Vec<_> =
            uncopied.map(|(path, pair)| (path.clone(), pair.is_in_place())).collect();
        let mut lost = Vec::new();
        for (path, is_in_place) in uncopied {
            let Some(pair) = pairs.get_mut(&path) else { continue };
            let Some(before) = pair.before.clone() else { continue };
            let is_intact =
                |now: &Entry| State::new(&before.facts, None).has_same_content(&state(now));
            if is_in_place {
                if !pair.after.as_ref().is_some_and(is_intact) {
                    pairs.remove(&path);
                    self.overwritten_sizes.insert(before.facts.size);
                    self.skip(&path, Reason::Changed);
                }
                continue;
            }
            pair.before = None;
            let place = places.remove(&before.facts.identity);
            let Some((moved, to)) =
                place.and_then(|place| Some((pairs.get_mut(&place)?.after.take()?, place)))
            else {
                lost.push((path, before.facts));
                continue;
            };
            if !is_intact(&moved) || moved.facts.mode != before.facts.mode {
                self.overwritten_sizes.insert(before.facts.size);
                self.skip(&path, Reason::Changed);
            }
            self.record.moves.push(Move {
                from: path.as_path().into(),
                to: to.as_path().into(),
                identity: moved.facts.identity,
            });
        }
        for (path, facts) in lost {
            let is_replaced = pairs.remove(&path).is_some_and(|pair| pair.after.is_some());
            self.is_data_lost |= !is_replaced || facts.kind == Kind::Folder;
            self.overwritten_sizes.insert(facts.size);
            self.skip(&path, if is_replaced { Reason::Changed } else { Reason::Deleted });
        }
    }

    /// The identity of an older file that is now at a path, or that was there until the run rewrote
    /// it.
    fn came_from_elsewhere(&self, path: &Path, now: &Facts) -> Option<Identity> {
        match now.is_older_than(self.snapshot.taken) {
            true => Some(now.identity),
            false => self.events.arrivals.get(path).copied(),
        }
    }

    /// Why what is now at a path must stay, if it must. `restorable` holds the files that come back
    /// from their copies.
    fn reason_to_keep(
        &self,
        path: &Path,
        pair: &Pair,
        restorable: &HashSet<Identity>,
    ) -> Option<Reason> {
        let facts = &pair.after.as_ref()?.facts;
        let is_folder = facts.kind == Kind::Folder;
        if !is_folder && self.record.is_in_pause(facts) {
            Some(Reason::NotTheRuns)
        } else if pair.is_in_place() {
            None
        } else if self
            .came_from_elsewhere(path, facts)
            .is_some_and(|identity| !restorable.contains(&identity))
        {
            Some(Reason::MovedIn)
        } else if facts.kind == Kind::Special
            || (is_folder && !self.now.is_listed(path) && !self.events.watched.contains_key(path))
        {
            Some(Reason::NotListed)
        } else {
            let is_unexplained = pair.before.is_none()
                && !restorable.contains(&facts.identity)
                && !self.events.authored.contains(path);
            let may_hold_data = self.is_data_lost || self.overwritten_sizes.contains(&facts.size);
            (may_hold_data && facts.kind == Kind::File && is_unexplained)
                .then_some(Reason::MayHoldLostData)
        }
    }

    fn settle_copied(&mut self, mut pairs: BTreeMap<PathBuf, Pair>) {
        // Keeping one path may leave a moved file with no way home, which then must be kept where
        // it is.
        loop {
            let restorable = pairs
                .values()
                .filter_map(|pair| Some(pair.before.as_ref()?.facts.identity))
                .collect();
            let changed = pairs.iter().filter(|(_, pair)| differs(pair));
            let kept: Vec<_> = changed
                .filter_map(|(path, pair)| {
                    Some((path.clone(), self.reason_to_keep(path, pair, &restorable)?))
                })
                .collect();
            if kept.is_empty() {
                break;
            }
            for (path, reason) in kept {
                let below = pairs
                    .range(path.clone()..)
                    .map(|(below, _)| below)
                    .take_while(|below| below.starts_with(&path));
                for blocked in below.cloned().collect::<Vec<_>>() {
                    let had_content =
                        pairs.remove(&blocked).is_some_and(|pair| pair.before.is_some());
                    self.is_data_lost |= had_content && reason != Reason::NotTheRuns;
                }
                self.skip(&path, reason);
                self.keep_folders_above(&path, &mut pairs);
            }
        }
        for (path, pair) in pairs.iter().filter(|(_, pair)| differs(pair)) {
            self.record.changes.push(Change {
                path: path.as_path().into(),
                before: pair.before.as_ref().map(state),
                after: pair.after.as_ref().map(state),
                in_place: pair.is_in_place(),
            });
        }
    }

    /// A folder that holds something to keep cannot become a file again.
    fn keep_folders_above(&mut self, kept: &Path, pairs: &mut BTreeMap<PathBuf, Pair>) {
        for above in kept.ancestors().skip(1) {
            let before = pairs.get(above).and_then(|pair| pair.before.as_ref());
            if before.is_some_and(|before| before.facts.kind != Kind::Folder) {
                pairs.remove(above);
                self.is_data_lost = true;
                self.skip(above, Reason::Occupied);
            }
        }
    }

    /// Lets each changed name of a file that has several names point to one of them, an unchanged
    /// one if it can.
    fn note_hard_links(&mut self) {
        let changed: HashSet<PathBuf> =
            self.record.changes.iter().map(|change| change.path.to_path_buf()).collect();
        if changed.is_empty() {
            return;
        }
        let first_names = |tree: &Tree| {
            let shared = tree
                .entries()
                .filter(|(_, entry)| entry.facts.kind == Kind::File && entry.facts.links > 1);
            let mut names: Vec<_> = shared
                .map(|(folder, entry)| (folder.join(&entry.name), entry.facts.identity))
                .collect();
            names.sort_by_cached_key(|(path, _)| {
                std::cmp::Reverse((changed.contains(path), path.clone()))
            });
            names.into_iter().map(|(path, identity)| (identity, path)).collect::<HashMap<_, _>>()
        };
        let trees = [&self.snapshot.tree, self.now].map(|tree| (tree, first_names(tree)));
        for change in &mut self.record.changes {
            for (state, (tree, names)) in
                [&mut change.before, &mut change.after].into_iter().zip(&trees)
            {
                let first =
                    tree.get(&change.path).and_then(|entry| names.get(&entry.facts.identity));
                if let (Some(state), Some(first)) =
                    (state, first.filter(|first| **first != *change.path))
                {
                    state.hard_link = Some(first.as_path().into());
                }
            }
        }
    }

    /// In the sandbox, deleting a repository leaves its folder behind, with only the hooks in it.
    fn note_emptied_repository(&mut self) {
        if let Some(git_dir) = &self.snapshot.git_dir
            && self.snapshot.staged.is_some()
            && git_dir.is_dir()
            && !git_dir.join("HEAD").exists()
        {
            self.skip(git_dir, Reason::Deleted);
        }
    }

    fn note_staging(&mut self) {
        if let Some(staged) = &self.snapshot.staged
            && staged.changed().is_some_and(|facts| !self.record.is_in_pause(&facts))
        {
            self.skip(&staged.path, Reason::Staged);
        }
    }

    fn note_unlisted_folders(&mut self) {
        let folders =
            self.snapshot.tree.entries().filter(|(_, entry)| entry.facts.kind == Kind::Folder);
        for path in folders.map(|(above, entry)| above.join(&entry.name)) {
            if !self.snapshot.tree.is_listed(&path)
                && !self.record.skipped.iter().any(|skipped| *skipped.path == *path)
            {
                self.record.unlisted.push(path.as_path().into());
            }
        }
        if let Some(git_dir) = &self.snapshot.git_dir
            && self.snapshot.tree.get(git_dir).is_none()
        {
            self.record.unlisted.push(git_dir.clone());
        }
    }
}

fn differs(pair: &Pair) -> bool {
    let has_other_names = |entry: &Entry| entry.facts.kind == Kind::File && entry.facts.links > 1;
    let is_relinked =
        !pair.is_in_place() && pair.before.iter().chain(&pair.after).any(has_other_names);
    is_relinked
        || !is_same(
            pair.before.as_ref().map(state).as_ref(),
            pair.after.as_ref().map(state).as_ref(),
        )
}
