//! The lists of resource paths in settings: `~`, globs, and `-`, `!` or `+` in front.

use std::path::{Path, PathBuf};

use super::{Config, Scope};
use crate::base::files;

#[derive(Debug, Default)]
pub struct PathList {
    pub included: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    forced: Vec<PathBuf>,
}

impl PathList {
    /// Resolves the entries of one layer against that layer's folder.
    pub fn resolve(config: &Config, scope: Scope, entries: &[String]) -> Self {
        let mut list = Self::default();
        for entry in entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
            let pattern = entry.strip_prefix(['-', '!', '+']).unwrap_or(entry);
            let paths = matching(&config.paths.expand(pattern, &config.paths.dir(scope)));
            if entry.starts_with(['-', '!']) {
                list.excluded.extend(paths);
                continue;
            }
            if entry.starts_with('+') {
                list.forced.extend(paths.iter().cloned());
            }
            list.included.extend(paths);
        }
        list
    }

    /// Whether one of the lists turns `path` off and none forces it on.
    pub fn excludes(lists: &[Self], path: &Path) -> bool {
        let real = |path: &Path| files::real_path(path).unwrap_or_else(|_| path.to_owned());
        let under = |roots: &[PathBuf]| roots.iter().any(|root| real(path).starts_with(real(root)));
        lists.iter().any(|list| under(&list.excluded))
            && !lists.iter().any(|list| under(&list.forced))
    }
}

fn matching(pattern: &Path) -> Vec<PathBuf> {
    match pattern.to_str().filter(|text| text.contains(['*', '?', '[']) && !pattern.exists()) {
        Some(text) => glob::glob(text).into_iter().flatten().flatten().collect(),
        None => vec![pattern.to_owned()],
    }
}
