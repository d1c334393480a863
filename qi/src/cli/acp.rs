//! `--mode acp`: handing stdin and stdout to the protocol, and deciding which process runs each
//! session.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use super::args::Cli;
use super::signals::Signals;
use super::{Parts, handover};
use crate::backend::engine::{self, Capabilities};
use crate::backend::extensions::python::discovery::Inventory;
use crate::config::{Config, Environment};
use crate::frontend::acp::{self, Placement, Startup};
use crate::frontend::output;
use crate::session::Source;

pub fn run(parts: &Parts, cli: &Cli, env: Arc<Environment>) -> Result<u8> {
    // A client signs the user in by adding this word to the command line that it was configured
    // with.
    if cli.message == [acp::SIGN_IN_WORD] {
        return super::dispatch(parts, &Cli::try_parse_from(["qi", "init"])?, env);
    }
    let choice = cli.session_choice(true)?;
    ensure!(cli.message.is_empty(), "`--mode acp` takes no message: the client sends them");
    ensure!(choice.source == Source::New, "with `--mode acp` the client chooses the session");
    let signals = Signals::watch(true);
    let python = parts.python;
    let own_cwd = env.cwd.clone();
    let is_python_taken = AtomicBool::new(false);
    // A process has one interpreter with one working directory, and cannot become qi-python in
    // mid-conversation.
    let closing = signals.closing.clone();
    let place = move |config: Config, choice| {
        let needs_python = Inventory::take(&config).needs_host();
        let claim = || {
            python.is_some()
                && config.env.cwd == own_cwd
                && !is_python_taken.swap(true, Ordering::Relaxed)
        };
        if needs_python && !claim() {
            return twin(&config).map(Placement::Apart);
        }
        let parts = Parts { python: if needs_python { python } else { None }, ..Parts::default() };
        let extensions = handover::extensions(&parts, &config, false)?;
        let closing = closing.child_token();
        let startup = engine::Startup {
            config,
            capabilities: Capabilities::ACP,
            extensions,
            closing,
            choice,
            first: None,
        };
        engine::connect(startup).map(Placement::Here)
    };
    let startup = Startup {
        env,
        options: cli.options(),
        choice,
        place: Box::new(place),
        closing: signals.closing.clone(),
    };
    acp::serve(startup, super::input::claim_stdin()?, output::stdout());
    Ok(signals.exit_code().unwrap_or(0))
}

fn twin(config: &Config) -> Result<Command> {
    let twin = handover::python_twin(&config.env)
        .context("this session has Python extensions, which -ne leaves out")?;
    let mut command = Command::new(twin);
    command.args(std::env::args_os().skip(1)).current_dir(&config.env.cwd);
    Ok(command)
}
