//! The path in a rule, written as in `.gitignore`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};

use super::confinement::outermost;
use crate::base::files;
use crate::config::Paths;

/// How a pattern is read where it could mean more than one place.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// An allow rule means the one place that it plainly names.
    Narrow,
    /// A protected `/tests` may be absolute as well as under the settings' root.
    Wide,
    /// A rule that denies or asks also finds `src/**` at any depth.
    Widest,
}

#[derive(Clone, Debug)]
pub struct PathPattern(Vec<Anchored>);

/// A folder or file, and which paths below it are meant if not all are.
#[derive(Clone, Debug)]
struct Anchored {
    base: PathBuf,
    glob: Option<GlobMatcher>,
}

impl PathPattern {
    /// `root` is the folder under which `/path` lies.
    pub fn new(written: &str, reach: Reach, root: &Path, paths: &Paths) -> Result<Self> {
        let written = written.trim();
        ensure!(!written.starts_with('!'), "a path cannot start with `!`");
        let mut places: Vec<(&Path, String)> = Vec::new();
        if let Some(rest) = written.strip_prefix("//") {
            places.push((Path::new("/"), rest.into()));
        } else if let Some(rest) = written.strip_prefix("~/").or((written == "~").then_some("")) {
            places.push((paths.home.as_deref().context("there is no home folder")?, rest.into()));
        } else if let Some(rest) = written.strip_prefix('/') {
            places.push((root, rest.into()));
            // Nobody means the whole machine by `/**`, but `/etc/passwd` may well be absolute.
            let first = rest.split('/').next().unwrap_or_default();
            let is_absolute = !first.is_empty() && Path::new("/").join(first).exists();
            if is_absolute
                && (reach != Reach::Narrow || Path::new(written).starts_with(paths.top()))
            {
                places.push((Path::new("/"), rest.into()));
            }
        } else {
            let folder = written.strip_suffix("/**").filter(|_| reach == Reach::Widest);
            let name = folder.unwrap_or(written).trim_end_matches('/');
            let is_at_any_depth = !name.contains('/') && !["**", ".", ".."].contains(&name);
            let pattern = if is_at_any_depth { format!("**/{name}") } else { written.into() };
            places.push((&paths.cwd, pattern.clone()));
            // A project's rules hold for all of it when qi starts in one of its folders.
            if reach != Reach::Narrow
                && root != paths.cwd
                && root.starts_with(paths.top())
                && paths.cwd.starts_with(root)
            {
                places.push((root, pattern));
            }
        }
        let mut anchored = Vec::new();
        for (base, pattern) in places {
            anchored.push(Anchored::new(base, &pattern)?);
            // Web frameworks name files `[id].tsx`, so brackets may also stand for themselves.
            if pattern.contains('[') && reach != Reach::Narrow {
                anchored.push(Anchored::new(base, &pattern.replace('[', "[[]"))?);
            }
        }
        Ok(Self(anchored))
    }

    /// Whether the pattern covers a path or a folder above it.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|place| place.matches(path))
    }
}

impl Anchored {
    fn new(start: &Path, pattern: &str) -> Result<Self> {
        let mut names: Vec<_> = pattern.split('/').filter(|name| !name.is_empty()).collect();
        // What covers a folder covers all that is in it.
        while names.pop_if(|name| *name == "**").is_some() {}
        let is_plain = |name: &&&str| !name.contains(['*', '?', '[', '{', '\\']);
        let (plain, rest) = names.split_at(names.iter().take_while(is_plain).count());
        let base = files::real_path(&start.join(plain.join("/")))?;
        if rest.is_empty() {
            return Ok(Self { base, glob: None });
        }
        let glob = GlobBuilder::new(&rest.join("/"))
            .literal_separator(true)
            .case_insensitive(cfg!(any(windows, target_os = "macos")))
            .allow_unclosed_class(true)
            .build()?;
        Ok(Self { base, glob: Some(glob.compile_matcher()) })
    }

    fn matches_itself(&self, path: &Path) -> bool {
        let below = path.strip_prefix(&self.base).ok();
        below.zip(self.glob.as_ref()).is_some_and(|(below, glob)| glob.is_match(below))
    }

    fn matches(&self, path: &Path) -> bool {
        let Ok(below) = path.strip_prefix(&self.base) else { return false };
        let Some(glob) = &self.glob else { return true };
        below.ancestors().any(|part| !part.as_os_str().is_empty() && glob.is_match(part))
    }
}

/// The most entries that one search for matches looks at.
const SEARCH_LIMIT: usize = 500_000;

/// The paths that patterns stand for now. One with no wildcard is listed even if it does not exist.
///
/// A wildcard is searched for only in `within`, or below its own folder if that lies elsewhere.
/// Folders of packages and build output are passed over.
pub fn expand(patterns: &[&PathPattern], within: &[PathBuf]) -> Vec<PathBuf> {
    let places = patterns.iter().flat_map(|pattern| &pattern.0);
    let (globs, plain): (Vec<_>, Vec<_>) = places.partition(|place| place.glob.is_some());
    let mut found: Vec<_> = plain.iter().map(|place| place.base.clone()).collect();
    let mut starts = Vec::new();
    for place in &globs {
        let inner =
            Vec::from_iter(within.iter().filter(|root| root.starts_with(&place.base)).cloned());
        let is_shallow = place.glob.as_ref().is_some_and(|glob| !glob.glob().glob().contains('/'));
        if is_shallow {
            found.extend(
                files::children(&place.base).into_iter().filter(|path| place.matches(path)),
            );
        } else if inner.is_empty() {
            starts.push(place.base.clone());
        } else {
            starts.extend(inner);
        }
    }
    let mut folders = VecDeque::from(outermost(starts));
    let mut count = 0;
    while let Some(folder) = folders.pop_front().filter(|_| count < SEARCH_LIMIT) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            count += 1;
            let path = entry.path();
            if globs.iter().any(|place| place.matches_itself(&path)) {
                found.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_generated(&path) {
                folders.push_back(path);
            }
        }
    }
    outermost(found)
}

fn is_generated(folder: &Path) -> bool {
    [".git", "node_modules", "site-packages"].iter().any(|name| folder.ends_with(name))
        || folder.join("CACHEDIR.TAG").exists()
}
