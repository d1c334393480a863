//! `--mode rpc`: handing stdin and stdout to the engine's protocol.

use anyhow::{Result, ensure};

use super::args::Cli;
use super::signals::Signals;
use super::{Parts, exit_code, handover};
use crate::backend::engine::{self, Capabilities, Startup};
use crate::config::Config;
use crate::frontend::{output, rpc};
use crate::protocol::Stop;

pub fn run(parts: &Parts, cli: &Cli, config: Config) -> Result<u8> {
    ensure!(
        cli.message.is_empty(),
        "`--mode rpc` takes no message: send a `prompt` command on standard input"
    );
    let extensions = handover::extensions(parts, &config, true)?;
    let input = super::input::claim_stdin()?;
    let signals = Signals::watch(true);
    let connection = engine::connect(Startup {
        config,
        capabilities: Capabilities::RPC,
        extensions,
        closing: signals.closing.child_token(),
        choice: cli.session_choice(true)?,
        first: None,
    })?;
    let summary = rpc::serve(&connection, input, output::stdout(), &signals.closing);
    connection.close();
    let summary = summary?;
    if let Some(code) = signals.exit_code() {
        return Ok(code);
    }
    match summary.failure {
        Some(failure) => Err(failure.into()),
        None if summary.stop == Stop::Done && summary.was_any_rejected => {
            Ok(exit_code(Stop::Invalid))
        }
        None => Ok(exit_code(summary.stop)),
    }
}
