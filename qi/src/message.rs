//! What a conversation is made of, in a form that belongs to no provider.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::Text;
use crate::base::diff::Diff;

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

/// A message from the user's side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct User {
    /// The words, with any attached text.
    #[serde(deserialize_with = "Text::from_plain")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub text: Text,
    /// The attached pictures.
    #[serde(with = "plain_images")]
    #[cfg_attr(test, schemars(with = "Vec<Image>"))]
    pub images: Vec<Image>,
    /// This names the writer, when that was not the user: an extension, or `qi`.
    pub injected_by: Option<String>,
    /// What an extension attached to it.
    pub custom: Option<Box<Custom>>,
    /// The files that are attached to it.
    #[serde(skip)]
    #[doc(hidden)]
    pub seen: Vec<Sighting>,
}

impl User {
    pub(crate) fn new(text: impl Into<Text>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A message from qi itself to the model.
    pub(crate) fn from_qi(text: impl Into<Text>) -> Self {
        Self { injected_by: Some("qi".into()), ..Self::new(text) }
    }
}

/// What an extension attached to a message, for its own renderer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Custom {
    /// The extension's name for such messages.
    pub kind: String,
    /// Whether the user is meant to see the message.
    pub display: bool,
    /// The extension's own data.
    pub details: Value,
}

/// A picture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    /// Its media type, such as `image/png`.
    pub mime: String,
    /// Its content in base64.
    #[cfg_attr(test, schemars(with = "String"))]
    pub data: Text,
}

/// Reads pictures inside a tagged enum, where [`Text`] cannot keep its JSON form.
mod plain_images {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Image;

    pub fn serialize<S: Serializer>(images: &[Image], serializer: S) -> Result<S::Ok, S::Error> {
        images.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Image>, D::Error> {
        #[derive(Deserialize)]
        struct Plain {
            mime: String,
            data: String,
        }
        let images = Vec::<Plain>::deserialize(deserializer)?.into_iter();
        Ok(images.map(|Plain { mime, data }| Image { mime, data: data.into() }).collect())
    }
}

/// A reply of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Assistant {
    /// Its parts, in order.
    pub blocks: Vec<Block>,
    /// The model that wrote it, which is unknown in session formats 1 and 2.
    pub origin: Option<Origin>,
    /// What its request spent.
    pub usage: Usage,
    /// Why it ended.
    pub finish: Finish,
}

impl Assistant {
    /// A reply that is only these words.
    pub fn says(text: impl Into<String>) -> Self {
        Self { blocks: vec![Block::text(text)], ..Self::default() }
    }

    /// Its words.
    pub fn text(&self) -> String {
        let words = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        words.collect()
    }

    /// Its thinking.
    pub fn thinking(&self) -> String {
        let words = self.blocks.iter().filter_map(|block| match block {
            Block::Thinking { text, .. } => Some(text.as_str()),
            _ => None,
        });
        words.collect()
    }

    /// Its tool calls.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks
            .iter()
            .filter_map(|block| if let Block::ToolCall(call) = block { Some(call) } else { None })
    }

    /// Replaces the words of the reply, leaving its thinking and calls as they are.
    pub(crate) fn set_text(&mut self, text: String) {
        self.blocks.retain(|block| !matches!(block, Block::Text { .. }));
        let at =
            self.blocks.iter().take_while(|block| matches!(block, Block::Thinking { .. })).count();
        self.blocks.insert(at, Block::text(text));
    }
}

/// Which model wrote a reply. A block's `opaque` value means something to that model alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Origin {
    /// The provider's name.
    pub provider: String,
    /// The API that it was asked through.
    pub api: String,
    /// The model's id.
    pub model: String,
}

/// A part of a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    /// The part is words for the user.
    Text {
        /// The words.
        text: String,
        /// Signatures and item ids, which go back to the model untouched.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        opaque: Value,
    },
    /// The part is the model's thinking.
    Thinking {
        /// The thinking.
        text: String,
        /// Signatures and encrypted reasoning, which go back to the model untouched.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        opaque: Value,
    },
    /// The part is a tool call.
    ToolCall(ToolCall),
}

impl Block {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), opaque: Value::Null }
    }

    fn size(&self) -> usize {
        let size = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
        match self {
            Self::Text { text, .. } | Self::Thinking { text, .. } => text.len(),
            Self::ToolCall(call) => {
                call.name.len() + call.args.iter().map(|(k, v)| k.len() + size(v)).sum::<usize>()
            }
        }
    }
}

/// The arguments of a tool call.
pub type Args = Map<String, Value>;

/// The model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolCall {
    /// The id that its result will carry.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments are empty when `invalid` is set, so that the history stays acceptable to every
    /// provider.
    pub args: Args,
    /// Why the arguments that the model wrote could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invalid: Option<String>,
    /// Signatures and item ids, which go back to the model untouched.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub opaque: Value,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// The output limit cut it.
    Length,
    /// The model refused, or the provider's content filter stopped it.
    Refused,
    /// Someone stopped it.
    Aborted,
    /// The stream broke, and this is what had arrived.
    Error,
    /// The model finished it.
    #[default]
    #[serde(other)]
    Complete,
}

/// A tool call with its outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// What the tool ran with, which an extension may have changed from what the model asked for.
    pub args: Args,
    /// What came of it.
    pub outcome: Outcome,
    /// How long it took.
    pub duration_ms: u64,
}

impl ToolResult {
    /// The result of a call that took no time.
    pub fn new(call: &ToolCall, outcome: Outcome) -> Self {
        Self {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            args: call.args.clone(),
            outcome,
            duration_ms: 0,
        }
    }
}

/// A tool answers twice: `text` and `images` for the model, the rest for screens and scripts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Outcome {
    /// What the model reads.
    #[serde(deserialize_with = "Text::from_plain")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub text: Text,
    /// The pictures that the model sees.
    #[serde(with = "plain_images")]
    #[cfg_attr(test, schemars(with = "Vec<Image>"))]
    pub images: Vec<Image>,
    /// Whether the call failed.
    pub failed: bool,
    /// The class of failure, such as `denied` or `timeout`. A command that ran and exited non-zero
    /// has none.
    pub error: Option<String>,
    /// A command's exit code.
    pub exit_code: Option<i32>,
    /// Facts that the tool chooses to give, as the session stores them.
    pub details: Value,
    /// How the call changed a file.
    pub diff: Option<Box<Diff>>,
    /// The files whose content the model knows from this result.
    #[serde(skip)]
    #[doc(hidden)]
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
    /// Adds a line from qi below what the tool has said.
    pub(crate) fn add_note(&mut self, note: &str) {
        let gap = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        self.text = format!("{}{gap}{note}", self.text).into();
    }

    pub(crate) fn ok(text: impl Into<Text>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(crate) fn error(class: &str, message: impl std::fmt::Display) -> Self {
        Self { failed: true, error: Some(class.into()), ..Self::ok(format!("Error: {message}")) }
    }

    pub(crate) fn interrupted() -> Self {
        Self::error(
            failure::INTERRUPTED,
            "interrupted before it finished; check its effects before trying again.",
        )
    }

    /// Takes the diff from `details`, where sessions store it and extensions give it as text.
    pub(crate) fn read_diff(&mut self) {
        self.diff = self.details["diff"].as_str().map(|unified| Box::new(Diff::parse(unified)));
    }

    /// The note that ends the text of a command that exited with a failure.
    pub(crate) fn exit_note(code: i32) -> String {
        format!("[Exit code {code}]")
    }

    /// The text without its note of the exit code.
    pub fn output(&self) -> &str {
        let text = self.text.trim_end();
        self.exit_code.and_then(|code| text.strip_suffix(&Self::exit_note(code))).unwrap_or(text)
    }

    /// The word for how it went: `ok` or `error`.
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Usage {
    /// The tokens sent.
    pub input: u64,
    /// The tokens received.
    pub output: u64,
    /// The input tokens that came from the provider's cache.
    pub cache_read: u64,
    /// The input tokens that went into the provider's cache.
    pub cache_write: u64,
    /// The number of requests.
    pub requests: u64,
    /// The price in dollars; `None` when that of any request is unknown.
    pub cost: Option<f64>,
}

impl Usage {
    /// The input and output tokens together.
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
