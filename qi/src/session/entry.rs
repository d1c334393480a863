//! Entries and their lines. The types with serde attributes here are the published format, and
//! nothing else is.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Label;
use crate::base::Text;
use crate::config::Thinking;
use crate::message::{
    Args, Assistant, Block, Custom, Finish, Image, Message, Origin, Outcome, Sighting, ToolResult,
    Usage, User,
};

/// The `custom_type`s under which format 2 kept the parts of a reply that led to tool calls.
pub const NARRATION: &str = "assistant_narration";
pub const THINKING: &str = "assistant_thinking";

/// The `custom_type` for the cost of a request whose reply is not in the session.
const USAGE: &str = "usage";

#[derive(Clone, Debug)]
pub enum Entry {
    Message(Arc<Message>),
    Compaction {
        summary: Summary,
        first_kept: String,
        tokens_before: u64,
    },
    BranchSummary {
        summary: Summary,
        from: Option<String>,
    },
    Model {
        provider: String,
        id: String,
    },
    Thinking(Thinking),
    Name(String),
    Label {
        target: String,
        label: Option<Label>,
    },
    /// This entry is never sent to the model, except for format 2's narration, whose text is in
    /// `data`.
    Custom {
        kind: String,
        source: Option<String>,
        data: Value,
    },
    /// Written by another version, and kept as it is.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub text: String,
    pub usage: Usage,
    pub files_read: Vec<String>,
    pub files_changed: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    User,
    Assistant,
    Tool,
    Compaction,
    BranchSummary,
    Model,
    Thinking,
    Name,
    Label,
    Custom,
    Unknown,
}

impl Kind {
    pub(super) fn of(kind: &str, role: &str) -> Self {
        match (kind, role) {
            ("message", "user") => Self::User,
            ("message", "assistant") => Self::Assistant,
            ("tool", _) => Self::Tool,
            ("compaction", _) => Self::Compaction,
            ("branch_summary", _) => Self::BranchSummary,
            ("model_change", _) => Self::Model,
            ("thinking_level_change", _) => Self::Thinking,
            ("session_info", _) => Self::Name,
            ("label", _) => Self::Label,
            ("custom", _) => Self::Custom,
            _ => Self::Unknown,
        }
    }
}

/// Usage as session files and the event stream write it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Spent {
    prompt_tokens: Count,
    completion_tokens: Count,
    total_tokens: Count,
    cache_read_tokens: Count,
    cache_write_tokens: Count,
    llm_calls: Count,
    cost: Value,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    context_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    turns: Option<u64>,
}

/// Another writer may have put anything there.
type Count = Value;

impl From<&Usage> for Spent {
    fn from(usage: &Usage) -> Self {
        Self {
            prompt_tokens: usage.input.into(),
            completion_tokens: usage.output.into(),
            total_tokens: usage.total().into(),
            cache_read_tokens: usage.cache_read.into(),
            cache_write_tokens: usage.cache_write.into(),
            llm_calls: usage.requests.into(),
            cost: usage.cost.into(),
            ..Self::default()
        }
    }
}

impl From<Spent> for Usage {
    fn from(spent: Spent) -> Self {
        let count = |count: Count| count.as_u64().unwrap_or(0);
        Self {
            input: count(spent.prompt_tokens),
            output: count(spent.completion_tokens),
            cache_read: count(spent.cache_read_tokens),
            cache_write: count(spent.cache_write_tokens),
            requests: spent.llm_calls.as_u64().unwrap_or(1),
            cost: spent.cost.as_f64(),
        }
    }
}

pub fn usage_json(usage: &Usage) -> Value {
    json!(Spent::from(usage))
}

/// The fields of messages and tool results, which are nearly all of a file. The rare entries go
/// through `Value`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(rename = "type", skip_serializing)]
    kind: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Text>,
    #[serde(skip_serializing_if = "<[Block]>::is_empty")]
    blocks: Cow<'a, [Block]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish: Option<Finish>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Box<Spent>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    injected_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Cow<'a, Args>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<Option<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Text>,
    #[serde(skip_serializing_if = "<[Image]>::is_empty")]
    images: Cow<'a, [Image]>,
    #[serde(skip_serializing_if = "<[Sighting]>::is_empty")]
    seen: Cow<'a, [Sighting]>,
}

impl<'a> Line<'a> {
    fn new(message: &'a Message) -> Self {
        let spoken = || Self {
            role: Some(message.role().into()),
            content: Some(message.text()),
            ..Self::default()
        };
        match message {
            Message::User(user) => Self {
                images: (&user.images).into(),
                seen: (&user.seen).into(),
                injected_by: user.injected_by.clone(),
                custom_type: user.custom.as_ref().map(|custom| custom.kind.clone()),
                display: user.custom.as_ref().map(|custom| custom.display),
                details: user.custom.as_ref().map(|custom| Cow::Borrowed(&custom.details)),
                ..spoken()
            },
            Message::Assistant(reply) => {
                let usage = Spent {
                    context_tokens: Some(reply.usage.input),
                    turns: Some(1),
                    ..(&reply.usage).into()
                };
                let only_words =
                    matches!(&reply.blocks[..], [Block::Text { opaque: Value::Null, .. }]);
                let blocks = if only_words { &[] } else { &reply.blocks[..] };
                Self {
                    blocks: blocks.into(),
                    origin: reply.origin.clone(),
                    finish: Some(reply.finish),
                    usage: Some(Box::new(usage)),
                    ..spoken()
                }
            }
            Message::Tool(ToolResult { call_id, tool, args, outcome, duration_ms }) => Self {
                tool_call_id: Some(call_id.clone()),
                tool: Some(tool.clone()),
                args: Some(Cow::Borrowed(args)),
                status: Some(outcome.status().into()),
                duration_ms: Some(*duration_ms),
                exit_code: Some(outcome.exit_code),
                error: Some(outcome.error.clone()),
                details: Some(Cow::Borrowed(&outcome.details)),
                result: Some(outcome.text.clone()),
                images: (&outcome.images).into(),
                seen: (&outcome.seen).into(),
                ..Self::default()
            },
        }
    }

    /// A field or block that another writer shaped differently must not cost the model the whole
    /// message.
    fn salvage(json: &Value) -> Option<Message> {
        let read = |fields: Value| serde_json::from_str::<Line<'_>>(&fields.to_string()).ok();
        let fields = json.as_object()?.iter().filter_map(|(key, value)| {
            let value = match (key.as_str(), value) {
                ("blocks", Value::Array(blocks)) => blocks
                    .iter()
                    .filter(|block| Block::deserialize(*block).is_ok())
                    .cloned()
                    .collect(),
                ("content" | "result", other) if !other.is_string() && !other.is_null() => {
                    other.to_string().into()
                }
                _ => value.clone(),
            };
            read(json!({key: value})).map(|_| (key.clone(), value))
        });
        read(fields.collect())?.into_message()
    }

    fn into_message(self) -> Option<Message> {
        let text = self.content.or(self.result).unwrap_or_default();
        let images = self.images.into_owned();
        let details = self.details.unwrap_or_default().into_owned();
        Some(match Kind::of(&self.kind, self.role.as_deref().unwrap_or_default()) {
            Kind::User => {
                let custom = self.custom_type.map(|kind| {
                    Box::new(Custom { kind, display: self.display != Some(false), details })
                });
                Message::User(User {
                    text,
                    images,
                    injected_by: self.injected_by,
                    custom,
                    seen: self.seen.into_owned(),
                })
            }
            Kind::Assistant => Message::Assistant(Assistant {
                blocks: if self.blocks.is_empty() {
                    vec![Block::text(text.as_str())]
                } else {
                    self.blocks.into_owned()
                },
                origin: self.origin,
                usage: self.usage.map(|spent| (*spent).into()).unwrap_or_default(),
                finish: self.finish.unwrap_or_default(),
            }),
            Kind::Tool => Message::Tool(ToolResult {
                call_id: self.tool_call_id.unwrap_or_default(),
                tool: self.tool.unwrap_or_default(),
                args: self.args.unwrap_or_default().into_owned(),
                duration_ms: self.duration_ms.unwrap_or(0),
                outcome: Outcome {
                    text,
                    images,
                    failed: self.status.is_some_and(|status| status == "error"),
                    error: self.error.flatten(),
                    exit_code: self.exit_code.flatten(),
                    details,
                    diff: None,
                    seen: self.seen.into_owned(),
                },
            }),
            _ => return None,
        })
    }
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    #[serde(rename = "type")]
    kind: &'a str,
    id: &'a str,
    #[serde(rename = "parentId")]
    parent: Option<&'a str>,
    ts: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
    #[serde(flatten)]
    fields: T,
}

impl Entry {
    pub fn message(message: Message) -> Self {
        Self::Message(Arc::new(message))
    }

    /// An entry for a request whose reply the session does not hold, such as a child run's.
    pub fn spent(usage: &Usage) -> Self {
        Self::Custom { kind: USAGE.into(), source: Some("qi".into()), data: usage_json(usage) }
    }

    /// What was paid for this entry.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Compaction { summary, .. } | Self::BranchSummary { summary, .. } => summary.usage,
            Self::Message(message) => match &**message {
                Message::Assistant(reply) => reply.usage,
                _ => Usage::default(),
            },
            Self::Custom { kind, source, data }
                if kind == USAGE && source.as_deref() == Some("qi") =>
            {
                Spent::deserialize(data).map(Usage::from).unwrap_or_default()
            }
            _ => Usage::default(),
        }
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Message(message) if matches!(**message, Message::Tool(_)) => "tool",
            Self::Message(_) => "message",
            Self::Compaction { .. } => "compaction",
            Self::BranchSummary { .. } => "branch_summary",
            Self::Model { .. } => "model_change",
            Self::Thinking(_) => "thinking_level_change",
            Self::Name(_) => "session_info",
            Self::Label { .. } => "label",
            Self::Custom { .. } => "custom",
            Self::Unknown => "unknown",
        }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(
            self.type_name(),
            if let Self::Message(message) = self { message.role() } else { "" },
        )
    }

    pub(super) fn to_line(&self, id: &str, parent: Option<&str>, ts: &str) -> Vec<u8> {
        let kind = self.type_name();
        let agent_id = (kind == "message").then_some("qi");
        let agent = matches!(kind, "tool" | "custom").then_some("qi");
        let summarized = |summary: &Summary, mut fields: Value| {
            fields["summary"] = summary.text.clone().into();
            fields["usage"] = usage_json(&summary.usage);
            fields["filesRead"] = json!(summary.files_read);
            fields["filesChanged"] = json!(summary.files_changed);
            fields
        };
        let fields = match self {
            Self::Message(message) => {
                let stamped =
                    Stamped { kind, id, parent, ts, agent_id, agent, fields: Line::new(message) };
                return serde_json::to_vec(&stamped).expect("an entry is valid JSON");
            }
            Self::Compaction { summary, first_kept, tokens_before } => summarized(
                summary,
                json!({"firstKeptEntryId": first_kept, "tokensBefore": tokens_before}),
            ),
            Self::BranchSummary { summary, from } => summarized(summary, json!({"fromId": from})),
            Self::Model { provider, id } => json!({"provider": provider, "model_id": id}),
            Self::Thinking(level) => json!({"thinking_level": level}),
            Self::Name(name) => json!({"title": name}),
            Self::Label { target, label } => {
                json!({"targetId": target, "label": label.as_ref().map(|label| &label.text)})
            }
            Self::Custom { kind, source, data } => {
                json!({"custom_type": kind, "source": source, "data": data})
            }
            Self::Unknown => json!({}),
        };
        serde_json::to_vec(&Stamped { kind, id, parent, ts, agent_id, agent, fields })
            .expect("an entry is valid JSON")
    }

    pub fn parse(line: &[u8]) -> Self {
        let usual =
            str::from_utf8(line).ok().and_then(|line| serde_json::from_str::<Line<'_>>(line).ok());
        if let Some(message) = usual.and_then(Line::into_message) {
            return Self::message(message);
        }
        let json: Value = serde_json::from_slice(line).unwrap_or_default();
        let optional = |name: &str| json[name].as_str().map(str::to_owned);
        let text = |name: &str| optional(name).unwrap_or_default();
        let list = |name: &str| Vec::deserialize(&json[name]).unwrap_or_default();
        let summary = || Summary {
            text: text("summary"),
            usage: Spent::deserialize(&json["usage"]).map(Usage::from).unwrap_or_default(),
            files_read: list("filesRead"),
            files_changed: list("filesChanged"),
        };
        match Kind::of(&text("type"), &text("role")) {
            Kind::User | Kind::Assistant | Kind::Tool => {
                Line::salvage(&json).map_or(Self::Unknown, Self::message)
            }
            Kind::Compaction => {
                let tokens_before = json["tokensBefore"].as_u64().unwrap_or(0);
                Self::Compaction {
                    summary: summary(),
                    first_kept: text("firstKeptEntryId"),
                    tokens_before,
                }
            }
            Kind::BranchSummary => {
                Self::BranchSummary { summary: summary(), from: optional("fromId") }
            }
            Kind::Model => Self::Model { provider: text("provider"), id: text("model_id") },
            Kind::Thinking => text("thinking_level").parse().map_or(Self::Unknown, Self::Thinking),
            Kind::Name => Self::Name(text("title")),
            Kind::Label => {
                let label = optional("label")
                    .filter(|label| !label.is_empty())
                    .map(|label| Label { text: label, time: text("ts") });
                Self::Label { target: text("targetId"), label }
            }
            Kind::Custom => {
                let data = json.get("data").unwrap_or(&json["content"]).clone();
                Self::Custom { kind: text("custom_type"), source: optional("source"), data }
            }
            _ => Self::Unknown,
        }
    }
}
