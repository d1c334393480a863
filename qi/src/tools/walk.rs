//! Walking a tree as git sees it, on all cores. No link is followed.

use std::path::Path;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::base::Abort;

/// Gives each entry below `root` to a visitor, of which each thread makes its own. The order is not fixed.
pub fn walk<'a, V: FnMut(DirEntry) + Send + 'a>(root: &Path, abort: &'a Abort, visitor: impl Fn() -> V + 'a) {
    // Only when git is required do ignore rules stop at the edge of a repository, but outside one it cannot be.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(root);
    builder.hidden(false).require_git(in_repository).filter_entry(|entry| entry.file_name() != ".git");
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

/// A glob on a file's name or, if it holds a slash, on its path from the search root or the working directory.
pub struct Pattern {
    matcher: GlobMatcher,
    on_path: bool,
}

impl Pattern {
    pub fn new(glob: &str, ignore_case: bool) -> Result<Self> {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        let built = GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignore_case).build();
        Ok(Self { matcher: built.context("the glob is not valid")?.compile_matcher(), on_path: glob.contains('/') })
    }

    pub fn matches(&self, entry: &DirEntry, bases: [&Path; 2]) -> bool {
        if !self.on_path {
            return self.matcher.is_match(entry.file_name());
        }
        let path = entry.path();
        bases
            .iter()
            .filter_map(|base| path.strip_prefix(base).ok())
            .chain([path])
            .any(|path| self.matcher.is_match(path))
    }
}
