//! SYSTEM.md, and context files such as AGENTS.md.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{LEADS_OUT, skipped};
use crate::base::{files, text};
use crate::config::Config;

/// In each folder, the first of these that has any text is the one that counts.
const NAMES: &[&str] = &[
    "AGENTS.override.md",
    "AGENTS.md",
    "AGENTS.MD",
    "agents.md",
    "Agents.md",
    "CLAUDE.md",
    "CLAUDE.MD",
    "claude.md",
];

#[derive(Clone, Debug)]
pub struct ContextFile {
    pub path: PathBuf,
    pub text: String,
}

/// The value of a flag that takes either text or the name of a file.
pub fn text_or_file(config: &Config, value: &str) -> Result<String> {
    let path = config.paths.expand(value, &config.paths.cwd);
    // A mistyped file name must not become the prompt.
    let looks_like_file = !value.contains(char::is_whitespace)
        && [".md", ".txt"].iter().any(|end| value.ends_with(end));
    if !looks_like_file && (value.contains('\n') || !path.exists() || path.is_dir()) {
        return Ok(value.to_owned());
    }
    let text = if path.is_file() { files::read_text(&path) } else { read_pipe(&path) };
    Ok(text.with_context(|| format!("cannot read {value}"))?.trim().to_owned())
}

/// Reads what a shell passes for `<(command)`. A pipe gives its text only once, so that is kept for
/// a reload.
fn read_pipe(path: &Path) -> std::io::Result<String> {
    static DRAINED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    let mut drained = DRAINED.lock();
    if !drained.contains_key(path) {
        let bytes = files::read_limited(std::fs::File::open(path)?, files::INPUT_LIMIT)?;
        match text::decode_checked(&bytes) {
            (text, None) => drained.insert(path.to_owned(), text.into_owned()),
            (_, Some(damage)) => return Err(std::io::Error::other(damage)),
        };
    }
    Ok(drained[path].clone())
}

fn read(path: &Path, allowed: impl FnOnce() -> bool, warnings: &mut Vec<String>) -> Option<String> {
    // A link that leads nowhere was meant to be read, and so earns a warning.
    path.symlink_metadata().ok()?;
    let text =
        if allowed() { files::read_any_text(path) } else { Err(std::io::Error::other(LEADS_OUT)) };
    let (mut text, damage) = text.map_err(|error| warnings.push(skipped(path, error))).ok()?;
    if text.contains('\0') {
        warnings.push(skipped(path, "it is not text; save it as UTF-8"));
        return None;
    }
    // Instructions with a few letters lost are better than none.
    if let Some(damage) = damage {
        warnings.push(format!(
            "{}: {damage}, so the model cannot read all of it; save it as UTF-8",
            path.display()
        ));
        text = format!("{}\n{text}", damage.note());
    }
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn base(config: &Config, warnings: &mut Vec<String>) -> Result<Option<String>> {
    if let Some(value) = &config.options.system_prompt {
        return text_or_file(config, value).map(Some);
    }
    let mut paths = config
        .trusted_scopes()
        .iter()
        .rev()
        .filter_map(|scope| config.paths.file(*scope, "SYSTEM.md"));
    Ok(paths.find_map(|path| read(&path, || true, warnings)))
}

/// The user's own file, then the project's from the farthest folder to the nearest.
pub fn context_files(config: &Config, warnings: &mut Vec<String>) -> Vec<ContextFile> {
    if config.options.no_context_files {
        return Vec::new();
    }
    let paths = &config.paths;
    let inside =
        |folder: &&Path| paths.git_root.as_ref().is_none_or(|root| folder.starts_with(root));
    let mut folders: Vec<_> = paths
        .cwd
        .ancestors()
        .take_while(inside)
        .filter(|f| *f == paths.cwd || !is_shared(f))
        .collect();
    folders.push(&paths.agent);
    let mut found: Vec<ContextFile> = Vec::new();
    for folder in folders.into_iter().rev() {
        let file = NAMES.iter().map(|name| folder.join(name)).find_map(|path| {
            // The user's own folder, and those above the project, are not the project's to answer
            // for.
            let allowed = || {
                folder == paths.agent
                    || !folder.starts_with(paths.top())
                    || config.project_may_use(&path)
            };
            Some(ContextFile { text: read(&path, allowed, warnings)?, path })
        });
        found.extend(file.filter(|file| !found.iter().any(|earlier| earlier.text == file.text)));
    }
    found
}

/// Anyone can leave a file in a folder such as /tmp.
fn is_shared(folder: &Path) -> bool {
    #[cfg(unix)]
    return folder
        .metadata()
        .is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o002 != 0);
    #[cfg(not(unix))]
    return folder.parent().is_none();
}
