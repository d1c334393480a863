//! A session as a file to take away: JSONL, Markdown or one HTML page.

mod html;
mod markdown;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::entry::{NARRATION, THINKING};
use super::log::Log;
use super::{Entry, Session};
use crate::base::files::{self, Access};
use crate::base::text;
use crate::message::{Args, Message, ToolResult, User};

pub use self::html::render as html;
pub use self::markdown::render as markdown;

/// One thing to show from a branch, whichever format wrote it.
#[derive(Clone, Debug)]
pub enum Passage {
    User(User),
    Thinking(String),
    Answer(String),
    Tool(ToolResult),
    Compaction(String),
    BranchSummary(String),
    /// An extension's own entry.
    Custom {
        kind: String,
        entry: Value,
    },
}

impl Session {
    /// The active branch for people to read, with nothing hidden by compaction.
    pub fn transcript(&self) -> Result<Vec<Passage>> {
        let mut passages = Vec::new();
        for node in self.branch() {
            match self.entry(node)? {
                Entry::Message(message) => match std::sync::Arc::unwrap_or_clone(message) {
                    Message::User(user) if user.custom.as_ref().is_some_and(|custom| !custom.display) => {}
                    Message::User(user) => passages.push(Passage::User(user)),
                    Message::Tool(result) => passages.push(Passage::Tool(result)),
                    Message::Assistant(reply) => {
                        let said = |text: String| (!text.trim().is_empty()).then_some(text);
                        passages.extend(said(reply.thinking()).map(Passage::Thinking));
                        passages.extend(said(reply.text()).map(Passage::Answer));
                    }
                },
                Entry::Compaction { summary, .. } => passages.push(Passage::Compaction(summary.text)),
                Entry::BranchSummary { summary, .. } => passages.push(Passage::BranchSummary(summary.text)),
                Entry::Custom { kind, data: Value::String(text), .. } if kind == NARRATION => {
                    passages.push(Passage::Answer(text))
                }
                Entry::Custom { kind, data: Value::String(text), .. } if kind == THINKING => {
                    passages.push(Passage::Thinking(text))
                }
                Entry::Custom { kind, source, .. } if source.as_deref() != Some("qi") => {
                    passages.push(Passage::Custom { kind, entry: self.json(node)? });
                }
                _ => {}
            }
        }
        Ok(passages)
    }

    fn title(&self) -> String {
        text::one_line(self.name().or(self.header.preview.as_deref()).unwrap_or("qi session"), 100)
    }

    fn jsonl(&self) -> Result<Vec<u8>> {
        if let Some(path) = self.file() {
            return Ok(std::fs::read(path)?);
        }
        let mut bytes = serde_json::to_vec(&self.header)?;
        for node in 0..self.nodes.len() {
            bytes.push(b'\n');
            bytes.extend(self.line(node)?);
        }
        bytes.push(b'\n');
        Ok(bytes)
    }

    /// Writes the form that the file's extension names.
    pub fn export(&self, path: &Path) -> Result<()> {
        let own = self.file().is_some_and(|own| files::real_path(own).ok() == files::real_path(path).ok());
        ensure!(!own, "{} is the session's own file", path.display());
        // Also keeps another qi from opening it meanwhile.
        let old = path.is_file().then(|| Log::open(path, true)).transpose()?;
        let bytes = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "html" | "htm" => html(self)?.into_bytes(),
            "md" | "markdown" => markdown::without_html(text::printable(&markdown(self)?).into_owned()).into_bytes(),
            _ => {
                // A session only grows, so an earlier export of it is the start of this one.
                let bytes = self.jsonl()?;
                let is_earlier =
                    || files::read_bytes(path, bytes.len() as u64).is_ok_and(|old| bytes.starts_with(&old));
                ensure!(
                    old.is_none() || is_earlier(),
                    "{} exists and is no earlier export of this session, so it is left alone. \
                     To export a given session, name it with --session",
                    path.display()
                );
                bytes
            }
        };
        files::replace(path, &bytes, Access::OwnerOnly).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The argument that says most about a call, for a one-line heading.
pub fn subject(args: &Args) -> String {
    let field = |name: &str| args.get(name).and_then(Value::as_str);
    match (field("pattern"), field("path")) {
        (Some(pattern), Some(path)) => format!("{pattern} in {path}"),
        _ => match ["command", "pattern", "path", "question", "tool", "search", "task"].into_iter().find_map(field) {
            Some(main) => main.to_owned(),
            None if args.is_empty() => String::new(),
            None => serde_json::to_string(args).unwrap_or_default(),
        },
    }
}
