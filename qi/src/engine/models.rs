//! Choosing the model and the thinking level, and finding the way to a model's host.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Engine, Hook};
use crate::base::Abort;
use crate::config::catalog::LLAMA;
use crate::config::credentials::{check_key, is_secret_header};
use crate::config::{Config, Model, Thinking};
use crate::event::{Event, Level};
use crate::provider::http::Http;
use crate::provider::{Access, llama};
use crate::session::{Entry, Kind};

impl Engine {
    /// Without a person to lead through login, a missing model or key is an error before anything is sent or saved.
    pub(super) fn choose_first_model(&self) -> Result<()> {
        let config = self.config();
        let flagged = config.flagged_model()?;
        let level = config.options.thinking.or(flagged.as_ref().and_then(|(_, level)| *level));
        match self.restore_model(flagged.map(|(model, _)| model), level) {
            Ok(model) => drop(self.flagged_provider.set(model.provider.clone())),
            Err(_) if self.mode.is_interactive() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Takes the model and level from the flags, else from the session, else from the settings.
    pub(super) fn restore_model(&self, flagged: Option<Arc<Model>>, level: Option<Thinking>) -> Result<Arc<Model>> {
        let config = self.config();
        let (saved_model, saved_level) = {
            let session = &self.conversation().session;
            (session.latest(Kind::Model)?, session.latest(Kind::Thinking)?)
        };
        let (model, reason) = match (flagged, saved_model) {
            (Some(model), _) => (model, "named by flag".to_owned()),
            (None, Some(Entry::Model { provider, id })) => match config.catalog.provider(&provider) {
                Ok(known) if config.credentials.source(known).is_usable() || config.options.api_key.is_some() => {
                    (known.model(&id), "the session's own".to_owned())
                }
                _ => {
                    let (model, reason) = config.default_model()?;
                    self.warn(format_args!(
                        "the session's model {provider}/{id} has no provider or key here; using {}",
                        model.name()
                    ));
                    (model, reason)
                }
            },
            _ => config.default_model()?,
        };
        self.emit(Event::Notice(Level::Detail, format!("model {}: {reason}", model.name())));
        let saved_level = if let Some(Entry::Thinking(level)) = saved_level { Some(level) } else { None };
        let mut conversation = self.conversation();
        conversation.thinking = level.or(saved_level).unwrap_or_else(|| config.default_thinking(&model));
        (conversation.thinking_is_chosen, conversation.model) = (level.is_some(), Some(model.clone()));
        Ok(model)
    }

    /// Takes up changes to the current model's definition.
    pub(super) fn refresh_model(&self) {
        let config = self.config();
        let current = &mut self.conversation().model;
        if let Some(model) =
            current.as_ref().and_then(|model| Some(config.catalog.provider(&model.provider).ok()?.model(&model.id)))
        {
            *current = Some(model);
        }
    }

    /// `source` tells extensions who asked.
    pub fn set_model(&self, model: Arc<Model>, source: &str) -> Result<()> {
        let config = self.config();
        let (previous, level) = {
            let mut conversation = self.conversation();
            let has_own_level =
                [&model.name(), &model.id].iter().any(|name| config.settings.model_thinking_levels.contains_key(*name));
            let is_other_kind = conversation.model.as_ref().is_none_or(|old| old.bridged != model.bridged);
            let adopts = !conversation.thinking_is_chosen && (has_own_level || is_other_kind);
            let level = if adopts { config.default_thinking(&model) } else { conversation.thinking };
            let previous = conversation.model.replace(model.clone());
            conversation.note_model()?;
            (previous, level)
        };
        self.change_thinking(level, source)?;
        if previous.as_ref().is_none_or(|previous| previous.name() != model.name()) {
            let previous = previous.map(|previous| previous.name());
            self.notify(
                Hook::ModelSelect,
                &self.job().abort,
                || json!({"model": model.name(), "previous": previous, "source": source}),
            );
        }
        Ok(())
    }

    pub fn set_thinking(&self, level: Thinking, source: &str) -> Result<()> {
        self.conversation().thinking_is_chosen = true;
        self.change_thinking(level, source)
    }

    fn change_thinking(&self, level: Thinking, source: &str) -> Result<()> {
        let previous = std::mem::replace(&mut self.conversation().thinking, level);
        self.conversation().note_model()?;
        self.emit(Event::StatusChanged);
        if previous != level {
            self.notify(
                Hook::ThinkingLevelSelect,
                &self.job().abort,
                || json!({"level": level, "previous_level": previous, "source": source}),
            );
        }
        Ok(())
    }

    /// Gets the key, and starts the model's server if that is qi's job. The model comes back with its real window.
    pub(super) fn connect(&self, model: &Arc<Model>, abort: &Abort) -> Result<(Arc<Model>, Access)> {
        let setup = self.setup();
        if model.provider != LLAMA || !model.base_url.is_empty() {
            let flagged = setup
                .config
                .options
                .api_key
                .as_deref()
                .filter(|_| self.flagged_provider.get() == Some(&model.provider));
            let access = Access::resolve(&setup.config, model, flagged, abort)?;
            let secret_headers =
                access.headers.iter().filter(|(name, _)| is_secret_header(name)).map(|(_, value)| value);
            access.key.iter().chain(secret_headers).for_each(|key| self.secrets.learn(key));
            return Ok((model.clone(), access));
        }
        let mut running = self.llama.lock();
        let server = match running.take().filter(|server| server.id == model.id) {
            Some(server) => server,
            None => {
                llama::Server::start(&setup.config, &model.id, &Http::new(setup.network.clone()), abort, &|text| {
                    self.inform(text)
                })?
            }
        };
        let server = running.insert(server);
        let context_window = server.context_window.unwrap_or(model.context_window);
        Ok((Arc::new(Model { context_window, ..Model::clone(model) }), server.access.clone()))
    }
}

impl Access {
    /// `key` overrules the provider's own.
    pub fn resolve(config: &Config, model: &Model, key: Option<&str>, abort: &Abort) -> Result<Self> {
        let provider = config.catalog.provider(&model.provider)?;
        ensure!(!model.base_url.is_empty(), "provider `{}` has no `baseUrl` in models.json", provider.name);
        let key = match key {
            Some(key) => Some(check_key(key).map_err(|error| error.context("--api-key cannot be used"))?),
            None => config.credentials.key(provider, abort)?,
        };
        let headers = model.headers.iter().map(|(name, reference)| {
            let value = config.credentials.resolve(reference, abort);
            Ok((
                name.clone(),
                value
                    .map_err(|error| error.context(format!("cannot set the header {name} for `{}`", provider.name)))?,
            ))
        });
        Ok(Self { base_url: model.base_url.clone(), key, headers: headers.collect::<Result<_>>()? })
    }
}
