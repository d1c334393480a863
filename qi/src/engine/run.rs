//! One run of the agent, main or child: the loop's [`Host`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::checkpoints::Checkpointing;
use super::limits::{Limits, Repeats};
use super::until::Scripts;
use super::{Conversation, Engine, Hook, Job, Setup, Toolbox};
use crate::agent::{self, Host};
use crate::base::Abort;
use crate::config::Model;
use crate::context::skills::Skill;
use crate::context::{Resources, prompt};
use crate::event::{Agent, Event, Halt, Report, Stop};
use crate::message::{Assistant, Message, Outcome, ToolCall, ToolResult, Usage, User};
use crate::provider::Client;
use crate::session::{Entry, store};
use crate::tools::seen::Written;
use crate::tools::{Tool, Workspace};

/// Picks a persona's tools, given those of its caller.
pub type ToolFilter = Arc<dyn Fn(Vec<Arc<dyn Tool>>, &Abort) -> Vec<Arc<dyn Tool>> + Send + Sync>;

pub type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Who a run acts as. The default is qi itself.
#[derive(Clone, Default)]
pub struct Persona {
    pub name: Option<String>,
    /// The whole system prompt, in place of qi's.
    pub system: Option<String>,
    /// Instructions to add to qi's.
    pub instructions: Option<String>,
    pub skills: Vec<Skill>,
    pub tools: Option<ToolFilter>,
    pub model: Option<Arc<Model>>,
    pub thinking: Option<crate::config::Thinking>,
}

/// How deep child runs may nest, and how many may be started below one of them.
const DEPTH_LIMIT: usize = 3;
const CHILD_LIMIT: u64 = 64;

/// A clone is another handle on the same run.
#[derive(Clone)]
pub struct Run {
    /// Sees this run's events before the front end does.
    pub observer: Option<Observer>,
    pub(super) limits: Arc<Limits>,
    pub(super) checkpointing: Arc<Checkpointing>,
    pub(super) written: Arc<Written>,
    /// Counts the runs below one child of the main run.
    children: Arc<AtomicU64>,
    pub job: Job,
    pub agent: Agent,
    pub(super) conversation: Arc<Mutex<Conversation>>,
    pub(super) client: Arc<Client>,
    persona: Persona,
    /// The caller's tools; `None` for the main run, whose tools may change between requests.
    inherited: Option<Vec<Arc<dyn Tool>>>,
    /// Whether its replies are missing from the main session.
    is_beside_session: bool,
    /// Only for a persona whose own skills must be readable.
    pub(super) workspace: Option<Workspace>,
    /// What this run has spent, followed by the totals of the runs that it is part of.
    spent: Vec<Arc<Mutex<Usage>>>,
    pub(super) state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub system: Arc<str>,
    /// What the latest request offered.
    pub tools: Vec<Arc<dyn Tool>>,
    /// The window of the model that the latest request went to.
    pub window: u64,
    /// Automatic compaction waits for this size after a failure.
    pub compact_again_at: u64,
    pub failed_commands: u32,
    pub check_scripts: Vec<Scripts>,
    /// Whether a tool has run since the checks last did.
    pub has_unchecked_work: bool,
    /// Whether a budget ran out, but the checks then passed.
    pub is_done_on_last_check: bool,
    pub failed_answers: u32,
    pub failed_models: Vec<String>,
    pub repeats: Repeats,
    turns: u64,
    pub last_words: String,
}

impl Engine {
    /// The system prompt of the latest run, or else the one that a run would get now.
    pub fn system_prompt(&self) -> Arc<str> {
        let latest = self.system.lock().clone();
        latest.unwrap_or_else(|| Run::main(&self.job()).build_system().into())
    }
}

impl Run {
    pub(super) fn main(job: &Job) -> Self {
        let engine = &job.engine;
        let persona = engine.persona.read().clone();
        Self::new(job.clone(), engine.agent(), engine.conversation.clone(), engine.setup().client.clone(), persona)
    }

    /// The main run for a new prompt. Where a person sends the prompts, each has budgets of its own.
    pub(super) fn for_prompt(job: &Job) -> Self {
        let engine = &job.engine;
        if !matches!(engine.mode, super::Mode::Print | super::Mode::Json) {
            Limits::new(&engine.config().settings, Instant::now())
                .map_or_else(|error| engine.warn(error), |fresh| *engine.limits.lock() = Arc::new(fresh));
        }
        let limits = engine.limits.lock().clone();
        Self { limits, ..Self::main(job) }
    }

    /// For a request beside the main run, which must not share its connection.
    pub fn aside(job: &Job) -> Self {
        Self { client: new_client(&job.engine), is_beside_session: true, ..Self::main(job) }
    }

    fn new(
        job: Job,
        agent: Agent,
        conversation: Arc<Mutex<Conversation>>,
        client: Arc<Client>,
        persona: Persona,
    ) -> Self {
        let workspace = (!persona.skills.is_empty()).then(|| {
            let mut workspace = job.engine.setup().workspace.clone();
            persona.skills.iter().for_each(|skill| workspace.allow_reading(skill.extent()));
            workspace
        });
        let (spent, state, children) = (vec![Arc::default()], Arc::default(), Arc::default());
        // A command that the user gives, such as /compact, is not held to the budget of the prompt before it.
        let is_headless = matches!(job.engine.mode, super::Mode::Print | super::Mode::Json);
        let limits = if is_headless { job.engine.limits.lock().clone() } else { Arc::default() };
        Self {
            limits,
            checkpointing: Arc::default(),
            written: Arc::default(),
            job,
            agent,
            conversation,
            client,
            persona,
            inherited: None,
            is_beside_session: false,
            workspace,
            spent,
            state,
            children,
            observer: None,
        }
    }

    /// A run with a fresh context of its own, which shares this one's abort, limits and guards.
    pub fn child(&self, persona: Persona, parent_call: Option<&str>) -> anyhow::Result<Self> {
        anyhow::ensure!(self.agent.depth < DEPTH_LIMIT, "child runs may nest only {DEPTH_LIMIT} deep");
        let is_within_limit = self.agent.is_main() || self.children.fetch_add(1, Ordering::Relaxed) < CHILD_LIMIT;
        anyhow::ensure!(is_within_limit, "one child run may start at most {CHILD_LIMIT} runs below it");
        static CHILDREN: AtomicU64 = AtomicU64::new(1);
        let agent = Agent {
            name: persona.name.as_deref().unwrap_or("subagent").into(),
            run: CHILDREN.fetch_add(1, Ordering::Relaxed),
            depth: self.agent.depth + 1,
            parent_call: parent_call.map(Arc::from),
        };
        let mut conversation = Conversation::empty(&self.setup().config.paths.cwd);
        {
            let parent = self.conversation.lock();
            (conversation.model, conversation.thinking) =
                (persona.model.clone().or(parent.model.clone()), persona.thinking.unwrap_or(parent.thinking));
        }
        let mut child =
            Self::new(self.job.clone(), agent, Arc::new(Mutex::new(conversation)), new_client(self.engine()), persona);
        child.inherited = Some(self.tools());
        child.is_beside_session = true;
        child.limits = self.limits.clone();
        child.checkpointing = self.checkpointing.clone();
        child.written = self.written.clone();
        child.spent.extend(self.spent.iter().cloned());
        if !self.agent.is_main() {
            child.children = self.children.clone();
        }
        Ok(child)
    }

    pub fn engine(&self) -> &Engine {
        &self.job.engine
    }

    pub(super) fn setup(&self) -> Arc<Setup> {
        self.engine().setup()
    }

    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let config = self.engine().config();
        let tools = self.inherited.clone().unwrap_or_else(|| self.engine().tools.active(&config, self.abort()));
        let Some(filter) = &self.persona.tools else { return tools };
        filter(tools, self.abort()).into_iter().filter(|tool| Toolbox::is_permitted(&config, &**tool)).collect()
    }

    fn build_system(&self) -> String {
        let (setup, tools, persona) = (self.setup(), self.tools(), &self.persona);
        let mut resources = std::borrow::Cow::<Resources>::Borrowed(&setup.resources);
        if persona.instructions.is_some() || !persona.skills.is_empty() {
            let resources = resources.to_mut();
            resources.appended.splice(..0, persona.instructions.clone());
            resources.skills.retain(|outer| persona.skills.iter().all(|own| own.name != outer.name));
            resources.skills.extend(persona.skills.iter().cloned());
        }
        let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
        persona.system.clone().unwrap_or_else(|| prompt::build(&resources, &specs, &setup.workspace.roots))
    }

    /// Runs a hook that only the main run has. Tool hooks, which are guards, bind child runs too.
    pub(super) fn hook(&self, hook: Hook, payload: impl FnOnce() -> Value) -> Option<Value> {
        self.agent.is_main().then(|| self.engine().hook(hook, &self.job.abort, payload))?
    }

    pub(super) fn notify(&self, hook: Hook, payload: impl FnOnce() -> Value) {
        if self.agent.is_main() {
            self.engine().notify(hook, &self.job.abort, payload);
        }
    }

    pub(super) fn spend(&self, usage: Usage) {
        for total in &self.spent {
            *total.lock() += usage;
        }
        // A child's or a title's reply is in no session, so its cost gets an entry of its own.
        if self.is_beside_session {
            self.engine().note_usage(usage);
        }
    }

    /// Gives the model these messages and works until it has answered. However it ends, `AgentEnd` goes out.
    pub fn start(mut self, messages: Vec<User>) -> Report {
        let timed = self.limits.timed(&self.job.abort);
        self.job.abort = timed.clone().unwrap_or(self.job.abort);
        let _timer = timed.map(Abort::drop_guard);
        let started = Instant::now();
        if self.agent.is_main() {
            self.enable_checkpoint();
        }
        let (session, model) = {
            let conversation = self.conversation.lock();
            (conversation.session.id().to_owned(), conversation.model.as_ref().map(|model| model.name()))
        };
        self.emit(Event::AgentStart { session, model: model.unwrap_or_default() });
        let set_current = |run: Option<Self>| self.agent.is_main().then(|| *self.engine().current.lock() = run);
        set_current(Some(self.clone()));
        self.announce_guards();
        let outcome = self.open(messages).and_then(|()| agent::run(&self));
        let outcome = outcome.or_else(|halt| self.check_once_more(halt));
        set_current(None);
        if self.agent.is_main() {
            self.finish_checkpoint();
        }
        let outcome = self.judge(outcome);
        let (turns, last_words) = {
            let state = self.state.lock();
            // Whoever asked for a schema gets valid JSON or nothing.
            (state.turns, if self.schema().is_some() { String::new() } else { state.last_words.clone() })
        };
        let (text, halt) = outcome.map_or_else(|halt| (last_words, Some(halt)), |answer| (answer, None));
        let stop = halt.as_ref().map_or(Stop::Done, |halt| halt.stop);
        let error = halt.map(|halt| self.engine().secrets.hide(&halt.message).into_owned());
        if let Some(message) = error.clone() {
            self.emit(Event::Error { message, stop: Some(stop) });
        }
        self.notify(
            Hook::AgentEnd,
            || json!({"agent": &*self.agent.name, "text": text, "turns": turns, "aborted": stop == Stop::Aborted}),
        );

        let mut conversation = self.conversation.lock();
        let rewritten = conversation.session.rewrite_if_deleted();
        let relisted = conversation.session.keep_name_listed();
        let report = Report {
            stop,
            text,
            error,
            session: Some(conversation.session.id().to_owned()),
            session_file: conversation.session.file().map(|path| path.to_string_lossy().into_owned()),
            model: conversation.model.as_ref().map(|model| model.name()),
            turns,
            usage: *self.spent[0].lock(),
            context_tokens: conversation.context_tokens(),
            window: self.state.lock().window,
            elapsed: started.elapsed(),
            messages: conversation.history.messages(),
        };
        drop(conversation);
        match rewritten {
            Ok(false) => {}
            Ok(true) => self.engine().warn("the session's file was deleted during the run, and has been written again"),
            Err(error) => self.engine().warn(error),
        }
        relisted.unwrap_or_else(|error| self.engine().warn(error));
        self.emit(Event::AgentEnd(Box::new(report.clone())));
        report
    }

    /// Records the opening messages and settles the system prompt.
    fn open(&self, messages: Vec<User>) -> Result<(), Halt> {
        // A missing key is found out before anything is written down.
        self.connect()?;
        let prompt = messages.last().map(|message| message.text.clone()).unwrap_or_default();
        self.prepare_checks(&prompt)?;
        self.conversation.lock().note_model()?;
        for message in messages {
            self.tell(message)?;
        }
        if let Some(file) = self.conversation.lock().session.file() {
            store::note_use(&self.engine().config(), file);
        }
        let mut system = self.build_system();
        self.schema().into_iter().for_each(|schema| system += &format!("\n\n{}", schema.instruction()));
        let payload = || json!({"prompt": prompt, "system_prompt": system, "agent": &*self.agent.name});
        if let Some(patched) = self.hook(Hook::BeforeAgentStart, payload) {
            system = patched["system_prompt"].as_str().map_or(system, str::to_owned);
            let added = patched["message"].as_array().map_or(std::slice::from_ref(&patched["message"]), Vec::as_slice);
            for text in added.iter().filter_map(|message| message.as_str().or(message["content"].as_str())) {
                self.tell(User { injected_by: Some("extension".into()), ..User::new(text) })?;
            }
        }
        let system: Arc<str> = self.engine().secrets.hide(&system).into();
        if self.agent.is_main() {
            *self.engine().system.lock() = Some(system.clone());
        }
        self.state.lock().system = system;
        self.notify(Hook::AgentStart, || json!({"agent": &*self.agent.name}));
        self.announce(&prompt);
        Ok(())
    }

    /// The user's message is saved by now, so a handler cannot change it here.
    fn announce(&self, content: &str) {
        for hook in [Hook::MessageStart, Hook::MessageEnd] {
            self.notify(hook, || json!({"message": {"role": "user", "content": content}}));
        }
    }

    /// Adds a message from the user's side.
    pub(super) fn tell(&self, mut message: User) -> Result<(), Halt> {
        self.engine().secrets.refresh();
        if let std::borrow::Cow::Owned(hidden) = self.engine().secrets.hide(&message.text) {
            message.text = hidden.into();
        }
        self.record(Message::User(message.clone()))?;
        self.emit(Event::UserMessage(message));
        Ok(())
    }
}

fn new_client(engine: &Engine) -> Arc<Client> {
    let setup = engine.setup();
    Arc::new(Client::new(setup.network.clone(), setup.config.settings.retry.clone(), engine.secrets.clone()))
}

impl Host for Run {
    fn abort(&self) -> &Abort {
        &self.job.abort
    }

    fn emit(&self, event: Event) {
        self.observer.iter().for_each(|observe| observe(&event));
        self.engine().sink.event(&self.agent, event);
    }

    fn ask(&self, step: u64) -> Result<Assistant, Halt> {
        let reply = self.next_reply(step)?;
        let mut state = self.state.lock();
        (state.turns, state.last_words) = (step, reply.text());
        Ok(reply)
    }

    fn record(&self, message: Message) -> Result<(), Halt> {
        Ok(self.conversation.lock().append(Entry::message(message)).map(drop)?)
    }

    fn is_parallel(&self, tool: &str) -> bool {
        self.offered(tool).is_some_and(|tool| tool.spec().parallel)
    }

    fn admit(&self, call: &mut ToolCall) -> Option<Outcome> {
        self.check_call(call)
    }

    fn execute(&self, call: &ToolCall) -> Outcome {
        self.state.lock().has_unchecked_work = true;
        self.run_call(call)
    }

    fn review(&self, result: &mut ToolResult) {
        self.review_result(result);
    }

    fn end_turn(&self, step: u64, reply: &Assistant) -> Result<bool, Halt> {
        let names = || reply.calls().map(|call| call.name.as_str()).collect::<Vec<_>>();
        self.notify(Hook::TurnEnd, || json!({"turn_index": step, "text": reply.text(), "tool_calls": names()}));
        let (repeats, allowed) = (self.state.lock().repeats.worst, self.setup().config.settings.max_repeats);
        if allowed > 0 && repeats >= allowed && !self.job.abort.is_cancelled() {
            let message = format!("the model made the same failing call {repeats} times");
            return Err(self.limits.exceed("repeats", repeats.into(), allowed.into(), message));
        }
        if !self.agent.is_main() || self.job.abort.is_cancelled() {
            return Ok(false);
        }
        let steering = self.job.steering();
        let steered = !steering.is_empty();
        for message in steering {
            let text = message.text.clone();
            self.tell(message)?;
            self.announce(&text);
        }
        Ok(steered)
    }

    fn remind(&self, text: &str) -> Result<(), Halt> {
        self.tell(User::from_qi(text))
    }

    fn accept(&self, answer: String) -> Result<Option<String>, Halt> {
        self.prove(answer)
    }
}
