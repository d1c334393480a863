//! Finding a file anywhere in the project from a few of its letters.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::complete::quoted;
use crate::backend::engine::Engine;
use crate::base::Abort;
use crate::base::ranking::rank;
use crate::protocol::{Choice, Completions};
use crate::tools::walk::walk;

/// A tree may be a whole home folder, so only so many of its paths are looked at, and only for so
/// long.
const PATH_LIMIT: usize = 200_000;
const TIME_LIMIT: Duration = Duration::from_secs(1);
const FRESH_FOR: Duration = Duration::from_secs(15);
const SHOWN: usize = 100;

/// The paths below the working directory, shortest first.
#[derive(Default)]
pub(super) struct FileIndex {
    paths: Vec<String>,
    built: Option<Instant>,
}

impl FileIndex {
    fn build(cwd: &std::path::Path) -> Self {
        let enough = Abort::new();
        let started = Instant::now();
        let found = Mutex::new(Vec::new());
        walk(cwd, &enough, || {
            |entry: ignore::DirEntry| {
                let slash =
                    if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
                let mut found = found.lock();
                if entry.depth() > 0
                    && let Ok(path) = entry.path().strip_prefix(cwd)
                {
                    found.push(format!("{}{slash}", path.display()));
                }
                if found.len() >= PATH_LIMIT || started.elapsed() > TIME_LIMIT {
                    enough.cancel();
                }
            }
        });
        let mut paths = found.into_inner();
        paths.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Self { paths, built: Some(Instant::now()) }
    }
}

impl Engine {
    /// Works like [`Self::complete`], but `@` looks through the whole tree. That can take a second.
    pub fn complete_in_tree(&self, before: &str) -> Completions {
        let mut completions = self.complete(before);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let typed = word.strip_prefix('@').unwrap_or_default();
        if typed.is_empty() || typed.ends_with('/') || typed.starts_with(['/', '~', '.']) {
            return completions;
        }
        let mut index = self.commands.file_index.lock();
        if index.built.is_none_or(|built| built.elapsed() > FRESH_FOR) {
            *index = FileIndex::build(&self.config().paths.cwd);
        }
        for path in rank(typed, &index.paths).into_iter().take(SHOWN).map(|at| &index.paths[at]) {
            if completions.choices.iter().all(|known| known.value != quoted(path)) {
                completions.choices.push(Choice::new(quoted(path), path, ""));
            }
        }
        completions
    }
}
