//! Copies of the project's files, so that a run's changes can be taken back.
//!
//! The store is qi's own and needs no git: nothing touches the user's index, branches or stash, and a folder that is
//! no repository works the same. A file is read again only when its size or times have changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::walk::walk;
use crate::base::files::{self, Access};
use crate::base::{Abort, stable_hash};
use crate::config::Paths;

const FILE_LIMIT: u64 = 32 << 20;
/// The most files, and bytes, that a project may hold outside what it ignores.
const TREE_LIMIT: (usize, u64) = (200_000, 2 << 30);
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
/// Older copies go early once they take this much.
const HISTORY_LIMIT: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The SHA-256 of the content, or of a link's target.
    object: String,
    /// Permissions; `None` for a link.
    mode: Option<u32>,
}

/// `None` stands for "no such file".
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// How many of the folders above it the run made.
    #[serde(default)]
    pub new_folders: usize,
}

/// What one run changed. `first` is the id of its first message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub first: String,
    pub changes: Vec<Change>,
}

type Index = BTreeMap<PathBuf, (String, Version)>;

pub struct Snapshot {
    files: Index,
    /// Paths that were looked at one by one, whether or not they exist or are ignored.
    watched: BTreeSet<PathBuf>,
    taken: SystemTime,
}

pub struct Store {
    folder: PathBuf,
    agent: PathBuf,
}

#[cfg(unix)]
fn facts(metadata: &Metadata) -> (String, u32) {
    use std::os::unix::fs::MetadataExt;
    (
        format!("{} {} {}.{}", metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()),
        metadata.mode() & 0o7777,
    )
}

#[cfg(not(unix))]
fn facts(metadata: &Metadata) -> (String, u32) {
    (format!("{} {:?}", metadata.len(), metadata.modified().ok()), 0)
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}

/// Removes a folder if it holds nothing but folders.
fn remove_hollow(folder: &Path) {
    if folder.is_dir() && !folder.is_symlink() {
        files::children(folder).iter().for_each(|child| remove_hollow(child));
        let _ = fs::remove_dir(folder);
    }
}

impl Store {
    pub fn new(paths: &Paths) -> Self {
        let name = format!("{:016x}", stable_hash(paths.cwd.as_os_str().as_encoded_bytes()));
        Self { folder: paths.agent.join("checkpoints").join(name), agent: paths.agent.clone() }
    }

    fn object(&self, version: &Version) -> PathBuf {
        self.folder.join("objects").join(&version.object)
    }

    /// Keeps a copy of what is at `path` now. `None` if that is nothing, or no file or link.
    fn keep(&self, path: &Path, known: &Index) -> io::Result<Option<(String, Version)>> {
        let Some(metadata) =
            files::optional(path.symlink_metadata())?.filter(|metadata| metadata.is_file() || metadata.is_symlink())
        else {
            return Ok(None);
        };
        let (stamp, mode) = facts(&metadata);
        if let Some(same) = known.get(path).filter(|(old, _)| *old == stamp) {
            return Ok(Some(same.clone()));
        }
        let content = if metadata.is_symlink() {
            path.read_link()?.to_string_lossy().into_owned().into_bytes()
        } else {
            files::read_bytes(path, FILE_LIMIT)?
        };
        let object = ring::digest::digest(&ring::digest::SHA256, &content)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let version = Version { object, mode: metadata.is_file().then_some(mode) };
        if !self.object(&version).exists() {
            let mut draft = tempfile::NamedTempFile::new_in(self.folder.join("objects"))?;
            io::Write::write_all(&mut draft, &content)?;
            draft.persist(self.object(&version))?;
        }
        // A clock tick is coarse, so a file that changed a moment ago could change again and look the same.
        Ok(Some((if age(path) < Duration::from_millis(50) { String::new() } else { stamp }, version)))
    }

    pub fn current(&self, path: &Path) -> io::Result<Option<Version>> {
        Ok(self.keep(path, &Index::new())?.map(|(_, version)| version))
    }

    /// Keeps every file below `roots` that is not ignored.
    pub fn snapshot(&self, roots: &[PathBuf], earlier: Option<&Snapshot>, abort: &Abort) -> Result<Snapshot> {
        files::create_private_dir(&self.folder.join("objects"))?;
        let saved = || serde_json::from_slice::<Index>(&fs::read(self.folder.join("index.json")).ok()?).ok();
        let stored = if earlier.is_none() { saved().unwrap_or_default() } else { Index::new() };
        let known = earlier.map_or(&stored, |earlier| &earlier.files);
        // Taken from the file system's own clock, which runs a little behind the system's.
        let taken = tempfile::tempfile_in(&self.folder)?.metadata()?.modified()?;
        let (found, bytes, stop) = (Mutex::new(Vec::new()), AtomicU64::new(0), abort.child_token());
        for root in roots {
            walk(root, &stop, || {
                |entry: ignore::DirEntry| {
                    let size = entry
                        .metadata()
                        .ok()
                        .filter(|metadata| !metadata.is_dir() && metadata.len() <= FILE_LIMIT)
                        .map(|metadata| metadata.len());
                    if let Some(size) =
                        size.filter(|_| !entry.path().starts_with(&self.agent) && entry.path().to_str().is_some())
                    {
                        let mut found = found.lock();
                        found.push(entry.into_path());
                        if found.len() > TREE_LIMIT.0 || bytes.fetch_add(size, Ordering::Relaxed) + size > TREE_LIMIT.1
                        {
                            stop.cancel();
                        }
                    }
                }
            });
        }
        ensure!(
            !stop.is_cancelled() || abort.is_cancelled(),
            "the project holds over 200,000 files or 2 GiB that are not ignored"
        );
        let mut kept = Index::new();
        for path in found.into_inner() {
            ensure!(!abort.is_cancelled(), crate::event::Halt::aborted());
            match self.keep(&path, known) {
                Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error.into()),
                result => kept.extend(result.ok().flatten().map(|entry| (path, entry))),
            }
        }
        ensure!(!abort.is_cancelled(), crate::event::Halt::aborted());
        Ok(Snapshot { files: kept, watched: BTreeSet::new(), taken })
    }

    /// Adds a file that a tool is about to change, which the walk may have ignored.
    pub fn watch(&self, snapshot: &mut Snapshot, path: &Path) {
        let is_new_since =
            path.symlink_metadata().and_then(|metadata| metadata.created()).is_ok_and(|born| born > snapshot.taken);
        if !snapshot.files.contains_key(path) && !snapshot.watched.contains(path) && path.to_str().is_some() {
            let Ok(entry) = self.keep(path, &Index::new()) else { return };
            snapshot.files.extend(entry.filter(|_| !is_new_since).map(|entry| (path.to_owned(), entry)));
            snapshot.watched.insert(path.to_owned());
        }
    }

    pub fn changes_since(&self, before: &Snapshot, roots: &[PathBuf]) -> Result<Vec<Change>> {
        let after = self.snapshot(roots, Some(before), &Abort::new())?;
        let old_objects: HashSet<_> = before.files.values().map(|(_, version)| &version.object).collect();
        let mut changes = Vec::new();
        for path in before.files.keys().chain(after.files.keys()).chain(&before.watched).collect::<BTreeSet<_>>() {
            let old = before.files.get(path).map(|(_, version)| version.clone());
            // A file that the walk no longer sees may only have become ignored, or too large.
            let Ok(new) =
                after.files.get(path).map_or_else(|| self.current(path), |(_, version)| Ok(Some(version.clone())))
            else {
                continue;
            };
            // One that it sees for the first time may only have stopped being ignored, and must not be deleted.
            let is_young = || {
                path.symlink_metadata()
                    .and_then(|metadata| metadata.created().or(metadata.modified()))
                    .is_ok_and(|born| born >= before.taken)
            };
            let was_moved = || new.as_ref().is_some_and(|new| old_objects.contains(&new.object));
            if old != new && (old.is_some() || before.watched.contains(path) || is_young() || was_moved()) {
                for version in old.iter().chain(&new) {
                    let _ = fs::File::open(self.object(version)).and_then(|file| file.set_modified(SystemTime::now()));
                }
                let is_new = |folder: &&Path| {
                    let born = folder.symlink_metadata().and_then(|metadata| metadata.created());
                    !roots.iter().any(|root| root == folder) && born.is_ok_and(|born| born >= before.taken)
                };
                let new_folders = path.ancestors().skip(1).take_while(is_new).count();
                changes.push(Change { path: path.clone(), before: old, after: new, new_folders });
            }
        }
        files::replace(&self.folder.join("index.json"), &serde_json::to_vec(&after.files)?, Access::OwnerOnly)?;
        self.prune(&after.files);
        Ok(changes)
    }

    /// At most once a day: drops other projects' stores that lie unused, and copies that are old and not current.
    fn prune(&self, current: &Index) {
        let marker = self.folder.join("pruned");
        if (marker.exists() && age(&marker) < Duration::from_secs(24 * 3600)) || fs::write(&marker, "").is_err() {
            return;
        }
        let stores = files::children(self.folder.parent().unwrap_or(&self.folder));
        stores.iter().filter(|store| age(store) > KEPT_FOR).for_each(|store| drop(fs::remove_dir_all(store)));
        let live: HashSet<_> = current.values().map(|(_, version)| self.object(version)).collect();
        let candidates = ["objects", "runs"].into_iter().flat_map(|name| files::children(&self.folder.join(name)));
        let mut candidates: Vec<_> =
            candidates.filter(|path| !live.contains(path)).map(|path| (age(&path), path)).collect();
        candidates.sort();
        let mut total = 0;
        for (age, path) in candidates {
            total += path.metadata().map_or(0, |metadata| metadata.len());
            if age > KEPT_FOR || total > HISTORY_LIMIT {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn record_path(&self, message: &str) -> PathBuf {
        self.folder.join("runs").join(format!("{:016x}.json", stable_hash(message.as_bytes())))
    }

    pub fn save(&self, message: &str, record: &Record) -> Result<()> {
        Ok(files::replace(&self.record_path(message), &serde_json::to_vec(record)?, Access::OwnerOnly)?)
    }

    /// The record of the run that this message was part of.
    pub fn record(&self, message: &str) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.record_path(message)).ok()?).ok()
    }

    pub fn content(&self, version: Option<&Version>) -> Result<Vec<u8>> {
        version
            .map_or(Ok(Vec::new()), |version| fs::read(self.object(version)))
            .context("the checkpoint has been pruned")
    }

    /// Puts files into the given states. Nothing is touched unless every copy is still there.
    pub fn restore(&self, targets: &[(&Path, Option<&Version>)]) -> Result<()> {
        ensure!(
            targets.iter().filter_map(|(_, version)| *version).all(|version| self.object(version).exists()),
            "the checkpoint has been pruned"
        );
        for (path, _) in targets
            .iter()
            .filter(|(path, version)| version.is_none_or(|version| version.mode.is_none()) || path.is_symlink())
        {
            if !path.is_dir() || path.is_symlink() {
                files::optional(fs::remove_file(path)).with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        for (path, version) in targets.iter().filter_map(|(path, version)| Some((path, (*version)?))) {
            self.put(path, version).with_context(|| format!("cannot restore {}", path.display()))?;
        }
        Ok(())
    }

    fn put(&self, path: &Path, version: &Version) -> Result<()> {
        let (content, folder) = (self.content(Some(version))?, path.parent().unwrap_or(path));
        ensure!(files::real_path(folder)? == folder, "its folder has become a link");
        remove_hollow(path);
        #[cfg(unix)]
        match version.mode {
            None => fs::create_dir_all(folder)
                .and_then(|()| std::os::unix::fs::symlink(String::from_utf8_lossy(&content).as_ref(), path))?,
            Some(mode) => {
                let set_mode = |mode| fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode));
                files::optional(set_mode(0o600))?;
                files::replace(path, &content, Access::OwnerOnly).and_then(|()| set_mode(mode))?;
            }
        }
        #[cfg(not(unix))]
        files::replace(path, &content, Access::Keep)?;
        Ok(())
    }
}
