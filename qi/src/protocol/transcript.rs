//! The one reducer from events to the items of a conversation.
//!
//! A saved session is shown by turning its entries into the events that they once were, so that it
//! cannot come out differently from a live one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Agent, Assistant, Diff, Event, Level, Stop, ToolCall, ToolResult, User, describe};
use crate::base::text;

/// How much of a running call's output is kept.
pub(super) const LIVE_OUTPUT: usize = 16 << 10;

/// The number of an item. A later item has a higher one, and none is used twice in one engine.
pub type ItemId = u64;

/// A conversation as a person reads it, with nothing hidden by compaction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Transcript {
    /// The items, in the order of their ids.
    pub items: Vec<Item>,
    /// The id that the next item will get.
    pub next_id: ItemId,
    /// The ids of the items that may still change.
    live: Vec<ItemId>,
}

/// One thing to show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Item {
    /// Its id.
    pub id: ItemId,
    /// What it holds.
    pub content: Content,
}

/// What an item holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    /// It is a message from the user's side.
    User(User),
    /// It is the model's thinking.
    Thinking {
        /// The thinking so far.
        text: String,
    },
    /// It is the model's words.
    Answer {
        /// The words so far, in Markdown.
        text: String,
    },
    /// It is a tool call.
    Tool {
        /// The call.
        call: ToolCall,
        /// The end of its output while it runs.
        output: String,
        /// Its result, once it has one.
        result: Option<Box<ToolResult>>,
    },
    /// It is a child run.
    Child {
        /// Which run it is.
        agent: Agent,
        /// A line for each of its calls, and then one for its last words.
        steps: Vec<String>,
        /// Why it ended, once it has.
        stop: Option<Stop>,
        /// How long it took, once it has ended.
        elapsed_ms: u64,
    },
    /// It is the summary that stands for all before it.
    Compaction {
        /// The summary.
        summary: String,
    },
    /// It is the summary of another branch.
    BranchSummary {
        /// The summary.
        summary: String,
    },
    /// It is an extension's own entry.
    Custom {
        /// The extension's name for such entries.
        kind: String,
        /// The entry as the session has it.
        entry: Value,
    },
    /// It is a remark, a warning or an error. These are not saved with the session.
    Notice {
        /// How much it matters.
        level: Level,
        /// The words.
        text: String,
    },
    /// It tells of how the run goes, such as a retry, a check or a stop.
    Remark {
        /// The words.
        text: String,
    },
    /// It is what a slash command showed.
    Output {
        /// Plain text.
        text: String,
    },
    /// It is one file of `/diff`.
    Diff {
        /// The file's path.
        name: String,
        /// How it has changed.
        diff: Diff,
    },
}

/// What an event did to a transcript.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The item is new.
    Added(ItemId),
    /// The item's text has grown at its end.
    Extended(ItemId),
    /// The item has changed in another way, or will change no more.
    Updated(ItemId),
    /// The item is gone.
    Removed(ItemId),
    /// All items are gone. Those of another session follow.
    Cleared,
}

impl Change {
    /// The item that is new or has changed.
    pub fn item(self) -> Option<ItemId> {
        match self {
            Self::Added(id) | Self::Extended(id) | Self::Updated(id) => Some(id),
            Self::Removed(_) | Self::Cleared => None,
        }
    }
}

impl Transcript {
    /// An empty transcript whose items will be numbered from `next_id`.
    pub(crate) fn starting_at(next_id: ItemId) -> Self {
        Self { next_id, ..Self::default() }
    }

    /// The item of this id.
    pub fn get(&self, id: ItemId) -> Option<&Item> {
        self.position(id).map(|at| &self.items[at])
    }

    /// Whether an item may still change.
    pub fn is_live(&self, id: ItemId) -> bool {
        self.live.contains(&id)
    }

    /// Takes an event in, and returns what it changed.
    pub fn apply(&mut self, agent: &Agent, event: &Event) -> Vec<Change> {
        if !agent.is_main() {
            return Vec::from_iter(self.apply_to_child(agent, event));
        }
        let content = match event {
            Event::TextDelta { text } => return vec![self.stream(Stream::Answer, text)],
            Event::ThinkingDelta { text } => return vec![self.stream(Stream::Thinking, text)],
            Event::Reply { reply, .. } => return self.settle_reply(reply),
            Event::ToolStart(call) => {
                return vec![self.add_live(Content::Tool {
                    call: call.clone(),
                    output: String::new(),
                    result: None,
                })];
            }
            Event::ToolUpdate { call_id, text, .. } => {
                return Vec::from_iter(self.add_output(call_id, text));
            }
            Event::ToolEnd(result) => return vec![self.finish_call(result)],
            Event::AgentEnd(_) => return self.settle_run(),
            Event::SessionChanged(transcript) => {
                *self = Self::starting_at(self.next_id);
                return [Change::Cleared].into_iter().chain(self.append(transcript)).collect();
            }
            Event::Retry(_) | Event::Fallback { .. } => return self.void_deltas(event),
            Event::UserMessage(user)
                if user.custom.as_ref().is_some_and(|custom| !custom.display) =>
            {
                None
            }
            Event::UserMessage(user) => Some(Content::User(user.clone())),
            Event::CompactionEnd { summary, .. } => {
                Some(Content::Compaction { summary: summary.clone() })
            }
            Event::BranchSummary { summary } => {
                Some(Content::BranchSummary { summary: summary.clone() })
            }
            Event::CustomEntry { kind, entry } => {
                Some(Content::Custom { kind: kind.clone(), entry: entry.clone() })
            }
            Event::Error { stop: Some(Stop::Aborted), .. } => {
                Some(Content::Remark { text: "Stopped.".into() })
            }
            Event::Error { message, .. } => {
                Some(Content::Notice { level: Level::Error, text: message.clone() })
            }
            Event::Notice { level: Level::Detail, .. } => None,
            Event::Notice { level, text } => {
                Some(Content::Notice { level: *level, text: text.clone() })
            }
            Event::Output { text } => Some(Content::Output { text: text.clone() }),
            Event::Diff { name, diff } => {
                Some(Content::Diff { name: name.clone(), diff: diff.clone() })
            }
            other => other.remark().map(|text| Content::Remark { text }),
        };
        Vec::from_iter(content.map(|content| self.add(content)))
    }

    /// Adds the items of a transcript whose ids follow these.
    pub(super) fn append(&mut self, more: &Self) -> Vec<Change> {
        self.items.extend(more.items.iter().cloned());
        self.next_id = more.next_id;
        more.items.iter().map(|item| Change::Added(item.id)).collect()
    }

    /// Gives the items new ids, from `first` on.
    pub(crate) fn renumber(&mut self, first: ItemId) {
        self.next_id = first;
        for item in &mut self.items {
            item.id = self.next_id;
            self.next_id += 1;
        }
    }

    fn position(&self, id: ItemId) -> Option<usize> {
        self.items.binary_search_by_key(&id, |item| item.id).ok()
    }

    fn add(&mut self, content: Content) -> Change {
        let id = self.next_id;
        self.next_id += 1;
        self.items.push(Item { id, content });
        Change::Added(id)
    }

    fn add_live(&mut self, content: Content) -> Change {
        self.live.push(self.next_id);
        self.add(content)
    }

    /// The latest live item that passes a test.
    fn find_live(&mut self, is_wanted: impl Fn(&Content) -> bool) -> Option<&mut Item> {
        let mut positions = self.live.iter().rev().filter_map(|id| self.position(*id));
        let at = positions.find(|at| is_wanted(&self.items[*at].content))?;
        Some(&mut self.items[at])
    }

    fn settle(&mut self, id: ItemId) -> Change {
        self.live.retain(|live| *live != id);
        Change::Updated(id)
    }

    fn remove(&mut self, id: ItemId) -> Change {
        self.settle(id);
        if let Some(at) = self.position(id) {
            self.items.remove(at);
        }
        Change::Removed(id)
    }

    fn stream(&mut self, stream: Stream, more: &str) -> Change {
        match self.find_live(|content| stream.holds(content)) {
            Some(Item { id, content: Content::Answer { text } | Content::Thinking { text } }) => {
                text.push_str(more);
                Change::Extended(*id)
            }
            _ => self.add_live(stream.content(more.to_owned())),
        }
    }

    fn settle_reply(&mut self, reply: &Assistant) -> Vec<Change> {
        let mut changes = Vec::new();
        for (stream, text) in [(Stream::Thinking, reply.thinking()), (Stream::Answer, reply.text())]
        {
            let is_blank = text.trim().is_empty();
            match self.find_live(|content| stream.holds(content)) {
                Some(&mut Item { id, .. }) if is_blank => changes.push(self.remove(id)),
                Some(item) => {
                    item.content = stream.content(text);
                    let id = item.id;
                    changes.push(self.settle(id));
                }
                None if is_blank => {}
                None => changes.push(self.add(stream.content(text))),
            }
        }
        changes
    }

    /// The words of a failed request will come again.
    fn void_deltas(&mut self, cause: &Event) -> Vec<Change> {
        let mut changes = Vec::new();
        for stream in [Stream::Thinking, Stream::Answer] {
            if let Some(&mut Item { id, .. }) = self.find_live(|content| stream.holds(content)) {
                changes.push(self.remove(id));
            }
        }
        changes.extend(cause.remark().map(|text| self.add(Content::Remark { text })));
        changes
    }

    fn running_call(&mut self, id: &str) -> Option<&mut Item> {
        self.find_live(|content| matches!(content, Content::Tool { call, .. } if call.id == id))
    }

    fn add_output(&mut self, call_id: &str, more: &str) -> Option<Change> {
        let Item { id, content: Content::Tool { output, .. } } = self.running_call(call_id)? else {
            return None;
        };
        *output = text::tail(&format!("{output}{more}"), LIVE_OUTPUT).to_owned();
        Some(Change::Updated(*id))
    }

    /// A saved session has only the end of each call.
    fn finish_call(&mut self, result: &ToolResult) -> Change {
        let call = ToolCall {
            id: result.call_id.clone(),
            name: result.tool.clone(),
            args: result.args.clone(),
            ..ToolCall::default()
        };
        let content =
            Content::Tool { call, output: String::new(), result: Some(Box::new(result.clone())) };
        let Some(item) = self.running_call(&result.call_id) else { return self.add(content) };
        item.content = content;
        let id = item.id;
        self.settle(id)
    }

    /// Only the user's own command outlasts a run.
    fn settle_run(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        let is_the_runs = |content: &Content| match content {
            Content::Tool { call, .. } => !describe::is_users_command(&call.name),
            _ => true,
        };
        while let Some(&mut Item { id, .. }) = self.find_live(is_the_runs) {
            changes.push(self.settle(id));
        }
        changes
    }

    fn apply_to_child(&mut self, child: &Agent, event: &Event) -> Option<Change> {
        if let Event::AgentStart { .. } = event {
            return Some(self.add_live(Content::Child {
                agent: child.clone(),
                steps: Vec::new(),
                stop: None,
                elapsed_ms: 0,
            }));
        }
        let item = self.find_live(
            |content| matches!(content, Content::Child { agent, .. } if agent.run == child.run),
        )?;
        let id = item.id;
        let Content::Child { steps, stop, elapsed_ms, .. } = &mut item.content else { return None };
        match event {
            Event::ToolStart(call) => {
                steps.push(describe::call(&call.name, &call.args, 200));
                Some(Change::Updated(id))
            }
            Event::AgentEnd(report) => {
                steps.push(text::one_line(report.error.as_ref().unwrap_or(&report.text), 200));
                *stop = Some(report.stop);
                *elapsed_ms = report.elapsed.as_millis() as u64;
                Some(self.settle(id))
            }
            _ => None,
        }
    }
}

/// The two texts of a reply that come in pieces.
#[derive(Clone, Copy)]
enum Stream {
    Thinking,
    Answer,
}

impl Stream {
    fn holds(self, content: &Content) -> bool {
        matches!(
            (self, content),
            (Self::Thinking, Content::Thinking { .. }) | (Self::Answer, Content::Answer { .. })
        )
    }

    fn content(self, text: String) -> Content {
        match self {
            Self::Thinking => Content::Thinking { text },
            Self::Answer => Content::Answer { text },
        }
    }
}
