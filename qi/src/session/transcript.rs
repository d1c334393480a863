//! A branch for people to read, on a screen or in an export.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::entry::{NARRATION, THINKING};
use super::{Entry, NodeId, Session};
use crate::message::{Assistant, Block, Message};
use crate::protocol::{Agent, Event, Transcript};

impl Session {
    /// The active branch with nothing hidden by compaction, made by the same reducer as a live
    /// conversation.
    pub fn transcript(&self) -> Result<Transcript> {
        let agent = Agent::main();
        let mut transcript = Transcript::default();
        for node in self.branch() {
            if let Some(event) = self.event_of(node)? {
                transcript.apply(&agent, &event);
            }
        }
        Ok(transcript)
    }

    /// The event that told of an entry when it was new, whichever format wrote it.
    fn event_of(&self, node: NodeId) -> Result<Option<Event>> {
        let reply = |block| Event::Reply {
            step: 0,
            reply: Assistant { blocks: vec![block], ..Assistant::default() },
        };
        Ok(Some(match self.entry(node)? {
            Entry::Message(message) => match Arc::unwrap_or_clone(message) {
                Message::User(user) => Event::UserMessage(user),
                Message::Assistant(reply) => Event::Reply { step: 0, reply },
                Message::Tool(mut result) => {
                    result.outcome.read_diff();
                    Event::ToolEnd(result)
                }
            },
            Entry::Compaction { summary, tokens_before, .. } => Event::CompactionEnd {
                auto: false,
                summary: summary.text,
                tokens_before,
                entry: Value::Null,
            },
            Entry::BranchSummary { summary, .. } => Event::BranchSummary { summary: summary.text },
            Entry::Custom { kind, data: Value::String(text), .. } if kind == NARRATION => {
                reply(Block::text(text))
            }
            Entry::Custom { kind, data: Value::String(text), .. } if kind == THINKING => {
                reply(Block::Thinking { text, opaque: Value::Null })
            }
            Entry::Custom { kind, source, .. } if source.as_deref() != Some("qi") => {
                Event::CustomEntry { kind, entry: self.json(node)? }
            }
            _ => return Ok(None),
        }))
    }
}
