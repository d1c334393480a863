//! What the scripted model does with one request, in no protocol's terms.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Reply {
    pub thinking: Vec<String>,
    pub text: Vec<String>,
    /// Each tool with its arguments as the model writes them.
    pub calls: Vec<(String, String)>,
    /// In Chat Completions' words; by default `stop` or `tool_calls`.
    pub finish: Option<String>,
    pub prompt_tokens: Option<u64>,
    /// How many of the prompt's tokens were read from the cache, and how many written to it.
    pub cached_tokens: (u64, u64),
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    /// Sent as it is, in place of a generated stream.
    pub body: Option<String>,
    /// The connection closes after the content, before the reply says how it ended.
    pub cut: bool,
    /// The reply waits there instead, until the gate opens or qi hangs up.
    pub gate: Option<Gate>,
}

#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl Reply {
    pub fn say(text: &str) -> Self {
        Self::pieces([text])
    }

    pub fn pieces(pieces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text: pieces.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn call(tool: &str, args: Value) -> Self {
        Self::default().and_call(tool, args)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({"command": command}))
    }

    pub fn fail(status: u16, message: &str) -> Self {
        Self {
            status: Some(status),
            body: Some(json!({"error": {"message": message}}).to_string()),
            ..Self::default()
        }
    }

    /// This status and body, to the byte.
    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self { status: Some(status), body: Some(body.to_string()), ..Self::default() }
    }

    /// A stream with one event for each value.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(
            200,
            events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>(),
        )
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn and_call(mut self, tool: &str, args: Value) -> Self {
        self.calls.push((tool.into(), args.to_string()));
        self
    }

    pub fn thinking(mut self, thought: &str) -> Self {
        self.thinking.push(thought.into());
        self
    }

    /// Never ends by itself.
    pub fn stall(self) -> Self {
        self.held_by(&Gate::default())
    }

    pub fn held_by(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}
