//! The engine's typed hooks as the dictionaries that Python handlers get, change and return.
//!
//! Python's idea of truth, and the camelCase twin of each key, are known only here.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::link::Link;
use crate::backend::engine::hooks::{
    self, ChatCall, ChatMessage, Hook, HookName, ToolStatus, TrustVerdict,
};
use crate::base::{Abort, text};

/// One Python function that listens to a hook.
#[derive(Clone)]
pub struct Handler {
    pub link: Arc<Link>,
    /// Python keeps the function under this number.
    pub token: u64,
    pub source: String,
    pub rank: usize,
}

impl Handler {
    pub fn register(self, name: HookName) {
        {
            let mut handlers = self.link.handlers.lock();
            let at = handlers.partition_point(|(_, known)| known.rank <= self.rank);
            handlers.insert(at, (name, self.clone()));
        }
        match name {
            HookName::ProjectTrust => self.intercept(read_trust),
            HookName::ResourcesDiscover => self.intercept(read_resources),
            HookName::Input => self.intercept(read_input),
            HookName::BeforeAgentStart => self.intercept(read_start),
            HookName::Context => self.intercept(read_context),
            HookName::MessageEnd => self.intercept(|hook: &mut hooks::MessageEnd, answer| {
                set_text(&mut hook.message.content, &answer["message"]["content"]);
            }),
            HookName::ToolCall => self.intercept(read_call),
            HookName::ToolResult => self.intercept(read_result),
            HookName::BeforeProviderRequest => {
                self.intercept(|hook: &mut hooks::BeforeProviderRequest, answer| {
                    if answer["payload"].is_object() {
                        hook.payload = answer["payload"].clone();
                    }
                })
            }
            HookName::BeforeProviderHeaders => self.intercept(read_headers),
            HookName::SessionBeforeSwitch => {
                self.intercept(|hook: &mut hooks::SessionBeforeSwitch, answer| {
                    hook.is_cancelled = is_true(&answer["cancel"]);
                })
            }
            HookName::SessionBeforeFork => {
                self.intercept(|hook: &mut hooks::SessionBeforeFork, answer| {
                    hook.is_cancelled = is_true(&answer["cancel"]);
                })
            }
            HookName::SessionBeforeTree => {
                self.intercept(|hook: &mut hooks::SessionBeforeTree, answer| {
                    hook.is_cancelled = is_true(&answer["cancel"]);
                })
            }
            HookName::SessionBeforeCompact => {
                self.intercept(|hook: &mut hooks::SessionBeforeCompact, answer| {
                    hook.is_cancelled = is_true(&answer["cancel"]);
                    hook.summary = answer["summary"]
                        .as_str()
                        .filter(|text| !text.trim().is_empty())
                        .map(str::to_owned);
                })
            }
            HookName::UserBash => self.intercept(read_bash),
            HookName::SessionStart => self.watch::<hooks::SessionStart>(),
            HookName::AgentStart => self.watch::<hooks::AgentStart>(),
            HookName::AgentEnd => self.watch::<hooks::AgentEnd>(),
            HookName::AgentSettled => self.watch::<hooks::AgentSettled>(),
            HookName::TurnStart => self.watch::<hooks::TurnStart>(),
            HookName::TurnEnd => self.watch::<hooks::TurnEnd>(),
            HookName::MessageStart => self.watch::<hooks::MessageStart>(),
            HookName::MessageUpdate => self.watch::<hooks::MessageUpdate>(),
            HookName::ToolExecutionStart => self.watch::<hooks::ToolExecutionStart>(),
            HookName::ToolExecutionUpdate => self.watch::<hooks::ToolExecutionUpdate>(),
            HookName::ToolExecutionEnd => self.watch::<hooks::ToolExecutionEnd>(),
            HookName::AfterProviderResponse => self.watch::<hooks::AfterProviderResponse>(),
            HookName::ModelSelect => self.watch::<hooks::ModelSelect>(),
            HookName::ThinkingLevelSelect => self.watch::<hooks::ThinkingLevelSelect>(),
            HookName::SessionInfoChanged => self.watch::<hooks::SessionInfoChanged>(),
            HookName::SessionTree => self.watch::<hooks::SessionTree>(),
            HookName::SessionCompact => self.watch::<hooks::SessionCompact>(),
            HookName::SessionCompactFailed => self.watch::<hooks::SessionCompactFailed>(),
            HookName::SessionShutdown => self.watch::<hooks::SessionShutdown>(),
            HookName::UiPromptStart => self.watch::<hooks::UiPromptStart>(),
            HookName::UiPromptEnd => self.watch::<hooks::UiPromptEnd>(),
        }
    }

    /// Listens to a hook that a handler cannot change.
    fn watch<H: Hook>(self) {
        self.intercept(|_: &mut H, _| {});
    }

    /// `read` takes from the handler's answer what the hook lets it change.
    fn intercept<H: Hook>(self, read: fn(&mut H, &Value)) {
        let engine = self.link.engine().clone();
        let source = self.source.clone();
        engine.bus.on(&source, self.rank, move |hook: &mut H, notes, abort| {
            let mut payload = json!(hook);
            for (key, value) in std::mem::take(notes) {
                if payload.get(&key).is_none() {
                    payload[key] = value;
                }
            }
            let answer = self.call(H::NAME, payload, abort)?;
            read(hook, &answer);
            if let Value::Object(fields) = answer {
                *notes = fields;
            }
            Ok(())
        });
    }

    /// Returns the payload as the handler changed it, with what the handler returned laid over it.
    fn call(&self, name: HookName, mut payload: Value, abort: &Abort) -> Result<Value> {
        payload["type"] = name.as_str().into();
        let mut answer = self.link.ask(
            "hook",
            json!({"token": self.token, "event": name, "payload": payload}),
            abort,
        )?;
        let mut fields = match answer["payload"].take() {
            Value::Object(changed) => one_spelling(changed, &payload),
            _ => payload.as_object().cloned().unwrap_or_default(),
        };
        if let Value::Object(returned) = answer["returned"].take() {
            for (key, value) in one_spelling(returned, &payload) {
                let slot = fields.entry(&key).or_insert(Value::Null);
                *slot = if gathers(name, &key) && *slot != value {
                    [listed(slot), listed(&value)].concat().into()
                } else {
                    value
                };
            }
        }
        Ok(fields.into())
    }
}

/// Runs Python's handlers of a hook on a payload that an extension has made up. The engine takes no
/// notice of it.
pub fn emit(link: &Link, name: HookName, mut payload: Value, abort: &Abort) -> Result<Value> {
    anyhow::ensure!(payload.is_object(), "an event's payload must be a dictionary");
    let handlers = link.handlers.lock().clone();
    for (_, handler) in handlers.iter().filter(|(hook, _)| *hook == name) {
        match handler.call(name, payload.clone(), abort) {
            Ok(answer) => payload = answer,
            Err(error) => link
                .engine()
                .warn(format_args!("extension {} failed on {name}: {error:#}", handler.source)),
        }
        if is_true(&payload["block"])
            || is_true(&payload["cancel"])
            || payload["action"] == "handled"
        {
            break;
        }
    }
    Ok(payload)
}

/// Spells every key in snake_case. Where both twins are there, the one that differs from `sent`
/// counts.
fn one_spelling(fields: Map<String, Value>, sent: &Value) -> Map<String, Value> {
    let mut merged = Map::new();
    for (key, value) in fields {
        let key = snake_case(&key);
        if !merged.contains_key(&key) || value != sent[&key] {
            merged.insert(key, value);
        }
    }
    merged
}

fn snake_case(key: &str) -> String {
    let mut spelled = String::with_capacity(key.len());
    for letter in key.chars() {
        if letter.is_ascii_uppercase() {
            spelled.push('_');
        }
        spelled.push(letter.to_ascii_lowercase());
    }
    spelled
}

/// Whether a key's values add up over the handlers, where other keys' values replace each other.
fn gathers(hook: HookName, key: &str) -> bool {
    matches!(
        (hook, key),
        (HookName::BeforeAgentStart, "message")
            | (HookName::ResourcesDiscover, "skill_paths" | "prompt_paths" | "theme_paths")
    )
}

/// A handler may give one value where a list is expected.
fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Whether a value is true as a Python author means it.
fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn set_text(field: &mut String, value: &Value) {
    if let Some(text) = string(value) {
        *field = text;
    }
}

fn read_trust(hook: &mut hooks::ProjectTrust, answer: &Value) {
    if let Some(word @ ("yes" | "no")) = answer["trusted"].as_str() {
        hook.verdict = Some(TrustVerdict {
            is_trusted: word == "yes",
            is_remembered: answer["remember"] == true,
        });
    }
}

fn read_resources(hook: &mut hooks::ResourcesDiscover, answer: &Value) {
    let paths = |key: &str| listed(&answer[key]).iter().filter_map(string).collect();
    hook.skill_paths = paths("skill_paths");
    hook.prompt_paths = paths("prompt_paths");
    hook.theme_paths = paths("theme_paths");
}

fn read_input(hook: &mut hooks::Input, answer: &Value) {
    set_text(&mut hook.text, &answer["text"]);
    hook.is_handled = answer["action"] == "handled";
    hook.reply = string(&answer["reply"]);
}

fn read_start(hook: &mut hooks::BeforeAgentStart, answer: &Value) {
    set_text(&mut hook.system_prompt, &answer["system_prompt"]);
    let messages = listed(&answer["message"]).iter();
    hook.messages = messages
        .filter_map(|message| string(message).or_else(|| string(&message["content"])))
        .collect();
}

fn read_context(hook: &mut hooks::Context, answer: &Value) {
    let text = |value: &Value| string(value).unwrap_or_default();
    let call = |call: &Value| ChatCall {
        id: text(&call["id"]),
        name: text(&call["name"]),
        args: call["args"].as_object().cloned().unwrap_or_default(),
    };
    let message = |message: &Value| ChatMessage {
        role: text(&message["role"]),
        content: text(&message["content"]),
        tool_calls: listed(&message["tool_calls"]).iter().map(call).collect(),
        tool_call_id: string(&message["tool_call_id"]),
    };
    if let Some(messages) = answer["messages"].as_array() {
        hook.messages = messages.iter().map(message).collect();
    }
}

fn read_call(hook: &mut hooks::ToolCall, answer: &Value) {
    if let Some(input) = answer["input"].as_object() {
        hook.input = input.clone();
    }
    if is_true(&answer["block"]) {
        hook.blocked = Some(answer["reason"].as_str().unwrap_or("no reason was given").to_owned());
    }
}

fn read_result(hook: &mut hooks::ToolResult, answer: &Value) {
    set_text(&mut hook.result, &answer["result"]);
    hook.details = answer["details"].clone();
    hook.status = if answer["status"] == "error" { ToolStatus::Error } else { ToolStatus::Ok };
}

fn read_headers(hook: &mut hooks::BeforeProviderHeaders, answer: &Value) {
    if let Some(headers) = answer["headers"].as_object() {
        let set = headers.iter().filter(|(_, value)| !value.is_null());
        hook.headers = set.map(|(name, value)| (name.clone(), text::plain(value))).collect();
    }
}

fn read_bash(hook: &mut hooks::UserBash, answer: &Value) {
    hook.output = string(&answer["result"]).or_else(|| string(&answer["result"]["output"]));
    hook.replacement = string(&answer["operations"]["command"]);
}
