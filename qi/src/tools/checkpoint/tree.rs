//! A listing of the project: every name, with its facts. No link is followed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::facts::{Facts, Identity, Kind};
use super::record::StoredPath;
use super::store::Digest;
use crate::base::{Abort, parallel};
use crate::protocol::Halt;

/// The most names in a listing.
const SIZE_LIMIT: usize = 2_000_000;

/// What a checkpoint covers.
#[derive(Serialize, Deserialize)]
pub struct Extent {
    roots: Vec<StoredPath>,
    /// These are qi's own files, which change during a run and must never be rolled back.
    own_paths: Vec<StoredPath>,
    own_streams: Vec<Identity>,
    session_folder: StoredPath,
}

impl Extent {
    /// Every path must be free of links.
    pub fn new(roots: &[PathBuf], own_paths: Vec<PathBuf>, session_folder: PathBuf) -> Self {
        let streams = ["/dev/stdout", "/dev/stderr"]
            .into_iter()
            .filter_map(|stream| std::fs::metadata(stream).ok());
        let streams =
            streams.chain(crate::base::stdout::claimed().and_then(|stdout| stdout.metadata().ok()));
        let is_inside_another =
            |root: &PathBuf| roots.iter().any(|other| other != root && root.starts_with(other));
        Self {
            roots: roots
                .iter()
                .filter(|root| !is_inside_another(root))
                .map(|root| root.as_path().into())
                .collect(),
            own_paths: own_paths.iter().map(|path| path.as_path().into()).collect(),
            own_streams: streams
                .filter(|stream| stream.is_file())
                .map(|file| Facts::from(&file).identity)
                .collect(),
            session_folder: session_folder.as_path().into(),
        }
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|root| &**root)
    }

    pub(super) fn is_own(&self, path: &Path) -> bool {
        self.own_paths.iter().any(|own| path.starts_with(&**own))
    }

    fn leave_out_own(&self, folder: &Path, entries: &mut Vec<Entry>) {
        for own in self.own_paths.iter().filter(|own| own.parent() == Some(folder)) {
            entries.retain(|entry| Some(&*entry.name) != own.file_name());
        }
        if *self.session_folder == *folder {
            entries.retain(|entry| !is_session_name(&entry.name));
        }
        entries.retain(|entry| !self.own_streams.contains(&entry.facts.identity));
    }
}

/// A session's file is named for its time, as in `20270102T120000_id.jsonl`.
fn is_session_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.ends_with(b".jsonl") && name.get(8) == Some(&b'T') && name.get(15) == Some(&b'_')
}

/// Where a file's content is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    #[default]
    Nowhere,
    Store(Digest),
    /// The id of a blob in the project's repository.
    Git(Box<[u8]>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: OsString,
    pub facts: Facts,
    pub content: Content,
}

/// The entries of each listed folder, in name order. A folder that is an entry and no key was not
/// looked into.
#[derive(Default, Serialize, Deserialize)]
pub struct Tree {
    pub folders: HashMap<OsString, Vec<Entry>>,
}

impl Tree {
    /// Lists the roots, and the folders below them that `enters` accepts. It is asked about shallow
    /// folders first.
    pub fn scan(
        extent: &Extent,
        abort: &Abort,
        mut enters: impl FnMut(&Path, &Facts) -> Result<bool>,
    ) -> Result<Self> {
        let mut tree = Self::default();
        let mut size = 0;
        let mut level: Vec<PathBuf> = extent.roots().map(Path::to_owned).collect();
        while !level.is_empty() {
            let listed = parallel::filter_map(&level, 16, |folder| {
                let mut entries = if abort.is_cancelled() { None } else { list(folder) }?;
                extent.leave_out_own(folder, &mut entries);
                Some((folder.clone(), entries))
            });
            ensure!(!abort.is_cancelled(), Halt::aborted());
            level.clear();
            for (folder, entries) in listed {
                size += entries.len();
                ensure!(size <= SIZE_LIMIT, "the project holds over 2,000,000 files");
                for entry in entries
                    .iter()
                    .filter(|entry| entry.facts.kind == Kind::Folder && entry.name != ".git")
                {
                    let path = folder.join(&entry.name);
                    if enters(&path, &entry.facts)? {
                        level.push(path);
                    }
                }
                tree.folders.insert(folder.into(), entries);
            }
        }
        Ok(tree)
    }

    pub fn is_listed(&self, folder: &Path) -> bool {
        self.folders.contains_key(folder.as_os_str())
    }

    pub fn find(&self, folder: &OsStr, name: &OsStr) -> Option<&Entry> {
        let entries = self.folders.get(folder)?;
        entries
            .binary_search_by(|entry| entry.name.as_os_str().cmp(name))
            .ok()
            .map(|at| &entries[at])
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.find(path.parent()?.as_os_str(), path.file_name()?)
    }

    /// Every entry, with the folder that it is in.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.folders.iter().flat_map(|(folder, entries)| {
            entries.iter().map(move |entry| (Path::new(folder), entry))
        })
    }
}

/// Returns `None` for a folder that cannot be read or searched, which must not pass for an empty
/// one.
fn list(folder: &Path) -> Option<Vec<Entry>> {
    let found: Vec<DirEntry> = folder.read_dir().ok()?.collect::<Result<_, _>>().ok()?;
    let entries = parallel::filter_map(&found, 4096, |entry| match entry.metadata() {
        Ok(metadata) => Some(Ok(Entry {
            name: entry.file_name(),
            facts: Facts::from(&metadata),
            content: Content::Nowhere,
        })),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => Some(Err(error)),
    });
    let mut entries: Vec<Entry> = entries.into_iter().collect::<Result<_, _>>().ok()?;
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Some(entries)
}

/// Decides which ignored folders are small enough to list. A build folder may hold more than all
/// the rest.
pub struct IgnoreRules {
    rules: Vec<(PathBuf, ignore::IncrementalIgnore)>,
    /// How many more names may be listed in ignored folders.
    room: usize,
    entered: std::collections::HashSet<PathBuf>,
}

impl IgnoreRules {
    const FOLDER_LIMIT: usize = 500;

    pub fn new(extent: &Extent) -> Self {
        let rules = extent
            .roots()
            .map(|root| (root.to_owned(), crate::tools::walk::ignore_rules(root)))
            .collect();
        Self { rules, room: 2000, entered: Default::default() }
    }

    pub fn ignores(&mut self, path: &Path, kind: Kind) -> bool {
        self.rules.iter_mut().any(|(root, rules)| {
            path.strip_prefix(root)
                .is_ok_and(|relative| rules.matched(relative, kind == Kind::Folder).is_ignore())
        })
    }

    pub fn enters(&mut self, folder: &Path) -> bool {
        if folder.ancestors().any(|above| self.entered.contains(above))
            || !self.ignores(folder, Kind::Folder)
        {
            return true;
        }
        let mut size = 0;
        let is_small = count(folder, self.room.min(Self::FOLDER_LIMIT), &mut size);
        if is_small {
            self.room -= size;
            self.entered.insert(folder.to_owned());
        }
        is_small
    }
}

/// Adds the names below a folder to `size`, and gives up with false once that is over `limit`.
fn count(folder: &Path, limit: usize, size: &mut usize) -> bool {
    folder.read_dir().into_iter().flatten().flatten().all(|entry| {
        *size += 1;
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        *size <= limit && (!is_folder || count(&entry.path(), limit, size))
    })
}
