//! Putting back files that a tool was not to change.
//!
//! The kernel can hold only a path that exists, and only for a command in the sandbox. For the
//! rest, qi keeps a copy and compares. What it finds in the copy's place is moved to a folder of
//! its own and never deleted, since a person may have saved it just then.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{files, new_id};
use crate::config::Paths;

/// The most bytes that one keeper copies. A change to any further file is only reported.
const COPY_LIMIT: u64 = 256 << 20;

/// Tools write these beside the files that they read, or they are checkouts of their own.
const PASSED_OVER: &[&str] = &["__pycache__", ".pytest_cache", "node_modules", ".claude/worktrees"];

/// Tells whether a file may have changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|metadata| Self::of(&metadata))
    }

    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), length: metadata.len(), changed }
    }

    #[cfg(not(unix))]
    fn of(metadata: &Metadata) -> Self {
        let time = metadata
            .modified()
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let time = time.unwrap_or_default();
        Self {
            inode: 0,
            length: metadata.len(),
            changed: (time.as_secs() as i64, time.subsec_nanos().into()),
        }
    }
}

#[derive(PartialEq)]
enum Content {
    Folder,
    Link(PathBuf),
    File(Vec<u8>, fs::Permissions),
    Uncopied,
}

impl Content {
    fn read(path: &Path, metadata: &Metadata, limit: u64) -> Self {
        if metadata.is_dir() {
            Self::Folder
        } else if metadata.is_symlink() {
            path.read_link().map_or(Self::Uncopied, Self::Link)
        } else {
            files::read_bytes(path, limit)
                .map_or(Self::Uncopied, |bytes| Self::File(bytes, metadata.permissions()))
        }
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        match self {
            Self::Folder => fs::create_dir_all(path),
            #[cfg(unix)]
            Self::Link(target) => std::os::unix::fs::symlink(target, path),
            #[cfg(windows)]
            Self::Link(target) => std::os::windows::fs::symlink_file(target, path),
            Self::File(bytes, permissions) => {
                fs::write(path, bytes)?;
                fs::set_permissions(path, permissions.clone())
            }
            Self::Uncopied => Err(io::Error::other("qi has no copy of it")),
        }
    }
}

/// A change that has been taken back, or that could not be.
pub struct Reversal {
    pub path: PathBuf,
    /// The settings that were changed, if the file's other changes stay.
    pub keys: Vec<String>,
    /// Where the unwanted version now lies, unless the change was a deletion.
    pub outcome: io::Result<Option<PathBuf>>,
}

/// A new place in qi's folder for an unwanted version of `path`.
pub fn shelf_for(path: &Path, paths: &Paths) -> io::Result<PathBuf> {
    let mut folder = paths.agent.join("blocked").join(new_id());
    // A home folder that cannot be written must not keep the change from being taken back.
    if files::create_private_dir(&folder).is_err() {
        folder = tempfile::Builder::new().prefix("qi-blocked-").tempdir()?.keep();
    }
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

fn set_aside(path: &Path, paths: &Paths) -> io::Result<PathBuf> {
    let shelf = shelf_for(path, paths)?;
    // A command may have taken away the right to move what it made.
    #[cfg(unix)]
    for folder in path.ancestors().take(2).filter(|folder| !folder.is_symlink() && folder.is_dir())
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = folder.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            let _ = fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700));
        }
    }
    match fs::rename(path, &shelf) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => move_across(path, &shelf)?,
        moved => moved?,
    }
    Ok(shelf)
}

fn move_across(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_dir() {
        fs::create_dir(to)?;
        for child in files::children(from) {
            move_across(&child, &to.join(child.file_name().unwrap_or_default()))?;
        }
        return fs::remove_dir(from);
    }
    if metadata.is_file() {
        fs::copy(from, to)?;
    } else if metadata.is_symlink() {
        Content::read(from, &metadata, 0).write(to)?;
    }
    fs::remove_file(from)
}

#[derive(Default)]
pub struct Keeper {
    /// The files and folders that must stay as they are, which may mean absent.
    pub roots: Vec<PathBuf>,
    kept: BTreeMap<PathBuf, (Stamp, Content)>,
}

impl Keeper {
    fn scan(roots: &[PathBuf]) -> BTreeMap<PathBuf, Metadata> {
        let mut found = BTreeMap::new();
        let mut pending = roots.to_vec();
        while let Some(path) = pending.pop() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            // Git makes this folder, and fills it with samples that it never runs.
            let is_for_hooks = metadata.is_dir()
                && path.ends_with("hooks")
                && path.with_file_name("HEAD").exists();
            if metadata.is_dir() {
                let is_sample = |child: &Path| {
                    is_for_hooks && child.extension().is_some_and(|extension| extension == "sample")
                };
                let children =
                    path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
                pending.extend(children.filter(|child| {
                    !is_sample(child) && !PASSED_OVER.iter().any(|name| child.ends_with(name))
                }));
            }
            if !is_for_hooks {
                found.insert(path, metadata);
            }
        }
        found
    }

    /// Takes the files as they are now to be right.
    pub fn accept(&mut self) {
        let old = std::mem::take(&mut self.kept);
        self.copy(Self::scan(&self.roots), old);
    }

    /// Adds a root, and takes it as it is now to be right.
    pub fn adopt(&mut self, root: PathBuf) {
        self.copy(Self::scan(std::slice::from_ref(&root)), BTreeMap::new());
        self.roots.push(root);
    }

    fn copy(
        &mut self,
        found: BTreeMap<PathBuf, Metadata>,
        mut old: BTreeMap<PathBuf, (Stamp, Content)>,
    ) {
        let mut room = COPY_LIMIT;
        for (path, metadata) in found {
            let stamp = Stamp::of(&metadata);
            let same = old.remove(&path).filter(|(known, _)| *known == stamp);
            let kept = same.unwrap_or_else(|| (stamp, Content::read(&path, &metadata, room)));
            if let Content::File(bytes, _) = &kept.1 {
                room = room.saturating_sub(bytes.len() as u64);
            }
            self.kept.insert(path, kept);
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.kept.iter().filter_map(|(path, (_, content))| match content {
            Content::File(bytes, _) => Some((path.as_path(), bytes.as_slice())),
            _ => None,
        })
    }

    fn changes(&self, now: &BTreeMap<PathBuf, Metadata>) -> Vec<PathBuf> {
        let differs = |(path, metadata): &(&PathBuf, &Metadata)| {
            self.kept.get(*path).is_none_or(|(stamp, _)| *stamp != Stamp::of(metadata))
        };
        let gone = self.kept.keys().filter(|path| !now.contains_key(*path));
        now.iter().filter(differs).map(|(path, _)| path).chain(gone).cloned().collect()
    }

    pub fn has_changed(&self) -> bool {
        !self.changes(&Self::scan(&self.roots)).is_empty()
    }

    /// Accepts the files that `vouch` picks from all that may have changed.
    pub fn accept_some(&mut self, vouch: impl FnOnce(&[PathBuf]) -> HashSet<PathBuf>) {
        let now = Self::scan(&self.roots);
        let changed = self.changes(&now);
        let vouched = vouch(&changed);
        // A folder comes and goes with its files.
        for path in
            changed.into_iter().filter(|path| vouched.iter().any(|file| file.starts_with(path)))
        {
            match now.get(&path) {
                Some(metadata) => {
                    _ = self.kept.insert(
                        path.clone(),
                        (Stamp::of(metadata), Content::read(&path, metadata, COPY_LIMIT)),
                    )
                }
                None => _ = self.kept.remove(&path),
            }
        }
    }

    /// Stops keeping the roots that `is_done` picks.
    pub fn release(&mut self, is_done: impl Fn(&Path) -> bool) {
        for root in self.roots.extract_if(.., |root| is_done(root)) {
            self.kept.retain(|path, _| !path.starts_with(&root));
        }
    }

    /// Takes back every change since the files were accepted.
    pub fn restore(&mut self, paths: &Paths) -> Vec<Reversal> {
        let mut now = Self::scan(&self.roots);
        let mut outcomes: BTreeMap<PathBuf, io::Result<Option<PathBuf>>> = BTreeMap::new();
        let mut moved: Vec<PathBuf> = Vec::new();
        for (path, metadata) in &now {
            let is_unchanged = self.kept.get(path).is_some_and(|(stamp, content)| {
                *stamp == Stamp::of(metadata)
                    || (*content != Content::Uncopied
                        && *content == Content::read(path, metadata, COPY_LIMIT))
            });
            if is_unchanged || moved.last().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            let outcome = match self.kept.get(path) {
                Some((_, content @ Content::Uncopied)) => content.write(path).map(|()| None),
                _ => set_aside(path, paths).map(Some),
            };
            if outcome.is_ok() {
                moved.push(path.clone());
            }
            outcomes.insert(path.clone(), outcome);
        }
        for path in &moved {
            now.remove(path);
        }
        for (path, (_, content)) in self.kept.iter().filter(|(path, _)| !now.contains_key(*path)) {
            if let Err(error) = content.write(path) {
                outcomes.insert(path.clone(), Err(error));
            } else if !path.ancestors().any(|above| outcomes.contains_key(above)) {
                outcomes.insert(path.clone(), Ok(None));
            }
        }
        if !outcomes.is_empty() && outcomes.values().all(Result::is_ok) {
            self.accept();
        }
        outcomes
            .into_iter()
            .map(|(path, outcome)| Reversal { path, keys: Vec::new(), outcome })
            .collect()
    }
}
