//! One of the agent's sessions, kept in step with one of qi's conversations.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::endpoint::Endpoint;
use super::feed::{self, Feed};
use super::link::Link;
use super::options::Options;
use super::pending_calls::{Event, PendingCalls};
use super::usage::{self, Estimates};
use super::{fatal, survey};
use crate::base::rpc::Answer;
use crate::base::{Abort, runtime, stable_hash};
use crate::config::catalog::{Agent, Offer};
use crate::config::{Config, Thinking};
use crate::message::{Assistant, Finish, Message, estimate_tokens};
use crate::provider::draft::Kind;
use crate::provider::{Delta, Fault, ModelError, PartialReply, Request, text};

/// How long after one call qi waits for others, and for words that come by the slower channel.
const GATHER: Duration = Duration::from_millis(25);
/// How long a cancelled turn may take to end.
const WIND_DOWN: Duration = Duration::from_secs(10);
/// The waits before a prompt is sent again to an agent that is still busy with a cancelled turn.
const BUSY_DELAYS_MS: [u64; 4] = [200, 400, 800, 1600];
const CORRECTION_LIMIT: u32 = 2;

pub struct Session {
    link: Link,
    endpoint: Endpoint,
    pending_calls: Arc<PendingCalls>,
    events: UnboundedReceiver<Event>,
    options: Options,
    /// A hash of the command line and the system prompt, neither of which can change in a session.
    basis: u64,
    /// The fingerprints of the messages that the agent has seen or written.
    seen: Vec<u64>,
    /// The model, level and window of the latest prompt.
    setting: (String, Option<Thinking>, u64),
    /// This is `Some` until the latest prompt is answered.
    turn: Option<Turn>,
    /// Whether the latest turn was cut short, after which the agent may be busy for a moment.
    was_cancelled: bool,
    /// The tool of its own for which the agent's turn was cancelled, until it has been told.
    native: Option<String>,
    corrections: u32,
}

struct Turn {
    prompt: Vec<Value>,
    /// Whether the agent has said or called anything.
    has_begun: bool,
    had_rounds: bool,
    refusals: usize,
}

fn basis(agent: &Agent, request: &Request<'_>) -> u64 {
    stable_hash(
        json!([agent.command, agent.args, agent.env, request.system]).to_string().as_bytes(),
    )
}

fn setting(request: &Request<'_>) -> (String, Option<Thinking>, u64) {
    (request.model.id.clone(), request.thinking, request.model.context_window)
}

impl Session {
    pub fn start(
        config: &Config,
        agent: &Agent,
        request: &Request<'_>,
        abort: &Abort,
    ) -> Result<Self, ModelError> {
        let (sender, events) = unbounded_channel();
        let pending_calls = Arc::new(PendingCalls::new(sender));
        let endpoint = Endpoint::open(pending_calls.clone(), request.tools)
            .map_err(|error| fatal(format_args!("cannot serve qi's tools on loopback: {error}")))?;
        let listener = pending_calls.clone();
        let link = Link::open(config, agent, abort, move |call| listener.hear(call))?;
        let servers =
            Vec::from_iter(link.can("mcpCapabilities", "http").then(|| endpoint.declaration()));
        if servers.is_empty() && !request.tools.is_empty() {
            return Err(fatal(format_args!(
                "`{}` cannot use qi's tools: it takes no MCP server over HTTP",
                agent.name
            )));
        }
        let mut options = Options::open(&link, &servers, abort)?;
        pending_calls.session.get_or_init(|| (link.peer.clone(), options.session.clone()));
        survey::survey(
            config,
            agent,
            &link,
            &mut options,
            &Offer::load(agent, &config.paths.agent),
            abort,
        )?;
        let basis = basis(agent, request);
        let setting = setting(request);
        let seen = Vec::new();
        Ok(Self {
            link,
            endpoint,
            pending_calls,
            events,
            options,
            basis,
            seen,
            setting,
            turn: None,
            was_cancelled: false,
            native: None,
            corrections: 0,
        })
    }

    pub fn awaits_results(&self) -> bool {
        self.pending_calls.has_open_calls()
    }

    /// Hands the request's results to the calls that wait for them, or else brings the turn to an
    /// end so that a prompt can follow. Returns false if only a new session will do.
    pub fn catch_up(&mut self, agent: &Agent, request: &Request<'_>, abort: &Abort) -> bool {
        let Some((old, news)) = request.messages.split_at_checked(self.seen.len()) else {
            return false;
        };
        let is_sequel = !news.is_empty()
            && old.iter().map(|message| feed::fingerprint(message)).eq(self.seen.iter().copied());
        if !(is_sequel
            && self.link.is_alive()
            && self.basis == basis(agent, request)
            && self.endpoint.offer(request.tools))
        {
            return false;
        }
        let results = news.iter().map(|message| {
            if let Message::Tool(result) = &**message { Some(result) } else { None }
        });
        // The window is left out: it may only have become known since the turn began.
        let is_same_model =
            (&self.setting.0, self.setting.1) == (&request.model.id, request.thinking);
        if results
            .collect::<Option<Vec<_>>>()
            .is_some_and(|results| is_same_model && self.pending_calls.deliver(&results))
        {
            self.seen.extend(news.iter().map(|message| feed::fingerprint(message)));
            return true;
        }
        self.pending_calls.interrupt();
        while self.turn.is_some() {
            match self.next(WIND_DOWN, abort) {
                Ok(Some(Event::Ended(Some(_)))) => (self.turn, self.was_cancelled) = (None, true),
                Ok(Some(Event::Ended(None)) | None) | Err(_) => return false,
                Ok(Some(Event::Native(tool))) => self.native = Some(tool),
                Ok(Some(_)) => {}
            }
        }
        true
    }

    /// The reply as qi will record it, which the agent need not be told.
    pub fn note_own(&mut self, reply: Option<&Assistant>) {
        self.seen.extend(reply.map(|reply| feed::fingerprint(&Message::Assistant(reply.clone()))));
    }

    /// Fills `draft` with what the agent says until it calls a tool or ends its turn.
    pub fn reply(
        &mut self,
        config: &Config,
        agent: &Agent,
        request: &Request<'_>,
        draft: &mut PartialReply<'_>,
        abort: &Abort,
    ) -> Result<(), ModelError> {
        if self.turn.is_none() {
            // After an abort here nobody knows which model the agent has, so the session must not
            // be used again.
            self.options
                .apply(&self.link, request.model, request.thinking, abort)
                .inspect_err(|_| self.basis = 0)?;
            let image_folder = &config.paths.agent.join("bridge-images");
            let feed =
                Feed { image_folder, takes_images: self.link.can("promptCapabilities", "image") };
            let news = request.messages.get(self.seen.len()..).unwrap_or_default();
            let mut prompt =
                if self.seen.is_empty() { feed.opening(request) } else { feed.news(news) };
            match news.last().map(|message| &**message) {
                Some(Message::Tool(_)) => prompt.push(feed::words(feed::GO_ON)),
                _ => self.corrections = 0,
            }
            prompt.extend(self.correction(agent, request)?);
            self.seen.extend(news.iter().map(|message| feed::fingerprint(message)));
            self.setting = setting(request);
            self.prompt(agent, prompt, 0);
        }
        let mut estimates = Estimates::default();
        let reported = self
            .listen(config, agent, request, draft, &mut estimates, abort)
            .inspect_err(|_| self.pending_calls.interrupt())?;
        estimates.estimated_output =
            estimate_tokens(draft.parts.iter().map(|part| part.text.len()).sum());
        draft.usage = usage::of_reply(&reported, estimates);
        Ok(())
    }

    /// What to tell an agent that has called a tool of its own, unless it has been told often
    /// enough.
    fn correction(
        &mut self,
        agent: &Agent,
        request: &Request<'_>,
    ) -> Result<Option<Value>, ModelError> {
        let Some(tool) = self.native.take() else { return Ok(None) };
        self.corrections += 1;
        if self.corrections > CORRECTION_LIMIT {
            return Err(fatal(format_args!(
                "`{}` keeps calling its own tools, such as `{tool}`",
                agent.name
            )));
        }
        Ok(Some(feed::correction(request, &tool)))
    }

    fn prompt(&mut self, agent: &Agent, prompt: Vec<Value>, refusals: usize) {
        while self.events.try_recv().is_ok() {}
        self.pending_calls.begin_turn(agent.hold());
        let answer = self.link.peer.request(
            "session/prompt",
            json!({"sessionId": self.options.session, "prompt": prompt}),
        );
        let pending_calls = self.pending_calls.clone();
        runtime::handle().spawn(async move { pending_calls.end_turn(answer.await.ok()) });
        self.turn = Some(Turn { prompt, has_begun: false, had_rounds: false, refusals });
    }

    /// Returns `None` once `limit` has passed.
    fn next(&mut self, limit: Duration, abort: &Abort) -> Result<Option<Event>, ModelError> {
        let event =
            runtime::wait(abort, async { tokio::time::timeout(limit, self.events.recv()).await });
        match event {
            Some(event) if !abort.is_cancelled() => Ok(event.ok().flatten()),
            _ => Err(ModelError::aborted()),
        }
    }

    /// Returns the token counts that came with the end of the turn, if it ended.
    fn listen(
        &mut self,
        config: &Config,
        agent: &Agent,
        request: &Request<'_>,
        draft: &mut PartialReply<'_>,
        estimates: &mut Estimates,
        abort: &Abort,
    ) -> Result<Value, ModelError> {
        while let Some(mut turn) = self.turn.take() {
            let has_calls = draft.finish.is_some();
            let event = self.next(if has_calls { GATHER } else { self.link.patience }, abort);
            turn.has_begun |=
                matches!(event, Ok(Some(Event::Text(_) | Event::Thought(_) | Event::Call { .. })));
            let turn = self.turn.insert(turn);
            match event? {
                None if has_calls => break,
                None => return Err(self.link.silence()),
                Some(Event::Text(piece)) => draft.say(Delta::Text(&piece)),
                Some(Event::Thought(piece)) => draft.say(Delta::Thinking(&piece)),
                Some(Event::Call { id, name, arguments }) if self.pending_calls.is_open(&id) => {
                    let part = draft.open(Kind::Call, 0);
                    part.id = id;
                    part.name = name;
                    part.text = arguments.to_string();
                    draft.finish = Some(Finish::Complete);
                    turn.had_rounds = true;
                }
                Some(Event::Native(tool)) => self.native = Some(tool),
                Some(Event::Context { used, size }) => {
                    estimates.used = used.or(estimates.used);
                    size.inspect(|size| note_window(config, agent, request, *size));
                }
                Some(Event::Call { .. } | Event::Activity) => {}
                Some(Event::Ended(None)) => return Err(self.link.death()),
                Some(Event::Ended(Some(answer))) => {
                    estimates.had_rounds = turn.had_rounds;
                    if let Some(reported) = self.after_turn(answer, agent, request, draft, abort)? {
                        return Ok(reported);
                    }
                }
            }
            if self.events.is_empty() {
                draft.idle()?;
            }
        }
        Ok(Value::Null)
    }

    /// Concludes the reply and returns its token counts, or starts another turn and returns `None`.
    fn after_turn(
        &mut self,
        answer: Answer,
        agent: &Agent,
        request: &Request<'_>,
        draft: &mut PartialReply<'_>,
        abort: &Abort,
    ) -> Result<Option<Value>, ModelError> {
        let Some(turn) = self.turn.take() else { return Ok(None) };
        if let Some(correction) = self.correction(agent, request)? {
            // The calls that came with it were cancelled too.
            draft.parts.retain(|part| part.kind != Kind::Call);
            draft.finish = None;
            self.was_cancelled = true;
            self.prompt(agent, vec![correction], 0);
            return Ok(None);
        }
        let answer = match answer.map_err(|error| self.link.refusal(&error)) {
            Ok(answer) => answer,
            Err(error) => {
                // Busy has no code of its own: it is any plain refusal that comes straight after a
                // cancel.
                let is_busy = self.was_cancelled && !turn.has_begun && error.fault == Fault::Fatal;
                if !is_busy {
                    return Err(error);
                }
                let Some(delay) = BUSY_DELAYS_MS.get(turn.refusals) else { return Err(error) };
                if !runtime::sleep(abort, Duration::from_millis(*delay)) {
                    // The agent never took this prompt, so the session no longer fits any
                    // conversation.
                    self.basis = 0;
                    return Err(ModelError::aborted());
                }
                self.prompt(agent, turn.prompt, turn.refusals + 1);
                return Ok(None);
            }
        };
        let reason = text(&answer["stopReason"]);
        self.was_cancelled = reason == "cancelled";
        draft.finish = Some(match reason {
            "cancelled" if draft.finish.is_none() => {
                return Err(ModelError::transient(format!(
                    "`{}` cancelled its own turn",
                    agent.name
                )));
            }
            "max_tokens" | "max_turn_requests" => Finish::Length,
            "refusal" => Finish::Refused,
            _ => Finish::Complete,
        });
        Ok(Some(answer["usage"].clone()))
    }
}

/// Most agents tell a model's window only while they use it.
fn note_window(config: &Config, agent: &Agent, request: &Request<'_>, size: u64) {
    if size != request.model.context_window {
        survey::amend(config, agent, |offer| {
            let fixed = offer
                .models
                .iter_mut()
                .filter(|model| model.id == request.model.id && model.tiers.is_empty());
            for model in fixed {
                model.window = Some(size);
            }
        });
    }
}
