//! One model: its limits, its price, and its host's quirks as data.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Environment;
use super::document::words;
use crate::message::{Origin, Usage};

words!(
    /// The wire protocol.
    Api {
        #[default]
        Completions = "openai-completions",
        Responses = "openai-responses",
        Anthropic = "anthropic-messages",
        Google = "google-generative-ai",
    }
);

words!(Thinking {
    Off = "off",
    Minimal = "minimal",
    Low = "low",
    #[default]
    Medium = "medium",
    High = "high",
    XHigh = "xhigh",
    Max = "max",
});

words!(
    /// How a Claude or Gemini model is told how much to think.
    ThinkingMode {
        #[default]
        Budget = "budget",
        Adaptive = "adaptive",
        Level = "level",
    }
);

words!(
    /// How an `openai-completions` host is told how much to think.
    ThinkingFormat {
        #[default]
        Effort = "effort",
        Switch = "switch",
        SwitchAndEffort = "switch-and-effort",
        EnableThinking = "enable-thinking",
        OpenRouter = "openrouter",
        ChatTemplate = "chat-template",
        None = "none",
    }
);

words!(
    /// Whether earlier reasoning text goes back to an `openai-completions` host.
    ReasoningReplay {
        #[default]
        AsReceived = "as-received",
        Always = "always",
        Never = "never",
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Model {
    pub id: String,
    #[serde(rename = "name")]
    pub label: Option<String>,
    #[serde(skip)]
    pub provider: String,
    pub api: Api,
    /// Served by an agent over ACP, in which case `api` says nothing.
    #[serde(skip)]
    pub bridged: bool,
    /// The relative whose facts stand in for this model's own.
    #[serde(skip)]
    pub borrowed_from: Option<String>,
    pub base_url: String,
    pub headers: IndexMap<String, String>,
    pub context_window: u64,
    pub max_tokens: u64,
    pub reasoning: bool,
    pub input: Vec<String>,
    /// The levels that the model accepts; empty when unknown.
    pub thinking_levels: Vec<Thinking>,
    pub thinking_mode: Option<ThinkingMode>,
    pub cost: Option<Cost>,
    pub compat: Compat,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            id: String::new(),
            label: None,
            provider: String::new(),
            api: Api::default(),
            bridged: false,
            borrowed_from: None,
            base_url: String::new(),
            headers: IndexMap::new(),
            context_window: 128_000,
            max_tokens: 16_384,
            reasoning: false,
            input: vec!["text".into()],
            thinking_levels: Vec::new(),
            thinking_mode: None,
            cost: None,
            compat: Compat::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compat {
    /// This is empty for a host that takes no cap.
    pub max_tokens_field: String,
    /// The key goes in `Authorization`, whichever header the protocol usually has.
    pub bearer: bool,
    /// The namespace that holds the tools, for a Responses host that takes none outside one.
    pub tool_namespace: Option<String>,
    pub thinking_format: ThinkingFormat,
    pub thinking_token_budget_field: Option<String>,
    pub reasoning_replay: ReasoningReplay,
    /// Reasoning in `<think>` tags at the start of a reply is kept out of the answer.
    pub think_tags: bool,
    /// The host wants the user and the model to take turns, also after tool results.
    pub alternate_roles: bool,
    /// Whether the host says how each reply ended. Without that, a reply counts as cut.
    pub finish_reason: bool,
    /// The host can be asked for JSON, but takes no schema.
    pub json_mode: bool,
    /// Ask Anthropic to stream a call's arguments as they are written.
    pub eager_tool_input: bool,
    /// Claude on Vertex takes the model in the path, and the version in the body.
    pub vertex: bool,
    /// How long Anthropic keeps a cache entry, such as `1h`.
    pub cache_ttl: Option<String>,
    /// The field that names the conversation, for a gateway that routes by it.
    pub session_field: Option<String>,
    /// Fields to add to every request.
    pub extra_body: Map<String, Value>,
    pub stream_usage: bool,
    pub prompt_cache_key: bool,
    /// Mark cache breakpoints on an `openai-completions` host, which Claude behind a gateway needs.
    pub cache_control: bool,
    /// Ask Anthropic to drop, not refuse, thinking whose signature no longer fits the history.
    pub thinking_binding: bool,
    /// The `thinking.type` that turns a Claude model's thinking off.
    pub thinking_off: String,
    /// Error codes that mean a spent quota elsewhere, but only a transient limit on this host.
    pub throttle_codes: Vec<String>,
}

impl Default for Compat {
    fn default() -> Self {
        Self {
            max_tokens_field: "max_tokens".into(),
            bearer: false,
            tool_namespace: None,
            thinking_format: ThinkingFormat::default(),
            thinking_token_budget_field: None,
            reasoning_replay: ReasoningReplay::default(),
            think_tags: true,
            alternate_roles: false,
            finish_reason: true,
            json_mode: false,
            eager_tool_input: false,
            vertex: false,
            cache_ttl: None,
            session_field: None,
            extra_body: Map::new(),
            stream_usage: true,
            prompt_cache_key: false,
            cache_control: false,
            thinking_binding: false,
            thinking_off: "disabled".into(),
            throttle_codes: Vec::new(),
        }
    }
}

/// Dollars per million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// Prices that replace these for a larger request.
    #[serde(default)]
    pub tiers: Vec<Cost>,
    #[serde(default)]
    pub input_tokens_above: u64,
}

impl Model {
    /// `provider/id`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    /// `base_url` with its variables filled in. An error is the name that is not set.
    pub fn address(&self, env: &Environment) -> Result<String, String> {
        if self.base_url.contains("${") {
            env.interpolate(&self.base_url)
        } else {
            Ok(self.base_url.clone())
        }
    }

    pub fn origin(&self) -> Origin {
        let api = if self.bridged { super::catalog::agents::API } else { self.api.as_str() };
        Origin { provider: self.provider.clone(), api: api.into(), model: self.id.clone() }
    }

    pub fn sees_images(&self) -> bool {
        self.input.iter().any(|kind| kind.eq_ignore_ascii_case("image"))
    }

    /// The accepted level nearest to `wanted`, the higher of two equally near. It is `None` if the
    /// model does not think.
    pub fn level(&self, wanted: Thinking) -> Option<Thinking> {
        if self.bridged && wanted != Thinking::Off && !self.thinking_levels.contains(&wanted) {
            // Each vendor has levels of its own, so none is near another's. The strongest is the
            // default.
            return self.thinking_levels.last().copied();
        }
        // Asking for a little thinking should not turn it off.
        let levels = self
            .thinking_levels
            .iter()
            .filter(|level| wanted == Thinking::Off || **level != Thinking::Off);
        let nearest = levels.rev().min_by_key(|level| (**level as u8).abs_diff(wanted as u8));
        self.reasoning.then(|| nearest.copied().unwrap_or(wanted))
    }

    /// The most output to ask for after about this much input. Some hosts refuse a request whose
    /// input and cap together exceed the window, and the input is only an estimate.
    pub fn output_cap(&self, input: u64) -> u64 {
        let margin = (input / 100 * 15).max(4096);
        let room = self.context_window.saturating_sub(input.saturating_add(margin));
        self.max_tokens.min(room.max((self.context_window / 8).clamp(256, 4096)))
    }

    /// The price of one request, if the model has prices.
    pub fn price(&self, usage: &Usage) -> Option<f64> {
        let base = self.cost.as_ref()?;
        let tiers = base.tiers.iter().filter(|tier| usage.input > tier.input_tokens_above);
        let rate = tiers.max_by_key(|tier| tier.input_tokens_above).unwrap_or(base);
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, rate.input),
            (usage.cache_read, rate.cache_read.unwrap_or(rate.input)),
            (usage.cache_write, rate.cache_write.unwrap_or(rate.input)),
            (usage.output, rate.output),
        ];
        Some(parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6)
    }
}
