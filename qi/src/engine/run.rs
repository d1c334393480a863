//! One run of the agent, main or child: the loop's [`Host`].

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

use super::checkpoints::Checkpointing;
use super::hooks::{self, Hook, Speech};
use super::limits::Limits;
use super::moments::{Moment, stopped_by_hook};
use super::progress::Progress;
use super::until::Scripts;
use super::{Conversation, Engine, Job, Setup};
use crate::agent::{self, Host};
use crate::base::{Abort, Text};
use crate::config::Model;
use crate::context::skills::Skill;
use crate::context::{Resources, prompt};
use crate::message::{Assistant, Message, Outcome, ToolCall, ToolResult, Usage, User};
use crate::policy::Effect;
use crate::protocol::{Agent, Event, Halt, Report, Stop};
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
    /// This is set only for a persona whose own skills must be readable.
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
    /// The message that began the run.
    pub prompt: Text,
    pub progress: Progress,
    /// The effects of the calls that have run, and what hooks have said before them, until their
    /// results are reviewed.
    pub effects: HashMap<String, Vec<Effect>>,
    pub notes: HashMap<String, Vec<String>>,
    /// How often a hook has sent the model back to work.
    pub hook_objections: u32,
    /// Why a hook wants the run to end.
    pub halt: Option<String>,
    turns: u64,
    pub last_words: String,
}

impl Run {
    pub(super) fn main(job: &Job) -> Self {
        let main = &job.engine.main;
        Self::new(
            job.clone(),
            main.agent(),
            main.conversation.clone(),
            job.engine.setup().client.clone(),
            main.persona(),
        )
    }

    /// The main run for a new prompt. Where there are several prompts, each has budgets of its own.
    pub(super) fn for_prompt(job: &Job) -> Self {
        let engine = &job.engine;
        if !engine.capabilities.is_single_prompt
            && let Err(error) = engine.renew_limits(Instant::now())
        {
            engine.warn(error);
        }
        Self { limits: engine.guards.limits(), ..Self::main(job) }
    }

    /// A run for a request beside the main run, which must not share its connection.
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
            for skill in &persona.skills {
                workspace.allow_reading(skill.extent());
            }
            workspace
        });
        // A command that the user gives, such as /compact, is not held to the budget of the prompt
        // before it.
        let limits = if job.engine.capabilities.is_single_prompt {
            job.engine.guards.limits()
        } else {
            Arc::default()
        };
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
            spent: vec![Arc::default()],
            state: Arc::default(),
            children: Arc::default(),
            observer: None,
        }
    }

    /// A run with a fresh context of its own, which shares this one's abort, limits and guards.
    pub fn child(&self, persona: Persona, parent_call: Option<&str>) -> anyhow::Result<Self> {
        anyhow::ensure!(
            self.agent.depth < DEPTH_LIMIT,
            "child runs may nest only {DEPTH_LIMIT} deep"
        );
        let is_within_limit =
            self.agent.is_main() || self.children.fetch_add(1, Ordering::Relaxed) < CHILD_LIMIT;
        anyhow::ensure!(
            is_within_limit,
            "one child run may start at most {CHILD_LIMIT} runs below it"
        );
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
            conversation.model = persona.model.clone().or(parent.model.clone());
            conversation.thinking = persona.thinking.unwrap_or(parent.thinking);
        }
        let mut child = Self::new(
            self.job.clone(),
            agent,
            Arc::new(Mutex::new(conversation)),
            new_client(self.engine()),
            persona,
        );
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
        let setup = self.setup();
        let tools = self
            .inherited
            .clone()
            .unwrap_or_else(|| self.engine().tools.active(&setup, self.abort()));
        let Some(filter) = &self.persona.tools else { return tools };
        filter(tools, self.abort())
            .into_iter()
            .filter(|tool| setup.workspace.policy.offers(tool.spec()))
            .collect()
    }

    pub(super) fn build_system(&self) -> String {
        let setup = self.setup();
        let tools = self.tools();
        let persona = &self.persona;
        let mut resources = std::borrow::Cow::<Resources>::Borrowed(&setup.resources);
        if persona.instructions.is_some() || !persona.skills.is_empty() {
            let resources = resources.to_mut();
            resources.appended.splice(..0, persona.instructions.clone());
            resources
                .skills
                .retain(|outer| persona.skills.iter().all(|own| own.name != outer.name));
            resources.skills.extend(persona.skills.iter().cloned());
        }
        let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
        persona
            .system
            .clone()
            .unwrap_or_else(|| prompt::build(&resources, &specs, &setup.surroundings()))
    }

    /// Runs a hook that only the main run has. Tool hooks, which are guards, bind child runs too.
    pub(super) fn hook<H: Hook>(&self, make: impl FnOnce() -> H) -> Option<H> {
        if self.agent.is_main() { self.engine().hook(&self.job.abort, make) } else { None }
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

    /// Gives the model these messages and works until it has answered. However it ends, `AgentEnd`
    /// goes out.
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
            (
                conversation.session.id().to_owned(),
                conversation.model.as_ref().map(|model| model.name()),
            )
        };
        self.emit(Event::AgentStart { session, model: model.unwrap_or_default() });
        if self.agent.is_main() {
            self.engine().main.set_current(Some(self.clone()));
            self.announce_guards();
        }
        let outcome = self.open(messages).and_then(|()| agent::run(&self));
        let outcome = outcome.or_else(|halt| self.check_once_more(halt));
        if self.agent.is_main() {
            self.engine().main.set_current(None);
            self.engine().settle_watch();
            if self.engine().capabilities.answers_consent {
                self.setup().watch.rest();
            }
            self.finish_checkpoint();
        }
        let mut report = self.report(self.final_outcome(outcome));
        if let Some(message) = report.error.clone() {
            self.emit(Event::Error { message, stop: Some(report.stop) });
            if self.agent.is_main() && report.stop != Stop::Aborted {
                self.consult(Moment::Failure(&report));
            }
        }
        self.hook(|| hooks::AgentEnd {
            agent: self.agent.name.to_string(),
            text: report.text.clone(),
            turns: report.turns,
            aborted: report.stop == Stop::Aborted,
        });
        self.secure_session();
        self.add_totals(&mut report);
        report.elapsed = started.elapsed();
        self.engine().publish_status();
        self.emit(Event::AgentEnd(Box::new(report.clone())));
        report
    }

    fn report(&self, outcome: Result<String, Halt>) -> Report {
        let state = self.state.lock();
        let report = Report { turns: state.turns, window: state.window, ..Report::default() };
        match outcome {
            Ok(text) => Report { text, ..report },
            Err(Halt { stop, message }) => Report {
                stop,
                // Whoever asked for a schema gets valid JSON or nothing.
                text: if self.schema().is_some() {
                    String::new()
                } else {
                    state.last_words.clone()
                },
                error: Some(self.engine().secrets.hide(&message).into_owned()),
                ..report
            },
        }
    }

    /// Makes sure that the session's file is still there, and can be found by its name.
    fn secure_session(&self) {
        let rewritten = self.conversation.lock().session.rewrite_if_deleted();
        match rewritten {
            Ok(false) => {}
            Ok(true) => self
                .engine()
                .warn("the session's file was deleted during the run, and has been written again"),
            Err(error) => self.engine().warn(error),
        }
        let relisted = self.conversation.lock().session.keep_name_listed();
        if let Err(error) = relisted {
            self.engine().warn(error);
        }
    }

    fn add_totals(&self, report: &mut Report) {
        report.usage = *self.spent[0].lock();
        let conversation = self.conversation.lock();
        report.session = Some(conversation.session.id().to_owned());
        report.session_file =
            conversation.session.file().map(|path| path.to_string_lossy().into_owned());
        report.model = conversation.model.as_ref().map(|model| model.name());
        report.context_tokens = conversation.context_tokens();
        report.messages = conversation.history.messages();
    }

    /// Records the opening messages and settles the system prompt.
    fn open(&self, messages: Vec<User>) -> Result<(), Halt> {
        // A missing key is found out before anything is written down.
        self.connect()?;
        let prompt = messages.last().map(|message| message.text.clone()).unwrap_or_default();
        self.state.lock().prompt = prompt.clone();
        self.prepare_checks(&prompt)?;
        self.conversation.lock().note_model()?;
        for message in messages {
            self.add_user_message(message)?;
        }
        if let Some(file) = self.conversation.lock().session.file() {
            store::note_use(&self.engine().config(), file);
        }
        let mut system = self.build_system();
        if let Some(schema) = self.schema() {
            system += &format!("\n\n{}", schema.instruction());
        }
        let hook = self.hook(|| hooks::BeforeAgentStart {
            prompt: prompt.to_string(),
            system_prompt: system.clone(),
            agent: self.agent.name.to_string(),
            messages: Vec::new(),
        });
        if let Some(hook) = hook {
            system = hook.system_prompt;
            for text in hook.messages {
                self.add_user_message(User {
                    injected_by: Some("extension".into()),
                    ..User::new(text)
                })?;
            }
        }
        let system: Arc<str> = self.engine().secrets.hide(&system).into();
        if self.agent.is_main() {
            self.engine().main.set_system_prompt(system.clone());
        }
        self.state.lock().system = system;
        self.hook(|| hooks::AgentStart { agent: self.agent.name.to_string() });
        self.run_message_hooks(&prompt);
        Ok(())
    }

    /// The user's message is saved by now, so a handler cannot change it here.
    fn run_message_hooks(&self, content: &str) {
        self.hook(|| hooks::MessageStart { message: Speech::new("user", content) });
        self.hook(|| hooks::MessageEnd { message: Speech::new("user", content) });
    }

    /// Adds a message from the user's side.
    pub(super) fn add_user_message(&self, mut message: User) -> Result<(), Halt> {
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
    Arc::new(Client::new(
        setup.network.clone(),
        setup.config.settings.retry.clone(),
        engine.secrets.clone(),
    ))
}

impl Host for Run {
    fn abort(&self) -> &Abort {
        &self.job.abort
    }

    fn emit(&self, event: Event) {
        if let Some(observe) = &self.observer {
            observe(&event);
        }
        let changes_status = matches!(event, Event::Reply { .. } | Event::CompactionEnd { .. });
        self.engine().output.emit(&self.agent, event);
        if changes_status {
            self.engine().publish_status();
        }
    }

    fn request(&self, step: u64) -> Result<Assistant, Halt> {
        let reply = self.next_reply(step)?;
        let mut state = self.state.lock();
        state.turns = step;
        state.last_words = reply.text();
        Ok(reply)
    }

    fn record(&self, message: Message) -> Result<(), Halt> {
        self.conversation.lock().append(Entry::message(message))?;
        Ok(())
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
        self.hook(|| hooks::TurnEnd {
            turn_index: step,
            text: reply.text(),
            tool_calls: reply.calls().map(|call| call.name.clone()).collect(),
        });
        if let Some(reason) = self.state.lock().halt.take() {
            return Err(stopped_by_hook(&reason));
        }
        if !self.job.abort.is_cancelled() {
            self.check_repeats()?;
        }
        if !self.agent.is_main() || self.job.abort.is_cancelled() {
            return Ok(false);
        }
        let steering = self.job.steering();
        let steered = !steering.is_empty();
        for message in steering {
            let text = message.text.clone();
            self.add_user_message(message)?;
            self.run_message_hooks(&text);
        }
        Ok(steered)
    }

    fn remind(&self, text: &str) -> Result<(), Halt> {
        self.add_user_message(User::from_qi(text))
    }

    fn accept(&self, answer: String) -> Result<Option<String>, Halt> {
        self.check_answer(answer)
    }
}
