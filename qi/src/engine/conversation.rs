//! A session together with the context and the model that it is being continued with.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use crate::config::{Model, Thinking};
use crate::message::{Message, Sighting, Usage};
use crate::session::{Entry, History, Item, Kind, NodeId, Session};

pub struct Conversation {
    /// Whether the model has written a call as text, as small ones do.
    pub(super) writes_calls_as_text: bool,
    pub session: Session,
    pub history: History,
    pub model: Option<Arc<Model>>,
    pub thinking: Thinking,
    /// Whether the user chose the level, so that a change of model leaves it alone.
    pub(super) thinking_is_chosen: bool,
    /// The size of the system prompt and the tools, as of the last request.
    pub(super) overhead: u64,
    /// The session's usage, once somebody has asked for it.
    spent: Option<Usage>,
}

impl Conversation {
    pub(super) fn empty(cwd: &Path) -> Self {
        let session = Session::new(cwd, None, None);
        let history = History::default();
        let thinking = Thinking::default();
        Self {
            session,
            history,
            model: None,
            thinking,
            thinking_is_chosen: false,
            overhead: 0,
            writes_calls_as_text: false,
            spent: None,
        }
    }

    pub fn append(&mut self, entry: Entry) -> Result<NodeId> {
        let node = self.session.append(&entry)?;
        if let Some(spent) = &mut self.spent {
            *spent += entry.usage();
        }
        match entry {
            Entry::Message(message) => self.history.items.push(Item::new(node, message)),
            Entry::Compaction { .. } | Entry::BranchSummary { .. } => self.rebuild()?,
            _ => {}
        }
        Ok(node)
    }

    /// Reads the context from the active branch again.
    pub(super) fn rebuild(&mut self) -> Result<()> {
        self.history = self.session.history()?;
        self.spent = None;
        Ok(())
    }

    /// Goes on from another node, with `entry` as the first there.
    pub(super) fn jump(&mut self, target: Option<NodeId>, entry: Option<Entry>) -> Result<NodeId> {
        self.session.jump(target);
        // The position is only known from the last entry, so a jump needs one to outlast the
        // process.
        let marker = || Entry::Custom {
            kind: "jump".into(),
            source: Some("qi".into()),
            data: serde_json::Value::Null,
        };
        let leaf = self.session.append(&entry.unwrap_or_else(marker))?;
        self.rebuild()?;
        Ok(leaf)
    }

    /// Moves to before the last message if that alone takes most of the window, as no later request
    /// could succeed with it. It stays in the file, on a branch of its own. Returns whether it did.
    pub(super) fn leave_oversized_message(&mut self, window: u64) -> Result<bool> {
        let Some(last) = self
            .history
            .items
            .last()
            .filter(|item| item.message.role() == "user" && item.tokens > window / 2)
        else {
            return Ok(false);
        };
        self.jump(self.session.nodes()[last.node].parent, None)?;
        Ok(true)
    }

    /// Writes the model and the level down, unless the branch already says so.
    pub(super) fn note_model(&mut self) -> Result<()> {
        let Some(model) = self.model.clone() else { return Ok(()) };
        let has_model = match self.session.latest(Kind::Model)? {
            Some(Entry::Model { provider, id }) => provider == model.provider && id == model.id,
            _ => false,
        };
        if !has_model {
            self.append(Entry::Model { provider: model.provider.clone(), id: model.id.clone() })?;
        }
        let saved_level = self.session.latest(Kind::Thinking)?;
        if !matches!(saved_level, Some(Entry::Thinking(level)) if level == self.thinking) {
            self.append(Entry::Thinking(self.thinking))?;
        }
        Ok(())
    }

    /// What the whole session has spent.
    pub fn usage(&mut self) -> Usage {
        *self.spent.get_or_insert_with(|| self.session.usage().unwrap_or_default())
    }

    pub fn context_tokens(&self) -> u64 {
        self.history.tokens(self.overhead)
    }

    /// How a file was when the model last saw it on this branch.
    pub(super) fn last_seen(&self, path: &Path) -> Option<Sighting> {
        let path = path.to_string_lossy();
        let find = |message: &Message| {
            message.seen().iter().rfind(|sighting| sighting.path == path).cloned()
        };
        let mut is_this_round = true;
        let mut in_context = None;
        for item in self.history.items.iter().rev() {
            let has_reached_model = match &*item.message {
                // The model has not read this round's results yet, though it knows what it wrote
                // itself.
                Message::Tool(result) if is_this_round => {
                    !result.outcome.failed && matches!(result.tool.as_str(), "write" | "edit")
                }
                _ => {
                    is_this_round = false;
                    true
                }
            };
            if has_reached_model && let Some(sighting) = find(&item.message) {
                in_context = Some(sighting);
                break;
            }
        }
        if in_context.is_some() || self.history.summary.is_none() {
            return in_context;
        }
        self.session.branch().into_iter().rev().find_map(|node| match self.session.entry(node) {
            Ok(Entry::Message(message)) => find(&message),
            _ => None,
        })
    }

    pub fn last_answer(&self) -> Option<String> {
        self.history.items.iter().rev().find_map(|item| match &*item.message {
            Message::Assistant(reply) => Some(reply.text()).filter(|text| !text.trim().is_empty()),
            _ => None,
        })
    }
}

impl Engine {
    /// Adds to the session's cost a request whose reply is not saved.
    pub(super) fn note_usage(&self, usage: Usage) {
        if usage.requests == 0 {
            return;
        }
        let saved = self.conversation().append(Entry::spent(&usage));
        if let Err(error) = saved {
            self.warn(error);
        }
    }
}
