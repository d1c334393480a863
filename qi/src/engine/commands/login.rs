//! `/login` and `/logout`.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::choosing::{model_choice, save_default};
use crate::backend::engine::Job;
use crate::base::files::Access as FileAccess;
use crate::config::catalog::LLAMA;
use crate::config::credentials::{self, Source};
use crate::config::{Provider, Scope, document};
use crate::protocol::Choice;
use crate::provider::bridge::account::{self, Console};
use crate::provider::http::Http;
use crate::provider::{Access, listing, oauth};

const OTHER: &str = "(other)";

impl Job {
    /// Leads a person who has no working model to one.
    pub fn ensure_model(&self) {
        let config = self.engine.config();
        let provider =
            self.engine.conversation().model.as_ref().map(|model| model.provider.clone());
        let known = provider.as_ref().and_then(|name| config.catalog.provider(name).ok());
        if self.engine.models.stand_in.get().is_some()
            || known.is_some_and(|known| {
                config.credentials.source(known).is_usable() || config.options.api_key.is_some()
            })
        {
            return;
        }
        self.engine.inform(match (&provider, config.default_model()) {
            (Some(name), _) => format!("There is no key for {name} yet."),
            (None, Err(error)) if config.settings.default_model.is_some() => format!("{error:#}"),
            (None, _) => "Welcome. qi needs a model to work with.".into(),
        });
        login(self, provider.as_deref().unwrap_or_default())
            .unwrap_or_else(|error| self.engine.warn(error));
    }
}

pub fn login(job: &Job, argument: &str) -> Result<()> {
    let engine = &job.engine;
    let config = job.engine.config();
    ensure!(
        engine.capabilities.answers_questions,
        "there is nobody to ask for a key; use `qi auth login`"
    );
    let name = if argument.is_empty() {
        let hosts = config
            .catalog
            .providers()
            .filter(|provider| provider.name != LLAMA && provider.agent.is_none());
        let agents = config.catalog.agents().iter().filter_map(|provider| provider.agent.as_ref());
        let agents = agents.map(|agent| {
            Choice::new(&agent.name, &agent.name, account::status(&config, agent).summary())
        });
        let providers = hosts.map(|provider| {
            let source = config.credentials.source(provider);
            Choice::new(
                &provider.name,
                &provider.name,
                if source.is_usable() { source.to_string() } else { String::new() },
            )
        });
        let other = Choice::new(OTHER, "another server", "any OpenAI-compatible URL");
        let choices = providers.chain([other]).chain(agents).collect();
        job.choose("Provider", "", choices, None)
    } else {
        Some(config.catalog.provider(argument)?.name.clone())
    };
    let name = if name.as_deref() == Some(OTHER) { add_server(job)? } else { name };
    let Some(name) = name else {
        engine.inform("Not logged in. /login starts again.");
        return Ok(());
    };
    let config = engine.config();
    let provider = config.catalog.provider(&name)?;
    if let Some(agent) = &provider.agent {
        let outcome = account::login(
            &config,
            agent,
            &Console::Relayed(&|line| engine.inform(line)),
            &job.abort,
        );
        engine.reload_config()?;
        engine.inform(outcome?);
        return adopt_model(job, &name);
    }
    let source = config.credentials.source(provider);
    if wants_browser(job, provider) {
        if !sign_in(job, provider)? {
            return Ok(());
        }
    } else if source != Source::NotNeeded {
        let keep = if source.is_usable() { " (Enter keeps the present one)" } else { "" };
        match job.secret_input(&format!("API key for {name}{keep}")) {
            Some(key) if !key.trim().is_empty() => {
                credentials::save(&config.paths, &name, Some(&key))?;
                engine.reload_config()?;
                engine.inform(format!(
                    "Saved the key in {}.",
                    config.paths.display(&config.paths.auth_file())
                ));
            }
            Some(_) if source.is_usable() => {}
            _ => return Ok(()),
        }
    }
    adopt_model(job, &name)
}

fn wants_browser(job: &Job, provider: &Provider) -> bool {
    let ways = || {
        vec![
            Choice::new("key", "Type a key", ""),
            Choice::new("browser", "Sign in with a browser", ""),
        ]
    };
    provider.sign_in.is_some()
        && (provider.key_variables.is_empty()
            || job.choose(&provider.name, "", ways(), Some(0)).is_some_and(|way| way == "browser"))
}

/// Returns whether the person saw it through.
fn sign_in(job: &Job, provider: &Provider) -> Result<bool> {
    let config = job.engine.config();
    let attempt = oauth::Attempt::start(&config, provider)?;
    job.engine.inform(format!("Sign in on this page:\n{}", attempt.url));
    attempt.open_browser(&config);
    let question = "Press Enter when that is done, or paste the address that the browser ends at";
    let Some(pasted) = job.secret_input(question) else { return Ok(false) };
    if !pasted.trim().is_empty() {
        attempt.paste_box().send(pasted)?;
    }
    attempt.finish(&config, &job.abort)?;
    job.engine.reload_config()?;
    job.engine.inform(format!("Signed in to {}.", provider.name));
    Ok(true)
}

fn add_server(job: &Job) -> Result<Option<String>> {
    let Some(url) = job.input("Base URL, such as http://localhost:8080/v1", "") else {
        return Ok(None);
    };
    let uri = url.trim().parse::<ureq::http::Uri>().ok().filter(|uri| uri.scheme().is_some());
    uri.context("that is not an http:// or https:// URL")?;
    let Some(name) = job.input("A name for it", "local").map(|name| name.trim().to_owned()) else {
        return Ok(None);
    };
    ensure!(!name.is_empty() && !name.contains(['/', ' ']), "a provider's name is one word");
    document::edit(
        &job.engine.config().paths.writable(Scope::User, "models.json")?,
        FileAccess::Keep,
        |draft| {
            draft.set(&["providers", &name, "baseUrl"], &json!(url.trim()));
            Ok(())
        },
    )?;
    job.engine.reload_config().map(|()| Some(name))
}

/// Makes one of the provider's models the current and default one, unless there is a working model
/// already.
fn adopt_model(job: &Job, name: &str) -> Result<()> {
    let engine = &job.engine;
    let setup = job.engine.setup();
    let config = &setup.config;
    let current = engine.conversation().model.clone();
    let works = |provider: &str| {
        config
            .catalog
            .provider(provider)
            .is_ok_and(|known| config.credentials.source(known).is_usable())
    };
    if let Some(model) = current.filter(|model| works(&model.provider)) {
        engine.inform(format!("The model is {}; /model changes it.", model.name()));
        return Ok(());
    }
    let provider = config.catalog.provider(name)?;
    let model = match provider.default_model() {
        Ok(model) => model,
        Err(_) => {
            let access = Access::resolve(config, &provider.template, None, &job.abort)?;
            let served = listing::list(
                &Http::new(setup.network.clone()),
                &provider.template,
                &access,
                &job.abort,
            );
            let served = served
                .inspect_err(|error| engine.warn(format_args!("cannot list the models: {error}")))
                .unwrap_or_default();
            let choices = served.iter().filter_map(|entry| entry["id"].as_str());
            let choices: Vec<_> = choices
                .map(|id| Choice { value: id.into(), ..model_choice(&provider.model(id)) })
                .collect();
            let id = if choices.is_empty() {
                job.input("The model's id", "")
            } else {
                job.choose("Model", "", choices, Some(0))
            };
            let Some(id) = id.filter(|id| !id.trim().is_empty()) else { return Ok(()) };
            provider.model(id.trim())
        }
    };
    engine.set_model(model.clone(), "user")?;
    save_default(job, &model)?;
    engine.inform(format!("Model: {}, now the default. /model changes it.", model.name()));
    Ok(())
}

pub fn logout(job: &Job, argument: &str) -> Result<()> {
    let config = job.engine.config();
    let agents = config.catalog.agents();
    let agent = |name: &str| agents.iter().find(|provider| provider.name == name)?.agent.as_ref();
    let signed_in = agents
        .iter()
        .filter(|provider| !provider.models.is_empty())
        .map(|provider| provider.name.as_str());
    let stored = config.credentials.stored_names().into_iter().chain(signed_in);
    let stored: Vec<_> = stored.map(|name| Choice::new(name, name, "")).collect();
    ensure!(!stored.is_empty() || agent(argument).is_some(), "no key is stored");
    let name = if argument.is_empty() {
        job.choose("Remove the key of", "", stored, None)
    } else {
        Some(argument.to_owned())
    };
    let Some(name) = name else { return Ok(()) };
    if let Some(agent) = agent(&name) {
        let outcome = account::logout(
            &config,
            agent,
            &Console::Relayed(&|line| job.engine.inform(line)),
            &job.abort,
        );
        job.engine.reload_config()?;
        job.engine.inform(outcome?);
        return Ok(());
    }
    let existed = oauth::sign_out(&config, &name, &job.abort, &|text| job.engine.warn(text))?;
    ensure!(existed, "no key is stored for `{name}`");
    job.engine.reload_config()?;
    let config = job.engine.config();
    let remaining = config
        .catalog
        .provider(&name)
        .map(|provider| config.credentials.source(provider))
        .ok()
        .filter(Source::is_usable);
    job.engine.inform(format!(
        "Removed the key of {name}.{}",
        remaining.map(|source| format!(" It still works ({source}).")).unwrap_or_default()
    ));
    Ok(())
}
