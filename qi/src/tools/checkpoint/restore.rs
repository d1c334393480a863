//! Playing a record backwards or forwards. Nothing is replaced or deleted before the store has a
//! copy of it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::facts::{Facts, Kind};
use super::record::{Change, Reason, Record, Skipped, State, is_same};
use super::snapshot::FILE_LIMIT;
use super::store::{Store, hex};
use crate::base::files::{self, Access};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

/// One path, from how it is to how it should be.
struct Step {
    path: PathBuf,
    current: Option<State>,
    target: Option<State>,
    in_place: bool,
}

/// What restoring would do.
pub struct Plan {
    direction: Direction,
    record: Record,
    steps: Vec<Step>,
    /// Someone has changed these since, and restoring would discard that.
    pub edited: Vec<PathBuf>,
    skipped: Vec<Skipped>,
}

fn failure(path: &Path, error: impl std::fmt::Display) -> Skipped {
    Skipped { path: path.into(), reason: Reason::Failed(format!("{error:#}")) }
}

impl Store {
    /// What is at a path now, with a copy of its content.
    pub(super) fn current(&self, path: &Path, facts: &Facts) -> io::Result<State> {
        let has_content = matches!(facts.kind, Kind::File | Kind::Link);
        Ok(State::new(
            facts,
            has_content.then(|| self.keep(path, facts)).transpose()?.map(|digest| hex(&digest)),
        ))
    }

    /// Looks at the files and keeps a copy of those that would be replaced. Nothing in the project
    /// changes.
    pub fn plan(&self, mut record: Record, direction: Direction) -> Result<Plan> {
        self.create()?;
        let is_undo = direction == Direction::Undo;
        let mut skipped = Vec::new();
        if is_undo {
            skipped.extend(record.skipped.iter().cloned());
            skipped.extend(super::unlisted::touched(&record));
        }
        let moved: HashSet<_> = record.moves.iter().map(|moved| moved.identity).collect();
        let mut steps = Vec::new();
        let mut edited = Vec::new();
        for Change { path, before, after, in_place } in &mut record.changes {
            let (expected, target) = if is_undo { (after, &*before) } else { (before, &*after) };
            let facts = Facts::at(path).filter(|facts| !moved.contains(&facts.identity));
            let mut current = facts.map(|facts| State::new(&facts, None));
            let is_only_mode = |target: &State| {
                target.object.is_none()
                    && current.as_ref().is_some_and(|now| now.has_same_content(target))
            };
            if !target.as_ref().is_some_and(is_only_mode) {
                let copy = target
                    .iter()
                    .find(|target| target.kind != Kind::Folder)
                    .map(|target| target.object.as_ref());
                ensure!(
                    copy.is_none_or(|name| name.is_some_and(|name| self.object(name).exists())),
                    "the checkpoint has been pruned, so nothing was touched"
                );
                let keeps_content = current
                    .as_ref()
                    .zip(target.as_ref())
                    .is_some_and(|(a, b)| a.has_same_content(b));
                match facts.map(|facts| self.current(path, &facts)).transpose() {
                    Ok(copied) => current = copied,
                    // A file that has only been made unreadable needs no copy to get its mode back.
                    Err(error)
                        if error.kind() == io::ErrorKind::PermissionDenied && keeps_content => {}
                    Err(error) => bail!(
                        "cannot keep a copy of {}, so nothing was touched: {error}",
                        path.display()
                    ),
                }
            }
            if is_same(current.as_ref(), expected.as_ref()) {
                if let (Some(expected), Some(current)) = (expected, &current) {
                    expected.object = current.object.clone().or(expected.object.take());
                }
            } else if !is_same(current.as_ref(), target.as_ref()) {
                edited.push(path.to_path_buf());
            }
            steps.push(Step {
                path: path.to_path_buf(),
                current,
                target: target.clone(),
                in_place: *in_place,
            });
        }
        // A file cannot come back to the place of a folder in which someone has since put
        // something.
        let known: HashSet<_> = steps.iter().map(|step| &step.path).collect();
        for step in steps.iter().filter(|step| step.replaces_folder()) {
            let is_known = |path: &PathBuf| {
                known.contains(path)
                    || Facts::at(path).is_some_and(|facts| moved.contains(&facts.identity))
            };
            let folders = steps
                .iter()
                .filter(|inner| inner.path.starts_with(&step.path) && inner.is_folder());
            if let Some(other) = folders
                .flat_map(|folder| files::children(&folder.path))
                .find(|path| !is_known(path))
            {
                bail!(
                    "{} is in the way of the file {}, so nothing was touched",
                    other.display(),
                    step.path.display()
                );
            }
        }
        Ok(Plan { direction, record, steps, edited, skipped })
    }

    /// Carries a plan out as far as it can be, and returns what is not as the record has it.
    pub fn restore(&self, plan: Plan) -> Result<Vec<Skipped>> {
        let Plan { direction, record, steps, mut skipped, .. } = plan;
        // The record now names the copies that the way back will need.
        self.save(&record)?;
        let moved = record.moves.iter().flat_map(|moved| [&*moved.from, &*moved.to]);
        let mut folder_modes = open_folders(steps.iter().map(|step| &*step.path).chain(moved));

        let mut parked = Vec::new();
        for moved in &record.moves {
            let (from, to) = if direction == Direction::Undo {
                (&moved.to, &moved.from)
            } else {
                (&moved.from, &moved.to)
            };
            let is_at =
                |path: &Path| Facts::at(path).is_some_and(|facts| facts.identity == moved.identity);
            // Two things may have changed places, so each waits in the deepest folder that holds
            // both of its places.
            let shared = from.ancestors().skip(1).find(|folder| {
                to.starts_with(folder)
                    && **to != **folder
                    && steps.iter().all(|step| step.path != *folder)
            });
            let spot = shared.unwrap_or(from).join(format!(".qi-moving-{}", moved.identity.inode));
            let outcome = if is_at(from) { fs::rename(&**from, &spot) } else { Ok(()) };
            match outcome {
                Ok(()) if is_at(&spot) => parked.push((spot, from, to)),
                Ok(()) if is_at(to) => {}
                Ok(()) => {
                    skipped.push(failure(to, format_args!("it is no longer at {}", from.display())))
                }
                Err(error) => skipped.push(failure(to, error)),
            }
        }
        let mut blocked = HashSet::new();
        for step in steps.iter().rev() {
            if let Err(error) = step.clear() {
                blocked.insert(&step.path);
                skipped.push(failure(&step.path, error));
            }
        }
        for step in steps.iter().filter(|step| !blocked.contains(&step.path)) {
            match (&step.target, self.put(step)) {
                (_, Err(error)) => skipped.push(failure(&step.path, error)),
                (Some(State { kind: Kind::Folder, mode: Some(mode), .. }), _) => {
                    folder_modes.extend([(step.path.clone(), *mode)])
                }
                _ => {}
            }
        }
        for (spot, from, to) in parked {
            if let Err(error) = move_to_free_place(&spot, to) {
                let place = if move_to_free_place(&spot, from).is_ok() { from } else { &*spot };
                skipped.push(failure(
                    to,
                    format_args!("{error:#}; what belongs here is at {}", place.display()),
                ));
            }
        }
        for step in steps.iter().filter(|step| !blocked.contains(&step.path)) {
            if let Err(error) = self.link(step) {
                skipped.push(failure(&step.path, error));
            }
        }
        for (folder, mode) in folder_modes.iter().rev() {
            if Facts::at(folder).is_some_and(|facts| facts.kind == Kind::Folder)
                && let Err(error) = set_mode(folder, *mode)
            {
                skipped.push(failure(folder, error));
            }
        }
        skipped.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(skipped)
    }

    fn put(&self, step: &Step) -> Result<()> {
        let Some(target) = &step.target else { return Ok(()) };
        let path = &step.path;
        let folder = make_parent(path)?;
        let now = Facts::at(path);
        let is_right = now.is_some()
            && step.current.as_ref().is_some_and(|current| current.has_same_content(target));
        let object = self.object(target.object.as_deref().unwrap_or_default());
        match (target.kind, now) {
            _ if is_right => {}
            (Kind::Folder, _) => fs::create_dir(path)?,
            (Kind::Link, _) => symlink(fs::read(object)?, path)?,
            (_, Some(facts)) => {
                set_mode(path, facts.mode | 0o600)?;
                files::replace(path, &fs::read(object)?, Access::Keep)?;
            }
            (_, None) => {
                let mut draft = tempfile::Builder::new().prefix(".qi-").tempfile_in(folder)?;
                io::copy(&mut fs::File::open(object)?, draft.as_file_mut())?;
                draft.persist_noclobber(path)?;
            }
        }
        // Only root can give a file away, and only root's undo would otherwise take one.
        #[cfg(unix)]
        if let Some(owner) =
            target.owner.filter(|owner| Facts::at(path).is_some_and(|facts| facts.owner != *owner))
        {
            let _ = std::os::unix::fs::lchown(path, Some(owner.user), Some(owner.group));
        }
        match target.mode {
            Some(mode) if target.kind == Kind::File => Ok(set_mode(path, mode)?),
            _ => Ok(()),
        }
    }

    /// Makes a restored file another name of the file that it was one with.
    fn link(&self, step: &Step) -> Result<()> {
        let Some((target, other)) =
            step.target.as_ref().and_then(|target| Some((target, target.hard_link.as_ref()?)))
        else {
            return Ok(());
        };
        let (Some(own), Some(others)) = (Facts::at(&step.path), Facts::at(other)) else {
            return Ok(());
        };
        if own.identity != others.identity
            && is_same(Some(&self.current(other, &others)?), Some(target))
        {
            let folder = step.path.parent().unwrap_or(&step.path);
            let draft = tempfile::Builder::new()
                .prefix(".qi-")
                .make_in(folder, |name| fs::hard_link(&**other, name))?;
            draft.persist(&step.path).map_err(|failure| failure.error)?;
        }
        Ok(())
    }
}

impl Step {
    fn is_folder(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.kind == Kind::Folder)
    }

    fn replaces_folder(&self) -> bool {
        self.is_folder() && self.target.as_ref().is_some_and(|target| target.kind != Kind::Folder)
    }

    /// Removes what is at the path, unless it can be turned into the target.
    fn clear(&self) -> io::Result<()> {
        let (Some(current), Some(facts)) = (&self.current, Facts::at(&self.path)) else {
            return Ok(());
        };
        let can_stay = self.target.as_ref().is_some_and(|target| {
            // Writing to a file that has other names would change those too.
            let is_own = self.in_place || facts.links == 1;
            match target.kind {
                Kind::File => {
                    facts.kind == Kind::File
                        && is_own
                        && (target.size <= FILE_LIMIT || current.has_same_content(target))
                }
                _ => current.has_same_content(target),
            }
        });
        match facts.kind {
            _ if can_stay => Ok(()),
            Kind::Folder => match fs::remove_dir(&self.path) {
                // What is still in a new folder is someone else's, or is named by itself.
                Err(error)
                    if error.kind() == io::ErrorKind::DirectoryNotEmpty
                        && self.target.is_none() =>
                {
                    Ok(())
                }
                outcome => outcome,
            },
            _ => fs::remove_file(&self.path),
        }
    }
}

/// Makes the folders above `paths` writable, and returns the modes that they must get back.
fn open_folders<'a>(paths: impl Iterator<Item = &'a Path>) -> BTreeMap<PathBuf, u32> {
    let folders: std::collections::BTreeSet<_> = paths.filter_map(Path::parent).collect();
    let mut modes = BTreeMap::new();
    for folder in folders {
        if let Some(facts) = Facts::at(folder)
            .filter(|facts| facts.kind == Kind::Folder && facts.mode & 0o700 != 0o700)
            && set_mode(folder, facts.mode | 0o700).is_ok()
        {
            modes.insert(folder.to_owned(), facts.mode);
        }
    }
    modes
}

fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    ensure!(files::real_path(folder)? == folder, "its folder has become a link");
    fs::create_dir_all(folder)?;
    Ok(folder)
}

fn move_to_free_place(from: &Path, to: &Path) -> Result<()> {
    make_parent(to)?;
    ensure!(to.symlink_metadata().is_err(), "something else is in its place");
    Ok(fs::rename(from, to)?)
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

#[cfg(unix)]
fn symlink(target: Vec<u8>, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(
        <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(target),
        path,
    )
}

#[cfg(not(unix))]
fn symlink(_: Vec<u8>, _: &Path) -> io::Result<()> {
    Err(io::Error::other("qi cannot make links on this system"))
}
