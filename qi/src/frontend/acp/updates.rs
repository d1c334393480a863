//! One session's events as `session/update` notifications and permission requests.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::wire::{Chunk, Content, Params, Update};
use super::{cards, options};
use crate::base::rpc::Peer;
use crate::base::{runtime, text};
use crate::frontend::output::complain;
use crate::protocol::{
    self, Agent, Answer, Command, Connection, Envelope, Event, Form, Level, OpenQuestion, Snapshot,
    Status, Stop, ToolCall,
};

/// How much of a running call's output is shown. Each update replaces the last, so all of it is
/// sent each time.
const PROGRESS_LIMIT: usize = 8 << 10;

pub struct Updates {
    client: Arc<Peer>,
    connection: Connection,
    cwd: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The client's name for the session is empty until it knows of it.
    session: String,
    snapshot: Snapshot,
    /// What came up before the client knew of the session.
    early_remarks: Vec<String>,
    /// Numbers the messages, so that a client can tell where one ends.
    message: u64,
    /// Whether words of an unfinished reply have gone out.
    has_spoken: bool,
    /// How often each call id has been seen, since some hosts use one again.
    uses: HashMap<String, u32>,
    /// The ids shown for calls that asked for permission and have not started.
    announced: HashMap<String, String>,
    /// The running calls are filed by run and call id.
    running: HashMap<(u64, String), Running>,
    questions: HashMap<u64, AbortHandle>,
    /// The last update of each kind that describes the session.
    told: HashMap<&'static str, Value>,
}

struct Running {
    shown_id: String,
    progress: String,
}

impl State {
    fn fresh_id(&mut self, call_id: &str) -> String {
        let uses = self.uses.entry(call_id.into()).or_default();
        *uses += 1;
        if *uses == 1 { call_id.into() } else { format!("{call_id}#{uses}") }
    }
}

impl Updates {
    pub fn new(
        client: Arc<Peer>,
        connection: Connection,
        snapshot: Snapshot,
        cwd: PathBuf,
    ) -> Self {
        // The numbers start anywhere, so that they do not meet those that a client kept from before
        // a resume.
        let state =
            State { message: u64::from(fastrand::u32(..)) << 16, snapshot, ..State::default() };
        Self { client, connection, cwd, state: Mutex::new(state) }
    }

    pub fn attach(&self, session: &str) {
        let state = &mut *self.state.lock();
        state.session = session.into();
        state.told.insert("session_info_update", json!({"title": null}));
    }

    fn send(&self, state: &State, kind: &str, fields: impl Serialize) {
        let update = Update { session_update: kind, fields };
        self.client.notify("session/update", Params { session_id: &state.session, update });
    }

    fn chunk(&self, state: &State, kind: &str, content: impl Serialize) {
        self.send(state, kind, Chunk { message_id: format!("{:x}", state.message), content });
    }

    /// A message of its own from qi: the answer to a command, or during a run an aside that is no
    /// part of the answer.
    fn say(&self, state: &mut State, text: &str) {
        if state.session.is_empty() {
            return state.early_remarks.push(text.into());
        }
        let kind =
            if state.snapshot.is_running { "agent_thought_chunk" } else { "agent_message_chunk" };
        state.message += u64::from(!state.has_spoken);
        self.chunk(state, kind, cards::text_block(&format!("{text}\n\n")));
        state.message += u64::from(!state.has_spoken);
    }

    /// Sends an update unless the client has had the same one.
    fn tell(&self, state: &mut State, kind: &'static str, update: Value) {
        if state.told.insert(kind, update.clone()).as_ref() != Some(&update) {
            self.send(state, kind, update);
        }
    }

    /// The options for a response, which then need no update.
    pub fn config_options(&self) -> Value {
        let current =
            options::current(&options::status(&self.connection), &options::offer(&self.connection));
        let options = json!({"configOptions": current});
        self.state.lock().told.insert("config_option_update", options.clone());
        options
    }

    /// Brings the client's picture of the session up to date.
    pub fn refresh(&self) {
        let status = options::status(&self.connection);
        let offer = options::offer(&self.connection);
        let state = &mut *self.state.lock();
        self.tell(
            state,
            "available_commands_update",
            json!({"availableCommands": options::commands(&offer)}),
        );
        self.tell(
            state,
            "config_option_update",
            json!({"configOptions": options::current(&status, &offer)}),
        );
        self.tell(state, "session_info_update", json!({"title": status.name}));
        self.tell_usage(state, &status);
        self.client.flush();
    }

    fn tell_usage(&self, state: &mut State, status: &Status) {
        let Some(model) = &status.model else { return };
        let cost = status.usage.cost.map(|amount| json!({"amount": amount, "currency": "USD"}));
        let usage =
            json!({"used": status.context_tokens, "size": model.context_window, "cost": cost});
        self.tell(state, "usage_update", usage);
    }

    /// Sends the conversation so far.
    pub fn replay(&self) {
        use protocol::Content::{Answer, Thinking, Tool, User};
        let state = &mut *self.state.lock();
        for item in state.snapshot.transcript.items.clone() {
            match item.content {
                User(user) if user.injected_by.is_none() => {
                    let text = (!user.text.is_empty()).then(|| cards::text_block(&user.text));
                    for block in text.into_iter().chain(user.images.iter().map(cards::image_block))
                    {
                        self.chunk(state, "user_message_chunk", block);
                    }
                }
                Thinking { text } => {
                    self.chunk(state, "agent_thought_chunk", cards::text_block(&text))
                }
                Answer { text } => {
                    self.chunk(state, "agent_message_chunk", cards::text_block(&text))
                }
                Tool { result: Some(result), .. } => {
                    let mut card = cards::call(&result.tool, &result.args, &self.cwd);
                    cards::finish(&mut card, &result, &self.cwd);
                    card["toolCallId"] = json!(state.fresh_id(&result.call_id));
                    self.send(state, "tool_call", card);
                }
                _ => {}
            }
            state.message += 1;
        }
    }

    /// The engine asks before it announces the call, but a client wants to have seen what it is
    /// asked about.
    fn ask(&self, state: &mut State, OpenQuestion { id, question }: OpenQuestion) {
        let connection = self.connection.clone();
        let (Some(call), Form::Pick(picker)) = (question.call, question.form) else {
            return connection.send(Command::Answer { question: id, answer: None });
        };
        let mut card = cards::call(&call.name, &call.args, &self.cwd);
        if let Some(diff) = &question.diff {
            cards::show(&mut card, diff, &call.args, &self.cwd);
        } else {
            card["content"] = json!([cards::output(&question.detail)]);
        }
        let shown_id = state.fresh_id(&call.id);
        card["toolCallId"] = json!(shown_id);
        card["status"] = json!("pending");
        state.announced.insert(call.id, shown_id);
        self.send(state, "tool_call", card.clone());
        let options = picker.choices.iter().map(|choice| {
            let kind = match choice.value.as_str() {
                "yes" => "allow_once",
                "always" => "allow_always",
                _ => "reject_once",
            };
            json!({"optionId": choice.value, "name": choice.label, "kind": kind})
        });
        let request = json!({
            "sessionId": state.session,
            "toolCall": card,
            "options": options.collect::<Vec<_>>(),
        });
        let response = self.client.request("session/request_permission", request);
        let waiting = runtime::handle().spawn(async move {
            // If the client has gone, an abort is on its way, and a no would only start another
            // request.
            let Ok(response) = response.await else { return };
            let outcome = &response.unwrap_or_default()["outcome"];
            let is_chosen = |choice: &&protocol::Choice| {
                outcome["outcome"] == "selected" && outcome["optionId"] == *choice.value
            };
            let answer =
                picker.choices.iter().find(is_chosen).map(|choice| Answer::new(&choice.value));
            connection.send(Command::Answer { question: id, answer });
        });
        state.questions.insert(id, waiting.abort_handle());
    }

    fn start_call(&self, state: &mut State, agent: &Agent, call: ToolCall) {
        let announced = state.announced.remove(&call.id);
        let kind = if announced.is_some() { "tool_call_update" } else { "tool_call" };
        let shown_id = announced.unwrap_or_else(|| state.fresh_id(&call.id));
        let mut card = cards::call(&call.name, &call.args, &self.cwd);
        if !agent.is_main() {
            card["title"] =
                json!(format!("{}: {}", agent.name, card["title"].as_str().unwrap_or_default()));
        }
        card["toolCallId"] = json!(shown_id);
        card["status"] = json!("in_progress");
        self.send(state, kind, card);
        state.running.insert((agent.run, call.id), Running { shown_id, progress: String::new() });
    }

    fn progress(&self, state: &mut State, key: &(u64, String), more: &str) {
        let Some(call) = state.running.get_mut(key) else { return };
        call.progress =
            text::tail(&(std::mem::take(&mut call.progress) + more), PROGRESS_LIMIT).into();
        let update =
            json!({"toolCallId": call.shown_id, "content": [cards::output(&call.progress)]});
        self.send(state, "tool_call_update", update);
    }

    /// A child run's words go on the call that started it.
    fn child_said(&self, state: &mut State, agent: &Agent, words: &str) {
        let parents = state
            .running
            .keys()
            .filter(|(run, id)| *run < agent.run && agent.parent_call.as_deref() == Some(id));
        if !words.trim().is_empty()
            && let Some(key) = parents.max().cloned()
        {
            self.progress(state, &key, &format!("{}: {}\n", agent.name, words.trim()));
        }
    }

    fn main_event(&self, state: &mut State, event: Event) {
        match event {
            Event::AgentStart { .. } => {
                for remark in std::mem::take(&mut state.early_remarks) {
                    self.say(state, &remark);
                }
            }
            Event::AgentEnd(_) | Event::Reply { .. } => {
                state.message += 1;
                state.has_spoken = false;
            }
            Event::Status(status) if state.snapshot.is_running => self.tell_usage(state, &status),
            Event::Output { text } if !text.trim_end().contains('\n') => self.say(state, &text),
            Event::Output { text } => self.say(state, &cards::fenced(&text)),
            Event::Diff { diff, .. } => self.say(state, &cards::fenced(&diff.to_string())),
            Event::Notice { level: Level::Info | Level::Warning | Level::Error, text }
            | Event::Error { message: text, stop: None } => self.say(state, &text),
            // A stop reason cannot say which budget it was.
            Event::Error { message, stop: Some(Stop::Budget) } => self.say(state, &message),
            _ => {
                let Some(remark) = event.remark() else { return };
                // Words that went out cannot be taken back, so the reader is told why they are
                // about to come again.
                if std::mem::take(&mut state.has_spoken) {
                    self.chunk(
                        state,
                        "agent_message_chunk",
                        cards::text_block(&format!("\n\n[{remark}]\n\n")),
                    );
                    state.message += 1;
                } else {
                    self.say(state, &remark);
                }
            }
        }
    }

    pub fn show(&self, Envelope { agent, event, .. }: Envelope) {
        if let Event::Notice { level: Level::Warning, text } = &event {
            complain(format_args!("qi: warning: {text}"));
        }
        let agent = &agent;
        let state = &mut *self.state.lock();
        state.snapshot.apply(agent, &event);
        match event {
            Event::TextDelta { .. } | Event::ThinkingDelta { .. } if !agent.is_main() => {}
            Event::TextDelta { text } => {
                state.has_spoken = true;
                self.chunk(state, "agent_message_chunk", Content::Text { text: &text });
            }
            Event::ThinkingDelta { text } => {
                self.chunk(state, "agent_thought_chunk", Content::Text { text: &text })
            }
            Event::Ask(open) => self.ask(state, open),
            Event::QuestionClosed { id } => {
                if let Some(waiting) = state.questions.remove(&id) {
                    waiting.abort();
                }
            }
            Event::ToolStart(call) => self.start_call(state, agent, call),
            Event::ToolUpdate { call_id, text, .. } => {
                self.progress(state, &(agent.run, call_id), &text)
            }
            Event::ToolEnd(result) => {
                if let Some(call) = state.running.remove(&(agent.run, result.call_id.clone())) {
                    let mut card = json!({"toolCallId": call.shown_id});
                    cards::finish(&mut card, &result, &self.cwd);
                    self.send(state, "tool_call_update", card);
                }
            }
            _ if agent.is_main() => self.main_event(state, event),
            Event::Reply { reply, .. } => self.child_said(state, agent, &reply.text()),
            _ => {}
        }
    }
}
