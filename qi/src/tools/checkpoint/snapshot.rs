//! The project as it was before a run: its listing, and where the content of each file is kept.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::facts::{Facts, Kind, Moment};
use super::git::Repository;
use super::record::StoredPath;
use super::staged::Staged;
use super::store::Store;
use super::tree::{Content, Entry, Extent, IgnoreRules, Tree};
use crate::base::{Abort, parallel};
use crate::config::Config;
use crate::protocol::Halt;

/// A larger file is copied only when undo is about to replace it.
pub const FILE_LIMIT: u64 = 32 << 20;

/// An amount of content to copy.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub files: usize,
    pub bytes: u64,
}

impl Allowance {
    /// Takes a file's share, if there is enough left.
    pub fn take(&mut self, facts: &Facts) -> bool {
        let fits = self.files > 0 && facts.size <= self.bytes;
        if fits {
            self.files -= 1;
            self.bytes -= facts.size;
        }
        fits
    }
}

/// A project that needs more copies than this gets no checkpoint.
const PROJECT: Allowance = Allowance { files: 200_000, bytes: 2 << 30 };
/// Ignored files are mostly build output, but `.env` and its like are among them, and git has no
/// copy of those.
const IGNORED: Allowance = Allowance { files: 1000, bytes: 32 << 20 };
/// Copying this much is quicker than starting git.
const WITHOUT_GIT: Allowance = Allowance { files: 50, bytes: 1 << 20 };

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub extent: Extent,
    pub taken: Moment,
    pub tree: Tree,
    /// The folder of git's objects, if any content is kept there.
    pub git_objects: Option<StoredPath>,
    /// The repository's own folder, which may lie outside the listing.
    pub git_dir: Option<StoredPath>,
    pub staged: Option<Staged>,
}

/// How a path that the listing does not cover was before the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Watched {
    Absent,
    Present(Entry),
}

pub fn can_copy(facts: &Facts) -> bool {
    matches!(facts.kind, Kind::File | Kind::Link) && facts.size <= FILE_LIMIT
}

/// Copies a file if it can be read. A full disk is an error.
pub fn copy(store: &Store, path: &Path, facts: &Facts) -> io::Result<Content> {
    match store.keep(path, facts) {
        Ok(digest) => Ok(Content::Store(digest)),
        Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(error),
        Err(_) => Ok(Content::Nowhere),
    }
}

impl Snapshot {
    pub fn take(store: &Store, config: &Config, extent: Extent, abort: &Abort) -> Result<Self> {
        let taken = Moment::on_files();
        let repository = Repository::open(&config.paths);
        let mut rules = IgnoreRules::new(&extent);
        let mut folders_left = PROJECT.files;
        let tree = Tree::scan(&extent, abort, |folder, _| {
            if repository.as_ref().is_some_and(|repository| repository.tracks_below(folder)) {
                return Ok(true);
            }
            folders_left = folders_left.checked_sub(1).ok_or_else(too_large)?;
            Ok(rules.enters(folder))
        })?;
        let git_dir = config.paths.git_dir().as_deref().map(StoredPath::from);
        let staged = repository.as_ref().map(Repository::staged);
        let mut snapshot = Self { extent, taken, tree, git_objects: None, git_dir, staged };
        let earlier = super::journal::latest_snapshot(store);
        if let Some(repository) = &repository {
            snapshot.refer_to_git(store, repository, earlier.as_ref());
        }
        let wanted = snapshot.choose_copies(repository.as_ref(), &mut rules)?;
        let copies = parallel::filter_map(&wanted, 32, |(path, facts)| {
            let known = earlier.as_ref().and_then(|earlier| earlier.known_content(path, facts));
            match known {
                Some(stored @ Content::Store(_)) => Some(Ok(stored.clone())),
                _ if abort.is_cancelled() => None,
                _ => Some(copy(store, path, facts)),
            }
        });
        ensure!(!abort.is_cancelled(), Halt::aborted());
        for ((path, _), content) in wanted.iter().zip(copies) {
            snapshot.set_content(path, content?);
        }
        Ok(snapshot)
    }

    /// A clock tick is coarse, so a file that changed as the snapshot was taken could change again
    /// and look the same.
    pub fn is_surely_unchanged(&self, then: &Facts, now: &Facts) -> bool {
        then == now && !then.has_changed_since(self.taken)
    }

    fn known_content(&self, path: &Path, facts: &Facts) -> Option<&Content> {
        self.tree
            .get(path)
            .filter(|entry| self.is_surely_unchanged(&entry.facts, facts))
            .map(|entry| &entry.content)
    }

    fn set_content(&mut self, path: &Path, content: Content) {
        let folder = path.parent().and_then(|folder| self.tree.folders.get_mut(folder.as_os_str()));
        if let (Some(entries), Some(name)) = (folder, path.file_name())
            && let Ok(at) = entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name))
        {
            entries[at].content = content;
        }
    }

    /// Points to git's blobs for the files that are just as git last saw them.
    fn refer_to_git(&mut self, store: &Store, repository: &Repository, earlier: Option<&Self>) {
        let mut allowance = WITHOUT_GIT;
        if self.tree.entries().all(|(_, entry)| allowance.take(&entry.facts)) {
            return;
        }
        let Some(conversion) = repository.prepare(store) else { return };
        for (folder, entries) in &mut self.tree.folders {
            repository.find_blobs(Path::new(folder), entries, &conversion);
        }
        if conversion.may_change_size {
            let is_verified = |folder: &std::ffi::OsStr, entry: &Entry| {
                let old = earlier.and_then(|earlier| earlier.tree.find(folder, &entry.name));
                old.is_some_and(|old| old.facts == entry.facts && old.content == entry.content)
            };
            let mut doubtful = Vec::new();
            for (folder, entries) in &mut self.tree.folders {
                let blobs = entries.iter_mut().filter(|entry| entry.content != Content::Nowhere);
                doubtful.extend(blobs.filter(|entry| !is_verified(folder, entry)));
            }
            super::git::forget_converted(store, &mut doubtful);
        }
        self.git_objects = Some(repository.objects().as_path().into());
    }

    /// The files to copy: all that are not ignored, and of the ignored ones the shallowest and
    /// smallest.
    fn choose_copies(
        &self,
        repository: Option<&Repository>,
        rules: &mut IgnoreRules,
    ) -> Result<Vec<(PathBuf, Facts)>> {
        let uncopied = self
            .tree
            .entries()
            .filter(|(_, entry)| entry.content == Content::Nowhere && can_copy(&entry.facts));
        let mut wanted: Vec<_> =
            uncopied.map(|(folder, entry)| (folder.join(&entry.name), entry.facts)).collect();
        let mut allowance = IGNORED;
        if wanted.iter().all(|(_, facts)| allowance.take(facts)) {
            return Ok(wanted);
        }
        let is_ignored = |(path, facts): &mut (PathBuf, Facts)| {
            repository.is_none_or(|repository| !repository.tracks(path))
                && rules.ignores(path, facts.kind)
        };
        let mut ignored: Vec<_> = wanted.extract_if(.., is_ignored).collect();
        let mut allowance = PROJECT;
        ensure!(wanted.iter().all(|(_, facts)| allowance.take(facts)), too_large());
        ignored.sort_by_cached_key(|(path, facts)| (path.components().count(), facts.size));
        let mut allowance = IGNORED;
        wanted.extend(ignored.into_iter().filter(|(_, facts)| allowance.take(facts)));
        Ok(wanted)
    }

    /// Looks at one more path. It is `None` if the snapshot has all that can be known of how it was
    /// before the run.
    pub fn watch(&self, store: &Store, path: &Path) -> Option<Watched> {
        let listed = self.tree.get(path);
        let nearest_known = path
            .ancestors()
            .skip(1)
            .find(|above| self.tree.is_listed(above) || self.tree.get(above).is_some());
        let is_covered = match listed {
            Some(entry) => entry.content != Content::Nowhere || !can_copy(&entry.facts),
            None => nearest_known.is_some_and(|above| self.tree.is_listed(above)),
        };
        if is_covered || self.extent.is_own(path) {
            return None;
        }
        let Some(facts) = Facts::at(path) else {
            return listed.is_none().then_some(Watched::Absent);
        };
        // Outside the project nothing has been promised, so the state at this moment is the one to
        // go back to.
        let is_outside = nearest_known.is_none();
        if facts.has_changed_since(self.taken) && !(is_outside && facts.is_older_than(self.taken)) {
            return None;
        }
        let content =
            if can_copy(&facts) { copy(store, path, &facts).ok()? } else { Content::Nowhere };
        Some(Watched::Present(Entry { name: path.file_name()?.to_owned(), facts, content }))
    }
}

fn too_large() -> anyhow::Error {
    anyhow::anyhow!(
        "the project holds over 200,000 files or 2 GiB that are neither ignored nor committed"
    )
}
