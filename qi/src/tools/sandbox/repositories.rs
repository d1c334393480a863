//! Keeping code out of git's configuration and hooks.
//!
//! A read-only configuration would break tracking branches, remotes and `git config user.name`. So
//! commands may write it, and each changed key that is not known to be harmless is taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::base::files::{self, Access};
use crate::config::Paths;
use crate::tools::keeper::{Keeper, Reversal, Stamp, shelf_for};

const HARMLESS_SECTIONS: &[&str] = &[
    "advice",
    "apply",
    "author",
    "blame",
    "branch",
    "checkout",
    "color",
    "column",
    "committer",
    "feature",
    "fetch",
    "grep",
    "i18n",
    "index",
    "log",
    "pack",
    "pull",
    "push",
    "rebase",
    "rerere",
    "stash",
    "status",
    "tag",
    "user",
    "worktree",
];

/// These are written as `section.name`, with any subsection left out.
const HARMLESS_KEYS: &[&str] = &[
    "commit.cleanup",
    "commit.gpgsign",
    "commit.verbose",
    "core.abbrev",
    "core.autocrlf",
    "core.bare",
    "core.commentchar",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.longpaths",
    "core.precomposeunicode",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "core.untrackedcache",
    "core.whitespace",
    "core.worktree",
    "diff.algorithm",
    "diff.renames",
    "extensions.objectformat",
    "extensions.partialclone",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "gc.auto",
    "http.postbuffer",
    "init.defaultbranch",
    "lfs.access",
    "lfs.locksverify",
    "lfs.repositoryformatversion",
    "maintenance.auto",
    "merge.conflictstyle",
    "merge.ff",
    "remote.fetch",
    "remote.gh-resolved",
    "remote.mirror",
    "remote.partialclonefilter",
    "remote.promisor",
    "remote.prune",
    "remote.push",
    "remote.pushdefault",
    "remote.pushurl",
    "remote.tagopt",
    "remote.url",
    "submodule.active",
    "submodule.branch",
    "submodule.url",
];

const CONFIGURATIONS: [&str; 2] = ["config", "config.worktree"];

fn is_harmless(key: &str, values: &[String]) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    // `helper::address` has git run a helper program.
    let names_helper = values.iter().any(|value| {
        value.split_once("::").is_some_and(|(helper, _)| helper.chars().all(char::is_alphanumeric))
    });
    let is_listed = HARMLESS_SECTIONS.contains(&section)
        || HARMLESS_KEYS.contains(&&*format!("{section}.{name}"));
    is_listed && name != "mergeoptions" && (!names_helper || name == "description")
}

/// The git folders in the project.
pub struct Repositories {
    git: Option<PathBuf>,
    folders: BTreeSet<PathBuf>,
    /// Each configuration file that exists, as it was last accepted.
    configurations: BTreeMap<PathBuf, (Stamp, Vec<u8>)>,
    hooks: Keeper,
    /// The paths that the sandbox guards by other means.
    pub guarded: Vec<PathBuf>,
    accepted_at: SystemTime,
}

impl Repositories {
    pub fn new(git: Option<PathBuf>) -> Self {
        Self {
            git,
            folders: BTreeSet::new(),
            configurations: BTreeMap::new(),
            hooks: Keeper::default(),
            guarded: Vec::new(),
            accepted_at: SystemTime::now(),
        }
    }

    /// Watches a git folder, if it is one. In one that a command has made, nothing is the user's.
    pub fn add(&mut self, folder: &Path) {
        if self.folders.contains(folder) || !folder.join("HEAD").is_file() {
            return;
        }
        self.folders.insert(folder.to_owned());
        // A file's time comes from a coarser clock.
        let since = self.accepted_at - Duration::from_millis(20);
        let is_new = folder
            .metadata()
            .and_then(|metadata| metadata.created())
            .is_ok_and(|made| made >= since);
        let is_worktree = folder.parent().is_some_and(|above| above.ends_with("worktrees"));
        let mut names = if is_worktree { Vec::new() } else { vec!["commondir", "hooks"] };
        names.retain(|name| !self.guarded.contains(&folder.join(name)));
        for path in names.iter().map(|name| folder.join(name)) {
            if is_new {
                self.hooks.roots.push(path);
            } else {
                self.hooks.adopt(path);
            }
        }
        if !is_new {
            for name in CONFIGURATIONS {
                self.accept_configuration(folder.join(name));
            }
        }
    }

    /// Finds the folders of submodules and worktrees, and forgets those that are gone.
    fn update(&mut self) {
        self.folders.retain(|folder| folder.is_dir());
        let folders = &self.folders;
        let is_gone = |path: &Path| path.parent().is_none_or(|folder| !folders.contains(folder));
        self.hooks.release(is_gone);
        self.configurations.retain(|path, _| !is_gone(path));
        let below = |folder: &Path| {
            ["modules", "worktrees"].map(|name| files::children(&folder.join(name))).concat()
        };
        let mut pending: Vec<_> = self.folders.iter().flat_map(|folder| below(folder)).collect();
        while let Some(folder) = pending.pop() {
            if self.folders.contains(&folder) || folder.is_symlink() {
                continue;
            }
            self.add(&folder);
            // A submodule's name may have slashes in it.
            pending.extend(if self.folders.contains(&folder) {
                below(&folder)
            } else {
                files::children(&folder)
            });
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        self.folders
            .iter()
            .flat_map(|folder| CONFIGURATIONS.map(|name| folder.join(name)))
            .collect()
    }

    fn accept_configuration(&mut self, path: PathBuf) {
        match Stamp::at(&path) {
            None => _ = self.configurations.remove(&path),
            Some(stamp)
                if self.configurations.get(&path).is_some_and(|(known, _)| *known == stamp) => {}
            Some(stamp) => {
                let content = files::read_bytes(&path, files::INPUT_LIMIT).unwrap_or_default();
                self.configurations.insert(path, (stamp, content));
            }
        }
    }

    /// Takes everything as it is now to be the user's doing.
    pub fn accept(&mut self) {
        self.update();
        for path in self.files() {
            self.accept_configuration(path);
        }
        self.hooks.accept();
        self.accepted_at = SystemTime::now();
    }

    pub fn restore(&mut self, paths: &Paths) -> Vec<Reversal> {
        self.update();
        let mut reversals = self.hooks.restore(paths);
        for path in self.files() {
            let known = self.configurations.get(&path);
            let Some(stamp) = Stamp::at(&path) else { continue };
            if known.is_some_and(|(known, _)| *known == stamp) {
                continue;
            }
            let old = known.map(|(_, content)| content.clone()).unwrap_or_default();
            reversals.extend(self.clean(&path, &old, paths));
            self.accept_configuration(path);
        }
        reversals
    }

    fn clean(&self, path: &Path, old: &[u8], paths: &Paths) -> Option<Reversal> {
        let new = files::read_bytes(path, files::INPUT_LIMIT).unwrap_or_default();
        if new == old && !path.is_symlink() {
            return None;
        }
        let mut keys = Vec::new();
        let cleaned = self.without_code(old, &new, &mut keys, paths);
        if cleaned.as_ref().is_ok_and(|cleaned| *cleaned == new) && !path.is_symlink() {
            return None;
        }
        let put_back = || {
            let shelf = shelf_for(path, paths)?;
            std::fs::write(&shelf, &new)?;
            // Through a link, or another name for the file, it could be changed unseen.
            std::fs::remove_file(path)?;
            files::replace(path, cleaned.as_deref().unwrap_or(old), Access::Keep)?;
            Ok(Some(shelf))
        };
        Some(Reversal { outcome: put_back(), path: path.to_owned(), keys })
    }

    /// The new configuration with the old values of the keys that may run code, which are added to
    /// `keys`.
    fn without_code(
        &self,
        old: &[u8],
        new: &[u8],
        keys: &mut Vec<String>,
        paths: &Paths,
    ) -> io::Result<Vec<u8>> {
        let copy = |content: &[u8]| {
            let mut file = tempfile::NamedTempFile::new_in(&paths.agent)?;
            file.write_all(content)?;
            io::Result::Ok(file.into_temp_path())
        };
        let before = self.entries(&copy(old)?)?;
        let draft = copy(new)?;
        for (key, values) in self.entries(&draft)? {
            if before.get(&key) == Some(&values) || is_harmless(&key, &values) {
                continue;
            }
            self.run(&draft, &["--unset-all", "--", &key])?;
            for value in before.get(&key).into_iter().flatten() {
                self.run(&draft, &["--add", "--", &key, value])?;
            }
            keys.push(key);
        }
        std::fs::read(&draft)
    }

    /// Git itself reads the file, so that no spelling can mean one thing here and another there.
    fn entries(&self, file: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
        let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in self.run(file, &["--list", "--null"])?.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            entries.entry(key.to_owned()).or_default().push(value.to_owned());
        }
        Ok(entries)
    }

    fn run(&self, file: &Path, arguments: &[&str]) -> io::Result<String> {
        let mut git = Command::new(self.git.as_ref().ok_or(io::ErrorKind::NotFound)?);
        git.args(["config", "--file"]).arg(file).args(arguments).env_clear().current_dir("/");
        let output = git.stdin(Stdio::null()).output()?;
        if !output.status.success() {
            return Err(io::Error::other("git cannot read it"));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
