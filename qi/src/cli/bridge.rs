//! `qi bridge`, and what `doctor` and `--list-models` say of agents.

use anyhow::Result;

use super::doctor::{Checks, quote};
use super::signals::Signals;
use super::terminal::columns;
use crate::base::Abort;
use crate::base::text::{compact_number, printable};
use crate::config::catalog::{Agent, Availability, Offer};
use crate::config::{Config, Provider, Secrets};
use crate::frontend::output::{complain, print};
use crate::protocol::Halt;
use crate::provider::bridge::account::{self, Console};
use crate::provider::bridge::{self, program};
use crate::provider::{Fault, ModelError};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show what is known of each agent; with a name, ask that agent afresh
    Status {
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Install an agent with npm
    Install { name: String },
    /// Remove an agent with npm
    Uninstall { name: String },
    /// Sign in, with the vendor's own command
    Login { name: String },
    /// Sign out, with the vendor's own command
    Logout { name: String },
    /// Ask an agent for its models, and save them
    Models { name: String },
}

type Action = fn(&Config, &Agent, &Console<'_>, &Abort) -> Result<String>;

pub fn run(config: &Config, command: &Command) -> Result<()> {
    let abort = &Signals::watch(true).closing;
    let (action, name): (Action, _) = match command {
        Command::Status { name, json } => return status(config, name.as_deref(), *json, abort),
        Command::Models { name } => return models(config, bridge::agent(config, name)?, abort),
        Command::Install { name } => (account::install, name),
        Command::Uninstall { name } => (account::uninstall, name),
        Command::Login { name } => (account::login, name),
        Command::Logout { name } => (account::logout, name),
    };
    // The vendor's command may want a terminal.
    crate::base::stdout::release();
    Ok(print(&action(
        config,
        bridge::agent(config, name)?,
        &Console::Inherited(&complain),
        abort,
    )?)?)
}

fn agents(config: &Config) -> impl Iterator<Item = (&Provider, &Agent)> {
    config
        .catalog
        .agents()
        .iter()
        .filter_map(|provider| Some((provider, provider.agent.as_deref()?)))
}

/// An agent's own words, fit for a terminal.
fn censor(config: &Config, error: &ModelError) -> String {
    let secrets = Secrets::default();
    secrets.learn_from(config);
    printable(&secrets.hide(&error.message)).into_owned()
}

/// Asks the agent, and only warns if it does not answer.
fn try_refresh(config: &Config, agent: &Agent, abort: &Abort) -> Result<()> {
    match bridge::refresh(config, agent, abort) {
        Err(error) if error.fault == Fault::Aborted => return Err(Halt::aborted().into()),
        Err(error) => complain(format_args!("qi: warning: {}", censor(config, &error))),
        Ok(_) => {}
    }
    Ok(())
}

fn status(config: &Config, name: Option<&str>, as_json: bool, abort: &Abort) -> Result<()> {
    let all: Vec<_> = match name.map(|name| bridge::agent(config, name)).transpose()? {
        Some(agent) => {
            try_refresh(config, agent, abort)?;
            vec![account::status(config, agent)]
        }
        None => agents(config).map(|(_, agent)| account::status(config, agent)).collect(),
    };
    if as_json {
        return Ok(print(&format!("{:#}", serde_json::to_value(all)?))?);
    }
    let mut rows = vec![["provider", "state", "program", "notes"].map(String::from)];
    for status in all {
        let program = status
            .program
            .iter()
            .map(|path| config.paths.display(path))
            .chain(status.version.clone());
        rows.push([
            status.name.clone(),
            status.summary(),
            program.collect::<Vec<_>>().join(" "),
            status.hints.join("; "),
        ]);
    }
    Ok(print(&columns(&rows))?)
}

fn models(config: &Config, agent: &Agent, abort: &Abort) -> Result<()> {
    program::find(config, agent)?;
    let failure = bridge::refresh(config, agent, abort).err();
    let offer = Offer::load(agent, &config.paths.agent);
    if let Some(error) = failure {
        let message = censor(config, &error);
        if !offer.is_usable() || error.fault == Fault::Aborted {
            return Err(Halt::from(ModelError { message, ..error }).into());
        }
        complain(format_args!("qi: warning: this list is stale: {message}"));
    }
    let mut rows = vec![["model", "window", "tiers", "efforts"].map(String::from)];
    for model in offer.listed(agent) {
        let Some(offered) = offer.get(&model.id) else { continue };
        let window = offered
            .window
            .map_or_else(|| "unknown".into(), |_| compact_number(model.context_window));
        let tiers = match offered.tiers[..] {
            [] | [_] => "fixed".into(),
            _ => offered.tiers.iter().map(u64::to_string).collect::<Vec<_>>().join(", "),
        };
        let efforts: Vec<_> = offered.efforts.iter().map(|level| level.as_str()).collect();
        rows.push([printable(&model.name()).into_owned(), window, tiers, efforts.join(", ")]);
    }
    Ok(print(&columns(&rows))?)
}

/// Asks the agents that were never asked, if models.json or `search` names them. Returns the
/// configuration after that.
pub fn read_unread(config: &Config, search: &str) -> Result<Option<Config>> {
    let is_wanted = |(provider, agent): &(&Provider, &Agent)| {
        (provider.file.is_some() || search.split('/').next() == Some(&agent.name))
            && Offer::load(agent, &config.paths.agent).standing == Availability::Unread
    };
    let unread: Vec<_> = agents(config).filter(is_wanted).collect();
    if unread.is_empty() {
        return Ok(None);
    }
    let signals = Signals::watch(true);
    for (_, agent) in &unread {
        try_refresh(config, agent, &signals.closing)?;
    }
    Config::load(config.env.clone(), config.options.clone()).map(Some)
}

/// Reports the agents that are installed, defined or the default, starting none of them.
pub fn examine(config: &Config, default: Option<&str>, checks: &mut Checks) {
    for (provider, agent) in agents(config) {
        let title = format!("agent {}", agent.name);
        let name = quote(&agent.name);
        let status = account::status(config, agent);
        let is_default = default == Some(&agent.name);
        let fix = |verb| format!("qi bridge {verb} {name}");
        match (program::find(config, agent), status.standing) {
            (Err(_), _) if !is_default && provider.file.is_none() => continue,
            (Err(error), _) if agent.package.is_some() => {
                checks.problem(&title, error, fix("install"))
            }
            (Err(error), _) => checks.problem(&title, error, "qi docs bridge"),
            (_, Availability::Ready) => checks.ok(&title, status.summary()),
            (_, Availability::SignedOut) if is_default => {
                checks.problem(&title, status.summary(), fix("login"))
            }
            (_, Availability::SignedOut) => {
                checks.note(&title, status.summary(), Some(fix("login")))
            }
            _ => checks.note(&title, status.summary(), Some(fix("models"))),
        }
        for hint in status.hints {
            checks.note(&title, hint, None);
        }
    }
}
