//! `qi auth`.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::args::{AuthCommand, ProviderArgs};
use super::terminal;
use crate::base::{Abort, text};
use crate::config::{Config, Provider, credentials};
use crate::frontend::output::{complain, print};
use crate::protocol::{Halt, Stop};

pub fn run(config: &Config, command: &AuthCommand) -> Result<u8> {
    match command {
        AuthCommand::Login { provider }
            if config.catalog.provider(provider).is_ok_and(|known| known.agent.is_some()) =>
        {
            anyhow::bail!("{provider} takes no key from qi; run `qi bridge login {provider}`")
        }
        AuthCommand::Login { provider } => login(config, provider)?,
        AuthCommand::Logout { provider } => {
            let known = if config.credentials.stored(provider).is_none() {
                config.catalog.provider(provider).ok()
            } else {
                None
            };
            let provider = known.map_or(provider, |known| &known.name);
            let removed = credentials::save(&config.paths, provider, None)?;
            complain(if removed {
                format!("Removed the key of {provider}.")
            } else {
                format!("No key was stored for {provider}.")
            });
        }
        AuthCommand::List => {
            for name in config.credentials.stored_names() {
                print(name)?;
            }
        }
        AuthCommand::PrintApiKey(whose) | AuthCommand::PrintBearerToken { whose, .. } => {
            let provider = find(config, whose)?;
            let key = config
                .credentials
                .key(provider, &Abort::new())
                .and_then(|key| key.context("this provider needs no key"));
            print(&key.map_err(|error| Halt::new(Stop::Error, error))?)?;
        }
        AuthCommand::Check { whose, json, credentials } => {
            return check(config, whose, *json, *credentials);
        }
    }
    Ok(0)
}

fn login(config: &Config, name: &str) -> Result<()> {
    let known = config.catalog.provider(name).map(|provider| provider.name.as_str());
    if known.is_err() && name != "github" {
        let hint = text::did_you_mean(
            name,
            config.catalog.providers().map(|provider| provider.name.as_str()),
        );
        complain(format_args!("qi: warning: no provider `{name}` is defined yet.{hint}"));
    }
    let name = known.unwrap_or(name);
    credentials::save(
        &config.paths,
        name,
        Some(&terminal::ask_secret(&format!("API key for {name}"))?),
    )?;
    complain(format_args!("Saved the key of {name} in {}.", config.paths.auth_file().display()));
    Ok(())
}

fn find<'a>(config: &'a Config, whose: &ProviderArgs) -> Result<&'a Provider> {
    match (&whose.provider, &whose.model) {
        (Some(name), _) => config.catalog.provider(name),
        (None, Some(model)) => config.catalog.provider(&config.find_model(model, None)?.0.provider),
        (None, None) => bail!("give --provider or --model"),
    }
}

fn check(config: &Config, whose: &ProviderArgs, as_json: bool, with_key: bool) -> Result<u8> {
    let provider = find(config, whose);
    let name =
        provider.as_ref().map_or(whose.provider.clone(), |provider| Some(provider.name.clone()));
    let source = provider.as_ref().ok().map(|provider| config.credentials.source(provider));
    let key = provider.and_then(|provider| config.credentials.key(provider, &Abort::new()));
    let (status, code) = match (&key, &source) {
        (Ok(_), _) => ("ready", 0),
        (Err(_), Some(source)) if !source.is_usable() => ("not_ready", 1),
        (Err(_), _) => ("invalid", 2),
    };
    let reason = key.as_ref().err().map(|error| format!("{error:#}"));
    let key = if with_key { key.ok().flatten() } else { None };
    if as_json {
        let mut report = json!({
            "status": status,
            "provider": name,
            "source": source.map(|source| source.to_string()),
            "reason": reason,
        });
        if let Some(key) = key {
            report["credentials"] = key.into();
        }
        print(&report.to_string())?;
    } else {
        print(key.as_deref().unwrap_or(status))?;
        if let Some(reason) = reason {
            complain(format_args!("qi: {reason}"));
        }
    }
    Ok(code)
}
