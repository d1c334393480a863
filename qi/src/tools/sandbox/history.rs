//! Telling a guarded file that git has checked out from one that a command has planted.
//!
//! A version is the user's if it was in the working tree, or in a commit that was there before the
//! first command or that came from a remote.

use std::collections::HashSet;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::files;
use crate::config::Paths;

pub struct History {
    git: Option<PathBuf>,
    top: PathBuf,
    /// The commits that the branches and the stash were at, one to a line.
    tips: String,
    /// The versions that have been in the working tree.
    seen: HashSet<(PathBuf, Vec<u8>)>,
}

impl History {
    pub fn new(git: Option<PathBuf>, paths: &Paths) -> Self {
        let mut history =
            Self { git, top: paths.top().to_owned(), tips: String::new(), seen: HashSet::new() };
        if paths.git_root.is_some() {
            let arguments =
                ["rev-parse", "--revs-only", "--branches", "--tags", "--glob=refs/stas[h]", "HEAD"];
            history.tips = history.run(&arguments, &[], b"").unwrap_or_default();
        }
        history
    }

    pub fn remember(&mut self, path: &Path, content: &[u8]) {
        self.seen.insert((path.to_owned(), content.to_owned()));
    }

    /// Which of these changed, new or deleted files are as the user's own history has them.
    pub fn vouch(&self, changed: &[PathBuf]) -> HashSet<PathBuf> {
        let is_in_tree = |path: &&Path| path.iter().all(|name| name != ".git");
        let names: Vec<_> = changed
            .iter()
            .filter_map(|path| path.strip_prefix(&self.top).ok())
            .filter(is_in_tree)
            .collect();
        if names.is_empty() || !self.top.join(".git").exists() {
            return HashSet::new();
        }
        let (present, deleted): (Vec<&Path>, Vec<&Path>) =
            names.iter().partition(|name| self.top.join(name).symlink_metadata().is_ok());
        let versions = self.versions(&names).unwrap_or_default();
        let mut vouched = self.known_versions(&present, &versions).unwrap_or_default();
        vouched.extend(self.known_deletions(&deleted, &versions).unwrap_or_default());
        vouched.into_iter().map(|name| self.top.join(name)).collect()
    }

    /// Each name with every blob that it has had.
    fn versions(&self, names: &[&Path]) -> io::Result<HashSet<(PathBuf, String)>> {
        let arguments = [
            "log",
            "--format=",
            "--raw",
            "-z",
            "-m",
            "--root",
            "--no-abbrev",
            "--no-renames",
            "--full-history",
            "--remotes",
            "--stdin",
        ];
        let listing = self.run(&arguments, names, self.tips.as_bytes())?;
        let fields: Vec<_> = listing.split('\0').filter(|field| !field.trim().is_empty()).collect();
        let version = |pair: &[&str]| {
            Some((PathBuf::from(pair[1]), pair[0].trim().split(' ').nth(3)?.to_owned()))
        };
        Ok(fields.chunks_exact(2).filter_map(version).collect())
    }

    fn known_versions<'a>(
        &self,
        names: &[&'a Path],
        versions: &HashSet<(PathBuf, String)>,
    ) -> io::Result<Vec<&'a Path>> {
        let (links, files): (Vec<&Path>, Vec<&Path>) =
            names.iter().partition(|name| self.top.join(name).is_symlink());
        let files: Vec<_> =
            files.into_iter().filter(|name| self.top.join(name).is_file()).collect();
        let mut blobs = self.run(&["hash-object"], &files, b"")?;
        for link in &links {
            let target = self.top.join(link).read_link()?;
            blobs += &self.run(
                &["hash-object", "--stdin"],
                &[],
                target.as_os_str().as_encoded_bytes(),
            )?;
        }
        let was_seen = |name: &Path| {
            let path = self.top.join(name);
            files::read_bytes(&path, files::INPUT_LIMIT)
                .is_ok_and(|content| self.seen.contains(&(path, content)))
        };
        let each = files.into_iter().chain(links).zip(blobs.lines());
        Ok(each
            .filter(|(name, blob)| {
                versions.contains(&(name.to_path_buf(), (*blob).to_owned())) || was_seen(name)
            })
            .map(|(name, _)| name)
            .collect())
    }

    /// A file may go if it is in the stash, or if the commit that is checked out lacks it through
    /// no doing of the model's.
    fn known_deletions<'a>(
        &self,
        names: &[&'a Path],
        versions: &HashSet<(PathBuf, String)>,
    ) -> io::Result<Vec<&'a Path>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let listed = |commit| {
            self.run(&["ls-tree", "-r", "-z", "--name-only", commit], names, b"")
                .unwrap_or_default()
        };
        let excluded: String = self.tips.lines().map(|tip| format!("^{tip}\n")).collect();
        let arguments = [
            "log",
            "--format=",
            "--name-only",
            "-z",
            "--no-renames",
            "HEAD",
            "--stdin",
            "--not",
            "--remotes",
        ];
        let touched = self.run(&arguments, names, excluded.as_bytes())?;
        let [checked_out, stashed] = ["HEAD", "refs/stash^3"].map(listed);
        let has = |listing: &str, name: &Path| {
            listing.split('\0').any(|listed| Path::new(listed.trim_start_matches('\n')) == name)
        };
        let was_tracked = |name: &Path| versions.iter().any(|(known, _)| known == name);
        let may_go = |name: &&Path| {
            has(&stashed, name)
                || (was_tracked(name) && !has(&checked_out, name) && !has(&touched, name))
        };
        Ok(names.iter().copied().filter(may_go).collect())
    }

    fn run(&self, arguments: &[&str], names: &[&Path], input: &[u8]) -> io::Result<String> {
        let mut git = Command::new(self.git.as_ref().ok_or(io::ErrorKind::NotFound)?);
        git.args([
            "-c",
            "core.fsmonitor=false",
            "-c",
            "log.showSignature=false",
            "-c",
            "log.follow=false",
            "--literal-pathspecs",
        ]);
        git.args(arguments)
            .current_dir(&self.top)
            .env("GIT_ALLOW_PROTOCOL", "")
            .stdin(Stdio::null());
        if !names.is_empty() {
            git.arg("--").args(names);
        }
        if !input.is_empty() {
            let mut file = tempfile::tempfile()?;
            file.write_all(input).and_then(|()| file.rewind())?;
            git.stdin(file);
        }
        Ok(String::from_utf8_lossy(&git.output()?.stdout).into_owned())
    }
}
