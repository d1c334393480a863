//! Hook points, and the rules by which their handlers form a chain. spec/hooks.md lists the payloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use parking_lot::RwLock;
use serde_json::{Map, Value};

use super::Engine;
use crate::base::Abort;
use crate::config::document::words;

words!(Hook {
    #[default]
    ProjectTrust = "project_trust",
    SessionStart = "session_start",
    ResourcesDiscover = "resources_discover",
    Input = "input",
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
    ToolCall = "tool_call",
    ToolExecutionStart = "tool_execution_start",
    ToolExecutionUpdate = "tool_execution_update",
    ToolExecutionEnd = "tool_execution_end",
    ToolResult = "tool_result",
    BeforeProviderRequest = "before_provider_request",
    BeforeProviderHeaders = "before_provider_headers",
    AfterProviderResponse = "after_provider_response",
    ModelSelect = "model_select",
    ThinkingLevelSelect = "thinking_level_select",
    SessionInfoChanged = "session_info_changed",
    SessionBeforeSwitch = "session_before_switch",
    SessionBeforeFork = "session_before_fork",
    SessionBeforeTree = "session_before_tree",
    SessionTree = "session_tree",
    SessionBeforeCompact = "session_before_compact",
    SessionCompact = "session_compact",
    SessionCompactFailed = "session_compact_failed",
    SessionShutdown = "session_shutdown",
    UiPromptStart = "ui_prompt_start",
    UiPromptEnd = "ui_prompt_end",
    UserBash = "user_bash",
});

impl Hook {
    /// Whether this payload settles the matter, so that no later handler is asked.
    fn is_verdict(self, payload: &Value) -> bool {
        match self {
            Self::ToolCall => is_true(&payload["block"]),
            Self::Input => payload["action"] == "handled",
            Self::ProjectTrust => payload["trusted"] == "yes" || payload["trusted"] == "no",
            Self::UserBash => is_true(&payload["result"]) || is_true(&payload["operations"]),
            Self::SessionBeforeCompact => is_true(&payload["cancel"]) || is_true(&payload["summary"]),
            Self::SessionBeforeSwitch | Self::SessionBeforeFork | Self::SessionBeforeTree => {
                is_true(&payload["cancel"])
            }
            _ => false,
        }
    }

    /// Whether the payload says which session it is about.
    fn names_session(self) -> bool {
        matches!(self, Self::ModelSelect | Self::ThinkingLevelSelect | Self::SessionInfoChanged | Self::SessionTree)
    }

    /// Keys whose values add up over the handlers, where others replace each other.
    fn gathers(self, key: &str) -> bool {
        matches!(
            (self, key),
            (Self::BeforeAgentStart, "message")
                | (Self::ResourcesDiscover, "skill_paths" | "prompt_paths" | "theme_paths")
        )
    }
}

/// Truth as a Python author means it.
pub fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// May change the payload in place, and may return an object to lay over it. Must return soon after the abort fires.
pub type Handler = Arc<dyn Fn(&mut Value, &Abort) -> Result<Value> + Send + Sync>;

#[derive(Clone)]
struct Listener {
    hook: Hook,
    source: Arc<str>,
    rank: usize,
    handler: Handler,
}

#[derive(Default)]
pub struct Bus {
    /// One bit for each hook that has a handler, so that the others cost a single load.
    heard: AtomicU64,
    listeners: RwLock<Vec<Listener>>,
}

impl Bus {
    /// Handlers run by `rank`, and within one rank in the order in which they were added.
    pub fn on(&self, hook: Hook, source: &str, rank: usize, handler: Handler) {
        let mut listeners = self.listeners.write();
        let at = listeners.partition_point(|listener| listener.rank <= rank);
        listeners.insert(at, Listener { hook, source: source.into(), rank, handler });
        self.heard.fetch_or(1 << hook as u8, Ordering::Release);
    }

    pub fn is_heard(&self, hook: Hook) -> bool {
        self.heard.load(Ordering::Acquire) & 1 << hook as u8 != 0
    }
}

impl Engine {
    /// Runs a chain whose outcome matters, and returns the payload as it left the chain. `None` if nobody listens.
    pub fn hook(&self, hook: Hook, abort: &Abort, payload: impl FnOnce() -> Value) -> Option<Value> {
        self.bus.is_heard(hook).then(|| self.dispatch(hook, abort, payload(), true))
    }

    /// Tells handlers of something; what they return is ignored.
    pub fn notify(&self, hook: Hook, abort: &Abort, payload: impl FnOnce() -> Value) {
        if self.bus.is_heard(hook) {
            self.dispatch(hook, abort, payload(), false);
        }
    }

    fn dispatch(&self, hook: Hook, abort: &Abort, mut payload: Value, patches: bool) -> Value {
        // A handler that adds another does not lengthen this chain.
        let chain: Vec<_> =
            self.bus.listeners.read().iter().filter(|listener| listener.hook == hook).cloned().collect();
        if hook.names_session() {
            payload["session"] = self.conversation().session.id().into();
        }
        payload["type"] = hook.as_str().into();
        for Listener { source, handler, .. } in chain {
            let aliases = add_aliases(&mut payload);
            let outcome = handler(&mut payload, abort);
            take_aliases(&mut payload, &aliases);
            match outcome {
                Ok(Value::Object(patch)) if patches => apply(hook, &mut payload, patch, &aliases),
                Ok(_) => {}
                Err(error) => {
                    if !abort.is_cancelled() {
                        self.warn(format_args!("extension {source} failed on {hook}: {error:#}"));
                    }
                    // A guard that breaks must not let through what it was there to stop.
                    if hook == Hook::ToolCall {
                        (payload["block"], payload["reason"]) =
                            (true.into(), format!("the guard {source} failed: {error}").into());
                    } else if hook == Hook::ToolResult && !abort.is_cancelled() {
                        payload["result"] =
                            format!("[The tool ran, but its result is withheld: the extension {source} failed on it.]")
                                .into();
                        payload["details"] = Value::Null;
                    }
                }
            }
            if hook.is_verdict(&payload) {
                break;
            }
        }
        payload
    }
}

fn camel_case(key: &str) -> String {
    let capitalized = key
        .split('_')
        .skip(1)
        .map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)));
    key.split('_').next().unwrap_or_default().chars().chain(capitalized.flatten()).collect()
}

fn snake_case(key: &str) -> String {
    key.chars()
        .flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
        .collect()
}

/// Gives each key its camelCase twin, and returns the twins as `(alias, key, value)`.
fn add_aliases(payload: &mut Value) -> Vec<(String, String, Value)> {
    let Some(fields) = payload.as_object_mut() else { return Vec::new() };
    let compound = fields.iter().filter(|(key, _)| key.contains('_'));
    let aliases: Vec<_> = compound.map(|(key, value)| (camel_case(key), key.clone(), value.clone())).collect();
    fields.extend(aliases.iter().map(|(alias, _, value)| (alias.clone(), value.clone())));
    aliases
}

/// Removes the twins, keeping any change that was made through one.
fn take_aliases(payload: &mut Value, aliases: &[(String, String, Value)]) {
    let Some(fields) = payload.as_object_mut() else { return };
    for (alias, key, before) in aliases {
        if let Some(changed) = fields.shift_remove(alias).filter(|after| after != before) {
            fields.insert(key.clone(), changed);
        }
    }
}

fn apply(hook: Hook, payload: &mut Value, mut patch: Map<String, Value>, aliases: &[(String, String, Value)]) {
    // A handler may hand back the whole payload, where the unchanged twin must not undo the changed one.
    for (alias, key, before) in aliases {
        if patch.contains_key(alias) && patch.contains_key(key) {
            patch.shift_remove(if patch[alias] == *before { alias } else { key });
        }
    }
    for (key, value) in patch {
        let key = snake_case(&key);
        match (&mut payload[&key], value) {
            (slot, value) if hook.gathers(&key) && *slot != value => {
                let listed = |value: Value| {
                    if let Value::Array(items) = value {
                        items
                    } else {
                        Vec::from_iter((!value.is_null()).then_some(value))
                    }
                };
                *slot = listed(slot.take()).into_iter().chain(listed(value)).collect();
            }
            (slot, value) => *slot = value,
        }
    }
}
