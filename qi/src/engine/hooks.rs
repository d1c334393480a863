//! The points at which extensions can watch or steer the engine. spec/hooks.md describes each.
//!
//! Each hook is a struct. A handler reads it, and changes the fields that are documented as its to
//! change.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::Thinking;
use crate::config::document::words;
use crate::message::{self, Args, Block, Message};
use crate::protocol::{Halt, Stop};

/// The handlers of a hook run one after another, each seeing what those before it have changed.
pub trait Hook: Serialize + 'static {
    const NAME: HookName;

    /// Whether the matter is decided, so that no later handler is asked.
    fn is_settled(&self) -> bool {
        false
    }

    /// Reacts to a handler of the extension `source` that failed. The chain then goes on.
    fn handler_failed(&mut self, _source: &str, _error: &anyhow::Error) {}
}

/// Defines the list of names, and makes a hook of each struct that has the name's variant as its
/// own name.
macro_rules! hooks {
    ($($hook:ident = $name:literal $({ $($method:item)* })?),+ $(,)?) => {
        words!(HookName { #[default] $($hook = $name),+ });

        $(impl Hook for $hook {
            const NAME: HookName = HookName::$hook;
            $($($method)*)?
        })+
    };
}

hooks! {
    ProjectTrust = "project_trust" {
        fn is_settled(&self) -> bool {
            self.verdict.is_some()
        }
    },
    SessionStart = "session_start",
    ResourcesDiscover = "resources_discover",
    Input = "input" {
        fn is_settled(&self) -> bool {
            self.is_handled
        }
    },
    BeforeAgentStart = "before_agent_start",
    AgentStart = "agent_start",
    AgentEnd = "agent_end",
    AgentSettled = "agent_settled",
    TurnStart = "turn_start",
    TurnEnd = "turn_end",
    Context = "context",
    MessageStart = "message_start",
    MessageUpdate = "message_update",
    MessageEnd = "message_end",
    ToolCall = "tool_call" {
        fn is_settled(&self) -> bool {
            self.blocked.is_some()
        }

        /// A guard that breaks must not let through what it was there to stop.
        fn handler_failed(&mut self, source: &str, error: &anyhow::Error) {
            self.blocked = Some(format!("the guard {source} failed: {error}"));
        }
    },
    ToolExecutionStart = "tool_execution_start",
    ToolExecutionUpdate = "tool_execution_update",
    ToolExecutionEnd = "tool_execution_end",
    ToolResult = "tool_result" {
        /// The handler may have been there to take something out of the result.
        fn handler_failed(&mut self, source: &str, error: &anyhow::Error) {
            if !error.downcast_ref::<Halt>().is_some_and(|halt| halt.stop == Stop::Aborted) {
                let cause = format!("the extension {source} failed on it");
                self.result = format!("[The tool ran, but its result is withheld: {cause}.]");
                self.details = Value::Null;
            }
        }
    },
    BeforeProviderRequest = "before_provider_request",
    BeforeProviderHeaders = "before_provider_headers",
    AfterProviderResponse = "after_provider_response",
    ModelSelect = "model_select",
    ThinkingLevelSelect = "thinking_level_select",
    SessionInfoChanged = "session_info_changed",
    SessionBeforeSwitch = "session_before_switch" {
        fn is_settled(&self) -> bool {
            self.is_cancelled
        }
    },
    SessionBeforeFork = "session_before_fork" {
        fn is_settled(&self) -> bool {
            self.is_cancelled
        }
    },
    SessionBeforeTree = "session_before_tree" {
        fn is_settled(&self) -> bool {
            self.is_cancelled
        }
    },
    SessionTree = "session_tree",
    SessionBeforeCompact = "session_before_compact" {
        fn is_settled(&self) -> bool {
            self.is_cancelled || self.summary.is_some()
        }
    },
    SessionCompact = "session_compact",
    SessionCompactFailed = "session_compact_failed",
    SessionShutdown = "session_shutdown",
    UiPromptStart = "ui_prompt_start",
    UiPromptEnd = "ui_prompt_end",
    UserBash = "user_bash" {
        fn is_settled(&self) -> bool {
            self.output.is_some() || self.replacement.is_some()
        }
    },
}

#[derive(Serialize)]
pub struct ProjectTrust {
    pub cwd: String,
    pub has_ui: bool,
    /// A handler may decide whether the project is trusted.
    #[serde(skip)]
    pub verdict: Option<TrustVerdict>,
}

#[derive(Clone, Copy)]
pub struct TrustVerdict {
    pub is_trusted: bool,
    pub is_remembered: bool,
}

/// Why a session begins or ends.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionReason {
    Startup,
    Ephemeral,
    New,
    Resume,
    Fork,
    Reload,
    Quit,
}

#[derive(Serialize)]
pub struct SessionStart {
    pub reason: SessionReason,
    pub session: String,
    pub cwd: String,
}

/// A handler may add to each list of paths.
#[derive(Serialize)]
pub struct ResourcesDiscover {
    pub cwd: String,
    pub reason: SessionReason,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skill_paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompt_paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub theme_paths: Vec<String>,
}

/// A handler may change the text, or deal with the message in the model's place.
#[derive(Serialize)]
pub struct Input {
    pub text: String,
    pub source: &'static str,
    pub session: String,
    #[serde(skip)]
    pub is_handled: bool,
    #[serde(skip)]
    pub reply: Option<String>,
}

/// A handler may change the system prompt, and add messages.
#[derive(Serialize)]
pub struct BeforeAgentStart {
    pub prompt: String,
    pub system_prompt: String,
    pub agent: String,
    #[serde(rename = "message", skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
}

#[derive(Serialize)]
pub struct AgentStart {
    pub agent: String,
}

#[derive(Serialize)]
pub struct AgentEnd {
    pub agent: String,
    pub text: String,
    pub turns: u64,
    pub aborted: bool,
}

#[derive(Serialize)]
pub struct AgentSettled {}

#[derive(Serialize)]
pub struct TurnStart {
    pub turn_index: u64,
    /// The time is in seconds since 1970.
    pub timestamp: f64,
}

#[derive(Serialize)]
pub struct TurnEnd {
    pub turn_index: u64,
    pub text: String,
    pub tool_calls: Vec<String>,
}

/// A handler may change what this one request sees.
#[derive(Serialize)]
pub struct Context {
    pub messages: Vec<ChatMessage>,
}

/// A message without its pictures, thinking and signatures.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ChatMessage {
    pub role: String,
    pub content: String,
    pub tool_calls: Vec<ChatCall>,
    pub tool_call_id: Option<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct ChatCall {
    pub id: String,
    pub name: String,
    pub args: Args,
}

impl From<&Message> for ChatMessage {
    fn from(message: &Message) -> Self {
        let mut chat = Self {
            role: message.role().into(),
            content: message.text().to_string(),
            ..Self::default()
        };
        match message {
            Message::Assistant(reply) => {
                let calls = reply.calls().cloned();
                chat.tool_calls.extend(calls.map(|call| ChatCall {
                    id: call.id,
                    name: call.name,
                    args: call.args,
                }));
            }
            Message::Tool(result) => chat.tool_call_id = Some(result.call_id.clone()),
            Message::User(_) => {}
        }
        chat
    }
}

impl From<ChatMessage> for Message {
    fn from(chat: ChatMessage) -> Self {
        match chat.role.as_str() {
            "assistant" => {
                let mut blocks = vec![Block::text(chat.content)];
                for ChatCall { id, name, args } in chat.tool_calls {
                    blocks.push(Block::ToolCall(message::ToolCall {
                        id,
                        name,
                        args,
                        ..Default::default()
                    }));
                }
                Self::Assistant(message::Assistant { blocks, ..Default::default() })
            }
            "tool" => {
                let call = message::ToolCall {
                    id: chat.tool_call_id.unwrap_or_default(),
                    ..Default::default()
                };
                Self::Tool(message::ToolResult::new(&call, message::Outcome::ok(chat.content)))
            }
            _ => Self::user(chat.content),
        }
    }
}

/// A message that begins, grows or ends.
#[derive(Default, Serialize)]
pub struct Speech {
    pub role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_ids: Option<Vec<String>>,
}

impl Speech {
    pub fn new(role: &'static str, content: &str) -> Self {
        Self { role, content: content.into(), ..Self::default() }
    }
}

#[derive(Serialize)]
pub struct MessageStart {
    pub message: Speech,
}

#[derive(Serialize)]
pub struct MessageUpdate {
    pub message: Speech,
    #[serde(rename = "assistantMessageEvent")]
    pub delta: MessageDelta,
}

#[derive(Serialize)]
pub struct MessageDelta {
    pub text: String,
    pub reasoning: String,
}

/// A handler may change the content of a reply or a tool's result.
#[derive(Serialize)]
pub struct MessageEnd {
    pub message: Speech,
}

/// A handler may change the input, or block the call with a reason.
#[derive(Serialize)]
pub struct ToolCall {
    pub tool_name: String,
    pub tool_call_id: String,
    pub input: Args,
    #[serde(skip)]
    pub blocked: Option<String>,
}

#[derive(Serialize)]
pub struct ToolExecutionStart {
    pub tool_call_id: String,
    pub tool_name: String,
    pub args: Args,
}

#[derive(Serialize)]
pub struct ToolExecutionUpdate {
    pub tool_call_id: String,
    pub tool_name: String,
    pub args: Args,
    pub partial_result: String,
}

#[derive(Serialize)]
pub struct ToolExecutionEnd {
    pub tool_call_id: String,
    pub tool_name: String,
    pub result: String,
    pub is_error: bool,
    pub details: Value,
}

/// A handler may change the result, the details and the status.
#[derive(Serialize)]
pub struct ToolResult {
    pub tool_name: String,
    pub tool_call_id: String,
    pub input: Args,
    pub result: String,
    pub details: Value,
    pub status: ToolStatus,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Error,
}

/// A handler may change the request's body, whose shape is the provider's.
#[derive(Serialize)]
pub struct BeforeProviderRequest {
    pub payload: Value,
}

/// A handler may change the headers.
#[derive(Serialize)]
pub struct BeforeProviderHeaders {
    pub headers: indexmap::IndexMap<String, String>,
}

#[derive(Serialize)]
pub struct AfterProviderResponse {
    pub status: u16,
    pub headers: Map<String, Value>,
}

#[derive(Serialize)]
pub struct ModelSelect {
    pub model: String,
    pub previous: Option<String>,
    pub source: String,
    pub session: String,
}

#[derive(Serialize)]
pub struct ThinkingLevelSelect {
    pub level: Thinking,
    pub previous_level: Thinking,
    pub source: String,
    pub session: String,
}

#[derive(Serialize)]
pub struct SessionInfoChanged {
    pub name: String,
    pub source: String,
    pub session: String,
}

/// A handler may cancel the switch.
#[derive(Serialize)]
pub struct SessionBeforeSwitch {
    pub reason: SessionReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_session_file: Option<String>,
    #[serde(skip)]
    pub is_cancelled: bool,
}

/// A handler may cancel the fork.
#[derive(Serialize)]
pub struct SessionBeforeFork {
    pub entry_id: Option<String>,
    #[serde(skip)]
    pub is_cancelled: bool,
}

/// A handler may cancel the jump.
#[derive(Serialize)]
pub struct SessionBeforeTree {
    pub target_id: Option<String>,
    pub old_leaf_id: Option<String>,
    #[serde(skip)]
    pub is_cancelled: bool,
}

#[derive(Serialize)]
pub struct SessionTree {
    pub new_leaf_id: Option<String>,
    pub session: String,
}

/// A handler may cancel the compaction, or write the summary.
#[derive(Serialize)]
pub struct SessionBeforeCompact {
    pub auto: bool,
    pub instructions: String,
    pub tokens_before: u64,
    pub first_kept_entry_id: String,
    pub previous_summary: Option<String>,
    pub messages: Vec<ChatMessage>,
    #[serde(skip)]
    pub is_cancelled: bool,
    #[serde(skip)]
    pub summary: Option<String>,
}

#[derive(Serialize)]
pub struct SessionCompact {
    pub entry: Value,
    pub summary: String,
    pub provided: bool,
}

#[derive(Serialize)]
pub struct SessionCompactFailed {
    pub error: String,
}

#[derive(Serialize)]
pub struct SessionShutdown {
    pub reason: SessionReason,
}

/// What is known of a question to the user.
#[derive(Clone, Serialize)]
pub struct UiPrompt {
    pub reason: &'static str,
    pub kind: &'static str,
    pub title: String,
}

#[derive(Serialize)]
pub struct UiPromptStart(pub UiPrompt);

#[derive(Serialize)]
pub struct UiPromptEnd(pub UiPrompt);

/// A handler may give the output, or another command to run in this one's place.
#[derive(Serialize)]
pub struct UserBash {
    pub command: String,
    pub exclude_from_context: bool,
    pub cwd: String,
    #[serde(skip)]
    pub output: Option<String>,
    #[serde(skip)]
    pub replacement: Option<String>,
}
