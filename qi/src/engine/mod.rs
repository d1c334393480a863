//! The one handle that front ends and extensions hold: commands go in, events come out. It never prints.

mod asking;
pub mod bus;
mod calls;
mod checkpoints;
pub mod commands;
mod compaction;
mod confirm;
mod conversation;
mod dialog;
mod guards;
mod input;
mod limits;
mod models;
mod proof;
mod run;
mod schema;
mod sessions;
mod setup;
mod title;
mod toolbox;
pub mod ui;
mod until;

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

pub use self::bus::{Bus, Hook};
pub use self::conversation::{Conversation, Status};
pub use self::dialog::Job;
pub use self::input::{Delivery, Input};
pub use self::run::{Persona, Run, ToolFilter};
pub use self::sessions::{SessionChoice, Source};
pub use self::setup::Setup;
pub use self::toolbox::{Toolbox, covers};
use crate::base::{Abort, process};
use crate::config::{Config, Scope, Secrets};
use crate::event::{Agent, Answer, Event, Halt, Level, Sink, Stop};

/// Adds to what qi can do. Python, MCP and roles are each one of these.
///
/// [`load`](Self::load) is called with `Scope::User` before the project's trust is decided, and then with
/// `Scope::Project` if it is trusted. It registers tools, commands and hook handlers on the engine; an error stops qi
/// from starting, since the extension may be a guard. [`start`](Self::start) follows once there is a session, and
/// again after `/reload`. [`stop`](Self::stop) is called once, even after a failure.
pub trait Extension: Send + Sync {
    fn load(&self, _job: &Job, _scope: Scope) -> Result<()> {
        Ok(())
    }

    fn start(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    fn stop(&self) {}
}

/// Which front end the engine serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Print,
    Json,
    Repl,
    Tui,
    Acp,
}

impl Mode {
    /// Whether a person is at a terminal, and can be asked anything.
    pub fn is_interactive(self) -> bool {
        matches!(self, Self::Repl | Self::Tui)
    }
}

/// What an interactive front end can ask for. None of them blocks.
pub enum Command {
    /// Loads extensions, opens the session, and sends the first message if there is one.
    Start(SessionChoice, Option<Input>),
    Submit(Input, Delivery),
    /// Stops all work under way. Queued messages come back as a draft.
    Abort,
    /// Takes the queued messages back as a draft.
    Dequeue,
    /// `None` cancels the question.
    Answer(u64, Option<Answer>),
}

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

pub struct Shared {
    pub mode: Mode,
    pub bus: Bus,
    pub tools: Toolbox,
    pub commands: commands::Registry,
    pub secrets: Arc<Secrets>,
    pub surface: ui::Surface,
    /// The names that `--ext` may use.
    pub flags: Mutex<Vec<String>>,
    /// The main run, while it is under way.
    current: Mutex<Option<Run>>,
    sink: Arc<dyn Sink>,
    extensions: Vec<Arc<dyn Extension>>,
    setup: RwLock<Arc<Setup>>,
    additions: Mutex<setup::Additions>,
    conversation: Arc<Mutex<Conversation>>,
    persona: RwLock<Persona>,
    /// The system prompt of the latest run.
    system: Mutex<Option<Arc<str>>>,
    activity: Mutex<input::Activity>,
    activity_changed: Condvar,
    dialogs: dialog::Dialogs,
    /// Ends everything for good. Each job's own abort is a child of it.
    closing: Abort,
    /// The provider that `--api-key` is for.
    flagged_provider: OnceLock<String>,
    /// Those of the latest prompt, or headless those of the whole process.
    limits: Mutex<Arc<limits::Limits>>,
    output_schema: OnceLock<schema::OutputSchema>,
    recorder: OnceLock<crate::provider::recording::Recorder>,
    replay: OnceLock<crate::provider::recording::Replay>,
    /// Set by any departure from a recording that is replayed strictly.
    has_departed: AtomicBool,
    /// Set when a run ends because its provider refused the key.
    key_refused: AtomicBool,
    /// The sessions and tools for which the user has said "always".
    granted: Mutex<std::collections::HashSet<(String, String)>>,
    /// The session that a title was last asked for.
    titled: Mutex<Option<String>>,
    llama: Mutex<Option<crate::provider::llama::Server>>,
}

impl Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    pub fn new(
        config: Config,
        mode: Mode,
        sink: Arc<dyn Sink>,
        extensions: Vec<Arc<dyn Extension>>,
        closing: Abort,
    ) -> Result<Self> {
        let secrets = Arc::new(Secrets::default());
        let conversation = Conversation::empty(&config.paths.cwd);
        Ok(Self(Arc::new(Shared {
            mode,
            bus: Bus::default(),
            tools: Toolbox::new(),
            commands: commands::Registry::default(),
            surface: ui::Surface::default(),
            flags: Mutex::default(),
            current: Mutex::default(),
            sink,
            extensions,
            setup: RwLock::new(Arc::new(Setup::new(Arc::new(config), Default::default(), &secrets, None)?)),
            secrets,
            additions: Mutex::default(),
            conversation: Arc::new(Mutex::new(conversation)),
            persona: RwLock::default(),
            system: Mutex::default(),
            activity: Mutex::new(input::Activity::new(&closing)),
            activity_changed: Condvar::new(),
            dialogs: dialog::Dialogs::default(),
            closing,
            flagged_provider: OnceLock::new(),
            limits: Mutex::default(),
            output_schema: OnceLock::new(),
            recorder: OnceLock::new(),
            replay: OnceLock::new(),
            has_departed: Default::default(),
            key_refused: AtomicBool::default(),
            granted: Mutex::default(),
            titled: Mutex::default(),
            llama: Mutex::default(),
        })))
    }

    pub fn send(&self, command: Command) {
        match command {
            Command::Start(choice, first) => self.spawn(move |job| match job.engine.start(job, choice) {
                Ok(()) => {
                    job.ensure_model();
                    first.map(|input| job.submit(input, Delivery::Steer));
                }
                Err(error) => job.engine.emit(Event::Quit(Some(Halt::from_error(error, Stop::Usage)))),
            }),
            Command::Submit(input, delivery) => self.submit_in_order(input, delivery),
            Command::Abort => self.abort(),
            Command::Dequeue => self.dequeue(),
            Command::Answer(id, answer) => self.dialogs.answer(id, answer),
        }
    }

    /// Loads extensions and settles trust: all of [`Self::start`] that does not need a session.
    pub fn load(&self, job: &Job) -> Result<()> {
        self.extensions.iter().try_for_each(|extension| extension.load(job, Scope::User))?;
        if job.settle_trust()? {
            self.extensions.iter().try_for_each(|extension| extension.load(job, Scope::Project))?;
        }
        Ok(())
    }

    /// Makes the engine ready for input. It may ask questions, and returns when they are answered.
    pub fn start(&self, job: &Job, choice: SessionChoice) -> Result<()> {
        let _turn = self.take_turn(job)?;
        self.load(job)?;
        let config = self.config();
        let known = self.flags.lock().clone();
        if let Some((name, _)) = config.options.extension_flags.iter().find(|(name, _)| !known.contains(name)) {
            let hint = crate::base::text::did_you_mean(name, known.iter().map(String::as_str));
            anyhow::bail!("--ext {name}: no extension has this flag.{hint}");
        }
        config.warnings.iter().cloned().chain(config.trust.notice()).for_each(|warning| self.warn(warning));
        let (session, reason) = job.choose_session(choice)?;
        self.adopt(session)?;
        self.set_up_guards()?;
        // Waiting for a server to start is time spent too.
        let timed = self.limits.lock().timed(&job.abort);
        let starting = Job { engine: self.clone(), abort: timed.unwrap_or_else(|| job.abort.child_token()) };
        let timer = starting.abort.clone().drop_guard();
        self.extensions.iter().try_for_each(|extension| extension.start(&starting))?;
        drop(timer);
        job.announce_session(reason);
        job.discover_resources("startup")?;
        self.tools.check(&self.config(), &|warning| self.warn(warning))?;
        self.emit(Event::SessionChanged);
        Ok(())
    }

    /// Stops all work, waits for it to be saved, and lets extensions and children go.
    pub fn shutdown(&self) {
        if self.is_busy() {
            self.closing.cancel();
            self.wait_until_idle(&Abort::new(), Some(std::time::Duration::from_secs(2)));
        }
        self.notify(Hook::SessionShutdown, &self.closing, || serde_json::json!({"reason": "quit"}));
        self.closing.cancel();
        self.extensions.iter().for_each(|extension| extension.stop());
        self.tools.refresh.write().take();
        self.llama.lock().take();
        if self.mode == Mode::Acp {
            // The process goes on with other sessions, and may open this one's file again.
            self.setup().shell.family.kill();
            *self.conversation() = Conversation::empty(&self.config().paths.cwd);
        } else {
            process::kill_all();
        }
        self.setup().shell.sandbox.iter().for_each(|sandbox| sandbox.clean_up());
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.read().clone()
    }

    pub fn config(&self) -> Arc<Config> {
        self.setup.read().config.clone()
    }

    /// The main conversation. Hold it only briefly, and emit nothing meanwhile.
    pub fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.conversation.lock()
    }

    pub fn emit(&self, event: Event) {
        self.sink.event(&self.agent(), event);
    }

    pub fn warn(&self, text: impl std::fmt::Display) {
        self.emit(Event::Notice(Level::Warning, format!("{text:#}")));
    }

    pub fn inform(&self, text: impl Into<String>) {
        self.emit(Event::Notice(Level::Info, text.into()));
    }

    fn agent(&self) -> Agent {
        self.persona
            .read()
            .name
            .as_deref()
            .map_or_else(Agent::main, |name| Agent { name: name.into(), ..Agent::main() })
    }

    /// Whether a run has ended for a refused key since this was last asked.
    pub fn take_key_refusal(&self) -> bool {
        self.key_refused.swap(false, Ordering::Relaxed)
    }

    pub fn current_run(&self) -> Option<Run> {
        self.current.lock().clone()
    }

    /// Adds an extension's own entry to the session.
    pub fn append_custom(&self, entry: crate::session::Entry) -> Result<()> {
        let entry = {
            let mut conversation = self.conversation();
            conversation.append(entry).and_then(|node| conversation.session.json(node))?
        };
        self.emit(Event::CustomEntry { kind: entry["custom_type"].as_str().unwrap_or_default().into(), entry });
        Ok(())
    }

    /// Makes the main run act as someone else.
    pub fn set_persona(&self, persona: Persona) {
        *self.persona.write() = persona;
    }
}
