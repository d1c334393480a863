//! The providers and their models: the presets, under the layers of models.json.

pub mod agents;
mod foreign;
mod kin;
mod models;
mod offer;
mod presets;
mod provider;
mod search;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

pub use self::agents::Agent;
use self::agents::BRANDS;
pub use self::offer::{Availability, DEFAULT_MODEL, Offer, Offered};
pub use self::presets::{PRESETS, Preset};
pub use self::provider::{Flow, Provider, SignIn, normalize};
use super::{Environment, Paths, Scope, document};
use crate::base::text::did_you_mean;

/// The provider whose model ids name a file or repository for `llama-server` to load.
pub const LLAMA: &str = "llama";

#[derive(Clone, Debug)]
pub struct Catalog {
    providers: IndexMap<String, Provider>,
    /// The agents that a file or an extension defines, without their models.
    defined_agents: IndexMap<String, Provider>,
    /// These are the user's agents and the known brands, with their saved models. Nothing is read
    /// until one of them is asked for.
    agents: OnceLock<Vec<Provider>>,
    agent_folder: PathBuf,
}

impl Catalog {
    /// The files in force, lowest first.
    pub fn files(paths: &Paths, env: &Environment, trusted: bool) -> Vec<PathBuf> {
        let project = if trusted { paths.file(Scope::Project, "models.json") } else { None };
        let named = env.get("QI_AGENT_CONFIG").map(|path| paths.expand(path, &paths.cwd));
        [paths.file(Scope::User, "models.json"), project, named].into_iter().flatten().collect()
    }

    pub(super) fn load(
        paths: &Paths,
        env: &Environment,
        trusted: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        if let Some(name) = env.get("QI_AGENT_CONFIG") {
            ensure!(
                paths.expand(name, &paths.cwd).exists(),
                "QI_AGENT_CONFIG names {name}, which does not exist"
            );
        }
        let mut defined: IndexMap<String, (Value, PathBuf)> = IndexMap::new();
        for path in Self::files(paths, env, trusted) {
            let mut json = document::read(&path)?;
            let mut slips = Vec::new();
            document::normalize(&mut json, &json!({"providers": {}}), &mut slips);
            if json.get("defaultModel").or(json.get("defaultProvider")).is_some() {
                slips.push("the default model is ignored here; it belongs in settings.json".into());
            }
            let providers = match json["providers"].take() {
                Value::Object(providers) => providers,
                Value::Null => Map::new(),
                _ => bail!(
                    "{}: `providers` must be an object with one key for each provider",
                    path.display()
                ),
            };
            for (name, mut provider) in providers {
                ensure!(
                    provider.is_object(),
                    "{}: provider `{name}` must be an object",
                    path.display()
                );
                normalize(&mut provider, &mut slips);
                let entry = defined.entry(name).or_default();
                document::merge(&mut entry.0, provider);
                entry.1.clone_from(&path);
            }
            warnings.extend(slips.iter().map(|slip| format!("{}: {slip}", path.display())));
        }
        let mut catalog = Self {
            providers: IndexMap::new(),
            defined_agents: IndexMap::new(),
            agents: OnceLock::new(),
            agent_folder: paths.agent.clone(),
        };
        for (name, (json, file)) in defined {
            let mut slips = Vec::new();
            let provider = provider::placed(&name, json, Some(file.clone()), env, &mut slips);
            let provider =
                provider.with_context(|| format!("{}: provider `{name}`", file.display()))?;
            warnings.extend(slips.iter().map(|slip| format!("{}: {slip}", file.display())));
            catalog.insert(provider);
        }
        for name in PRESETS.keys().copied() {
            if !catalog.providers.contains_key(name) && !catalog.defined_agents.contains_key(name) {
                catalog.insert(provider::placed(name, json!({}), None, env, &mut Vec::new())?);
            }
        }
        Ok(catalog)
    }

    /// The HTTP hosts, and the agents once [`Self::agents`] has read them.
    pub fn providers(&self) -> impl Iterator<Item = &Provider> {
        self.providers.values().chain(self.agents.get().into_iter().flatten())
    }

    /// The providers that are programs and are not switched off.
    pub fn agents(&self) -> &[Provider] {
        self.agents.get_or_init(|| {
            let is_taken = |name: &String| {
                self.providers.contains_key(name) || self.defined_agents.contains_key(name)
            };
            let brands = BRANDS.keys().filter(|name| !is_taken(name));
            let brands =
                brands.filter_map(|name| Provider::new(name, json!({}), &mut Vec::new()).ok());
            let with_models = |provider: Provider| {
                let agent = provider.agent.as_ref().filter(|agent| agent.enabled)?;
                let models = Offer::load(agent, &self.agent_folder).listed(agent);
                Some(provider.with_models(models))
            };
            self.defined_agents.values().cloned().chain(brands).filter_map(with_models).collect()
        })
    }

    pub fn insert(&mut self, provider: Provider) {
        let (own, other) = match provider.agent {
            Some(_) => (&mut self.defined_agents, &mut self.providers),
            None => (&mut self.providers, &mut self.defined_agents),
        };
        other.shift_remove(&provider.name);
        own.insert(provider.name.clone(), provider);
        self.agents.take();
    }

    fn get(&self, name: &str) -> Option<&Provider> {
        let fits = |known: &String| known.eq_ignore_ascii_case(name.trim());
        let loosely = || self.providers().find(|provider| fits(&provider.name));
        let agent = || {
            let mut names = self.defined_agents.keys().chain(BRANDS.keys());
            names.any(fits).then(|| self.agents().iter().find(|provider| fits(&provider.name)))?
        };
        let alias = || if name == "gemini" { self.providers.get("google") } else { None };
        self.providers.get(name).or_else(loosely).or_else(agent).or_else(alias)
    }

    pub fn provider(&self, name: &str) -> Result<&Provider> {
        self.get(name).ok_or_else(|| {
            if self.defined_agents.contains_key(name) {
                return anyhow!(
                    "the provider `{name}` is switched off: its `enabled` is false in models.json"
                );
            }
            let names =
                self.providers.values().chain(self.agents()).map(|provider| provider.name.as_str());
            anyhow!("there is no provider `{name}`.{}", did_you_mean(name, names))
        })
    }
}
