//! What a conversation is made of, in a form that belongs to no provider.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(User),
    Assistant(Assistant),
    Tool(ToolResult),
}

impl Message {
    pub fn user(text: impl Into<Text>) -> Self {
        Self::User(User::new(text))
    }

    pub fn role(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Assistant(_) => "assistant",
            Self::Tool(_) => "tool",
        }
    }

    pub fn text(&self) -> Text {
        match self {
            Self::User(user) => user.text.clone(),
            Self::Assistant(reply) => reply.text().into(),
            Self::Tool(result) => result.outcome.text.clone(),
        }
    }

    pub fn seen(&self) -> &[Sighting] {
        match self {
            Self::User(user) => &user.seen,
            Self::Assistant(_) => &[],
            Self::Tool(result) => &result.outcome.seen,
        }
    }

    /// A rough size, for when the provider has not counted this message yet.
    pub fn estimated_tokens(&self) -> u64 {
        const PER_IMAGE: usize = 1600;
        const PER_MESSAGE: usize = 4;
        let (bytes, images) = match self {
            Self::User(user) => (user.text.size(), user.images.len()),
            Self::Tool(result) => (result.outcome.text.size(), result.outcome.images.len()),
            Self::Assistant(reply) => (reply.blocks.iter().map(Block::size).sum(), 0),
        };
        estimate_tokens(bytes) + (images * PER_IMAGE + PER_MESSAGE) as u64
    }
}

pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub text: Text,
    pub images: Vec<Image>,
    /// Who wrote it, when that was not the user: an extension's name, or `qi`.
    pub injected_by: Option<String>,
    pub custom: Option<Box<Custom>>,
    /// The files that are attached to it.
    pub seen: Vec<Sighting>,
}

impl User {
    pub fn new(text: impl Into<Text>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A message from qi itself to the model.
    pub fn from_qi(text: impl Into<Text>) -> Self {
        Self { injected_by: Some("qi".into()), ..Self::new(text) }
    }
}

/// What an extension attached to a message, for its own renderer.
#[derive(Clone, Debug, PartialEq)]
pub struct Custom {
    pub kind: String,
    pub display: bool,
    pub details: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub mime: String,
    /// Base64.
    pub data: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assistant {
    pub blocks: Vec<Block>,
    /// Unknown for replies from session formats 1 and 2.
    pub origin: Option<Origin>,
    pub usage: Usage,
    pub finish: Finish,
}

impl Assistant {
    pub fn says(text: impl Into<String>) -> Self {
        Self { blocks: vec![Block::text(text)], ..Self::default() }
    }

    pub fn text(&self) -> String {
        self.blocks.iter().filter_map(|block| block.prose(false)).collect()
    }

    pub fn thinking(&self) -> String {
        self.blocks.iter().filter_map(|block| block.prose(true)).collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| if let Block::ToolCall(call) = block { Some(call) } else { None })
    }

    /// Replaces the words of the reply, leaving its thinking and calls as they are.
    pub fn set_text(&mut self, text: String) {
        self.blocks.retain(|block| !matches!(block, Block::Text { .. }));
        let at = self.blocks.iter().take_while(|block| matches!(block, Block::Thinking { .. })).count();
        self.blocks.insert(at, Block::text(text));
    }
}

/// Which model wrote a reply. A block's `opaque` value means something to that model alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub provider: String,
    pub api: String,
    pub model: String,
}

/// A part of a reply. `opaque` holds signatures, item ids and encrypted reasoning, to be sent back untouched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        opaque: Value,
    },
    Thinking {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        opaque: Value,
    },
    ToolCall(ToolCall),
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), opaque: Value::Null }
    }

    fn prose(&self, thinking: bool) -> Option<&str> {
        match self {
            Self::Text { text, .. } if !thinking => Some(text),
            Self::Thinking { text, .. } if thinking => Some(text),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        let size = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
        match self {
            Self::Text { text, .. } | Self::Thinking { text, .. } => text.len(),
            Self::ToolCall(call) => call.name.len() + call.args.iter().map(|(k, v)| k.len() + size(v)).sum::<usize>(),
        }
    }
}

pub type Args = Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Empty when `invalid` is set, so that the history stays acceptable to every provider.
    pub args: Args,
    /// Why the arguments that the model wrote could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invalid: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub opaque: Value,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// Cut by the output limit.
    Length,
    /// Stopped by the provider's content filter, or refused.
    Refused,
    Aborted,
    /// The stream broke, and this is what had arrived.
    Error,
    #[default]
    #[serde(other)]
    Complete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub call_id: String,
    pub tool: String,
    /// What the tool ran with, which an extension may have changed from what the model asked for.
    pub args: Args,
    pub outcome: Outcome,
    pub duration_ms: u64,
}

impl ToolResult {
    pub fn new(call: &ToolCall, outcome: Outcome) -> Self {
        Self { call_id: call.id.clone(), tool: call.name.clone(), args: call.args.clone(), outcome, duration_ms: 0 }
    }
}

/// A tool answers twice: `text` and `images` for the model, the rest for screens and scripts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub text: Text,
    pub images: Vec<Image>,
    pub failed: bool,
    /// The class of failure; see [`failure`]. A command that ran and exited non-zero has none.
    pub error: Option<String>,
    pub exit_code: Option<i32>,
    pub details: Value,
    /// The files whose content the model knows from this result.
    pub seen: Vec<Sighting>,
}

/// A file as it was when the model saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// The absolute path, with links followed.
    pub path: String,
    /// This changes whenever the content does.
    pub version: String,
    /// Whether the model has been shown what its write would remove.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warned: bool,
}

/// The values of [`Outcome::error`] that qi itself uses.
pub mod failure {
    pub const TOOL: &str = "tool_error";
    pub const ARGUMENTS: &str = "invalid_arguments";
    pub const UNKNOWN_TOOL: &str = "unknown_tool";
    pub const DENIED: &str = "denied";
    pub const TIMEOUT: &str = "timeout";
    pub const INTERRUPTED: &str = "interrupted";
}

impl Outcome {
    pub fn ok(text: impl Into<Text>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(class: &str, message: impl std::fmt::Display) -> Self {
        Self { failed: true, error: Some(class.into()), ..Self::ok(format!("Error: {message}")) }
    }

    pub fn interrupted() -> Self {
        Self::error(failure::INTERRUPTED, "interrupted before it finished; check its effects before trying again.")
    }

    pub fn status(&self) -> &'static str {
        if self.failed { "error" } else { "ok" }
    }
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, Default)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema with an object at its root.
    pub parameters: Value,
    /// Whether it may run together with adjacent parallel calls.
    pub parallel: bool,
    /// Lines for the system prompt while the tool is on offer.
    pub guidelines: Vec<String>,
    /// The extension that registered it; `None` for a built-in.
    pub source: Option<String>,
}

/// Token counts. `input` includes the cached parts, and `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub requests: u64,
    /// Dollars; `None` when the price of any request is unknown.
    pub cost: Option<f64>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// `$0.0123`, or words that say why there is no figure.
    pub fn cost_label(&self) -> String {
        self.cost.map_or_else(|| "cost unknown".into(), |cost| format!("${cost:.4}"))
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost = match (self.requests, other.requests) {
            (0, _) => other.cost,
            (_, 0) => self.cost,
            _ => self.cost.zip(other.cost).map(|(a, b)| a + b),
        };
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.requests = self.requests.saturating_add(other.requests);
    }
}
