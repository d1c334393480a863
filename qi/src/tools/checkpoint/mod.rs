//! Checkpoints: what a project held before a run, so that the run can be taken back.
//!
//! A [`Checkpoint`] lists the project and keeps the content of its files. When the run ends, the
//! difference becomes a [`Record`], which [`Store::restore`] plays backwards or forwards. Whatever
//! cannot be put back exactly is left alone and named.
//!
//! The store is qi's own. A stash or a commit would touch the user's repository, miss ignored
//! files, and not work in a plain folder. Git's objects are only read, to spare the copying of
//! files that git has already.

mod compare;
mod facts;
mod git;
mod journal;
mod legacy;
mod patch;
mod prune;
mod record;
mod restore;
mod snapshot;
mod staged;
mod store;
mod tree;
mod unlisted;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::facts::Moment;
use self::journal::{Journal, Step};
pub use self::record::{Reason, Record, Skipped};
pub use self::restore::Direction;
use self::snapshot::Snapshot;
pub use self::store::Store;
pub use self::tree::Extent;
use crate::base::Abort;
use crate::config::Config;

/// The checkpoint of a run that is under way. All that it learns is on disk before the next tool
/// runs.
pub struct Checkpoint {
    store: Store,
    snapshot: Snapshot,
    journal: Journal,
}

impl Checkpoint {
    pub fn begin(config: &Config, extent: Extent, abort: &Abort) -> Result<Self> {
        let store = Store::new(config);
        store.create()?;
        store.recover();
        let snapshot = Snapshot::take(&store, config, extent, abort)?;
        let journal = Journal::create(&store, &snapshot)?;
        Ok(Self { store, snapshot, journal })
    }

    /// The files of the project whose name passes a test.
    pub fn files_named(&self, is_wanted: impl Fn(&std::ffi::OsStr) -> bool) -> Vec<PathBuf> {
        let wanted = self.snapshot.tree.entries().filter(|(_, entry)| is_wanted(&entry.name));
        wanted.map(|(folder, entry)| folder.join(&entry.name)).collect()
    }

    /// Says which of the user's messages belong to the run so far.
    pub fn set_messages(&mut self, ids: Vec<String>) {
        if ids != self.journal.events.messages {
            self.journal.add(Step::Messages(ids));
        }
    }

    /// A file tool is about to write this file, which the listing may have left out.
    pub fn before_writing(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1).take_while(|folder| !folder.exists()) {
            self.watch(folder);
        }
        self.watch(path);
        self.journal.add(Step::Authored(path.into()));
    }

    /// A command may be about to delete git's objects, on which the checkpoint relies.
    pub fn before_deleting(&self) {
        if let Some(objects) = &self.snapshot.git_objects {
            git::link_loose_objects(&self.store, objects);
        }
    }

    /// Covers a path that a command names, in case the listing has left it out or it lies outside
    /// the project.
    pub fn watch(&mut self, path: &Path) {
        if !self.journal.events.watched.contains_key(path)
            && let Some(watched) = self.snapshot.watch(&self.store, path)
        {
            self.journal.add(Step::Watched(path.into(), watched));
        }
        // Once such a file is rewritten, its age no longer shows that it was there before the
        // prompt.
        if let Some(facts) = facts::Facts::at(path)
            && facts.is_older_than(self.snapshot.taken)
            && self.snapshot.tree.get(path).is_none()
            && !self.journal.events.watched.contains_key(path)
        {
            self.journal.add(Step::Arrived(path.into(), facts.identity));
        }
    }

    /// A command may move in files that it does not name, so undo must keep the files that commands
    /// made.
    pub fn before_moving_unknown_files(&mut self) {
        self.journal.add(Step::MayHaveMovedIn);
    }

    /// From now on nothing of the run is at work, so whatever changes is someone else's doing.
    pub fn pause(&mut self) {
        self.journal.add(Step::Paused(Moment::now()));
    }

    pub fn resume(&mut self) {
        self.journal.add(Step::Resumed(Moment::on_files()));
    }

    /// Works out and saves what the run has changed.
    pub fn finish(self) -> Result<Record> {
        let record = compare::record(&self.store, &self.snapshot, &self.journal.events)?;
        self.store.save(&record)?;
        self.journal.close(&self.store);
        prune::now_and_then(&self.store, &self.snapshot);
        Ok(record)
    }
}

impl Store {
    /// Finishes the checkpoints of runs that were killed.
    pub fn recover(&self) {
        for (snapshot, journal) in journal::abandoned(self) {
            if compare::record(self, &snapshot, &journal.events)
                .and_then(|record| self.save(&record))
                .is_ok()
            {
                journal.close(self);
            }
        }
    }
}
