//! Choosing the model and the thinking level, and finding the way to a model's host.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::{Engine, hooks};
use crate::base::Abort;
use crate::config::catalog::LLAMA;
use crate::config::credentials::is_secret_header;
use crate::config::{Model, Thinking};
use crate::message::Message;
use crate::protocol::{Event, Level};
use crate::provider::bridge::{self, Bridge};
use crate::provider::http::Http;
use crate::provider::recording::{Recorded, Recorder, Replay};
use crate::provider::{Access, Client, ModelSource, llama};
use crate::session::{Entry, Kind};

#[derive(Default)]
pub(super) struct Models {
    /// This is the provider that `--api-key` is for.
    flagged_provider: OnceLock<String>,
    /// While this is set, it answers in every model's place.
    pub stand_in: OnceLock<Route>,
    replay: OnceLock<Arc<Replay>>,
    recorder: OnceLock<Arc<Recorder>>,
    llama: Mutex<Option<llama::Server>>,
    /// The warnings about what a model cannot take, each of which is given once.
    told: Mutex<HashSet<String>>,
}

/// All that is needed to get a reply from a model.
#[derive(Clone)]
pub(super) struct Route {
    /// The model has its real window here.
    pub model: Arc<Model>,
    pub access: Access,
    pub source: Arc<dyn ModelSource>,
}

impl Models {
    pub fn replay(&self) -> Option<&Replay> {
        self.replay.get().map(|replay| &**replay)
    }

    /// Whether requests are recorded or replayed.
    pub fn has_recording(&self) -> bool {
        self.replay.get().is_some() || self.recorder.get().is_some()
    }

    pub fn stop_server(&self) {
        self.llama.lock().take();
    }
}

impl Engine {
    /// The prompt of the recording that is being replayed.
    pub fn recorded_prompt(&self) -> Option<String> {
        self.models.replay()?.prompt.clone()
    }

    pub(super) fn start_recording(&self) -> Result<()> {
        let config = self.config();
        if let Some(name) = &config.settings.record {
            let file = config.paths.expand(name, &config.paths.cwd);
            let recorder = Recorder::create(&config, &file, self.secrets.clone())?;
            self.models.recorder.get_or_init(|| Arc::new(recorder));
        }
        Ok(())
    }

    pub(super) fn has_key_for(&self, model: &Model) -> Result<bool> {
        let config = self.config();
        let is_usable =
            config.credentials.source(config.catalog.provider(&model.provider)?).is_usable();
        Ok(is_usable || self.models.flagged_provider.get() == Some(&model.provider))
    }

    /// Without a person to lead through login, a missing model or key is an error before anything
    /// is sent or saved.
    pub(super) fn choose_first_model(&self) -> Result<()> {
        let config = self.config();
        let settings = &config.settings;
        ensure!(
            settings.record.is_none() || settings.replay.is_none(),
            "a run cannot both record and replay"
        );
        ensure!(
            settings.replay.is_some() || !settings.replay_strict,
            "--replay-strict needs --replay"
        );
        if let Some(name) = &settings.replay {
            let replay =
                Arc::new(Replay::load(&config, &config.paths.expand(name, &config.paths.cwd))?);
            let route = Route {
                model: replay.model.clone(),
                access: Access::default(),
                source: replay.clone(),
            };
            self.models.stand_in.get_or_init(|| route);
            self.models.replay.get_or_init(|| replay);
        }
        if let Some(route) = self.models.stand_in.get() {
            self.conversation().model = Some(route.model.clone());
            return Ok(());
        }
        let flagged = config.flagged_model()?;
        let level = config.options.thinking.or(flagged.as_ref().and_then(|(_, level)| *level));
        match self.restore_model(flagged.map(|(model, _)| model), level) {
            Ok(model) => {
                self.models.flagged_provider.get_or_init(|| model.provider.clone());
            }
            Err(_) if self.capabilities.has_keyboard => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Takes the model and level from the flags, else from the session, else from the settings.
    pub(super) fn restore_model(
        &self,
        flagged: Option<Arc<Model>>,
        level: Option<Thinking>,
    ) -> Result<Arc<Model>> {
        let config = self.config();
        let (saved_model, saved_level) = {
            let session = &self.conversation().session;
            (session.latest(Kind::Model)?, session.latest(Kind::Thinking)?)
        };
        let (model, reason) = match (flagged, saved_model) {
            (Some(model), _) => (model, "named by flag".to_owned()),
            (None, Some(Entry::Model { provider, id })) => match config.catalog.provider(&provider)
            {
                Ok(known)
                    if config.credentials.source(known).is_usable()
                        || config.options.api_key.is_some() =>
                {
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
        self.emit(Event::Notice {
            level: Level::Detail,
            text: format!("model {}: {reason}", model.name()),
        });
        if let Some(relative) = &model.borrowed_from {
            let text = format!(
                "{} is not in the catalog, and is taken to be like {relative}",
                model.name()
            );
            self.emit(Event::Notice { level: Level::Detail, text });
        }
        let saved_level =
            if let Some(Entry::Thinking(level)) = saved_level { Some(level) } else { None };
        let mut conversation = self.conversation();
        conversation.thinking =
            level.or(saved_level).unwrap_or_else(|| config.default_thinking(&model));
        conversation.thinking_is_chosen = level.is_some();
        conversation.model = Some(model.clone());
        Ok(model)
    }

    /// Takes up changes to the current model's definition.
    pub(super) fn refresh_model(&self) {
        let config = self.config();
        let current = &mut self.conversation().model;
        if let Some(model) = current
            .as_ref()
            .and_then(|model| Some(config.catalog.provider(&model.provider).ok()?.model(&model.id)))
        {
            *current = Some(model);
        }
    }

    /// `source` tells extensions who asked.
    pub fn set_model(&self, model: Arc<Model>, source: &str) -> Result<()> {
        let config = self.config();
        let (previous, level) = {
            let mut conversation = self.conversation();
            let has_own_level = [&model.name(), &model.id]
                .iter()
                .any(|name| config.settings.model_thinking_levels.contains_key(*name));
            let is_other_kind =
                conversation.model.as_ref().is_none_or(|old| old.bridged != model.bridged);
            let adopts = !conversation.thinking_is_chosen && (has_own_level || is_other_kind);
            let level =
                if adopts { config.default_thinking(&model) } else { conversation.thinking };
            conversation.writes_calls_as_text = false;
            let previous = conversation.model.replace(model.clone());
            conversation.note_model()?;
            (previous, level)
        };
        self.change_thinking(level, source)?;
        if previous.as_ref().is_none_or(|previous| previous.name() != model.name()) {
            let previous = previous.map(|previous| previous.name());
            self.hook(&self.job().abort, || hooks::ModelSelect {
                model: model.name(),
                previous,
                source: source.into(),
                session: self.session_id(),
            });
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
        self.publish_status();
        if previous != level {
            self.hook(&self.job().abort, || hooks::ThinkingLevelSelect {
                level,
                previous_level: previous,
                source: source.into(),
                session: self.session_id(),
            });
        }
        Ok(())
    }

    /// Says so if the model will not get a level that the user chose, or a new image.
    pub(super) fn warn_of_losses(
        &self,
        model: &Model,
        chosen: Option<Thinking>,
        messages: &[Arc<Message>],
    ) {
        let tell = |loss: &str, key: &str| {
            let name = model.name();
            let text =
                format!("{name} is not known to {loss}. If it does, give it {key} in models.json");
            let is_new = self.models.told.lock().insert(text.clone());
            if is_new {
                self.warn(text);
            }
        };
        if model.bridged || self.models.replay().is_some() {
            return;
        }
        if !model.reasoning && chosen.is_some_and(|level| level != Thinking::Off) {
            tell("think, so no level is sent", r#"`"reasoning": true`"#);
        }
        let mut fresh = messages.iter().rev().map_while(|message| match &**message {
            Message::User(user) => Some(&user.images),
            Message::Tool(result) => Some(&result.outcome.images),
            Message::Assistant(_) => None,
        });
        if !model.sees_images() && fresh.any(|images| !images.is_empty()) {
            tell("see images, so they are left out", r#"`"input": ["text", "image"]`"#);
        }
    }

    /// Finds the way to a model. That gets its key, or starts its server if that is qi's job.
    pub(super) fn route(
        &self,
        model: &Arc<Model>,
        client: &Arc<Client>,
        abort: &Abort,
    ) -> Result<Route> {
        let mut route = if let Some(route) = self.models.stand_in.get() {
            route.clone()
        } else if model.bridged {
            self.route_to_agent(model, abort)?
        } else if model.provider == LLAMA && model.base_url.is_empty() {
            self.route_to_llama(model, client, abort)?
        } else {
            Route {
                model: model.clone(),
                access: self.access(model, abort)?,
                source: client.clone(),
            }
        };
        let learnt = match self.models.replay() {
            Some(replay) => replay.window(),
            None => self.setup().network.quirks.of(model).window,
        };
        if let Some(context_window) = learnt.filter(|window| *window != route.model.context_window)
        {
            route.model = Arc::new(Model { context_window, ..(*route.model).clone() });
        }
        if let Some(recorder) = self.models.recorder.get() {
            route.source = Arc::new(Recorded { source: route.source, recorder: recorder.clone() });
        }
        Ok(route)
    }

    fn access(&self, model: &Model, abort: &Abort) -> Result<Access> {
        let config = self.config();
        let is_flagged = self.models.flagged_provider.get() == Some(&model.provider);
        let flagged_key = if is_flagged { config.options.api_key.as_deref() } else { None };
        let access = Access::resolve(&config, model, flagged_key, abort)?;
        let secret_headers = access
            .headers
            .iter()
            .filter(|(name, _)| is_secret_header(name))
            .map(|(_, value)| value);
        for key in access.key.iter().chain(secret_headers) {
            self.secrets.learn(key);
        }
        Ok(access)
    }

    /// Settles which of an agent's models is meant, and takes up what has been learnt of it since
    /// the last request.
    fn route_to_agent(&self, wanted: &Arc<Model>, abort: &Abort) -> Result<Route> {
        let config = self.config();
        let model = bridge::prepare(&config, wanted, abort)?;
        if self.capabilities.has_keyboard
            && bridge::has_other_models(&config, &model.provider)
            && let Err(error) = self.reload_config()
        {
            self.warn(error);
        }
        let source = Arc::new(Bridge { config: self.config(), secrets: self.secrets.clone() });
        Ok(Route { model, access: Access::default(), source })
    }

    fn route_to_llama(&self, model: &Model, client: &Arc<Client>, abort: &Abort) -> Result<Route> {
        let setup = self.setup();
        // Parallel runs wait here for the one that starts the server. Its progress is told from
        // another thread, so that no event goes out under the lock.
        let (progress, notes) = std::sync::mpsc::channel::<String>();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for note in notes {
                    self.inform(note);
                }
            });
            let progress = progress;
            let mut running = self.models.llama.lock();
            let server = match running.take().filter(|server| server.id == model.id) {
                Some(server) => server,
                None => {
                    let http = Http::new(setup.network.clone());
                    llama::Server::start(&setup.config, &model.id, &http, abort, &|note| {
                        _ = progress.send(note)
                    })?
                }
            };
            let server = running.insert(server);
            let context_window = server.context_window.unwrap_or(model.context_window);
            let model = Arc::new(Model { context_window, ..model.clone() });
            Ok(Route { model, access: server.access.clone(), source: client.clone() })
        })
    }
}
