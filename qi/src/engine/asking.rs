//! A run's requests to its model.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Hook, Run};
use crate::agent::Host;
use crate::config::{Model, Thinking};
use crate::event::{Event, Halt, Retry, Stop};
use crate::message::{
    Assistant, Block, Finish, Message, Outcome, ToolCall, ToolResult, ToolSpec, User, estimate_tokens,
};
use crate::provider::{Access, Body, Delta, Fault, Headers, ModelError, Observer, Request, bridge};

/// How many times one request may be answered with "too long" and compacted harder.
const OVERFLOW_LIMIT: u32 = 3;

/// What one request asks, apart from where it goes.
pub(super) struct Ask<'a> {
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a [&'a ToolSpec],
    pub thinking: Thinking,
    /// The size of all the above.
    pub tokens: u64,
    /// Empty for a request whose prefix will not come again.
    pub cache_key: &'a str,
}

impl From<ModelError> for Halt {
    fn from(error: ModelError) -> Self {
        match error.fault {
            Fault::Aborted => Self::aborted(),
            Fault::Passing(_) => Self::new(Stop::Unavailable, error),
            _ => Self::new(Stop::Error, error),
        }
    }
}

impl Run {
    pub(super) fn connect(&self) -> Result<(Arc<Model>, Access), Halt> {
        let model = self.conversation.lock().model.clone();
        let model = model.ok_or_else(|| Halt::new(Stop::Usage, "no model is set up; use /login"))?;
        let connected = self.limits.check_price(&model).and_then(|()| match self.engine().replay.get() {
            Some(replay) => Ok((replay.model.clone(), Access::default())),
            None if model.bridged => Ok((self.connect_agent(&model)?, Access::default())),
            None => self.engine().connect(&model, self.abort()),
        });
        let (model, access) = connected.map_err(|error| {
            if self.abort().is_cancelled() { Halt::aborted() } else { Halt::from_error(error, Stop::Usage) }
        })?;
        self.state.lock().window = model.context_window;
        Ok((model, access))
    }

    /// Settles which of an agent's models is meant, and takes up what has been learnt of it since the last request.
    fn connect_agent(&self, wanted: &Arc<Model>) -> anyhow::Result<Arc<Model>> {
        let config = self.engine().config();
        let model = bridge::prepare(&config, wanted, self.abort())?;
        self.conversation
            .lock()
            .model
            .iter_mut()
            .filter(|now| Arc::ptr_eq(now, wanted))
            .for_each(|now| *now = model.clone());
        if self.engine().mode.is_interactive() && bridge::has_other_models(&config, &model.provider) {
            self.engine().reload_config().unwrap_or_else(|error| self.engine().warn(error));
        }
        Ok(model)
    }

    /// The model's next reply to the conversation, compacting first if that is needed.
    pub(super) fn next_reply(&self, step: u64) -> Result<Assistant, Halt> {
        let tools = self.tools();
        let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
        let system = self.state.lock().system.clone();
        self.state.lock().tools.clone_from(&tools);
        if step == 1 {
            self.conversation.lock().overhead =
                estimate_tokens(system.len()) + specs.iter().map(|spec| tokens_of(spec)).sum::<u64>();
        }
        self.notify(
            Hook::TurnStart,
            || json!({"turn_index": step, "timestamp": jiff::Timestamp::now().as_millisecond() as f64 / 1e3}),
        );
        let (mut overflows, mut key_is_fresh) = (0, false);
        let mut reply = loop {
            let (model, access) = self.connect()?;
            self.limits.allow(false)?;
            self.compact_if_full(&model)?;
            self.limits.allow(true)?;
            let (messages, tokens, thinking, cache_key) = {
                let conversation = self.conversation.lock();
                let id = crate::base::text::head(conversation.session.id(), 64).to_owned();
                (conversation.history.messages(), conversation.context_tokens(), conversation.thinking, id)
            };
            let (system, messages) = self.offer_context(&system, messages);
            self.notify(Hook::MessageStart, || json!({"message": {"role": "assistant", "content": ""}}));
            let ask =
                Ask { system: &system, messages: &messages, tools: &specs, thinking, tokens, cache_key: &cache_key };
            let mut error = match self.while_tools_rest(|| self.send(&model, &access, &ask, true)) {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            match (error.fault, error.partial.take()) {
                (Fault::Aborted, Some(partial)) => break *partial,
                (Fault::ContextFull, _)
                    if overflows < OVERFLOW_LIMIT && self.compact_after_overflow(&model, overflows)? =>
                {
                    overflows += 1
                }
                (Fault::BadKey, _) if !key_is_fresh && step > 1 && self.setup().config.credentials.refresh() => {
                    key_is_fresh = true
                }
                _ if self.fall_back(&model, &error)? => {}
                (_, partial) => {
                    partial.into_iter().try_for_each(|partial| self.record(Message::Assistant(*partial)))?;
                    if error.fault == Fault::ContextFull
                        && step == 1
                        && self.conversation.lock().leave_oversized_message(model.context_window)?
                    {
                        error.message += "; the message is too long for this model, and the session goes on without it";
                    }
                    let is_refusal = error.fault == Fault::BadKey && self.agent.is_main();
                    self.engine().key_refused.store(is_refusal, std::sync::atomic::Ordering::Relaxed);
                    return Err(error.into());
                }
            }
        };
        let payload = || {
            let (names, ids): (Vec<_>, Vec<_>) = reply.calls().map(|call| (&call.name, &call.id)).unzip();
            json!({"message": {"role": "assistant", "content": reply.text(), "tool_calls": names, "tool_call_ids": ids}})
        };
        let patched = self.hook(Hook::MessageEnd, payload).unwrap_or_default();
        if let Some(content) = patched["message"]["content"].as_str().filter(|content| *content != reply.text()) {
            reply.set_text(content.to_owned());
        }
        Ok(reply)
    }

    /// One prompt with no tools, outside the conversation: a summary or a title.
    pub(super) fn ask_aside(&self, system: &str, prompt: String) -> Result<Assistant, ModelError> {
        let (model, access) = self
            .limits
            .allow(true)
            .and_then(|()| self.connect())
            .map_err(|halt| ModelError::new(Fault::Fatal, halt.message))?;
        let tokens = estimate_tokens(system.len() + prompt.len());
        let messages = [Arc::new(Message::user(&*self.engine().secrets.hide(&prompt)))];
        let ask = Ask { system, messages: &messages, tools: &[], thinking: Thinking::Off, tokens, cache_key: "" };
        self.send(&model, &access, &ask, false)
    }

    fn send(&self, model: &Model, access: &Access, ask: &Ask<'_>, shown: bool) -> Result<Assistant, ModelError> {
        let setup = self.setup();
        // Some hosts refuse a request whose input and allowed output together exceed the window.
        let room = model.context_window.saturating_sub(ask.tokens.saturating_add(ask.tokens / 16 + 64));
        let request = Request {
            model,
            access,
            system: ask.system,
            messages: ask.messages,
            tools: ask.tools,
            thinking: model.level(ask.thinking),
            thinking_budgets: &setup.config.settings.thinking_budgets,
            max_tokens: model.max_tokens.min(room.max((model.context_window / 16).clamp(256, 4096))),
            cache_key: ask.cache_key,
            // A host that enforces a schema may leave the model no way to call a tool, so it is asked only when that
            // cannot matter or the model has failed without it.
            schema: self
                .schema()
                .filter(|_| shown && (ask.tools.is_empty() || self.state.lock().failed_answers > 0))
                .map(|schema| &schema.json),
        };
        let (engine, agent) = (self.engine(), if shown { &self.agent.name } else { "(aside)" });
        let watcher = &mut Watcher { run: self, shown, so_far: String::new() };
        let mut reply = match engine.replay.get() {
            Some(replay) => replay.reply(agent, &request, watcher, &|line, how| self.departs(line, how)),
            None if model.bridged => bridge::complete(&setup.config, &request, &engine.secrets, self.abort(), watcher),
            None => self.client.complete(request, self.abort(), watcher),
        };
        if let Some(Err(error)) = engine.recorder.get().map(|recorder| recorder.add(agent, &request, &reply)) {
            reply = Err(ModelError::new(Fault::Fatal, format!("cannot write the recording: {error}")));
        }
        let mut reply = reply.map_err(|mut error| {
            // A host may serve models that no list has, so a slip in the name shows only now.
            let listed = setup.config.catalog.provider(&model.provider).map_or(&[][..], |provider| &provider.models);
            if matches!(error.status, Some(400 | 404)) && listed.iter().all(|known| known.id != model.id) {
                error.message +=
                    &crate::base::text::did_you_mean(&model.id, listed.iter().map(|known| known.id.as_str()));
            }
            error
        });

        if let Some(reply) = reply.as_mut().map_or_else(|error| error.partial.as_deref_mut(), Some) {
            // What the host did not count is charged all the same, so budgets go by an estimate.
            let mut counted = reply.usage;
            if counted.total() == 0 {
                (counted.input, counted.output) = (ask.tokens, Message::Assistant(reply.clone()).estimated_tokens());
                counted.cost = model.price(&counted);
                reply.usage.cost = counted.cost.filter(|_| matches!(reply.finish, Finish::Aborted | Finish::Error));
            }
            self.limits.spend(&counted);
            self.spend(reply.usage);
        }
        reply
    }

    /// Lets extensions change what this one request sees.
    fn offer_context(&self, system: &Arc<str>, messages: Vec<Arc<Message>>) -> (Arc<str>, Vec<Arc<Message>>) {
        let mut offered = Vec::new();
        let Some(patched) = self.hook(Hook::Context, || {
            offered.push(json!({"role": "system", "content": &**system, "tool_calls": [], "tool_call_id": null}));
            offered.extend(messages.iter().map(|message| chat_message(message)));
            json!({"messages": offered})
        }) else {
            return (system.clone(), messages);
        };
        let Some(returned) = patched["messages"].as_array() else { return (system.clone(), messages) };
        let (systems, rest): (Vec<_>, Vec<_>) = returned.iter().partition(|message| message["role"] == "system");
        let system = systems.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n\n");
        // A message that comes back unchanged keeps what extensions cannot see: pictures, thinking and signatures.
        let secrets = &self.engine().secrets;
        let mut next = 1;
        let restored =
            rest.into_iter().map(|message| match offered[next..].iter().position(|original| original == message) {
                Some(distance) => {
                    next += distance + 1;
                    messages[next - 2].clone()
                }
                None => {
                    let mut message = message.clone();
                    secrets.hide_in(&mut message);
                    Arc::new(from_chat_message(&message))
                }
            });
        (secrets.hide(&system).into(), restored.collect())
    }
}

pub(super) fn tokens_of(spec: &ToolSpec) -> u64 {
    estimate_tokens(spec.name.len() + spec.description.len() + spec.parameters.to_string().len() + 64)
}

/// A message as hooks see it.
pub fn chat_message(message: &Message) -> Value {
    let calls = match message {
        Message::Assistant(reply) => {
            reply.calls().map(|call| json!({"id": call.id, "name": call.name, "args": call.args})).collect()
        }
        _ => Vec::new(),
    };
    let call_id = if let Message::Tool(result) = message { Some(&result.call_id) } else { None };
    json!({"role": message.role(), "content": message.text().as_str(), "tool_calls": calls, "tool_call_id": call_id})
}

fn from_chat_message(json: &Value) -> Message {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match json["role"].as_str() {
        Some("assistant") => {
            let calls = json["tool_calls"].as_array().into_iter().flatten().map(|call| {
                let args = call["args"].as_object().cloned().unwrap_or_default();
                Block::ToolCall(ToolCall {
                    id: text(&call["id"]),
                    name: text(&call["name"]),
                    args,
                    ..ToolCall::default()
                })
            });
            Message::Assistant(Assistant {
                blocks: [Block::text(text(&json["content"]))].into_iter().chain(calls).collect(),
                ..Assistant::default()
            })
        }
        Some("tool") => {
            let call = ToolCall { id: text(&json["tool_call_id"]), ..ToolCall::default() };
            Message::Tool(ToolResult::new(&call, Outcome::ok(text(&json["content"]))))
        }
        _ => Message::User(User::new(text(&json["content"]))),
    }
}

/// Turns a request's progress into events and hooks.
struct Watcher<'a> {
    run: &'a Run,
    /// False for a side request, whose words are not the agent's.
    shown: bool,
    /// Kept only while a hook wants it.
    so_far: String,
}

impl Observer for Watcher<'_> {
    fn outgoing(&mut self, body: &mut Body, headers: &mut Headers) {
        let (engine, abort) = (self.run.engine(), self.run.abort());
        let payload = || json!({"payload": body.parse()});
        if let Some(patched) =
            engine.hook(Hook::BeforeProviderRequest, abort, payload).filter(|patched| patched["payload"].is_object())
        {
            *body = patched["payload"].to_string().into_bytes().into();
        }
        let payload = || json!({"headers": headers.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect::<Map<_, _>>()});
        if let Some(Value::Object(patched)) =
            engine.hook(Hook::BeforeProviderHeaders, abort, payload).map(|mut patched| patched["headers"].take())
        {
            let set = patched.into_iter().filter(|(_, value)| !value.is_null());
            *headers = set.map(|(name, value)| (name, crate::base::text::plain(&value))).collect();
        }
    }

    fn response(&mut self, status: u16, headers: &ureq::http::HeaderMap) {
        self.run.engine().notify(Hook::AfterProviderResponse, self.run.abort(), || {
            let headers =
                headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()));
            json!({"status": status, "headers": headers.collect::<Map<_, _>>()})
        });
    }

    fn delta(&mut self, delta: Delta<'_>) {
        if !self.shown {
            return;
        }
        let (event, text, reasoning) = match delta {
            Delta::Text(piece) => (Event::TextDelta(piece.into()), piece, ""),
            Delta::Thinking(piece) => (Event::ThinkingDelta(piece.into()), "", piece),
        };
        self.run.emit(event);
        self.run.notify(Hook::MessageUpdate, || {
            self.so_far.push_str(text);
            json!({"message": {"role": "assistant", "content": self.so_far}, "assistantMessageEvent": {"text": text, "reasoning": reasoning}})
        });
    }

    fn idle(&mut self) {
        self.run.engine().sink.flush();
    }

    fn retry(&mut self, retry: Retry) {
        self.so_far.clear();
        if self.shown || self.run.engine().is_running() {
            self.run.emit(Event::Retry(retry));
        }
    }
}
