//! What `write` and `edit` share: loading a file, saving it as it was stored, and the diff of the
//! change.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use memchr::memmem;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::seen::sighting;
use super::{Context, Intent, Workspace, matching};
use crate::base::diff::Diff;
use crate::base::files::{self, Access};
use crate::base::text_file::Mark;
use crate::config::Secrets;
use crate::message::Outcome;

const DIFF_LIMIT: usize = 100_000;

/// Hold this from reading a file to saving it, so that parallel runs cannot undo each other's
/// edits.
pub fn lock() -> MutexGuard<'static, ()> {
    static FILES: Mutex<()> = Mutex::new(());
    FILES.lock()
}

/// A diff of bounded size, with secrets masked.
fn diff(name: &str, old: &[u8], new: &[u8], secrets: &Secrets) -> Diff {
    let mut diff = Diff::default();
    if old.contains(&0) || new.contains(&0) {
        diff.notes.push(" (binary)".into());
    } else {
        diff = Diff::between(&String::from_utf8_lossy(old), &String::from_utf8_lossy(new));
        diff.rewrite(|lines| secrets.hide(lines).into_owned());
        diff.shorten(DIFF_LIMIT);
    }
    Diff { heading: vec![format!("--- {name}"), format!("+++ {name}")], ..diff }
}

/// A change to one file that has been worked out but not made.
pub struct Change {
    pub real: PathBuf,
    pub name: String,
    mark: Mark,
    /// The content without its byte-order mark; `None` if there is no such file.
    pub old: Option<Vec<u8>>,
    pub new: Vec<u8>,
}

impl Change {
    /// A change that has no new content yet.
    pub fn load(path: &str, workspace: &Workspace) -> Result<Self> {
        let real = workspace.resolve(path, Intent::Write)?;
        let name = workspace.name(&real);
        let bytes = files::optional(files::read_bytes(&real, matching::FILE_LIMIT));
        let Some(bytes) = bytes.map_err(|error| workspace.explain(&real, &error))? else {
            let (mark, new) = Mark::split(&[])?;
            return Ok(Self { real, name, mark, old: None, new });
        };
        workspace.secrets.learn_path(&real);
        let (mark, old) = Mark::split(&bytes).with_context(|| format!("{name} is unchanged"))?;
        ensure!(
            !old.contains(&0),
            "{name} is unchanged: it is binary, or text that is neither UTF-8 nor marked UTF-16. \
             Use a command"
        );
        Ok(Self { real, name, mark, old: Some(old), new: Vec::new() })
    }

    pub fn diff(&self, secrets: &Secrets) -> Diff {
        diff(&self.name, self.old.as_deref().unwrap_or_default(), &self.new, secrets)
    }

    /// The model sees a mask where a file holds a secret. Writing that mask would destroy the
    /// secret, or pass for a copy of it. Only a file that speaks of the mask itself may keep it.
    pub fn check_masks(&self, secrets: &Secrets) -> Result<()> {
        let masks = |bytes: &[u8]| memmem::find_iter(bytes, Secrets::MASK).count();
        let old = self.old.as_deref().unwrap_or_default();
        let count = masks(&self.new);
        if count > masks(old) || (count > 0 && self.loses_secret(secrets)) {
            bail!("{} is unchanged: {}", self.name, super::mask_advice());
        }
        Ok(())
    }

    /// Whether the file holds a secret that the new content lacks.
    pub fn loses_secret(&self, secrets: &Secrets) -> bool {
        let old = self.old.as_deref().unwrap_or_default();
        secrets.find(old).into_iter().any(|place| memmem::find(&self.new, &old[place]).is_none())
    }

    /// Saves the file. The caller holds [`lock`].
    pub fn save(&self, summary: String, context: &Context<'_>) -> Result<Outcome> {
        let saved = files::replace(&self.real, &self.mark.join(self.new.clone()), Access::Keep);
        saved.with_context(|| format!("cannot write {}, which is unchanged", self.name))?;
        context.written.0.lock().insert(self.real.clone());
        let secrets = &context.workspace.secrets;
        secrets.learn_path(&self.real);
        let diff = self.diff(secrets);
        Ok(Outcome {
            details: json!({"path": self.name, "diff": diff.to_string()}),
            diff: Some(Box::new(diff)),
            seen: Vec::from_iter(sighting(&self.real)),
            ..Outcome::ok(summary)
        })
    }
}
