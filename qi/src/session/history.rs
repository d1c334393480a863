//! From a branch of entries to the messages that the model sees.

use std::sync::Arc;

use anyhow::Result;

use super::entry::NARRATION;
use super::{Entry, Kind, NodeId, Session, Summary, spread};
use crate::message::{Assistant, Block, Finish, Message, ToolCall, ToolResult, Usage, User};

#[derive(Clone, Debug)]
pub struct Item {
    pub node: NodeId,
    pub message: Arc<Message>,
    pub tokens: u64,
}

impl Item {
    pub fn new(node: NodeId, message: Arc<Message>) -> Self {
        Self { node, tokens: message.estimated_tokens(), message }
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// The latest compaction, and the message that stands for all that came before `items`.
    pub summary: Option<(Summary, Item)>,
    pub items: Vec<Item>,
}

impl History {
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.all().map(|item| item.message.clone()).collect()
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.summary.iter().map(|(_, item)| item).chain(&self.items)
    }

    pub fn estimated_tokens(&self) -> u64 {
        self.all().map(|item| item.tokens).sum()
    }

    /// The size of the next request: the provider's last count plus an estimate for what came
    /// since. With no count since the last compaction it is all estimate, and `overhead` stands for
    /// the system prompt and the tools.
    pub fn tokens(&self, overhead: u64) -> u64 {
        let compacted_at = self.summary.as_ref().map(|(_, item)| item.node);
        let mut since = 0u64;
        for item in self.all().rev() {
            match &*item.message {
                // Format 2 added up the usage of a whole run, which says nothing of its size.
                Message::Assistant(Assistant {
                    usage,
                    origin: Some(_),
                    finish: Finish::Complete | Finish::Length,
                    ..
                }) if usage.input > 0 && Some(item.node) > compacted_at => {
                    return usage.total().saturating_add(since);
                }
                _ => since += item.tokens,
            }
        }
        since + overhead
    }
}

impl Summary {
    fn message(&self, opening: &str) -> Arc<Message> {
        let mut text = format!("{opening}\n<summary>\n{}\n</summary>", self.text);
        for (heading, files) in
            [("Files read", &self.files_read), ("Files changed", &self.files_changed)]
        {
            if !files.is_empty() {
                text += &format!("\n{heading}: {}", files.join(", "));
            }
        }
        Arc::new(Message::User(User::from_qi(text)))
    }
}

impl Session {
    /// The context of the active branch.
    pub fn history(&self) -> Result<History> {
        let branch = self.branch();
        let mut history = History::default();
        let mut start = 0;
        if let Some(at) = branch.iter().rposition(|node| self.nodes[*node].kind == Kind::Compaction)
            && let Entry::Compaction { summary, first_kept, .. } = self.entry(branch[at])?
        {
            // If the first kept entry was lost, sending too much is the lesser harm.
            start = self
                .find(&first_kept)
                .and_then(|kept| branch.binary_search(&kept).ok())
                .unwrap_or(0);
            let message = summary.message(
                "The earlier part of this conversation was replaced by this summary. Carry on \
                 from it.",
            );
            history.summary = Some((summary, Item::new(branch[at], message)));
        }
        history.items = self.items(&branch[start..])?;
        Ok(history)
    }

    /// The messages in a run of nodes. Compactions among them are left out.
    pub fn items(&self, nodes: &[NodeId]) -> Result<Vec<Item>> {
        let mut items = Vec::with_capacity(nodes.len());
        let mut narration = None;
        let speaks = |node: &NodeId| {
            matches!(
                self.nodes[*node].kind,
                Kind::User | Kind::Assistant | Kind::Tool | Kind::BranchSummary | Kind::Custom
            )
        };
        for (node, entry) in spread(nodes, |node| speaks(node).then(|| (*node, self.entry(*node))))
        {
            match entry? {
                Entry::Custom { kind, data, .. } if kind == NARRATION => {
                    narration = data.as_str().map(|text| (node, Block::text(text)))
                }
                Entry::BranchSummary { summary, .. } => {
                    items.push(Item::new(
                        node,
                        summary.message(
                            "This is a summary of another branch of this conversation, which the \
                             user left.",
                        ),
                    ));
                }
                Entry::Message(message) => match (&*message, narration.take()) {
                    // Formats 1 and 2 kept no calls, only results: each gets a call, with an id
                    // made from its own.
                    (Message::Tool(result), narration) if result.call_id.is_empty() => {
                        let id = format!("call_{}", self.nodes[node].id);
                        let call = ToolCall {
                            id: id.clone(),
                            name: result.tool.clone(),
                            args: result.args.clone(),
                            ..ToolCall::default()
                        };
                        let (start, words) = narration.unzip();
                        let blocks = words.into_iter().chain([Block::ToolCall(call)]).collect();
                        items.push(Item::new(
                            start.unwrap_or(node),
                            Arc::new(Message::Assistant(Assistant {
                                blocks,
                                ..Assistant::default()
                            })),
                        ));
                        items.push(Item::new(
                            node,
                            Arc::new(Message::Tool(ToolResult { call_id: id, ..result.clone() })),
                        ));
                    }
                    _ => items.push(Item::new(node, message)),
                },
                _ => {}
            }
        }
        Ok(items)
    }

    /// What the session has cost so far, on all its branches, with summaries and child runs. What a
    /// fork took over is its parent's cost.
    pub fn usage(&self) -> Result<Usage> {
        let mut total = Usage::default();
        for node in self.inherited_entries()?..self.nodes.len() {
            if matches!(
                self.nodes[node].kind,
                Kind::Assistant | Kind::Compaction | Kind::BranchSummary | Kind::Custom
            ) {
                total += self.entry(node)?.usage();
            }
        }
        Ok(total)
    }

    /// Where a fork's header does not count its copies, they are the entries that are older than
    /// the fork.
    fn inherited_entries(&self) -> Result<usize> {
        if self.header.inherited.is_some() || self.header.parent.is_none() {
            return Ok(self.header.inherited.unwrap_or(0));
        }
        for node in 0..self.nodes.len() {
            if self.json(node)?["ts"].as_str().is_some_and(|time| *time >= *self.header.created_at)
            {
                return Ok(node);
            }
        }
        Ok(self.nodes.len())
    }
}
