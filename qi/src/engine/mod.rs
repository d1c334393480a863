//! The one handle that `cli` and extensions hold: commands go in, events come out. It never prints.
//!
//! Front ends cannot name this module. They get a [`Connection`](crate::protocol::Connection),
//! which `local` makes. Each field of [`EngineParts`] owns its state and its locks;
//! docs/architecture.md gives the rules for those.

mod attachments;
mod attempts;
mod bus;
mod calls;
mod capabilities;
mod checkpoints;
pub mod commands;
mod compaction;
mod conversation;
mod dialog;
mod guards;
pub mod hooks;
mod input;
mod job;
mod limits;
mod local;
mod main_run;
mod models;
pub mod moments;
mod output;
mod permission;
mod progress;
mod proof;
mod queries;
mod requests;
mod run;
mod schema;
mod sessions;
mod setup;
mod status;
#[cfg(test)]
mod tests;
mod title;
mod toolbox;
pub mod ui;
mod until;
mod watcher;
mod watching;
mod work;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;

pub use self::capabilities::Capabilities;
pub use self::conversation::Conversation;
use self::hooks::SessionReason;
pub use self::input::Input;
pub use self::job::Job;
pub use self::local::{Startup, connect};
use self::moments::{Moment, Ruling};
use self::output::Output;
#[cfg(feature = "python")]
pub use self::run::ToolFilter;
pub use self::run::{Persona, Run};
pub use self::setup::Setup;
pub use self::toolbox::Toolbox;
pub use self::work::Timing;
use crate::base::{Abort, text};
use crate::config::{Config, Scope, Secrets};
use crate::protocol::{Agent, Sink};
use crate::session::SessionChoice;

/// How long work gets to save itself when the engine ends.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// Adds to what qi can do. Python, MCP, roles and command hooks are each one of these.
///
/// [`load`](Self::load) is called with `Scope::User` before the project's trust is decided, and
/// then with `Scope::Project` if it is trusted. It registers tools, commands and hook handlers on
/// the engine; an error stops qi from starting, since the extension may be a guard.
/// [`start`](Self::start) follows once there is a session, and again after `/reload`.
/// [`stop`](Self::stop) is called once, even after a failure.
pub trait Extension: Send + Sync {
    fn load(&self, _job: &Job, _scope: Scope) -> Result<()> {
        Ok(())
    }

    fn start(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Adds its say on a moment to `ruling`. It must return soon after the job's abort fires.
    fn rule(&self, _job: &Job, _agent: &Agent, _moment: Moment<'_>, _ruling: &mut Ruling) {}

    fn stop(&self) {}
}

/// A clone is another handle on the same engine.
#[derive(Clone)]
pub struct Engine(Arc<EngineParts>);

pub struct EngineParts {
    pub capabilities: Capabilities,
    pub bus: bus::Bus,
    pub tools: Toolbox,
    pub commands: commands::Registry,
    pub secrets: Arc<Secrets>,
    pub surface: ui::Surface,
    pub extensions: Extensions,
    output: Output,
    work: work::Work,
    setup: setup::CurrentSetup,
    main: main_run::MainRun,
    dialogs: dialog::Dialogs,
    guards: guards::Guards,
    models: models::Models,
}

/// The extensions, and the flags that they have declared.
pub struct Extensions {
    all: Vec<Arc<dyn Extension>>,
    flags: Mutex<Vec<String>>,
}

impl Extensions {
    /// Lets `--ext` use a name.
    pub fn declare_flag(&self, name: String) {
        self.flags.lock().push(name);
    }

    fn check_flags(&self, config: &Config) -> Result<()> {
        let known = self.flags.lock();
        if let Some((name, _)) =
            config.options.extension_flags.iter().find(|(name, _)| !known.contains(name))
        {
            let hint = text::did_you_mean(name, known.iter().map(String::as_str));
            bail!("--ext {name}: no extension has this flag.{hint}");
        }
        Ok(())
    }

    fn load(&self, job: &Job, scope: Scope) -> Result<()> {
        for extension in &self.all {
            extension.load(job, scope)?;
        }
        Ok(())
    }

    fn start(&self, job: &Job) -> Result<()> {
        for extension in &self.all {
            extension.start(job)?;
        }
        Ok(())
    }
}

impl Deref for Engine {
    type Target = EngineParts;

    fn deref(&self) -> &EngineParts {
        &self.0
    }
}

impl Engine {
    /// An engine that writes its events straight to one sink, and keeps no transcript.
    pub fn with_sink(
        config: Config,
        capabilities: Capabilities,
        sink: Arc<dyn Sink>,
        extensions: Vec<Arc<dyn Extension>>,
        closing: Abort,
    ) -> Result<Self> {
        Self::new(config, capabilities, Output::Direct(sink), extensions, closing)
    }

    fn new(
        config: Config,
        capabilities: Capabilities,
        output: Output,
        extensions: Vec<Arc<dyn Extension>>,
        closing: Abort,
    ) -> Result<Self> {
        let secrets = Secrets::shared();
        Ok(Self(Arc::new(EngineParts {
            capabilities,
            bus: Default::default(),
            tools: Toolbox::new(),
            commands: Default::default(),
            surface: Default::default(),
            extensions: Extensions { all: extensions, flags: Mutex::default() },
            output,
            work: work::Work::new(closing),
            main: main_run::MainRun::new(&config.paths.cwd),
            setup: setup::CurrentSetup::new(config, &secrets)?,
            dialogs: Default::default(),
            guards: Default::default(),
            models: Default::default(),
            secrets,
        })))
    }

    /// Loads extensions and settles trust, which is all of [`Self::start`] that does not need a
    /// session.
    pub fn load(&self, job: &Job) -> Result<()> {
        self.extensions.load(job, Scope::User)?;
        if job.settle_trust()? {
            self.extensions.load(job, Scope::Project)?;
        }
        Ok(())
    }

    /// Makes the engine ready for input. It may ask questions, and returns when they are answered.
    pub fn start(&self, job: &Job, choice: SessionChoice) -> Result<()> {
        let _claim = job.claim_conversation()?;
        self.load(job)?;
        let config = self.config();
        self.extensions.check_flags(&config)?;
        for warning in self.setup().warnings().chain(config.trust.notice()) {
            self.warn(warning);
        }
        let (session, reason) = job.choose_session(choice)?;
        self.adopt(session)?;
        self.set_up_guards()?;
        self.start_extensions(job)?;
        job.announce_session(reason);
        job.discover_resources(SessionReason::Startup)?;
        self.tools.check(&self.setup(), &|warning| self.warn(warning))?;
        self.publish_session();
        tracing::debug!(elapsed = ?config.env.started.elapsed(), "started");
        Ok(())
    }

    /// The wait for a server to start counts against the time budget.
    fn start_extensions(&self, job: &Job) -> Result<()> {
        let abort =
            self.guards.limits().timed(&job.abort).unwrap_or_else(|| job.abort.child_token());
        let _timer = abort.clone().drop_guard();
        self.extensions.start(&Job { engine: self.clone(), abort })
    }

    /// Stops all work, waits for it to be saved, and ends this engine's extensions and commands.
    /// Other engines in the process go on.
    pub fn shutdown(&self) {
        let closing = self.work.closing();
        if self.work.is_busy() {
            closing.cancel();
            self.wait_until_idle(&Abort::new(), Some(CLOSING_TIME));
        }
        self.hook(closing, || hooks::SessionShutdown { reason: SessionReason::Quit });
        if self.main.has_announced_session.load(Ordering::Relaxed) {
            // These hooks have a short time limit of their own, and run even after a signal.
            let job = Job { engine: self.clone(), abort: Abort::new() };
            job.consult(&Agent::main(), Moment::SessionEnd(SessionReason::Quit));
        }
        closing.cancel();
        for extension in &self.extensions.all {
            extension.stop();
        }
        self.tools.refresh.write().take();
        self.models.stop_server();
        let setup = self.setup();
        setup.shell.family.kill();
        self.settle_watch();
        if let Some(sandbox) = &setup.shell.sandbox {
            sandbox.clean_up();
        }
    }
}
