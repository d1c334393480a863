//! What pi's models.json says in other words, put into qi's.

use serde_json::{Value, json};

use crate::base::text;
use crate::config::Thinking;

/// These switch off something that qi never sends.
const NEEDLESS: &[&str] = &[
    "supportsDeveloperRole",
    "supportsLongCacheRetention",
    "supportsStore",
    "supportsStrictMode",
    "supportsStrictTools",
    "supportsTemperature",
];

/// Translates a provider and its models.
pub(super) fn translate(provider: &mut Value) {
    let format = provider["compat"]["thinkingFormat"].clone();
    translate_compat(provider);
    if provider["authHeader"] == true {
        set_default(provider, "bearer", json!(true));
    }
    let models = provider.get_mut("models").and_then(Value::as_array_mut);
    for model in models.into_iter().flatten().filter(|model| model.is_object()) {
        if model["compat"]["forceAdaptiveThinking"] == true && model["thinkingMode"].is_null() {
            model["thinkingMode"] = "adaptive".into();
            take(model, "forceAdaptiveThinking");
        }
        if let Some(words) = model["thinkingLevelMap"].as_object()
            && model["thinkingLevels"].is_null()
        {
            // The two highest levels count only where they are named, and a null refuses a level.
            let is_taken = |level: &&Thinking| {
                words.get(level.as_str()).map_or(**level < Thinking::XHigh, |word| !word.is_null())
            };
            model["thinkingLevels"] =
                json!(Thinking::ALL.iter().filter(is_taken).collect::<Vec<_>>());
        }
        // Whether a model takes an effort has a meaning only beside its provider's format.
        if format.is_string() && model["compat"]["supportsReasoningEffort"].is_boolean() {
            set_default(model, "thinkingFormat", format.clone());
        }
        translate_compat(model);
    }
}

fn translate_compat(owner: &mut Value) {
    for key in NEEDLESS {
        take(owner, key);
    }
    let renamed = [
        ("supportsUsageInStreaming", "streamUsage"),
        ("supportsFinishReason", "finishReason"),
        ("supportsEagerToolInputStreaming", "eagerToolInput"),
        ("requiresAssistantAfterToolResult", "alternateRoles"),
    ];
    for (theirs, ours) in renamed {
        if let Some(value) = take(owner, theirs) {
            set_default(owner, ours, value);
        }
    }
    if take(owner, "requiresReasoningContentOnAssistantMessages") == Some(json!(true)) {
        set_default(owner, "reasoningReplay", json!("always"));
    }
    if take(owner, "cacheControlFormat").is_some() {
        set_default(owner, "cacheControl", json!(true));
    }
    if let Some(routing) = take(owner, "openRouterRouting") {
        set_default(owner, "extraBody", json!({"provider": routing}));
    }
    let takes_effort = take(owner, "supportsReasoningEffort") != Some(json!(false));
    let written = owner["compat"]["thinkingFormat"].as_str().map(|word| word.trim().to_lowercase());
    let format = match (written.as_deref(), takes_effort) {
        (Some("openai") | None, false) => "none",
        (Some("openai"), true) => "effort",
        (Some("deepseek"), true) => "switch-and-effort",
        (Some("deepseek" | "zai"), _) => "switch",
        (Some("qwen"), _) => "enable-thinking",
        (Some("qwen-chat-template"), _) => "chat-template",
        _ => return,
    };
    take(owner, "thinkingFormat");
    set_default(owner, "thinkingFormat", json!(format));
}

/// Names each `compat` key that qi does nothing with. A near miss has been named already.
pub(super) fn name_unknown(owner: &Value, known: &Value, slips: &mut Vec<String>) {
    let (Some(compat), Some(known)) = (owner["compat"].as_object(), known.as_object()) else {
        return;
    };
    for key in compat.keys().filter(|key| !known.contains_key(*key)) {
        if text::closest(key, known.keys().map(String::as_str)).is_none() {
            slips.push(format!("`compat.{key}` has no effect in qi; see `qi docs models`"));
        }
    }
}

fn take(owner: &mut Value, key: &str) -> Option<Value> {
    owner.get_mut("compat")?.as_object_mut()?.shift_remove(key)
}

/// qi's own key wins where a file has both.
fn set_default(owner: &mut Value, key: &str, value: Value) {
    let compat = &mut owner["compat"];
    if (compat.is_object() || compat.is_null()) && compat[key].is_null() {
        compat[key] = value;
    }
}
