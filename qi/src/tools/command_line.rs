//! The programs and files that a shell command names, for checkpoints, secrets and `--until`.
//!
//! Nothing is expanded or run. Where the reading is wrong, qi only knows less.

use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::policy::script::{Role, Script};

/// The most paths that one pattern stands for.
const MATCH_LIMIT: usize = 200;

/// One program with its arguments.
#[derive(Debug)]
pub struct Step {
    /// The program comes first. The targets of redirections count as arguments.
    pub words: Vec<String>,
    /// The folder that it runs in, after any `cd` before it.
    pub folder: PathBuf,
    /// Whether its output goes to a pipe or a substitution, so that its exit code is not the
    /// command's.
    pub feeds_another: bool,
}

impl Step {
    /// The program's name without its folder.
    pub fn program(&self) -> &str {
        self.words[0].rsplit('/').next().unwrap_or_default()
    }

    /// The existing files and folders that its arguments name.
    pub fn paths(&self, paths: &Paths) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for word in
            self.words.iter().skip(1).filter(|word| !word.starts_with('-') && word.len() < 1024)
        {
            let path = self.resolve(word, paths);
            if path.symlink_metadata().is_ok() {
                found.push(path);
            } else if word.contains(['*', '?']) && !word.contains("**") {
                found.extend(
                    glob::glob(&path.to_string_lossy())
                        .into_iter()
                        .flatten()
                        .flatten()
                        .take(MATCH_LIMIT),
                );
            }
        }
        found
    }

    pub fn resolve(&self, word: &str, paths: &Paths) -> PathBuf {
        let known = [("$HOME", "~"), ("${HOME}", "~"), ("$PWD", "."), ("${PWD}", ".")];
        let word = known
            .iter()
            .fold(word.to_owned(), |word, (variable, value)| word.replacen(variable, value, 1));
        paths.expand(&word, &self.folder)
    }
}

/// The steps of a command that starts in `folder`.
pub fn steps(command: &str, folder: &Path, paths: &Paths) -> Vec<Step> {
    let mut folder = folder.to_owned();
    let mut steps = Vec::new();
    for part in &Script::of(command).parts {
        let is_wrapper = part.role != Role::Program && part.program() != Some("find");
        let own = part.words.iter().filter(|_| !is_wrapper);
        let mut words: Vec<_> = own.map(|word| word.text.clone()).collect();
        if words.is_empty() {
            if part.redirects.is_empty() && part.values.is_empty() {
                continue;
            }
            words.push(":".into());
        }
        words.extend(part.redirects.iter().map(|redirect| redirect.target.text.clone()));
        words.extend(part.values.iter().map(|value| value.text.clone()));
        let step = Step { words, folder: folder.clone(), feeds_another: part.feeds_another };
        if let [cd, target] = &step.words[..]
            && cd == "cd"
        {
            folder = step.resolve(target, paths);
        }
        steps.push(step);
    }
    steps
}
