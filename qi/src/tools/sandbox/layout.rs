//! The policy's paths as they exist at one moment, in the form that a kernel can enforce.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::view::View;
use crate::base::files;
use crate::config::settings::SandboxMode;
use crate::policy::Policy;
use crate::policy::confinement::{Confinement, outermost};
use crate::policy::path_pattern::expand;
use crate::tools::keeper::Stamp;

/// How a path is treated. Where two entries name one path, the later kind here holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    /// The folder cannot be renamed, which would carry off what is guarded in it.
    Pinned,
    /// It is writable although it lies in a read-only folder.
    Reopened,
    ReadOnly,
    Hidden,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub path: PathBuf,
    pub treatment: Treatment,
    pub is_folder: bool,
    /// Whether it is a guarded or rule-hidden path of the working tree, which git may need.
    is_gits: bool,
    /// A file that is saved under a new inode has slipped out of its treatment.
    inode: u64,
}

#[derive(Clone)]
pub struct Layout {
    pub writable: Vec<PathBuf>,
    /// The paths that exist, with each folder before what is in it.
    pub entries: Vec<Entry>,
    /// The guarded paths that no entry can hold: links, and those that do not exist.
    pub loose: Vec<PathBuf>,
}

impl Layout {
    pub fn survey(confinement: &Confinement, policy: &Policy, temporary: &[PathBuf]) -> Self {
        let mut writable = confinement.writable();
        writable.extend(temporary.iter().cloned());
        let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
        let project = confinement.project();

        let mut hidden = confinement.find_hidden();
        let credentials = hidden.clone();
        for path in expand(&policy.unreadable(), &project) {
            // To git, the files of a hidden folder would look deleted.
            if project.iter().any(|root| path.starts_with(root)) {
                add_files(&path, &mut hidden);
            } else if !writable.iter().any(|folder| folder.starts_with(&path)) {
                hidden.push(path);
            }
        }
        let guarded = confinement.find_guarded();
        let mut ruled = Vec::new();
        for path in expand(&policy.unwritable(), &project) {
            ruled.extend(writable.iter().filter(|folder| folder.starts_with(&path)).cloned());
            ruled.extend(is_writable(&path).then_some(path));
        }
        if confinement.mode == SandboxMode::ReadOnly {
            // Landlock alone would let `chmod` and `touch` through.
            ruled.extend(project.iter().filter(|_| confinement.extras().is_empty()).cloned());
        }
        let ruled = outermost(ruled);
        let is_ruled = |path: &Path| ruled.iter().any(|folder| path.starts_with(folder));

        let mut wanted = Vec::new();
        for path in guarded.iter().filter(|path| path.exists() && !is_ruled(path)) {
            let between = path
                .ancestors()
                .skip(1)
                .take_while(|above| above.parent().is_some_and(is_writable));
            let movable =
                between.filter(|above| !writable.iter().any(|folder| folder.starts_with(above)));
            wanted.extend(movable.map(|above| (above.to_owned(), Treatment::Pinned)));
        }
        for path in confinement.openings().into_iter().filter(|path| !is_ruled(path)) {
            if guarded.iter().any(|guard| path.starts_with(guard)) {
                wanted.push((path, Treatment::Reopened));
            }
        }
        wanted.extend(guarded.iter().chain(&ruled).map(|path| (path.clone(), Treatment::ReadOnly)));
        let hidden =
            outermost(hidden.iter().filter_map(|path| files::real_path(path).ok()).collect());
        wanted.retain(|(path, _)| {
            !hidden.iter().any(|secret| path.starts_with(secret) && secret.exists())
        });
        wanted.extend(hidden.into_iter().map(|path| (path, Treatment::Hidden)));
        wanted.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.cmp(&one.1)));
        wanted.dedup_by(|one, other| one.0 == other.0);

        let tree = confinement.paths.git_root.as_ref().filter(|top| !confinement.holds_home(top));
        let is_in_tree = |path: &Path| {
            let below = tree.and_then(|top| path.strip_prefix(top).ok());
            below.is_some_and(|below| below.iter().all(|name| name != ".git"))
        };
        let mut layout = Self { writable: Vec::new(), entries: Vec::new(), loose: Vec::new() };
        for (path, treatment) in wanted {
            match Stamp::at(&path).filter(|_| !path.is_symlink()) {
                Some(Stamp { inode, .. }) => {
                    let is_gits = is_in_tree(&path)
                        && match treatment {
                            Treatment::ReadOnly => !is_ruled(&path),
                            Treatment::Hidden => !credentials.contains(&path),
                            Treatment::Pinned | Treatment::Reopened => false,
                        };
                    layout.entries.push(Entry {
                        is_folder: path.is_dir(),
                        is_gits,
                        path,
                        treatment,
                        inode,
                    });
                }
                None if treatment == Treatment::ReadOnly => layout.loose.push(path),
                None => {}
            }
        }
        Self { writable, ..layout }
    }

    pub fn with(&self, treatment: Treatment) -> impl Iterator<Item = &PathBuf> {
        self.entries
            .iter()
            .filter(move |entry| entry.treatment == treatment)
            .map(|entry| &entry.path)
    }

    /// The guarded paths that are writable for git.
    pub fn unlocked(&self) -> impl Iterator<Item = &PathBuf> {
        let entries = self
            .entries
            .iter()
            .filter(|entry| entry.is_gits && entry.treatment == Treatment::ReadOnly);
        entries.map(|entry| &entry.path)
    }

    pub fn seen_with(&self, view: View) -> Cow<'_, Self> {
        let is_lifted = |entry: &Entry| {
            entry.is_gits
                && if entry.treatment == Treatment::Hidden { view.reveals } else { view.unlocks }
        };
        if view == View::default() {
            return Cow::Borrowed(self);
        }
        let mut layout = self.clone();
        layout.entries.retain(|entry| !is_lifted(entry));
        layout.loose.retain(|_| !view.unlocks);
        Cow::Owned(layout)
    }

    /// Whether a path has been made, replaced or removed since the survey.
    pub fn is_outdated(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| Stamp::at(&entry.path).is_none_or(|stamp| stamp.inode != entry.inode))
            || self
                .loose
                .iter()
                .any(|path| path.symlink_metadata().is_ok_and(|found| !found.is_symlink()))
    }
}

fn add_files(path: &Path, found: &mut Vec<PathBuf>) {
    if path.is_dir() && !path.is_symlink() {
        for child in files::children(path) {
            add_files(&child, found);
        }
    } else if path.is_file() {
        found.push(path.to_owned());
    }
}
