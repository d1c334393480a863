//! A run's requests to its model.

use std::sync::Arc;
use std::time::Instant;

use super::Run;
use super::hooks::{self, ChatMessage, Speech};
use super::models::Route;
use super::watcher::Watcher;
use crate::agent::Host;
use crate::base::text;
use crate::config::{Model, Thinking};
use crate::message::{Assistant, Finish, Message, ToolSpec, estimate_tokens};
use crate::protocol::{Halt, Stop};
use crate::provider::{Fault, ModelError, Request};

/// How many times one request may be answered with "too long" and compacted harder.
const OVERFLOW_LIMIT: u32 = 3;

/// What one request asks, apart from where it goes.
struct Prompt<'a> {
    system: &'a str,
    messages: &'a [Arc<Message>],
    tools: &'a [&'a ToolSpec],
    thinking: Thinking,
    /// This is the size of all the above.
    tokens: u64,
    /// This is empty for a request whose prefix will not come again.
    cache_key: &'a str,
    /// A side request, such as one for a summary, gets words that are not the agent's.
    is_side_request: bool,
}

impl From<ModelError> for Halt {
    fn from(error: ModelError) -> Self {
        match error.fault {
            Fault::Aborted => Self::aborted(),
            Fault::Transient(_) => Self::new(Stop::Unavailable, error),
            Fault::BadKey => Self::new(Stop::Unauthorized, error),
            Fault::Policy => Self::new(Stop::Refused, error),
            _ => Self::new(Stop::Error, error),
        }
    }
}

impl Run {
    pub(super) fn connect(&self) -> Result<Route, Halt> {
        let wanted = self.conversation.lock().model.clone();
        let wanted =
            wanted.ok_or_else(|| Halt::new(Stop::Invalid, "no model is set up; use /login"))?;
        let route = self
            .limits
            .check_price(&wanted)
            .and_then(|()| self.engine().route(&wanted, &self.client, self.abort()));
        let route = route.map_err(|error| {
            if self.abort().is_cancelled() {
                Halt::aborted()
            } else {
                Halt::from_error(error, Stop::Invalid)
            }
        })?;
        // An agent's model is known exactly only once the agent has been asked.
        if wanted.bridged
            && let Some(current) = &mut self.conversation.lock().model
            && Arc::ptr_eq(current, &wanted)
        {
            *current = route.model.clone();
        }
        self.state.lock().window = route.model.context_window;
        Ok(route)
    }

    /// The model's next reply to the conversation, compacting first if that is needed.
    pub(super) fn next_reply(&self, step: u64) -> Result<Assistant, Halt> {
        let tools = self.tools();
        let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
        let system = self.state.lock().system.clone();
        self.state.lock().tools.clone_from(&tools);
        if step == 1 {
            self.conversation.lock().overhead = estimate_tokens(system.len())
                + specs.iter().map(|spec| tokens_of(spec)).sum::<u64>();
        }
        let timestamp = || jiff::Timestamp::now().as_millisecond() as f64 / 1e3;
        self.hook(|| hooks::TurnStart { turn_index: step, timestamp: timestamp() });
        let mut reply = self.request_until_answered(step, &system, &specs)?;
        self.recover_calls(&mut reply);
        let hook = self.hook(|| hooks::MessageEnd {
            message: Speech {
                tool_calls: Some(reply.calls().map(|call| call.name.clone()).collect()),
                tool_call_ids: Some(reply.calls().map(|call| call.id.clone()).collect()),
                ..Speech::new("assistant", &reply.text())
            },
        });
        if let Some(hook) = hook.filter(|hook| hook.message.content != reply.text()) {
            reply.set_text(hook.message.content);
        }
        Ok(reply)
    }

    /// Asks again after each failure that compaction, a fresh key or another model can cure.
    fn request_until_answered(
        &self,
        step: u64,
        system: &Arc<str>,
        tools: &[&ToolSpec],
    ) -> Result<Assistant, Halt> {
        let mut overflows = 0;
        let mut is_key_fresh = false;
        loop {
            let route = self.connect()?;
            let model = &route.model;
            self.limits.check()?;
            self.compact_if_full(model)?;
            self.limits.begin_request()?;
            let mut error = match self.request_next_turn(&route, system, tools) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match (error.fault, error.partial.take()) {
                (Fault::Aborted, Some(partial)) => return Ok(*partial),
                (Fault::ContextFull, _)
                    if overflows < OVERFLOW_LIMIT
                        // The refusal may have told of a smaller window.
                        && self.compact_after_overflow(&self.connect()?.model, overflows)? =>
                {
                    overflows += 1
                }
                (Fault::BadKey, _)
                    if !is_key_fresh && step > 1 && self.setup().config.credentials.refresh() =>
                {
                    is_key_fresh = true
                }
                _ if self.fall_back(model, &error)? => {}
                (_, partial) => {
                    if let Some(partial) = partial {
                        self.record(Message::Assistant(*partial))?;
                    }
                    if error.fault == Fault::ContextFull
                        && step == 1
                        && self.conversation.lock().leave_oversized_message(model.context_window)?
                    {
                        error.message += "; the message is too long for this model, and the \
                                          session goes on without it";
                    }
                    return Err(error.into());
                }
            }
        }
    }

    fn request_next_turn(
        &self,
        route: &Route,
        system: &Arc<str>,
        tools: &[&ToolSpec],
    ) -> Result<Assistant, ModelError> {
        let conversation = self.conversation.lock();
        let cache_key = text::head(conversation.session.id(), 64).to_owned();
        let messages = conversation.history.messages();
        let tokens = conversation.context_tokens();
        let thinking = conversation.thinking;
        let chosen = conversation.thinking_is_chosen.then_some(thinking);
        drop(conversation);
        self.engine().warn_of_losses(&route.model, chosen, &messages);

        let (system, messages) = self.offer_context(system, messages);
        self.hook(|| hooks::MessageStart { message: Speech::new("assistant", "") });
        let prompt = Prompt {
            system: &system,
            messages: &messages,
            tools,
            thinking,
            tokens,
            cache_key: &cache_key,
            is_side_request: false,
        };
        self.while_tools_rest(|| self.send(route, &prompt))
    }

    /// Sends one prompt with no tools, outside the conversation, for a summary or a title.
    pub(super) fn side_request(
        &self,
        system: &str,
        prompt: String,
    ) -> Result<Assistant, ModelError> {
        let route = self.limits.begin_request().and_then(|()| self.connect());
        let route = route.map_err(|halt| ModelError::new(Fault::Fatal, halt.message))?;
        let prompt = Prompt {
            system,
            messages: &[Arc::new(Message::user(&*self.engine().secrets.hide(&prompt)))],
            tools: &[],
            thinking: Thinking::Off,
            tokens: estimate_tokens(system.len() + prompt.len()),
            cache_key: "",
            is_side_request: true,
        };
        self.send(&route, &prompt)
    }

    fn send(&self, route: &Route, prompt: &Prompt<'_>) -> Result<Assistant, ModelError> {
        let setup = self.setup();
        let model = &*route.model;
        // A host that enforces a schema may leave the model no way to call a tool, so it is asked
        // only when that cannot matter or the model has failed without it.
        let is_schema_enforced = !prompt.is_side_request
            && (prompt.tools.is_empty() || self.state.lock().failed_answers > 0);
        let request = Request {
            agent: if prompt.is_side_request { "(aside)" } else { &self.agent.name },
            model,
            access: &route.access,
            system: prompt.system,
            messages: prompt.messages,
            tools: prompt.tools,
            thinking: model.level(prompt.thinking),
            thinking_budgets: &setup.config.settings.thinking_budgets,
            max_tokens: model.output_cap(prompt.tokens),
            tokens: prompt.tokens,
            must_call: !prompt.is_side_request && self.must_call(),
            cache_key: prompt.cache_key,
            schema: if is_schema_enforced {
                self.schema().map(|schema| &schema.json)
            } else {
                None
            },
        };
        tracing::debug!(
            agent = request.agent,
            model = model.name(),
            messages = prompt.messages.len(),
            tokens = prompt.tokens,
            "request"
        );
        let started = Instant::now();
        let mut watcher =
            Watcher { run: self, is_side_request: prompt.is_side_request, so_far: String::new() };
        let mut outcome = route.source.reply(request, self.abort(), &mut watcher);
        match &mut outcome {
            Ok(reply) => {
                tracing::debug!(
                    finish = ?reply.finish,
                    usage = ?reply.usage,
                    elapsed = ?started.elapsed(),
                    "reply"
                );
                self.charge(model, prompt, reply);
            }
            Err(error) => {
                tracing::debug!(fault = ?error.fault, elapsed = ?started.elapsed(), "no reply");
                self.suggest_model(model, error);
                if let Some(partial) = &mut error.partial {
                    self.charge(model, prompt, partial);
                }
            }
        }
        outcome
    }

    /// A host may serve models that no list has, so a slip in the name shows only when it refuses.
    fn suggest_model(&self, model: &Model, error: &mut ModelError) {
        let config = self.engine().config();
        let Ok(provider) = config.catalog.provider(&model.provider) else { return };
        if matches!(error.status, Some(400 | 404)) && provider.served_ids().all(|id| id != model.id)
        {
            error.message += &text::did_you_mean(&model.id, provider.served_ids());
        }
    }

    /// What the host did not count is charged all the same, so budgets then go by an estimate.
    fn charge(&self, model: &Model, prompt: &Prompt<'_>, reply: &mut Assistant) {
        let mut counted = reply.usage;
        if counted.total() == 0 {
            counted.input = prompt.tokens;
            counted.output = Message::Assistant(reply.clone()).estimated_tokens();
            counted.cost = model.price(&counted);
            let was_cut = matches!(reply.finish, Finish::Aborted | Finish::Error);
            reply.usage.cost = if was_cut { counted.cost } else { None };
        }
        self.limits.spend(&counted);
        self.spend(reply.usage);
    }

    /// Lets extensions change what this one request sees.
    fn offer_context(
        &self,
        system: &Arc<str>,
        messages: Vec<Arc<Message>>,
    ) -> (Arc<str>, Vec<Arc<Message>>) {
        let mut offered = Vec::new();
        let hook = self.hook(|| {
            offered.extend(messages.iter().map(|message| ChatMessage::from(&**message)));
            let opening = ChatMessage {
                role: "system".into(),
                content: system.to_string(),
                ..ChatMessage::default()
            };
            hooks::Context {
                messages: [opening].into_iter().chain(offered.iter().cloned()).collect(),
            }
        });
        let Some(hook) = hook else { return (system.clone(), messages) };
        let secrets = &self.engine().secrets;
        let mut systems = Vec::new();
        let mut restored = Vec::new();
        let mut next = 0;
        for mut message in hook.messages {
            if message.role == "system" {
                systems.push(message.content);
            } else if let Some(distance) =
                offered[next..].iter().position(|original| *original == message)
            {
                // A message that comes back unchanged keeps its pictures, thinking and signatures.
                restored.push(messages[next + distance].clone());
                next += distance + 1;
            } else {
                message.content = secrets.hide(&message.content).into_owned();
                for argument in
                    message.tool_calls.iter_mut().flat_map(|call| call.args.values_mut())
                {
                    secrets.hide_in(argument);
                }
                restored.push(Arc::new(message.into()));
            }
        }
        (secrets.hide(&systems.join("\n\n")).into(), restored)
    }
}

pub(super) fn tokens_of(spec: &ToolSpec) -> u64 {
    estimate_tokens(
        spec.name.len() + spec.description.len() + spec.parameters.to_string().len() + 64,
    )
}
