//! Where an agent's two channels meet: its updates over ACP, and its tool calls over MCP.
//!
//! The pending calls outlive each of qi's requests, since a call stays open while qi runs the tool,
//! and the next may come before qi asks again.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::{feed, guard};
use crate::base::new_id;
use crate::base::rpc::{Answer, Call, Peer};
use crate::message::ToolResult;
use crate::provider::text;

pub enum Event {
    Text(String),
    Thought(String),
    Call {
        id: String,
        name: String,
        arguments: Value,
    },
    /// The agent reached for a tool of its own, and its turn has been cancelled.
    Native(String),
    /// How full its window is, and how large.
    Context {
        used: Option<u64>,
        size: Option<u64>,
    },
    /// Anything else, which shows only that it is at work.
    Activity,
    /// The answer to a prompt; `None` if the connection closed first.
    Ended(Option<Answer>),
}

pub struct PendingCalls {
    pub events: UnboundedSender<Event>,
    /// The connection and the session's id, once there is a session.
    pub session: OnceLock<(Arc<Peer>, String)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether a turn is under way that has not been cancelled.
    is_live: bool,
    hold: Duration,
    open: HashMap<String, Open>,
    /// The ACP ids of this turn's calls to qi's tools.
    announced: HashSet<String>,
}

struct Open {
    request_id: Value,
    result: mpsc::Sender<Value>,
}

/// A call that waits for qi. `result` is disconnected if the turn ends first.
pub struct Held {
    pub result: mpsc::Receiver<Value>,
    pub limit: Duration,
    pub id: String,
}

impl PendingCalls {
    pub fn new(events: UnboundedSender<Event>) -> Self {
        Self { events, session: OnceLock::new(), state: Mutex::default() }
    }

    fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn begin_turn(&self, hold: Duration) {
        *self.state.lock() = State { is_live: true, hold, ..State::default() };
    }

    pub fn end_turn(&self, answer: Option<Answer>) {
        *self.state.lock() = State::default();
        self.send(Event::Ended(answer));
    }

    /// Cancels the turn, if one is live.
    pub fn interrupt(&self) {
        self.interrupt_if(|_| true);
    }

    /// Cancels the turn if this call is still open. An agent whose call fails would make it again,
    /// running it twice.
    pub fn give_up(&self, id: &str) {
        self.interrupt_if(|state| state.open.contains_key(id));
    }

    /// The agent has stopped waiting for an MCP request. Some say so of requests that were answered
    /// long ago.
    pub fn withdraw(&self, request_id: &Value) {
        self.interrupt_if(|state| state.open.values().any(|open| open.request_id == *request_id));
    }

    fn interrupt_if(&self, condition: impl FnOnce(&State) -> bool) {
        let mut state = self.state.lock();
        if let Some((peer, id)) = self.session.get()
            && state.is_live
            && condition(&state)
        {
            peer.notify("session/cancel", json!({"sessionId": id}));
            peer.flush();
            state.is_live = false;
            state.open.clear();
        }
    }

    /// Passes an MCP call on to qi. Outside a live turn qi will never see it, so there is nothing
    /// to wait for.
    pub fn hold(&self, request_id: &Value, name: &str, arguments: Value) -> Option<Held> {
        let mut state = self.state.lock();
        state.is_live.then(|| {
            let id = new_id();
            let (sender, result) = mpsc::channel();
            state.open.insert(id.clone(), Open { request_id: request_id.clone(), result: sender });
            self.send(Event::Call { id: id.clone(), name: name.to_owned(), arguments });
            Held { result, limit: state.hold, id }
        })
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.state.lock().open.contains_key(id)
    }

    pub fn has_open_calls(&self) -> bool {
        !self.state.lock().open.is_empty()
    }

    /// Answers the calls that these results belong to: all of them, or none if one is no longer
    /// open.
    pub fn deliver(&self, results: &[&ToolResult]) -> bool {
        let mut state = self.state.lock();
        let all_open = results.iter().all(|result| state.open.contains_key(&result.call_id));
        if all_open {
            for result in results {
                state
                    .open
                    .remove(&result.call_id)
                    .map(|open| open.result.send(feed::mcp_result(&result.outcome)));
            }
        }
        all_open
    }

    /// Takes one call from the agent's ACP channel, and returns the answer if qi has one.
    pub fn hear(&self, call: &Call) -> Option<Value> {
        let update = &call.params["update"];
        let words = || text(&update["content"]["text"]).to_owned();
        let event = match (call.method.as_str(), text(&update["sessionUpdate"])) {
            ("session/request_permission", _) => {
                return Some(guard::verdict(&call.params, self.admit(&call.params["toolCall"])));
            }
            ("session/update", "tool_call") => {
                self.admit(update);
                Event::Activity
            }
            ("session/update", "usage_update") => {
                let count = |key| crate::provider::count(&update[key]).filter(|tokens| *tokens > 0);
                Event::Context { used: count("used"), size: count("size") }
            }
            _ if !self.state.lock().is_live => return None,
            ("session/update", "agent_message_chunk") => Event::Text(words()),
            ("session/update", "agent_thought_chunk") => Event::Thought(words()),
            _ => Event::Activity,
        };
        self.send(event);
        None
    }

    /// Whether the agent may go on with this call. One to a tool of its own ends its turn.
    fn admit(&self, call: &Value) -> bool {
        let mut state = self.state.lock();
        let id = text(&call["toolCallId"]);
        if !state.is_live {
            return false;
        }
        if guard::is_for_host(call) || (!id.is_empty() && state.announced.contains(id)) {
            state.announced.insert(id.to_owned());
            return true;
        }
        drop(state);
        self.send(Event::Native(crate::base::text::one_line(text(&call["title"]), 80)));
        self.interrupt();
        false
    }
}
