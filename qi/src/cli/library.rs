//! Starting an engine from another Rust program.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::args::Cli;
use super::{Parts, handover};
use crate::backend::engine::{self, Capabilities, Startup};
use crate::backend::extensions::python::discovery::Inventory;
use crate::base::Abort;
use crate::config::{Config, Environment};
use crate::protocol::{Connection, Halt, Stop};

/// Sets up an engine as the `qi` command would: from the user's settings, the project's, and flags.
///
/// Several engines can live in one process. Python extensions cannot, so if there are any, pass
/// `-ne`.
#[derive(Clone, Debug)]
pub struct Builder {
    folder: PathBuf,
    agent_home: Option<PathBuf>,
    flags: Vec<OsString>,
}

impl Builder {
    /// An engine that will work in this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), agent_home: None, flags: Vec::new() }
    }

    /// Keeps settings, keys and sessions in this folder, in place of `~/.qi/agent`.
    pub fn agent_home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.agent_home = Some(folder.into());
        self
    }

    /// Adds flags of the `qi` command, such as `["--model", "local/small", "--confirm"]`.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Makes the engine, which starts at the first
    /// [`subscribe`](crate::protocol::Transport::subscribe) and ends when the connection is closed
    /// or dropped.
    ///
    /// # Errors
    ///
    /// A flag or a file of settings cannot be used. A failure that shows only as the engine starts,
    /// such as a missing model, comes as [`Event::Quit`](crate::protocol::Event::Quit).
    pub fn connect(self) -> Result<Connection, Halt> {
        self.startup()
            .and_then(engine::connect)
            .map_err(|error| Halt::from_error(error, Stop::Invalid))
    }

    fn startup(self) -> Result<Startup> {
        let cli = Cli::from_words(["qi".into()].into_iter().chain(self.flags).collect())?;
        let is_only_flags =
            cli.command.is_none() && cli.message.is_empty() && cli.mode.is_none() && !cli.print;
        ensure!(
            is_only_flags,
            "an engine takes no subcommand, message or mode: send it a `Command`"
        );
        cli.guards.check()?;
        let mut env = Environment::capture()?;
        env.cwd = env.cwd.join(self.folder);
        if let Some(home) = self.agent_home {
            env.set("QI_AGENT_HOME".into(), std::path::absolute(home)?.into());
        }
        let config = Config::load(Arc::new(env), cli.options())?;
        let may_need_python =
            config.trust.wants_python && !config.trust.decided && !config.options.no_extensions;
        ensure!(
            !may_need_python && !Inventory::take(&config).needs_host(),
            "there are Python extensions, which run only under `qi --mode rpc`. To start without \
             them, pass -ne"
        );
        Ok(Startup {
            extensions: handover::extensions(&Parts::default(), &config, false)?,
            config,
            capabilities: Capabilities::RPC,
            closing: Abort::new(),
            choice: cli.session_choice(true)?,
            first: None,
        })
    }
}
