//! Flags, subcommands and exit codes.

mod acp;
pub mod args;
mod auth;
mod bridge;
mod config;
mod deadline;
mod doctor;
mod doctor_safety;
mod guards;
mod handover;
mod init;
mod input;
mod library;
mod log;
mod mcp;
mod models;
mod packages;
mod resources;
mod rpc;
mod sessions;
mod signals;
mod slips;
mod subcommands;
mod terminal;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::CommandFactory;

use self::args::{Cli, OutputMode, Subcommand};
use self::deadline::Deadline;
pub use self::library::Builder;
use self::signals::Signals;
pub use crate::backend::engine::hooks::HookName;
use crate::backend::engine::{self, Capabilities, Engine, Input, Startup};
#[cfg(feature = "python")]
pub use crate::backend::extensions::python::host as python_host;
pub use crate::backend::extensions::python::site::INTERPRETER as PYTHON_INTERPRETER;
use crate::base::{process, stdout};
use crate::config::{Config, Environment, Scope};
use crate::context::manual;
use crate::frontend::headless::Headless;
use crate::frontend::output::{complain, print};
use crate::frontend::repl;
use crate::frontend::terminal::{Exit, Launch, Surroundings};
use crate::protocol::{Agent, Event, Halt, Report, Sink, Stop};
use crate::session::{Session, store};

/// What a shell reports for a program that died of a closed pipe.
const BROKEN_PIPE: u8 = 141;

/// What an executable brings beyond the library. Naming them in `main` is what links them.
#[derive(Default)]
pub struct Parts {
    pub python: Option<fn() -> crate::backend::extensions::python::Linked>,
    pub fullscreen: Option<Interactive>,
}

/// A front end for a person.
pub type Interactive = fn(Launch) -> Result<Exit>;

pub fn main(parts: Parts) -> ExitCode {
    // A panic ends the process at once, and must not leave its commands running.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::kill_all();
        std::process::exit(101);
    }));
    let run = |env| {
        let cli = Cli::from_env();
        match handover::extension_subcommand(&parts, &env, cli.is_ok())? {
            Some(code) => Ok(code),
            None => dispatch(&parts, &cli.unwrap_or_else(|error| error.exit()), env),
        }
    };
    let code = Environment::capture().map(Arc::new).and_then(run).unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return BROKEN_PIPE;
        }
        let halt = Halt::from_error(error, Stop::Invalid);
        complain(format_args!("qi: {halt}"));
        exit_code(halt.stop)
    });
    process::kill_all();
    code.into()
}

fn exit_code(stop: Stop) -> u8 {
    match stop {
        Stop::Done => 0,
        Stop::Error | Stop::Unauthorized | Stop::Length | Stop::Refused => 1,
        Stop::Invalid => 2,
        Stop::Budget => 3,
        Stop::Unmet => 4,
        Stop::Unavailable => 75,
        Stop::Aborted => 130,
    }
}

fn dispatch(parts: &Parts, cli: &Cli, env: Arc<Environment>) -> Result<u8> {
    slips::refuse_mistyped_subcommand(cli)?;
    cli.guards.check()?;
    let is_interactive = cli.command.is_none() && cli.is_interactive();
    if !is_interactive {
        stdout::claim();
    }
    log::start(
        &env,
        if is_interactive { log::Destination::File } else { log::Destination::Stderr },
    )?;
    let scope = |local: &bool| if *local { Scope::Project } else { Scope::User };
    let config = || Config::load(env.clone(), cli.options());
    match &cli.command {
        Some(Subcommand::Init(args)) => init::run(config()?, args)?,
        Some(Subcommand::Auth { command }) => return auth::run(&config()?, command),
        Some(Subcommand::Bridge { command }) => bridge::run(&config()?, command)?,
        Some(Subcommand::Config(args)) => return config::run(env.clone(), cli.options(), args),
        Some(Subcommand::Doctor { json }) => return doctor::run(parts, config(), *json),
        Some(Subcommand::Install { source, local }) => {
            packages::install(&config()?, source, scope(local))?
        }
        Some(Subcommand::Remove { source, local, force }) => {
            packages::remove(&config()?, source, scope(local), *force)?
        }
        Some(Subcommand::Update(args)) => packages::update(&config()?, args)?,
        Some(Subcommand::Sync { dry_run }) => packages::sync(&config()?, *dry_run)?,
        Some(Subcommand::List { json }) => packages::list(&config()?, *json)?,
        Some(Subcommand::Sessions { command }) => sessions::run(&config()?, command.as_ref())?,
        Some(Subcommand::Mcp { command }) => return mcp::run(config()?, command),
        Some(Subcommand::Docs { page }) => {
            print(manual::page(page.as_deref().unwrap_or_default())?.trim_end())?
        }
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "qi", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
        None if cli.mode == Some(OutputMode::Acp) => return acp::run(parts, cli, env.clone()),
        None if cli.mode == Some(OutputMode::Rpc) => return rpc::run(parts, cli, config()?),
        None => match (&cli.list_models, &cli.export) {
            (Some(search), _) => models::list(&config()?, search)?,
            (_, Some(file)) => export(&config()?, cli.session.as_deref(), file)?,
            _ if is_interactive => return interactive(parts, cli, config()?),
            _ => return headless(parts, cli, env.clone()),
        },
    }
    Ok(0)
}

fn export(config: &Config, reference: Option<&str>, file: &std::path::Path) -> Result<()> {
    let folder = config.session_dir();
    let cwd = &config.paths.cwd;
    let source = match reference {
        Some(reference) => store::resolve(&folder, cwd, reference)?,
        None => store::latest(config)
            .context("this directory has no session to export; name one with --session")?,
    };
    let session = Session::peek(&source)?;
    for warning in &session.warnings {
        complain(format_args!("qi: warning: {warning}"));
    }
    Ok(session.export(&cwd.join(file)).map_err(Halt::from)?)
}

fn interactive(parts: &Parts, cli: &Cli, config: Config) -> Result<u8> {
    if cli.tui_mode.is_some() && parts.fullscreen.is_none() {
        let fullscreen = handover::sibling(&config.env, "qi-tui")
            .context("--tui-mode needs qi-tui, which is not installed")?;
        match handover::exec(&fullscreen, &[])? {}
    }
    let extensions = handover::extensions(parts, &config, true)?;
    let signals = Signals::watch(false);
    let first = input::gather(cli, &config.paths, &signals.closing)?;
    let closing = signals.closing.clone();
    let surroundings = Surroundings {
        env: config.env.clone(),
        paths: config.paths.clone(),
        session_dir: config.options.session_dir.clone(),
    };
    let capabilities =
        if parts.fullscreen.is_some() { Capabilities::TUI } else { Capabilities::REPL };
    let choice = cli.session_choice(true)?;
    let connection = engine::connect(Startup {
        config,
        capabilities,
        extensions,
        closing: closing.clone(),
        choice,
        first,
    })?;
    match parts.fullscreen.unwrap_or(repl::run)(Launch { connection, closing, surroundings })? {
        Exit::Failed(failure) => Err(failure.into()),
        Exit::Asked => Ok(signals.exit_code().unwrap_or(0)),
    }
}

fn headless(parts: &Parts, cli: &Cli, env: Arc<Environment>) -> Result<u8> {
    let json = cli.mode == Some(OutputMode::Json);
    let signals = Signals::watch(true);
    let front = Arc::new(Headless::new(json, cli.verbose, signals.closing.clone()));
    let mut deadline = None;
    let outcome = Config::load(env, cli.options()).and_then(|config| {
        deadline = Deadline::watch(&config, front.clone(), signals.closing.clone())?;
        run_headless(parts, cli, config, front.clone(), &signals, deadline.as_deref())
    });
    let report = outcome.unwrap_or_else(|error| {
        let out_of_time = deadline.and_then(|deadline| deadline.check());
        let Halt { stop, message } =
            out_of_time.unwrap_or_else(|| Halt::from_error(error, Stop::Invalid));
        front.event(&Agent::main(), Event::Error { message, stop: Some(stop) });
        Report { stop, ..Report::default() }
    });
    let stop = report.stop;
    match front.finish(report) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(BROKEN_PIPE),
        Err(error) => {
            bail!(Halt::new(Stop::Error, format_args!("cannot write to stdout: {error}")))
        }
        Ok(()) if stop == Stop::Done => Ok(0),
        Ok(()) => Ok(signals.exit_code().unwrap_or(exit_code(stop))),
    }
}

fn run_headless(
    parts: &Parts,
    cli: &Cli,
    config: Config,
    front: Arc<Headless>,
    signals: &Signals,
    deadline: Option<&Deadline>,
) -> Result<Report> {
    let extensions = handover::extensions(parts, &config, false)?;
    let input = input::gather(cli, &config.paths, &signals.closing)?;
    ensure!(
        input.is_some() || config.settings.replay.is_some(),
        "there is nothing to do: give a message, as in `qi -p \"run the tests\"`, or pipe one in"
    );
    let settings = &config.settings;
    let has_checks = !settings.until.is_empty()
        || settings.output_schema.as_ref().is_some_and(|file| !file.is_empty());
    let choice = cli.session_choice(false)?;
    let capabilities =
        if cli.mode == Some(OutputMode::Json) { Capabilities::JSON } else { Capabilities::PRINT };
    let engine =
        Engine::with_sink(config, capabilities, front, extensions, signals.closing.clone())?;
    let job = engine.job();
    let mut needs_proof = false;
    let report = engine.start(&job, choice).map(|()| {
        if let Some(deadline) = deadline {
            deadline.begin_run();
        }
        let input =
            input.unwrap_or_else(|| Input::new(engine.recorded_prompt().unwrap_or_default()));
        // The checks in settings are for the model's work, and not for a command such as /undo.
        needs_proof = cli.guards.demands_proof() || (has_checks && !engine.is_command(&input.text));
        engine.submit_and_wait(input)
    });
    engine.wait_for_jobs();
    let interrupted = signals.closing.is_cancelled();
    engine.shutdown();
    process::kill_all();
    // The process is about to end, and freeing a long conversation piece by piece would only delay
    // that.
    std::mem::forget(engine);
    match report? {
        Report { session: None, .. } if interrupted => Err(Halt::aborted().into()),
        Report { session: None, stop: Stop::Done, .. } if needs_proof => Err(Halt::new(
            Stop::Unmet,
            "the message did not reach the model, so nothing was checked",
        )
        .into()),
        report => Ok(report),
    }
}
