//! A session together with the context and the model that it is being continued with.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use crate::config::{Model, Thinking};
use crate::message::{Message, Usage};
use crate::session::{Entry, History, Item, Kind, NodeId, Session};

pub struct Conversation {
    pub session: Session,
    pub history: History,
    pub model: Option<Arc<Model>>,
    pub thinking: Thinking,
    /// Whether the user chose the level, so that a change of model leaves it alone.
    pub(super) thinking_is_chosen: bool,
    /// The size of the system prompt and the tools, as of the last request.
    pub(super) overhead: u64,
    /// The branch's usage, once somebody has asked for it.
    spent: Option<Usage>,
}

/// What a status line shows.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub session: String,
    pub name: Option<String>,
    pub is_saved: bool,
    pub model: Option<Arc<Model>>,
    /// `None` for a model that does not think.
    pub thinking: Option<Thinking>,
    pub usage: Usage,
    pub context_tokens: u64,
}

impl Conversation {
    pub(super) fn empty(cwd: &Path) -> Self {
        let (session, history, thinking) = (Session::new(cwd, None, None), History::default(), Thinking::default());
        Self { session, history, model: None, thinking, thinking_is_chosen: false, overhead: 0, spent: None }
    }

    pub fn append(&mut self, entry: Entry) -> Result<NodeId> {
        let node = self.session.append(&entry)?;
        match entry {
            Entry::Message(message) => {
                if let (Some(spent), Message::Assistant(reply)) = (&mut self.spent, &*message) {
                    *spent += reply.usage;
                }
                self.history.items.push(Item::new(node, message));
            }
            Entry::Compaction { .. } | Entry::BranchSummary { .. } => self.rebuild()?,
            _ => {}
        }
        Ok(node)
    }

    /// Reads the context from the active branch again.
    pub(super) fn rebuild(&mut self) -> Result<()> {
        (self.history, self.spent) = (self.session.history()?, None);
        Ok(())
    }

    /// Writes the model and the level down, unless the branch already says so.
    pub(super) fn note_model(&mut self) -> Result<()> {
        let Some(model) = self.model.clone() else { return Ok(()) };
        if !matches!(self.session.latest(Kind::Model)?, Some(Entry::Model { provider, id }) if provider == model.provider && id == model.id)
        {
            self.append(Entry::Model { provider: model.provider.clone(), id: model.id.clone() })?;
        }
        if !matches!(self.session.latest(Kind::Thinking)?, Some(Entry::Thinking(level)) if level == self.thinking) {
            self.append(Entry::Thinking(self.thinking))?;
        }
        Ok(())
    }

    pub fn context_tokens(&self) -> u64 {
        self.history.tokens(self.overhead)
    }

    pub fn last_answer(&self) -> Option<String> {
        self.history.items.iter().rev().find_map(|item| match &*item.message {
            Message::Assistant(reply) => Some(reply.text()).filter(|text| !text.trim().is_empty()),
            _ => None,
        })
    }
}

impl Engine {
    pub fn status(&self) -> Status {
        let conversation = &mut *self.conversation();
        let Conversation { session, model, spent, .. } = conversation;
        Status {
            usage: *spent.get_or_insert_with(|| session.usage().unwrap_or_default()),
            session: session.id().to_owned(),
            name: session.name().map(str::to_owned),
            is_saved: session.file().is_some(),
            model: model.clone(),
            thinking: model.as_ref().and_then(|model| model.level(conversation.thinking)),
            context_tokens: conversation.context_tokens(),
        }
    }
}
