//! Walking a tree as git sees it, on all cores. No link is followed.

use std::path::Path;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet};
use ignore::{DirEntry, IncrementalIgnore, WalkBuilder, WalkState};

use crate::base::Abort;

fn builder(root: &Path) -> WalkBuilder {
    // Only when git is required do ignore rules stop at the edge of a repository, but outside one
    // it cannot be.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(root);
    builder.hidden(false).require_git(in_repository);
    builder
}

/// The ignore rules for paths below `root`, which are read as they are needed.
pub fn ignore_rules(root: &Path) -> IncrementalIgnore {
    builder(root).build_matchers().pop().expect("a builder has a matcher for its root")
}

/// Whether a walk from `root` would pass over this file.
pub fn is_ignored(root: &Path, file: &Path) -> bool {
    file.strip_prefix(root)
        .is_ok_and(|relative| ignore_rules(root).matched(relative, false).is_ignore())
}

/// Gives each entry below `root` to a visitor, of which each thread makes its own. The order is not
/// fixed.
pub fn walk<'a, V: FnMut(DirEntry) + Send + 'a>(
    root: &Path,
    abort: &'a Abort,
    visitor: impl Fn() -> V + 'a,
) {
    let mut builder = builder(root);
    builder.filter_entry(|entry| entry.file_name() != ".git");
    builder.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            if let Ok(entry) = entry {
                visit(entry);
            }
            if abort.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
        })
    });
}

/// A glob on a file's name or, if it holds a slash, on its path from the search root or the working
/// directory. A leading `!` turns it round.
pub struct Pattern {
    matcher: GlobSet,
    negated: bool,
    on_path: bool,
}

impl Pattern {
    pub fn new(glob: &str, ignore_case: bool) -> Result<Self> {
        let (negated, glob) = glob.strip_prefix('!').map_or((false, glob), |rest| (true, rest));
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        let build = |glob: &str| {
            GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignore_case).build()
        };
        // Web frameworks name files `[id].tsx`, so brackets may also stand for themselves.
        let to_the_letter =
            glob.contains('[').then(|| build(&glob.replace('[', "[[]")).ok()).flatten();
        let globs = match (build(glob), to_the_letter) {
            (Err(error), None) => return Err(error).context("the glob is not valid"),
            (glob, to_the_letter) => glob.into_iter().chain(to_the_letter),
        };
        Ok(Self { matcher: GlobSet::new(globs)?, negated, on_path: glob.contains('/') })
    }

    pub fn matches(&self, entry: &DirEntry, bases: [&Path; 2]) -> bool {
        if !self.on_path {
            return self.matcher.is_match(entry.file_name()) != self.negated;
        }
        let path = entry.path();
        let mut forms = bases.iter().filter_map(|base| path.strip_prefix(base).ok()).chain([path]);
        forms.any(|path| self.matcher.is_match(path)) != self.negated
    }
}
