//! Finding a file anywhere in the project from a few of its letters.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::complete::{Completions, quoted, rank};
use crate::base::Abort;
use crate::engine::Engine;
use crate::event::Choice;
use crate::tools::walk::walk;

/// A tree may be a whole home folder, so only so much of it is looked at.
const WALK_LIMIT: (usize, Duration) = (200_000, Duration::from_secs(1));
const FRESH_FOR: Duration = Duration::from_secs(15);
const SHOWN: usize = 100;

/// The paths below the working directory, shortest first.
#[derive(Default)]
pub struct FileIndex {
    paths: Vec<String>,
    built: Option<Instant>,
}

impl Engine {
    /// Like [`Self::complete`], but `@` looks through the whole tree. That can take a second.
    pub fn complete_in_tree(&self, before: &str, index: &mut FileIndex) -> Completions {
        let mut completions = self.complete(before);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let Some(typed) = word
            .strip_prefix('@')
            .filter(|typed| !typed.is_empty() && !typed.ends_with('/') && !typed.starts_with(['/', '~', '.']))
        else {
            return completions;
        };
        if index.built.is_none_or(|built| built.elapsed() > FRESH_FOR) {
            let (cwd, enough, started, found) =
                (self.config().paths.cwd.clone(), Abort::new(), Instant::now(), Mutex::new(Vec::new()));
            walk(&cwd, &enough, || {
                |entry: ignore::DirEntry| {
                    let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
                    let mut found = found.lock();
                    found.extend(
                        entry
                            .path()
                            .strip_prefix(&cwd)
                            .ok()
                            .filter(|_| entry.depth() > 0)
                            .map(|path| format!("{}{slash}", path.display())),
                    );
                    if found.len() >= WALK_LIMIT.0 || started.elapsed() > WALK_LIMIT.1 {
                        enough.cancel();
                    }
                }
            });
            *index = FileIndex { paths: found.into_inner(), built: Some(Instant::now()) };
            index.paths.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        }
        for path in rank(typed, &index.paths).into_iter().take(SHOWN).map(|at| &index.paths[at]) {
            if completions.choices.iter().all(|known| known.value != quoted(path)) {
                completions.choices.push(Choice::new(quoted(path), path, ""));
            }
        }
        completions
    }
}
