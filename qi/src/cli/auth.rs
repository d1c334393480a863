//! `qi auth`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::args::{AuthCommand, ProviderArgs};
use super::terminal;
use crate::base::{Abort, spawn_named, text};
use crate::config::{Config, Provider, credentials};
use crate::frontend::output::{complain, print};
use crate::protocol::{Halt, Stop};
use crate::provider::oauth;

pub fn run(config: &Config, command: &AuthCommand) -> Result<u8> {
    match command {
        AuthCommand::Login { provider, .. }
            if config.catalog.provider(provider).is_ok_and(|known| known.agent.is_some()) =>
        {
            anyhow::bail!("{provider} takes no key from qi; run `qi bridge login {provider}`")
        }
        AuthCommand::Login { provider, browser } => login(config, provider, *browser)?,
        AuthCommand::Logout { provider } => {
            let known = if config.credentials.stored(provider).is_none() {
                config.catalog.provider(provider).ok()
            } else {
                None
            };
            let provider = known.map_or(provider, |known| &known.name);
            let warn = |text| complain(format_args!("qi: warning: {text}"));
            let removed = oauth::sign_out(config, provider, &Abort::new(), &warn)?;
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
            let key = oauth::key(config, provider, &Abort::new())
                .and_then(|key| key.context("this provider needs no key"));
            print(&key.map_err(|error| Halt::new(Stop::Error, error))?)?;
        }
        AuthCommand::Check { whose, json, credentials } => {
            return check(config, whose, *json, *credentials);
        }
    }
    Ok(0)
}

fn login(config: &Config, name: &str, wants_browser: bool) -> Result<()> {
    let signs_in = config.catalog.provider(name).ok().filter(|known| known.sign_in.is_some());
    if wants_browser || signs_in.is_some_and(|known| known.key_variables.is_empty()) {
        return sign_in(config, config.catalog.provider(name)?);
    }
    let known = config.catalog.provider(name).map(|provider| provider.name.as_str());
    if known.is_err() && name != "github" {
        let hint = text::did_you_mean(
            name,
            config.catalog.providers().map(|provider| provider.name.as_str()),
        );
        complain(format_args!("qi: warning: no provider `{name}` is defined yet.{hint}"));
    }
    let name = known.unwrap_or(name);
    let choice = if signs_in.is_some() { ", or Enter to sign in with a browser" } else { "" };
    let key = terminal::ask_secret(&format!("API key for {name}{choice}"))?;
    if let Some(provider) = signs_in.filter(|_| key.is_empty() && io::stdin().is_terminal()) {
        return sign_in(config, provider);
    }
    credentials::save(&config.paths, name, Some(&key))?;
    complain(format_args!("Saved the key of {name} in {}.", config.paths.auth_file().display()));
    Ok(())
}

fn sign_in(config: &Config, provider: &Provider) -> Result<()> {
    let attempt = oauth::Attempt::start(config, provider)?;
    complain(format_args!(
        "Sign in on this page:\n\n{}\n\nIf the browser is on another machine, it ends at a page \
         that does not load. Paste that page's address here.",
        attempt.url
    ));
    attempt.open_browser(config);
    let paste_box = attempt.paste_box();
    spawn_named("paste", move || {
        let mut lines = io::stdin().lines().map_while(Result::ok);
        lines.find(|line| !line.trim().is_empty()).map(|line| paste_box.send(line))
    });
    attempt
        .finish(config, &Abort::new())
        .map_err(|error| Halt::new(Stop::Error, format_args!("{error:#}")))?;
    complain(format_args!("Signed in to {}.", provider.name));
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
    let key = provider.and_then(|provider| oauth::key(config, provider, &Abort::new()));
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
