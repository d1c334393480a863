//! One provider: its host, its key's whereabouts and its models.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::models::Models;
use super::{Agent, DEFAULT_MODEL, Offer, Offered, PRESETS, Preset, foreign, kin};
use crate::config::document::{self, words};
use crate::config::{Api, Environment, Model};

/// Keys of a provider that its models inherit.
const INHERITED: [&str; 4] = ["api", "baseUrl", "headers", "compat"];

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    /// The `apiKey` as written: a literal, `$VARIABLE` or `!command`.
    pub api_key: Option<String>,
    /// The variables that hold this provider's key by convention. The first that is set wins.
    pub key_variables: Vec<&'static str>,
    /// The variable that has moved this preset to another host.
    pub moved_by: Option<String>,
    pub sign_in: Option<SignIn>,
    /// The models that a file lists, or else the preset's featured ones.
    pub models: Models,
    /// The list of models as a file wrote it, if one did.
    written: Option<Vec<Value>>,
    /// This is `None` for an agent.
    maker: Option<Arc<ModelMaker>>,
    /// What a model of which nothing is known looks like.
    pub template: Model,
    /// The last file that mentions it; `None` for a preset or an extension's provider.
    pub file: Option<PathBuf>,
    /// The program that serves it, if no HTTP host does.
    pub agent: Option<Arc<Agent>>,
}

words!(
    /// Whose variety of OAuth a provider speaks.
    Flow {
        #[default]
        OpenRouter = "openrouter",
        ChatGpt = "chatgpt",
    }
);

/// Where a person can sign in with a browser.
#[derive(Clone, Debug, Deserialize)]
pub struct SignIn {
    pub flow: Flow,
    pub url: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Definition {
    api_key: Option<String>,
    sign_in: Option<SignIn>,
    models: Option<Vec<Value>>,
}

/// Lays a model's entry over what the catalog knows of it, and that over its provider's keys.
#[derive(Debug)]
struct ModelMaker {
    provider: String,
    preset: &'static Preset,
    /// The quirks and protocol of a vendor's own host say nothing about a gateway that borrows its
    /// name.
    is_vendors_host: bool,
    shared: Value,
    /// The provider's `compat` as the user wrote it, which overrules the catalog's for a model.
    own_compat: Value,
}

impl ModelMaker {
    fn make(&self, entry: Value) -> Result<Arc<Model>> {
        let id = entry["id"]
            .as_str()
            .filter(|id| !id.is_empty())
            .context("a model has no `id`")?
            .to_owned();
        let mut json = self.shared.clone();
        let mut borrowed_from = None;
        // A local copy of a model has neither the window nor the extras of the hosted one.
        let is_local = [super::LLAMA, "ollama"].contains(&self.provider.as_str());
        let borrow = || if is_local { None } else { kin::borrow(self.preset, &id) };
        if let Some(mut facts) = self.preset.facts(&id).or_else(borrow) {
            borrowed_from = facts["id"].as_str().filter(|known| *known != id).map(str::to_owned);
            if let Some(facts) = facts.as_object_mut().filter(|_| !self.is_vendors_host) {
                facts.shift_remove("compat");
            }
            document::merge(&mut json, facts);
            if self.own_compat.is_object() {
                document::merge(&mut json["compat"], self.own_compat.clone());
            }
        }
        document::merge(&mut json, entry);
        let model = self.typed(&json).with_context(|| format!("model `{id}`"))?;
        Ok(Arc::new(Model { borrowed_from, ..model }))
    }

    fn typed(&self, json: &Value) -> Result<Model> {
        let mut model: Model = document::typed(json)?;
        model.base_url = model.base_url.trim().trim_end_matches('/').to_owned();
        model.thinking_levels.sort();
        ensure!(
            model.context_window > 0 && model.max_tokens > 0,
            "`contextWindow` and `maxTokens` must be above 0"
        );
        Ok(Model { provider: self.provider.clone(), ..model })
    }

    fn make_written(&self, mut entry: Value, slips: &mut Vec<String>) -> Result<Arc<Model>> {
        if entry.is_string() {
            return self.make(json!({"id": entry}));
        }
        document::normalize(&mut entry, &MODEL_SHAPE, slips);
        foreign::name_unknown(&entry, &MODEL_SHAPE["compat"], slips);
        self.make(entry)
    }
}

impl Provider {
    /// Builds a provider from its JSON. What it leaves out comes from the preset of that name.
    pub fn new(name: &str, own: Value, slips: &mut Vec<String>) -> Result<Self> {
        if Agent::is_meant(name, &own) {
            return Agent::new(name, own, slips).map(Self::bridged);
        }
        let preset = preset_of(name);
        let is_vendors_host = own["baseUrl"].as_str().is_none_or(|url| preset.is_at(url));
        let mut shared = json!({});
        for source in [if is_vendors_host { &preset.host } else { &Value::Null }, &own] {
            for key in INHERITED {
                if let Some(value) = source.get(key) {
                    document::merge(&mut shared[key], value.clone());
                }
            }
        }
        let mut maker = ModelMaker {
            provider: name.to_owned(),
            preset,
            is_vendors_host,
            shared,
            own_compat: own["compat"].clone(),
        };
        let mut template = maker.typed(&maker.shared)?;
        if template.base_url.is_empty() {
            template.base_url = default_base_url(template.api).unwrap_or_default().to_owned();
            maker.shared["baseUrl"] = template.base_url.clone().into();
        }
        let maker = Arc::new(maker);

        let definition: Definition = document::typed(&own)?;
        // What the user wrote is checked at once.
        let models = match &definition.models {
            Some(written) => {
                let models = written.iter().map(|entry| maker.make_written(entry.clone(), slips));
                models.collect::<Result<Vec<_>>>()?.into()
            }
            None => {
                let maker = maker.clone();
                Models::later(move || {
                    let make =
                        |id| maker.make(json!({"id": id})).expect("the presets' models are valid");
                    preset.featured_ids().map(make).collect()
                })
            }
        };
        // A gateway's user has no account with the vendor whose name it borrows.
        let usual_sign_in = preset.host.get("signIn").filter(|_| is_vendors_host);
        Ok(Self {
            name: name.to_owned(),
            api_key: definition.api_key,
            moved_by: None,
            key_variables: ["env", "otherEnv"]
                .iter()
                .filter_map(|key| preset.host[key].as_str())
                .collect(),
            sign_in: definition.sign_in.or(usual_sign_in.map(document::typed).transpose()?),
            models,
            written: definition.models,
            maker: Some(maker),
            template,
            file: None,
            agent: None,
        })
    }

    fn bridged(agent: Agent) -> Self {
        Self {
            name: agent.name.clone(),
            api_key: None,
            moved_by: None,
            key_variables: Vec::new(),
            sign_in: None,
            models: Vec::new().into(),
            written: None,
            maker: None,
            template: Offer::default().model(&agent, &Offered::default()),
            file: None,
            agent: Some(Arc::new(agent)),
        }
    }

    pub(super) fn with_models(self, models: Vec<Arc<Model>>) -> Self {
        Self { models: models.into(), ..self }
    }

    /// The list of models as a file wrote it, or else their ids.
    pub fn entries(&self) -> Vec<Value> {
        match &self.written {
            Some(entries) => entries.clone(),
            None if self.agent.is_some() => Vec::new(),
            None => self.models.iter().map(|model| model.id.as_str().into()).collect(),
        }
    }

    /// The ids of [`Self::models`], and then of all others that the catalog has for this host.
    pub fn served_ids(&self) -> impl Iterator<Item = &str> {
        let listed = || self.models.iter().map(|model| model.id.as_str());
        let maker =
            self.maker.iter().filter(|maker| maker.is_vendors_host || self.written.is_none());
        let others = maker.flat_map(|maker| maker.preset.ids());
        listed()
            .chain(others.filter(move |id| listed().all(|known| known != *id)).map(|id| id as &str))
    }

    /// The model of exactly this id. A host may serve models that no list has yet.
    pub fn model(&self, id: &str) -> Arc<Model> {
        let listed = self.models.if_built().iter().find(|model| model.id == id).cloned();
        listed
            .or_else(|| self.maker.as_ref()?.make(json!({"id": id})).ok())
            .unwrap_or_else(|| Arc::new(Model { id: id.to_owned(), ..self.template.clone() }))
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

fn preset_of(name: &str) -> &'static Preset {
    PRESETS.get(if name == "gemini" { "google" } else { name }).unwrap_or(Preset::NONE)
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

/// Builds a provider of the catalog. A preset whose key is in `X_API_KEY` moves to the address in
/// `X_BASE_URL`, unless a file has given it another.
pub(super) fn placed(
    name: &str,
    mut own: Value,
    file: Option<PathBuf>,
    env: &Environment,
    slips: &mut Vec<String>,
) -> Result<Provider> {
    let preset = preset_of(name);
    let host = &preset.host;
    let stem = host["env"].as_str().and_then(|variable| variable.strip_suffix("_API_KEY"));
    let variable = stem.map(|stem| format!("{stem}_BASE_URL"));
    // `qi init` writes the preset's own address, which is no choice of the user's.
    let is_open = own["baseUrl"].is_null() || own["baseUrl"] == host["baseUrl"];
    let url = variable.as_ref().and_then(|variable| env.get(variable)).filter(|_| is_open);
    if let Some(url) = url {
        own["baseUrl"] = url.into();
        // What stands in for Anthropic or Google speaks their protocol. What stands in for OpenAI
        // often has only Chat Completions.
        if own["api"].is_null() && host["api"] != Api::Responses.as_str() {
            own["api"] = host["api"].clone();
        }
    }
    let moved_by = variable.filter(|_| url.is_some_and(|url| !preset.is_at(url)));
    Ok(Provider { file, moved_by, ..Provider::new(name, own, slips)? })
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
        "signIn": {"flow": "", "url": ""},
        "headers": {},
        "compat": MODEL_SHAPE["compat"],
        "models": [],
    });
    foreign::translate(provider);
    document::normalize(provider, &shape, slips);
    foreign::name_unknown(provider, &shape["compat"], slips);
}
