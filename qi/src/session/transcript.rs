//! A branch for people to read, on a screen or in an export.

use anyhow::Result;
use serde_json::Value;

use super::entry::{NARRATION, THINKING};
use super::{Entry, Session};
use crate::message::{Args, Message, ToolResult, User};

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
