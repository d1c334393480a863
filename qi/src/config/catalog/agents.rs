//! Providers that are programs: agents that speak ACP, defined in models.json or in the table of
//! brands.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::config::document;

/// The `api` of such a provider.
pub const API: &str = "acp";

/// All that differs between vendors, in the format of models.json's `providers`.
pub static BRANDS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("brands.json")).expect("the brands are valid JSON")
});

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Agent {
    /// The provider's name.
    #[serde(skip)]
    pub name: String,
    pub title: String,
    pub enabled: bool,
    pub command: String,
    pub args: Vec<String>,
    /// Values are references, as an `apiKey` is. An empty one unsets the variable.
    pub env: IndexMap<String, String>,
    /// How long a tool call is kept open. It must be less than the agent's own limit.
    pub hold_seconds: f64,
    pub max_sessions: usize,
    pub hidden_models: Vec<String>,
    pub context_windows: IndexMap<String, u64>,
    /// The arguments that make `command` sign in and out. Without them ACP's own methods are used.
    pub login: Vec<String>,
    pub logout: Vec<String>,
    pub auth_method: Option<String>,
    /// The npm package that holds `command`.
    pub package: Option<String>,
    pub install_args: Vec<String>,
    pub tested_version: Option<String>,
    /// A variable with which the user can name the program's file.
    pub path_variable: Option<String>,
    /// A variable that moves the program's state, for one that would otherwise mix its regions.
    pub home_variable: Option<String>,
    /// A URL of this region, and the domain that it redirects to from a network that it does not
    /// serve.
    pub site: String,
    pub other_site: String,
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            name: String::new(),
            title: String::new(),
            enabled: true,
            command: String::new(),
            args: Vec::new(),
            env: IndexMap::new(),
            hold_seconds: 45.0,
            max_sessions: 4,
            hidden_models: Vec::new(),
            context_windows: IndexMap::new(),
            login: Vec::new(),
            logout: Vec::new(),
            auth_method: None,
            package: None,
            install_args: Vec::new(),
            tested_version: None,
            path_variable: None,
            home_variable: None,
            site: String::new(),
            other_site: String::new(),
        }
    }
}

impl Agent {
    /// Whether a provider's JSON describes an agent. An HTTP host may borrow a brand's name.
    pub(super) fn is_meant(name: &str, own: &Value) -> bool {
        match own["api"].as_str() {
            Some(api) => document::same_key(api, API),
            None => {
                own.get("baseUrl").is_none()
                    && !super::PRESETS.contains_key(name)
                    && BRANDS.contains_key(name)
            }
        }
    }

    /// What `own` leaves out comes from the brand of that name.
    pub(super) fn new(name: &str, mut own: Value, slips: &mut Vec<String>) -> Result<Self> {
        let mut shape = json!(Self::default());
        shape["api"] = API.into();
        document::normalize(&mut own, &shape, slips);
        if own.get("models").is_some() {
            slips.push(format!("`models` of `{name}` is ignored: an agent lists its own"));
        }
        let mut json = BRANDS.get(name).cloned().unwrap_or_else(|| json!({"title": name}));
        document::merge(&mut json, own);
        let agent = Self { name: name.to_owned(), ..document::typed(&json)? };
        ensure!(!agent.command.trim().is_empty(), "an `acp` provider needs a `command`");
        ensure!(
            agent.hold_seconds > 0.0 && agent.max_sessions > 0,
            "`holdSeconds` and `maxSessions` must be above 0"
        );
        Ok(agent)
    }

    pub fn hold(&self) -> Duration {
        Duration::from_secs_f64(self.hold_seconds.min(86_400.0))
    }
}
