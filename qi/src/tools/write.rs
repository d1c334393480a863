//! `write`: a whole file, and what `write` and `edit` share: saving, and the diff of a change.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Context, Intent, Tool, Workspace, args, spec};
use crate::base::files::{self, Access};
use crate::base::{self, text};
use crate::config::Secrets;
use crate::message::{Args, Outcome, ToolSpec};

const DIFF_LIMIT: usize = 100_000;

/// A change to one file that has been worked out but not made.
pub(super) struct Change {
    pub real: PathBuf,
    pub name: String,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// A unified diff of bounded size.
pub fn diff(name: &str, old: &[u8], new: &[u8]) -> String {
    let (old, new) = (text::decode(old), text::decode(new));
    if old.contains('\0') || new.contains('\0') {
        return format!("--- {name}\n+++ {name}\n (binary)\n");
    }
    match base::diff::hunks(&old, &new, 3) {
        hunks if hunks.is_empty() => hunks,
        hunks => format!("--- {name}\n+++ {name}\n{}", text::shorten(&hunks, DIFF_LIMIT)),
    }
}

impl Change {
    pub fn diff(&self) -> String {
        diff(&self.name, &self.old, &self.new)
    }

    pub fn save(&self, summary: String) -> Result<Outcome> {
        // The model sees a mask where a file holds a key. Writing that back would destroy the key.
        let masks = |bytes| memchr::memmem::find_iter(bytes, Secrets::MASK).count();
        ensure!(
            self.old.is_empty() || masks(&self.new) <= masks(&self.old),
            "the text holds `{}`, which stands for a real key in the file. Use edit on the other lines only",
            Secrets::MASK
        );
        let saved = files::replace(&self.real, &self.new, Access::Keep);
        saved.with_context(|| format!("cannot write {}, which is unchanged", self.name))?;
        Ok(Outcome { details: json!({"path": self.name, "diff": self.diff()}), ..Outcome::ok(summary) })
    }
}

pub struct Write(ToolSpec);

#[derive(Deserialize)]
struct Input {
    path: String,
    content: String,
}

impl Write {
    pub fn new() -> Self {
        let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
        Self(spec(
            "write",
            "Create a file, or replace all of its content. Makes missing directories.",
            &["path", "content"],
            properties,
        ))
    }
}

fn plan(args: &Args, workspace: &Workspace) -> Result<Change> {
    let Input { path, content } = args::parse(args)?;
    ensure!(!path.ends_with(std::path::is_separator), "{path} names a directory. Give the path of a file in it");
    let real = workspace.resolve(&path, Intent::Write)?;
    // The old content is only for the diff; if it cannot be read, saving will say why that matters.
    let old = files::read_bytes(&real, files::INPUT_LIMIT).unwrap_or_default();
    Ok(Change { name: workspace.name(&real), real, old, new: content.into_bytes() })
}

impl Tool for Write {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn preview(&self, args: &Args, workspace: &Workspace) -> Result<Option<String>> {
        Ok(Some(plan(args, workspace)?.diff()))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let change = plan(args, context.workspace)?;
        change.save(format!("Wrote {} to {}.", text::count(change.new.len(), "byte"), change.name))
    }
}
