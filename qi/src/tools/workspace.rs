//! Which files the file tools may touch.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use crate::base::files;
use crate::config::{Config, Paths, Secrets};
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Workspace {
    pub paths: Paths,
    pub secrets: Arc<Secrets>,
    pub policy: Arc<Policy>,
    /// Skills and saved output.
    readable: Vec<PathBuf>,
    /// Text that `read` serves from memory, by name: the manual.
    pub pages: fn(&str) -> Option<Result<&'static str>>,
}

impl Workspace {
    pub fn new(config: &Config, policy: Arc<Policy>, secrets: Arc<Secrets>) -> Self {
        let paths = config.paths.clone();
        let readable = vec![super::capture::folder(&paths)];
        Self { paths, secrets, policy, readable, pages: |_| None }
    }

    /// The working directory, then each folder that the user has added.
    pub fn roots(&self) -> &[PathBuf] {
        &self.policy.roots
    }

    pub fn cwd(&self) -> &Path {
        &self.paths.cwd
    }

    /// The folder in which a writable path lies.
    pub fn root_of(&self, real: &Path) -> &Path {
        self.roots().iter().find(|root| real.starts_with(root)).unwrap_or(&self.paths.cwd)
    }

    pub fn allow_reading(&mut self, path: &Path) {
        self.readable.extend(files::real_path(path));
    }

    /// The absolute path that the model means. Where a name does not exist, and exactly one beside
    /// it differs only invisibly, that one is meant.
    pub fn locate(&self, path: &str) -> PathBuf {
        let named = self.paths.expand(path, self.cwd());
        if (path.is_ascii() && !path.contains(' ')) || named.symlink_metadata().is_ok() {
            return named;
        }
        let mut found = PathBuf::new();
        for name in &named {
            let mut alike = Vec::new();
            if found.join(name).symlink_metadata().is_err() {
                let wanted = as_seen(name);
                alike = files::children(&found);
                alike.retain(|other| {
                    other.file_name().is_some_and(|other| as_seen(other) == wanted)
                });
            }
            match <[_; 1]>::try_from(alike) {
                Ok([only]) => found = only,
                Err(_) => found.push(name),
            }
        }
        found
    }

    /// The real place of a path that the model gave, if it may be used that way.
    pub fn resolve(&self, path: &str, intent: Intent) -> Result<PathBuf> {
        let named = self.locate(path);
        let real = files::real_path(&named).with_context(|| format!("cannot use {path}"))?;
        ensure!(!self.is_secret(&real), "{path} holds qi's credentials, which tools may not touch");
        let within = |folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder));
        if within(self.roots()) || (intent == Intent::Read && within(&self.readable)) {
            // Extensions and attachments come here without having been judged as a call.
            let objection = match intent {
                Intent::Read => self.policy.forbids_reading(&named),
                Intent::Write => self.policy.forbids_writing(&named),
            };
            return objection.map_or(Ok(real), |objection| Err(anyhow::anyhow!(objection.reason)));
        }
        bail!(
            "{path} is outside the working directory {}. The user can allow more with --add-dir",
            self.cwd().display()
        )
    }

    pub fn is_secret(&self, real: &Path) -> bool {
        real.ends_with("auth.json") && real == self.paths.auth_file()
    }

    /// A path as the model should write it: relative to the working directory where it can be.
    pub fn name(&self, real: &Path) -> String {
        match real.strip_prefix(self.cwd()) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
            Ok(rest) => rest.display().to_string(),
            Err(_) => real.display().to_string(),
        }
    }

    /// Explains a failure to open `real`, pointing to a neighbour if the name looks like a slip.
    pub fn explain(&self, real: &Path, error: &std::io::Error) -> anyhow::Error {
        let name = self.name(real);
        if error.kind() != std::io::ErrorKind::NotFound {
            return anyhow::anyhow!("cannot use {name}: {error}");
        }
        let neighbours =
            real.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let names: Vec<_> = neighbours
            .take(2000)
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        let typed = real.file_name().unwrap_or_default().to_string_lossy();
        anyhow::anyhow!(
            "{name} does not exist.{}",
            crate::base::text::did_you_mean(&typed, names.iter().map(String::as_str))
        )
    }
}

/// A name with one kind of space and apostrophe, one form of each accent, and nothing of no width.
fn as_seen(name: &OsStr) -> String {
    let is_visible =
        |letter: &char| !matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let plain = |letter: char| match letter {
        '\u{2018}' | '\u{2019}' => '\'',
        _ if letter.is_whitespace() => ' ',
        _ => letter,
    };
    name.to_string_lossy().nfc().filter(is_visible).map(plain).collect()
}
