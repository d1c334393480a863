//! Paths, settings, models, credentials and trust, resolved once into one [`Config`].
//!
//! Nothing below this module looks at the process's environment or home folder: it is handed this
//! value.

pub mod catalog;
pub mod claude;
pub mod credentials;
pub mod document;
pub mod environment;
pub mod hooks;
mod layer;
mod model;
mod options;
mod paths;
pub mod patterns;
pub mod permissions;
pub mod secrets;
pub mod settings;
pub mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;

pub use self::catalog::{Catalog, Provider};
pub use self::credentials::Credentials;
pub use self::environment::Environment;
use self::layer::Layer;
pub use self::layer::save_settings;
#[cfg(test)]
pub use self::model::Compat;
pub use self::model::{Api, Model, ReasoningReplay, Thinking, ThinkingFormat, ThinkingMode};
pub use self::options::{Options, ToolChoice};
pub use self::paths::Paths;
use self::permissions::Source;
pub use self::secrets::Secrets;
pub use self::settings::Settings;
pub use self::trust::Trust;

/// Which layer something belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    User,
    Project,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
        }
    }
}

pub struct Config {
    pub env: Arc<Environment>,
    pub options: Options,
    pub paths: Paths,
    pub settings: Settings,
    /// The merged settings as JSON, unknown keys included.
    pub merged: Value,
    /// Each layer alone, for lists whose entries are relative to their own file.
    layers: [Settings; 2],
    /// Where rules and hooks come from, weakest first.
    pub sources: Vec<Source>,
    pub catalog: Catalog,
    pub credentials: Credentials,
    pub trust: Trust,
    pub warnings: Vec<String>,
}

impl Config {
    /// Fails if the model's provider has no key. It runs no key command to find out.
    pub fn check_key(&self, model: &Model) -> Result<()> {
        if self.options.api_key.is_none()
            && self.settings.replay.is_none()
            && let Ok(provider) = self.catalog.provider(&model.provider)
            && !self.credentials.source(provider).is_usable()
        {
            self.credentials.key(provider, &crate::base::Abort::new())?;
        }
        Ok(())
    }

    /// The scopes whose code may run: the user's, then the project's if it is trusted.
    pub fn trusted_scopes(&self) -> &'static [Scope] {
        if self.trust.granted { &[Scope::User, Scope::Project] } else { &[Scope::User] }
    }
    pub fn load(env: Arc<Environment>, options: Options) -> Result<Self> {
        let paths = Paths::resolve(&env)?;
        let mut warnings = Vec::new();
        let user = Layer::read(&paths, Scope::User, &mut warnings)?;
        let mut trust = Trust::decide(&paths, options.trust, user.typed.default_project_trust)?;
        let mut project = match Layer::read(&paths, Scope::Project, &mut warnings) {
            // A project that the user distrusts must not be able to keep qi from looking at it.
            Err(error) if trust.decided && !trust.granted => {
                warnings.push(format!("skipped the project's settings: {error:#}"));
                Layer::empty()
            }
            layer => layer?,
        };
        let gated = project.gated_keys(&user);
        trust.wants.extend(gated.iter().map(|key| format!("the setting {key}")));
        trust.wants_python |= gated.iter().any(|key| key == "extensions" || key == "packages");
        project.restrict(&user, trust.granted, &mut warnings)?;

        let mut merged = user.json;
        document::merge(&mut merged, project.json);
        document::merge(&mut merged, Value::Object(options.settings.clone()));
        let settings: Settings =
            document::typed(&merged).context("the settings do not fit together")?;
        let claude_folder = claude::user_folder(&paths, &env);
        let mut sources = claude::sources(
            &paths,
            claude_folder,
            settings.claude_settings,
            &mut trust,
            &mut warnings,
        )?;
        sources.push(Source::of_layer(&paths, Scope::User, &user.typed, &mut warnings)?);
        sources.push(Source::of_layer(&paths, Scope::Project, &project.typed, &mut warnings)?);
        let flags = document::typed(&Value::Object(options.settings.clone()))?;
        sources.push(Source::of_flags(&paths, &flags));
        let catalog = Catalog::load(&paths, &env, trust.granted, &mut warnings)?;
        let credentials = Credentials::load(&paths, env.clone())?;
        let layers = [user.typed, project.typed];
        Ok(Self {
            env,
            options,
            paths,
            settings,
            merged,
            layers,
            sources,
            catalog,
            credentials,
            trust,
            warnings,
        })
    }

    pub fn layer(&self, scope: Scope) -> &Settings {
        &self.layers[scope as usize]
    }

    /// Every hook that applies, with the file that it comes from.
    pub fn hooks(&self) -> impl Iterator<Item = (&Source, &hooks::Hook)> {
        // Another agent's switch turns off only that agent's hooks.
        let is_off = |source: &Source| {
            let mut switches = self.sources.iter().filter(|other| other.disables_hooks);
            switches.any(|switch| source.is_foreign || !switch.is_foreign)
        };
        let sources = self.sources.iter().filter(move |source| !is_off(source));
        sources.flat_map(|source| source.hooks.iter().map(move |hook| (source, hook)))
    }

    /// The same configuration with no skill turned off, to list what could be turned on.
    pub fn without_exclusions(&self) -> Result<Self> {
        let mut config = Self::load(self.env.clone(), self.options.clone())?;
        for layer in &mut config.layers {
            layer.skills.retain(|entry| !entry.starts_with(['-', '!']));
        }
        Ok(config)
    }

    pub fn session_dir(&self) -> PathBuf {
        let configured = [Scope::Project, Scope::User].into_iter().find_map(|scope| {
            let folder =
                self.layer(scope).session_dir.as_deref().filter(|folder| !folder.is_empty())?;
            Some(self.paths.expand(folder, &self.paths.dir(scope)))
        });
        let flag = self.options.session_dir.as_ref().map(|folder| self.paths.cwd.join(folder));
        flag.or(configured).unwrap_or_else(|| self.paths.agent.join("sessions"))
    }

    /// Whether a file that the project names may be read: an untrusted project's links do not lead
    /// out of it.
    pub fn project_may_use(&self, path: &Path) -> bool {
        self.trust.granted || self.paths.is_inside_project(path)
    }

    /// The models that can be called right now, without running a key command to find out.
    pub fn usable_models(&self) -> Vec<Arc<Model>> {
        self.catalog.agents();
        self.usable_so_far().collect()
    }

    /// The same, without reading the agents' saved models.
    fn usable_so_far(&self) -> impl Iterator<Item = Arc<Model>> {
        let usable = self
            .catalog
            .providers()
            .filter(|provider| self.credentials.source(provider).is_usable());
        usable.flat_map(|provider| provider.models.iter().cloned())
    }

    /// Finds a model by what a person would type, with the level if the name ends in `:level`.
    pub fn find_model(
        &self,
        pattern: &str,
        provider: Option<&str>,
    ) -> Result<(Arc<Model>, Option<Thinking>)> {
        self.catalog.find(pattern, provider, self.options.api_key.is_some(), &|provider| {
            self.credentials.source(provider).is_usable()
        })
    }

    /// The model that the flags name, if they name one.
    pub fn flagged_model(&self) -> Result<Option<(Arc<Model>, Option<Thinking>)>> {
        match (&self.options.model, &self.options.provider) {
            (Some(pattern), provider) => self.find_model(pattern, provider.as_deref()).map(Some),
            (None, Some(provider)) => {
                Ok(Some((self.catalog.provider(provider)?.default_model()?, None)))
            }
            (None, None) => Ok(None),
        }
    }

    /// The model for a new session, and in a few words why it is that one.
    pub fn default_model(&self) -> Result<(Arc<Model>, String)> {
        let named = |name: &Option<String>| name.clone().filter(|name| !name.is_empty());
        let model =
            match (named(&self.settings.default_provider), named(&self.settings.default_model)) {
                (Some(provider), Some(id)) => {
                    self.catalog.provider(&provider).map(|provider| provider.model(&id))
                }
                (None, Some(pattern)) => self.find_model(&pattern, None).map(|(model, _)| model),
                (Some(provider), None) => {
                    self.catalog.provider(&provider).and_then(Provider::default_model)
                }
                (None, None) => {
                    let Some(model) = self
                        .usable_so_far()
                        .next()
                        .or_else(|| self.usable_models().into_iter().next())
                    else {
                        bail!(
                            "no model is set up. Export a provider's key, such as \
                             ANTHROPIC_API_KEY or OPENAI_API_KEY, or run `qi init`"
                        );
                    };
                    let source = self.credentials.source(self.catalog.provider(&model.provider)?);
                    return Ok((model, format!("no default is set, and it has a key ({source})")));
                }
            };
        Ok((
            model.context("the default model in settings.json cannot be used")?,
            "the default in settings".into(),
        ))
    }

    /// The level that `model` starts at when the user has not chosen one.
    pub fn default_thinking(&self, model: &Model) -> Thinking {
        let levels = &self.settings.model_thinking_levels;
        let own = levels.get(&model.name()).or_else(|| levels.get(&model.id));
        let wants_strongest = model.bridged && self.merged.get("defaultThinkingLevel").is_none();
        own.copied().unwrap_or(if wants_strongest {
            Thinking::Max
        } else {
            self.settings.default_thinking_level
        })
    }

    /// Changes one settings file, keeping its comments and all other keys. `None` removes a key.
    pub fn save_settings(&self, scope: Scope, changes: &[(&str, Option<Value>)]) -> Result<()> {
        save_settings(&self.paths, scope, changes)
    }
}
