//! The providers and their models: the presets, under the layers of models.json.

pub mod agents;
mod models;
mod offer;
mod presets;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::agents::Agent;
use self::agents::BRANDS;
use self::models::Models;
pub use self::offer::{Availability, DEFAULT_MODEL, Offer, Offered};
pub use self::presets::{PRESETS, Preset};
use super::{Api, Environment, Model, Paths, Scope, Thinking, document};
use crate::base::text::did_you_mean;

/// The provider whose model ids name a file or repository for `llama-server` to load.
pub const LLAMA: &str = "llama";

/// Keys of a provider that its models inherit.
const INHERITED: [&str; 4] = ["api", "baseUrl", "headers", "compat"];

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    /// The `apiKey` as written: a literal, `$VARIABLE` or `!command`.
    pub api_key: Option<String>,
    /// The variable that holds this provider's key by convention.
    pub key_variable: Option<String>,
    pub models: Models,
    /// The list of models as a file wrote it, if one did.
    written: Option<Vec<Value>>,
    /// What a model that is not listed looks like.
    pub template: Model,
    /// The last file that mentions it; `None` for a preset or an extension's provider.
    pub file: Option<PathBuf>,
    /// The program that serves it, if no HTTP host does.
    pub agent: Option<Arc<Agent>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Definition {
    api_key: Option<String>,
    models: Option<Vec<Value>>,
}

impl Provider {
    /// Builds a provider from its JSON. What it leaves out comes from the preset of that name.
    pub fn new(name: &str, own: Value, slips: &mut Vec<String>) -> Result<Self> {
        if Agent::is_meant(name, &own) {
            return Agent::new(name, own, slips).map(Self::bridged);
        }
        let preset =
            PRESETS.get(if name == "gemini" { "google" } else { name }).unwrap_or(Preset::NONE);
        let host = |value: &Value| {
            value["baseUrl"].as_str().map(|url| url.split('/').nth(2).map(str::to_owned))
        };
        // The quirks and protocol of a vendor's own host say nothing about a gateway that borrows
        // its name.
        let same_host = host(&own).is_none() || host(&own) == host(&preset.host);
        let mut shared = json!({});
        for source in [if same_host { &preset.host } else { &Value::Null }, &own] {
            for key in INHERITED {
                if let Some(value) = source.get(key) {
                    document::merge(&mut shared[key], value.clone());
                }
            }
        }
        let provider = name.to_owned();
        let build = move |json: &Value| -> Result<Model> {
            let mut model: Model = document::typed(json)?;
            model.base_url = model.base_url.trim().trim_end_matches('/').to_owned();
            model.thinking_levels.sort();
            ensure!(
                model.context_window > 0 && model.max_tokens > 0,
                "`contextWindow` and `maxTokens` must be above 0"
            );
            Ok(Model { provider: provider.clone(), ..model })
        };
        let mut template = build(&shared)?;
        if template.base_url.is_empty() {
            template.base_url = default_base_url(template.api).unwrap_or_default().to_owned();
            shared["baseUrl"] = template.base_url.clone().into();
        }

        let definition: Definition = document::typed(&own)?;
        let written = definition.models.clone();
        let build_all = move |slips: &mut Vec<String>| -> Result<Vec<Arc<Model>>> {
            let known = preset.models();
            let mut models = Vec::new();
            for mut entry in
                written.unwrap_or_else(|| known.iter().map(|model| model["id"].clone()).collect())
            {
                if entry.is_string() {
                    entry = json!({"id": entry});
                } else {
                    document::normalize(&mut entry, &MODEL_SHAPE, slips);
                }
                let id = entry["id"]
                    .as_str()
                    .filter(|id| !id.is_empty())
                    .context("a model has no `id`")?
                    .to_owned();
                let mut json = shared.clone();
                if let Some(Value::Object(facts)) = known.iter().find(|model| model["id"] == *id) {
                    let facts = facts.iter().filter(|(key, _)| same_host || *key != "compat");
                    document::merge(
                        &mut json,
                        facts.map(|(key, value)| (key.clone(), value.clone())).collect(),
                    );
                }
                document::merge(&mut json, entry);
                models.push(Arc::new(build(&json).with_context(|| format!("model `{id}`"))?));
            }
            Ok(models)
        };
        // What the user wrote is checked at once.
        let models = match own == json!({}) {
            true => {
                Models::later(|| build_all(&mut Vec::new()).expect("the presets' models are valid"))
            }
            false => build_all(slips)?.into(),
        };
        let key_variable = preset.host["env"].as_str().map(str::to_owned);
        Ok(Self {
            name: name.to_owned(),
            api_key: definition.api_key,
            key_variable,
            models,
            written: definition.models,
            template,
            file: None,
            agent: None,
        })
    }

    fn bridged(agent: Agent) -> Self {
        Self {
            name: agent.name.clone(),
            api_key: None,
            key_variable: None,
            models: Vec::new().into(),
            written: None,
            template: Offer::default().model(&agent, &Offered::default()),
            file: None,
            agent: Some(Arc::new(agent)),
        }
    }

    /// The list of models as a file wrote it, or else their ids.
    pub fn entries(&self) -> Vec<Value> {
        match &self.written {
            Some(entries) => entries.clone(),
            None if self.agent.is_some() => Vec::new(),
            None => self.models.iter().map(|model| model.id.as_str().into()).collect(),
        }
    }

    /// The listed model of this id, or one with the provider's defaults.
    pub fn model(&self, id: &str) -> Arc<Model> {
        let listed = self.models.iter().find(|model| model.id == id).cloned();
        listed.unwrap_or_else(|| Arc::new(Model { id: id.to_owned(), ..self.template.clone() }))
    }

    pub fn default_model(&self) -> Result<Arc<Model>> {
        let name = &self.name;
        let first = self
            .models
            .first()
            .cloned()
            .or_else(|| self.agent.is_some().then(|| self.model(DEFAULT_MODEL)));
        first.with_context(|| format!("`{name}` lists no models; name one: --model {name}/ID"))
    }
}

/// Only the vendors' own protocols have an obvious host.
fn default_base_url(api: Api) -> Option<&'static str> {
    let vendor = match api {
        Api::Anthropic => "anthropic",
        Api::Google => "google",
        _ => return None,
    };
    PRESETS[vendor].host["baseUrl"].as_str()
}

static MODEL_SHAPE: LazyLock<Value> = LazyLock::new(|| {
    let mut shape = json!(Model::default());
    shape["cost"] =
        json!({"input": 0.5, "output": 0.5, "cacheRead": 0.5, "cacheWrite": 0.5, "tiers": []});
    shape
});

/// Brings one provider's JSON to its canonical spelling.
pub fn normalize(provider: &mut Value, slips: &mut Vec<String>) {
    let shape = json!({
        "baseUrl": "",
        "api": "",
        "apiKey": "",
        "headers": {},
        "compat": MODEL_SHAPE["compat"],
        "models": [],
    });
    document::normalize(provider, &shape, slips);
}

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
            let provider = Provider::new(&name, json, &mut slips);
            let provider =
                provider.with_context(|| format!("{}: provider `{name}`", file.display()))?;
            warnings.extend(slips.iter().map(|slip| format!("{}: {slip}", file.display())));
            catalog.insert(Provider { file: Some(file), ..provider });
        }
        for name in PRESETS.keys().copied() {
            if !catalog.providers.contains_key(name) && !catalog.defined_agents.contains_key(name) {
                catalog.insert(Provider::new(name, json!({}), &mut Vec::new())?);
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
                Some(Provider {
                    models: Offer::load(agent, &self.agent_folder).listed(agent).into(),
                    ..provider
                })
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

    pub(super) fn find(
        &self,
        pattern: &str,
        provider: Option<&str>,
        usable: &dyn Fn(&Provider) -> bool,
    ) -> Result<(Arc<Model>, Option<Thinking>)> {
        let leveled = pattern
            .rsplit_once(':')
            .and_then(|(name, level)| Some((name, Some(level.parse().ok()?))));
        let (name, level) = leveled.unwrap_or((pattern, None));
        let prefixed = name.split_once('/').and_then(|(prefix, id)| Some((self.get(prefix)?, id)));
        let (provider, id) = match (provider.map(|name| self.provider(name)).transpose()?, prefixed)
        {
            (Some(given), Some((prefix, id))) if given.name == prefix.name => (Some(given), id),
            (Some(given), _) => (Some(given), name),
            // `anthropic/x` may also be a gateway's id for the model, and only the gateway may have
            // a key.
            (None, Some((prefix, id))) if usable(prefix) || !self.lists(name, usable) => {
                (Some(prefix), id)
            }
            (None, _) => (None, name),
        };
        ensure!(!id.is_empty(), "`{pattern}` names no model");
        let pool: Vec<&Provider> =
            provider.map_or_else(|| self.providers().collect(), |provider| vec![provider]);
        let wanted = id.to_lowercase();
        for (exact, needs_key) in [(true, true), (false, true), (true, false), (false, false)] {
            // The agents' models are read only once no host with a key has the model.
            if !needs_key && provider.is_none() && self.agents.get().is_none() {
                self.agents();
                return self.find(pattern, None, usable);
            }
            let providers = pool.iter().filter(|provider| !needs_key || usable(provider));
            let matches = |model: &&Arc<Model>| {
                let mut names = [Some(&model.id), model.label.as_ref()]
                    .into_iter()
                    .flatten()
                    .map(|n| n.to_lowercase());
                names.any(|name| if exact { name == wanted } else { name.contains(&wanted) })
            };
            match providers
                .flat_map(|provider| &provider.models)
                .filter(matches)
                .collect::<Vec<_>>()[..]
            {
                [] => {}
                [model] => return Ok((model.clone(), level)),
                ref several => {
                    let names: Vec<_> = several.iter().take(12).map(|model| model.name()).collect();
                    bail!("`{id}` fits several models: {}", names.join(", "));
                }
            }
        }
        match provider {
            // A host may serve models that no list has yet.
            Some(provider) => Ok((provider.model(id), level)),
            None => {
                let names: Vec<_> = pool
                    .iter()
                    .flat_map(|p| &p.models)
                    .flat_map(|m| [m.id.clone(), m.name()])
                    .collect();
                let hint = did_you_mean(id, names.iter().map(String::as_str));
                bail!("there is no model `{id}`.{hint} `qi --list-models` shows them all")
            }
        }
    }

    fn lists(&self, id: &str, usable: &dyn Fn(&Provider) -> bool) -> bool {
        self.providers()
            .any(|provider| usable(provider) && provider.models.iter().any(|model| model.id == id))
    }
}
