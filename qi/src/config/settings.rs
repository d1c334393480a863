//! settings.json: its keys and their defaults.

use std::time::Duration;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::Thinking;
use super::document::{self, words};
use super::permissions::Permissions;
use crate::base::text;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub default_provider: Option<String>,
    pub default_model: Option<String>,
    pub default_thinking_level: Thinking,
    pub model_thinking_levels: IndexMap<String, Thinking>,
    pub thinking_budgets: IndexMap<String, u64>,
    pub enabled_models: Vec<String>,
    pub default_tools: Option<Vec<String>>,
    pub default_project_trust: TrustDefault,
    pub session_dir: Option<String>,
    pub shell_path: Option<String>,
    pub pass_env: Vec<String>,
    pub ca_file: Option<String>,
    pub skills: Vec<String>,
    pub skills_enabled: bool,
    pub enable_skill_commands: bool,
    pub extensions: Vec<String>,
    pub packages: Vec<Value>,
    pub compaction: Compaction,
    pub branch_summary: BranchSummary,
    pub retry: Retry,
    pub max_turns: Option<u64>,
    pub max_tokens_total: Option<u64>,
    pub max_cost: Option<f64>,
    /// Seconds, or words such as `10m`.
    pub max_time: Option<Value>,
    pub max_repeats: u32,
    #[serde(deserialize_with = "commands")]
    pub until: Vec<String>,
    pub until_tries: u32,
    pub output_schema: Option<String>,
    pub fallback_models: Vec<String>,
    pub record: Option<String>,
    pub replay: Option<String>,
    pub replay_strict: bool,
    pub sandbox: SandboxMode,
    pub sandbox_net: bool,
    pub sandbox_writable: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub confirm: bool,
    pub permissions: Permissions,
    pub protect: Vec<String>,
    pub hooks: Map<String, Value>,
    pub disable_all_hooks: bool,
    pub claude_settings: bool,
    /// By default there are checkpoints in interactive use and in a git repository.
    pub checkpoints: Option<bool>,
    pub theme: String,
    pub tui_mode: String,
    pub double_escape_action: String,
    pub hide_thinking_block: bool,
    pub quiet_startup: bool,
    pub editor_padding_x: u16,
    pub output_pad: u16,
    pub autocomplete_max_visible: u16,
    pub auto_title: bool,
    pub screen_reader: bool,
    pub escape_timeout_ms: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_provider: None,
            default_model: None,
            default_thinking_level: Thinking::Medium,
            model_thinking_levels: IndexMap::new(),
            thinking_budgets: IndexMap::new(),
            enabled_models: Vec::new(),
            default_tools: None,
            default_project_trust: TrustDefault::Ask,
            session_dir: None,
            shell_path: None,
            pass_env: Vec::new(),
            ca_file: None,
            skills: Vec::new(),
            skills_enabled: true,
            enable_skill_commands: true,
            extensions: Vec::new(),
            packages: Vec::new(),
            compaction: Compaction::default(),
            branch_summary: BranchSummary::default(),
            retry: Retry::default(),
            max_turns: None,
            max_tokens_total: None,
            max_cost: None,
            max_time: None,
            max_repeats: 6,
            until: Vec::new(),
            until_tries: 5,
            output_schema: None,
            fallback_models: Vec::new(),
            record: None,
            replay: None,
            replay_strict: false,
            sandbox: SandboxMode::Auto,
            sandbox_net: false,
            sandbox_writable: Vec::new(),
            allow_hosts: Vec::new(),
            confirm: false,
            permissions: Permissions::default(),
            protect: Vec::new(),
            hooks: Map::new(),
            disable_all_hooks: false,
            claude_settings: false,
            checkpoints: None,
            theme: "auto".into(),
            tui_mode: "fullscreen".into(),
            double_escape_action: "tree".into(),
            hide_thinking_block: false,
            quiet_startup: false,
            editor_padding_x: 1,
            output_pad: 1,
            autocomplete_max_visible: 5,
            auto_title: true,
            screen_reader: false,
            escape_timeout_ms: None,
        }
    }
}

impl Settings {
    pub fn time_limit(&self) -> Result<Option<Duration>> {
        let written = self.max_time.as_ref().map(text::plain);
        written
            .map(|time| text::parse_duration(&time))
            .transpose()
            .map_err(|why| anyhow!("maxTime: {why}"))
    }
}

/// One command or a list of them. A blank one is none, with which a project can take back the
/// user's.
fn commands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let commands = match Value::deserialize(deserializer)? {
        Value::String(one) => vec![one],
        several => Vec::deserialize(several).map_err(serde::de::Error::custom)?,
    };
    Ok(commands.into_iter().filter(|command| !command.trim().is_empty()).collect())
}

words!(SandboxMode {
    Off = "off",
    #[default]
    Auto = "auto",
    Workspace = "workspace",
    ReadOnly = "read-only",
});

words!(TrustDefault { #[default] Ask = "ask", Always = "always", Never = "never" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compaction {
    pub enabled: bool,
    #[serde(deserialize_with = "positive")]
    pub reserve_tokens: Option<u64>,
    #[serde(deserialize_with = "positive")]
    pub keep_recent_tokens: Option<u64>,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { enabled: true, reserve_tokens: None, keep_recent_tokens: None }
    }
}

/// A mistyped compaction size means the default: it should not stop a session from running.
fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_u64().filter(|number| *number > 0))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BranchSummary {
    pub skip_prompt: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    pub enabled: bool,
    pub max_retries: Option<u32>,
    pub base_delay_ms: u64,
    pub max_retry_delay_ms: u64,
    pub provider: ProviderRetry,
}

impl Default for Retry {
    fn default() -> Self {
        let provider = ProviderRetry::default();
        Self {
            enabled: true,
            max_retries: None,
            base_delay_ms: 1000,
            max_retry_delay_ms: 120_000,
            provider,
        }
    }
}

impl Retry {
    /// Tries after the first. The two keys name the same single layer of retries.
    pub fn limit(&self) -> u32 {
        if self.enabled { self.max_retries.or(self.provider.max_retries).unwrap_or(4) } else { 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderRetry {
    pub timeout_ms: u64,
    pub max_retries: Option<u32>,
}

impl Default for ProviderRetry {
    fn default() -> Self {
        Self { timeout_ms: 300_000, max_retries: None }
    }
}

/// Every key, with a value of its type.
pub fn shape() -> Value {
    let mut shape = json!(Settings::default());
    let optional = json!({
        "defaultTools": [],
        "escapeTimeoutMs": 0,
        "maxTurns": 0,
        "maxTokensTotal": 0,
        "maxCost": 0.5,
        "maxTime": 0.5,
        "until": "",
        "checkpoints": false,
        "permissions": {"defaultMode": ""},
        "compaction": {"reserveTokens": 0, "keepRecentTokens": 0},
        "retry": {"maxRetries": 0, "provider": {"maxRetries": 0}},
    });
    document::merge(&mut shape, optional);
    shape
}

/// Splits a dotted key. Model names hold dots of their own.
pub fn split_key(key: &str) -> Vec<&str> {
    key.splitn(if key.starts_with("modelThinkingLevels.") { 2 } else { usize::MAX }, '.').collect()
}
