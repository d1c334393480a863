//! `qi config`.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::args::ConfigArgs;
use super::resources;
use crate::backend::engine::commands::table;
use crate::config::{Config, Environment, Options, Paths, Scope, document, settings};
use crate::frontend::output::{complain, print};

pub fn run(env: Arc<Environment>, options: Options, args: &ConfigArgs) -> Result<u8> {
    let scope = if args.local { Scope::Project } else { Scope::User };
    // Changing a setting must work while another one is wrong, so it loads no configuration.
    if !args.set.is_empty() || !args.unset.is_empty() {
        change(&Paths::resolve(&env)?, scope, args)?;
        if args.get.is_none() {
            return Ok(0);
        }
    }
    let config = Config::load(env, options)?;
    for warning in config.warnings.iter().cloned().chain(config.trust.notice()) {
        complain(format_args!("qi: warning: {warning}"));
    }
    let switches: Vec<_> = args
        .enable
        .iter()
        .map(|name| (name, true))
        .chain(args.disable.iter().map(|name| (name, false)))
        .collect();
    if !switches.is_empty() {
        for (name, on) in switches {
            resources::switch(&config, scope, name, on)?;
        }
        return Ok(0);
    }
    let Some(key) = &args.get else {
        show(&config, args.json)?;
        match args.json {
            true => {}
            false if std::io::stdin().is_terminal() => resources::panel(config, scope)?,
            false => {
                for resource in &resources::all(&config)? {
                    print(&resource.line())?;
                }
            }
        }
        return Ok(0);
    };
    let mut effective = config.merged.clone();
    document::merge(&mut effective, json!(config.settings));
    let inside = |value: &'_ Value, key: &str| {
        value
            .as_object()?
            .iter()
            .find(|(name, _)| document::same_key(name, key))
            .map(|(_, inner)| inner.clone())
    };
    match settings::split_key(key).into_iter().try_fold(effective, |value, key| inside(&value, key))
    {
        None | Some(Value::Null) => {
            complain(format_args!("qi: `{key}` is not set"));
            return Ok(1);
        }
        Some(Value::String(text)) if !args.json => print(&text)?,
        Some(value) => print(&value.to_string())?,
    }
    Ok(0)
}

fn change(paths: &Paths, scope: Scope, args: &ConfigArgs) -> Result<()> {
    let shape = settings::shape();
    let mut changes: Vec<_> = args.unset.iter().map(|key| (key.as_str(), None)).collect();
    for pair in &args.set {
        let (key, word) = pair
            .split_once('=')
            .filter(|(key, _)| !key.is_empty())
            .with_context(|| format!("--set takes KEY=VALUE, not `{pair}`"))?;
        let keys = settings::split_key(key);
        // A model may be called `4`, so a setting that holds text takes the word as it is.
        let is_text =
            shape.get(key).is_some_and(|example| example.is_null() || example.is_string());
        let value = word
            .parse::<Value>()
            .ok()
            .filter(|value| !is_text || value.is_string())
            .unwrap_or_else(|| word.into());
        let mut slips = Vec::new();
        document::normalize(
            &mut keys.iter().rev().fold(value.clone(), |inner, key| json!({*key: inner})),
            &shape,
            &mut slips,
        );
        for slip in &slips {
            complain(format_args!("qi: warning: {slip}"));
        }
        changes.push((key, Some(value)));
    }
    crate::config::save_settings(paths, scope, &changes)
}

fn show(config: &Config, as_json: bool) -> Result<()> {
    let files = [Scope::User, Scope::Project]
        .into_iter()
        .filter_map(|scope| config.paths.file(scope, "settings.json"));
    let files: Vec<_> =
        files.filter(|path| path.exists()).map(|path| path.display().to_string()).collect();
    let model = config.default_model().ok();
    if as_json {
        let report = json!({
            "settings": config.merged,
            "files": files,
            "model": model.map(|(model, _)| model.name()),
            "trusted": config.trust.granted,
        });
        return Ok(print(&format!("{report:#}"))?);
    }
    let facts = [
        ("Files".to_owned(), if files.is_empty() { "none".into() } else { files.join(", ") }),
        (
            "Model".to_owned(),
            model.map_or_else(
                || "none".into(),
                |(model, reason)| format!("{} ({reason})", model.name()),
            ),
        ),
    ];
    let set = config
        .merged
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.to_string()));
    Ok(print(&table(facts.into_iter().chain(set)))?)
}
