//! `qi init`: writing models.json and the default model, without touching what the user wrote.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::args::InitArgs;
use super::terminal::{self, columns};
use crate::base::files::Access as FileAccess;
use crate::base::{Abort, text};
use crate::config::catalog::{self, LLAMA, PRESETS};
use crate::config::document::{self, Editor};
use crate::config::{Api, Config, Provider, Scope, credentials};
use crate::frontend::output::{complain, print};
use crate::protocol::{Halt, Stop};
use crate::provider::http::Http;
use crate::provider::{Access, Network, listing};

pub fn run(config: Config, args: &InitArgs) -> Result<()> {
    let scope = if args.local { Scope::Project } else { Scope::User };
    if args.list_presets {
        return list_presets();
    }
    if args.refresh_all || !args.refresh.is_empty() {
        return refresh(&config, args);
    }
    for name in &args.preset {
        ensure!(
            PRESETS.contains_key(name.as_str()),
            "there is no preset `{name}`.{}",
            text::did_you_mean(name, PRESETS.keys().copied())
        );
    }
    for (at, name) in args.preset.iter().enumerate() {
        let own = if at == 0 { args.clone() } else { InitArgs::default() };
        apply(&config, scope, &InitArgs { provider: Some(name.clone()), ..own }, at == 0)?;
    }
    match args.preset.is_empty() {
        true if args.yes => apply(&config, scope, args, true),
        true => apply(&config, scope, &interview(&config, args.clone())?, true),
        false => Ok(()),
    }
}

fn list_presets() -> Result<()> {
    let rows = PRESETS.iter().map(|(name, preset)| {
        let ids: Vec<_> = preset.models().iter().map(|model| text::plain(&model["id"])).collect();
        let field = |key: &str| preset.host[key].as_str().unwrap_or("-").to_owned();
        [(*name).to_owned(), field("env"), field("baseUrl"), ids.join(", ")]
    });
    let heading = ["preset", "key", "url", "models"].map(String::from);
    Ok(print(&columns(&std::iter::once(heading).chain(rows).collect::<Vec<_>>()))?)
}

/// Asks for whatever the flags left open.
fn interview(config: &Config, mut args: InitArgs) -> Result<InitArgs> {
    let names: Vec<_> = config
        .catalog
        .providers()
        .map(|provider| provider.name.clone())
        .filter(|name| name != LLAMA)
        .collect();
    let name = args
        .provider
        .take()
        .map_or_else(|| terminal::choose("Provider, or a name for a new one", &names, ""), Ok)?;
    ensure!(!name.is_empty(), "no provider was chosen");
    let provider = match config.catalog.provider(&name) {
        Ok(known) => known.clone(),
        Err(_) => {
            let url = args.base_url.take().map_or_else(|| terminal::ask("Base URL", ""), Ok)?;
            let apis: Vec<_> = Api::ALL.iter().map(Api::to_string).collect();
            let api = args.api.map_or_else(
                || {
                    terminal::choose("API", &apis, &apis[0])?
                        .parse()
                        .map_err(|why: String| anyhow!(why))
                },
                Ok,
            )?;
            let provider =
                Provider::new(&name, json!({"baseUrl": url, "api": api}), &mut Vec::new())?;
            args.base_url = Some(url);
            args.api = Some(api);
            provider
        }
    };
    if args.api_key.is_none() && args.api_key_env.is_none() {
        let source = config.credentials.source(&provider);
        let question = if source.is_usable() {
            format!("API key; Enter for {source}")
        } else {
            "API key".into()
        };
        args.api_key = Some(terminal::ask_secret(&question)?).filter(|key| !key.is_empty());
    }
    if args.model.is_none() {
        let mut ids: Vec<_> = provider.models.iter().map(|model| model.id.clone()).collect();
        if ids.is_empty() {
            let named = args.api_key_env.as_deref().and_then(|variable| config.env.get(variable));
            let key = args.api_key.as_deref().or(named);
            let base_url =
                args.base_url.clone().unwrap_or_else(|| provider.template.base_url.clone());
            // A provider that is new has only what was just typed.
            let known = Access::resolve(config, &provider.template, key, &Abort::new());
            let typed = || Access { key: key.map(str::to_owned), ..Access::default() };
            let access = Access { base_url, ..known.unwrap_or_else(|_| typed()) };
            let served = served_models(config, &provider, &access)
                .inspect_err(|error| complain(format_args!("Cannot list its models: {error}")));
            ids.extend(
                served.iter().flatten().filter_map(|model| model["id"].as_str().map(str::to_owned)),
            );
        }
        args.model = Some(terminal::choose("Model", &ids, ids.first().map_or("", String::as_str))?)
            .filter(|id| !id.is_empty());
    }
    Ok(InitArgs { provider: Some(provider.name), ..args })
}

/// What this file says of a provider, in canonical spelling.
fn definition(draft: &Editor, name: &str) -> Value {
    let mut file = draft.value();
    document::normalize(&mut file, &json!({"providers": {}}), &mut Vec::new());
    let mut own =
        file["providers"].get(name).filter(|own| own.is_object()).cloned().unwrap_or(json!({}));
    catalog::normalize(&mut own, &mut Vec::new());
    own
}

/// A list in this file replaces the inherited one, so a new list starts with the models known so
/// far.
fn inherit_models(draft: &Editor, provider: &Provider) {
    if definition(draft, &provider.name)["models"].is_null() {
        add_models(draft, &provider.name, &provider.entries());
    }
}

/// Adds the models whose ids are new to the provider in this file. Returns how many.
fn add_models(draft: &Editor, name: &str, models: &[Value]) -> usize {
    let id = |model: &Value| model.get("id").unwrap_or(model).to_string();
    let mut ids: HashSet<_> =
        definition(draft, name)["models"].as_array().into_iter().flatten().map(id).collect();
    let new = models.iter().filter(|model| ids.insert(id(model)));
    new.inspect(|model| draft.push(&["providers", name, "models"], model)).count()
}

/// Fills in what a preset knows and the file does not yet say.
fn write_preset(draft: &Editor, name: &str) {
    let Some((preset, models)) = PRESETS.get(name).map(|preset| (&preset.host, preset.models()))
    else {
        return;
    };
    let own = definition(draft, name);
    if own["baseUrl"].is_string() && own["baseUrl"] != preset["baseUrl"] {
        return;
    }
    let variable = preset["env"].as_str().map(|variable| json!(format!("${variable}")));
    let key = preset.get("apiKey").cloned().or(variable).unwrap_or_default();
    for (field, value) in
        [("baseUrl", &preset["baseUrl"]), ("api", &preset["api"]), ("apiKey", &key)]
    {
        if own[field].is_null() && !value.is_null() {
            draft.set(&["providers", name, field], value);
        }
    }
    add_models(draft, name, &models);
}

fn apply(config: &Config, scope: Scope, args: &InitArgs, make_default: bool) -> Result<()> {
    let name = args.provider.as_deref().context("-y needs --provider")?;
    let inherited = config.catalog.provider(name).ok();
    let name = inherited.map_or(name, |known| &known.name);
    let key = args
        .api_key
        .as_deref()
        .map(credentials::check_key)
        .transpose()
        .context("--api-key cannot be used")?;
    let path = config.paths.writable(scope, "models.json")?;
    let model = document::edit(&path, FileAccess::Keep, |draft| {
        let fields = [
            ("baseUrl", args.base_url.clone()),
            ("api", args.api.map(|api| api.to_string())),
            ("apiKey", args.api_key_env.as_ref().map(|name| format!("${name}"))),
        ];
        for (field, value) in fields {
            if let Some(value) = value {
                draft.set(&["providers", name, field], &value.into());
            }
        }
        match inherited.filter(|known| known.file.as_ref().is_some_and(|file| *file != path)) {
            Some(known) if args.model.is_some() => inherit_models(draft, known),
            Some(_) => {}
            None => write_preset(draft, name),
        }
        if let Some(id) = &args.model {
            add_models(draft, name, &[json!({"id": id})]);
            let reasoning = (args.reasoning || args.no_reasoning).then(|| json!(args.reasoning));
            let facts = [
                ("contextWindow", args.context_window.map(Value::from)),
                ("maxTokens", args.max_tokens.map(Value::from)),
                ("reasoning", reasoning),
            ];
            for (field, value) in
                facts.into_iter().filter_map(|(field, value)| Some((field, value?)))
            {
                draft.set_in_item(&["providers", name, "models"], id, field, &value);
            }
        }
        let provider = Provider::new(name, definition(draft, name), &mut Vec::new())?;
        let layers = || std::iter::once(&provider).chain(inherited);
        let url = layers().map(|provider| &provider.template.base_url).find(|url| !url.is_empty());
        let hint = text::did_you_mean(name, PRESETS.keys().copied());
        ensure!(
            name == LLAMA || url.is_some(),
            "`{name}` is not a preset, so it needs --base-url.{hint}"
        );
        ensure!(
            url.is_none_or(|url| url.starts_with("http://") || url.starts_with("https://")),
            "the base URL must start with http:// or https://"
        );
        let first = || layers().find_map(|provider| Some(provider.models.first()?.id.clone()));
        args.model
            .clone()
            .or_else(first)
            .with_context(|| format!("`{name}` lists no models; give --model"))
    })?;
    if key.is_some() {
        credentials::save(&config.paths, name, key.as_deref())?;
    }
    complain(format_args!("{name} is set up in {}.", path.display()));
    if make_default {
        config.save_settings(
            scope,
            &[("defaultProvider", Some(json!(name))), ("defaultModel", Some(json!(model)))],
        )?;
        complain(format_args!("The default model is {name}/{model}."));
    }
    let reloaded = Config::load(config.env.clone(), config.options.clone())?;
    let lacks_key = reloaded
        .catalog
        .provider(name)
        .is_ok_and(|provider| !reloaded.credentials.source(provider).is_usable());
    if let Some(notice) = reloaded.trust.notice() {
        complain(notice);
    }
    if lacks_key {
        complain(format_args!("It has no key yet: run `qi auth login {name}`."));
    }
    Ok(())
}

fn served_models(config: &Config, provider: &Provider, access: &Access) -> Result<Vec<Value>> {
    listing::list(
        &Http::new(Arc::new(Network::new(config))),
        &provider.template,
        access,
        &Abort::new(),
    )
}

fn refresh(config: &Config, args: &InitArgs) -> Result<()> {
    let has_key = |provider: &&Provider| match config.credentials.source(provider) {
        credentials::Source::NotNeeded => {
            provider.file.is_some() && !provider.template.base_url.is_empty()
        }
        source => source.is_usable(),
    };
    let providers = match args.refresh_all {
        true => config.catalog.providers().filter(has_key).collect(),
        false => args
            .refresh
            .iter()
            .map(|name| config.catalog.provider(name))
            .collect::<Result<Vec<_>>>()?,
    };
    let mut failures = 0;
    for provider in providers {
        let own = if args.local { None } else { provider.file.clone() };
        let path: PathBuf = own.map_or_else(
            || {
                config
                    .paths
                    .writable(if args.local { Scope::Project } else { Scope::User }, "models.json")
            },
            Ok,
        )?;
        if let Err(error) = refresh_one(config, provider, &path) {
            complain(format_args!("qi: cannot refresh {}: {error:#}", provider.name));
            failures += 1;
        }
    }
    ensure!(
        failures == 0,
        Halt::new(
            Stop::Error,
            format_args!("{} could not be refreshed", text::count(failures, "provider"))
        )
    );
    Ok(())
}

fn refresh_one(config: &Config, provider: &Provider, path: &Path) -> Result<()> {
    let name = &provider.name;
    let served = served_models(
        config,
        provider,
        &Access::resolve(config, &provider.template, None, &Abort::new())?,
    )?;
    let added = document::edit(path, FileAccess::Keep, |draft| {
        inherit_models(draft, provider);
        Ok(add_models(draft, name, &served))
    })?;
    complain(format_args!("{name}: added {} to {}.", text::count(added, "model"), path.display()));
    let unlisted: Vec<_> = provider
        .models
        .iter()
        .map(|model| model.id.as_str())
        .filter(|id| !served.iter().any(|model| model["id"] == *id))
        .collect();
    if !unlisted.is_empty() {
        complain(format_args!(
            "Kept, though the provider does not list them: {}",
            unlisted.join(", ")
        ));
    }
    Ok(())
}
