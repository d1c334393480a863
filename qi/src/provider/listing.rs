//! Asking a host which models it has.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::client::{join, signed};
use super::http::Http;
use super::{Access, ModelError, adapter, anthropic, count, items, text};
use crate::base::Abort;
use crate::config::credentials::is_secret_header;
use crate::config::{Api, Model, Secrets, Thinking};

const PAGE_LIMIT: usize = 50;
/// Some hosts charge the cap against a balance or a rate limit, and no turn needs more than this.
const LARGEST_CAP: u64 = 64_000;

/// The host's models as entries for models.json, with whatever limits and prices it gives.
pub fn list(http: &Http, host: &Model, access: &Access, abort: &Abort) -> Result<Vec<Value>> {
    let (path, cursor_name) = match host.api {
        Api::Anthropic => ("/v1/models?limit=1000", "after_id"),
        Api::Google => ("/models?pageSize=1000", "pageToken"),
        _ => ("/models", ""),
    };
    let version = (host.api == Api::Anthropic)
        .then(|| (anthropic::VERSION.0.into(), anthropic::VERSION.1.into()));
    let headers = signed(adapter(host.api), access, Vec::from_iter(version));
    let mut models = Vec::new();
    let mut url = join(&access.base_url, path);
    for _ in 0..PAGE_LIMIT {
        let mut response = http.send(&url, &headers, None, abort)?;
        let body = response.text()?;
        if response.status >= 300 {
            let secrets = Secrets::default();
            for (_, value) in headers.iter().filter(|(name, _)| is_secret_header(name)) {
                secrets.learn(value);
            }
            bail!(
                ModelError::from_response(host, response.status, &response.headers, &body)
                    .censored(&secrets)
            );
        }
        let page: Value = serde_json::from_str(&body).context("the list of models is not JSON")?;
        models.extend(
            items(page.get("data").or(page.get("models")).unwrap_or(&page))
                .iter()
                .filter_map(entry),
        );
        let cursor = if page["has_more"] == true {
            text(&page["last_id"])
        } else {
            text(&page["nextPageToken"])
        };
        let escaped: String = form_urlencoded::byte_serialize(cursor.as_bytes()).collect();
        let next = format!("{}&{cursor_name}={escaped}", join(&access.base_url, path));
        if cursor.is_empty() || cursor_name.is_empty() || next == url {
            break;
        }
        url = next;
    }
    Ok(models)
}

/// Words in the ids of models that hold no conversation, for hosts that say nothing else of them.
const NOT_FOR_CHAT: &[&str] = &[
    "embed",
    "whisper",
    "tts",
    "dall-e",
    "gpt-image",
    "moderation",
    "transcribe",
    "realtime",
    "rerank",
];

fn is_for_chat(model: &Value, id: &str) -> bool {
    let lacks =
        |list: &Value, wanted: &str| list.is_array() && !items(list).contains(&json!(wanted));
    let stage = model["lifecycle"].as_str().or(model["lifecycle"]["stage"].as_str());
    !lacks(&model["supportedGenerationMethods"], "generateContent")
        && !lacks(&model["architecture"]["output_modalities"], "text")
        && model["capabilities"]["completion_chat"] != false
        && stage != Some("retired")
        && !NOT_FOR_CHAT.iter().any(|word| id.to_lowercase().contains(word))
}

/// Adds what the host says of images and thinking. Each has its own words for them.
fn add_abilities(model: &Value, entry: &mut Value) {
    let can = &model["capabilities"];
    let modalities = model["architecture"]["input_modalities"].as_array();
    let sees_images = can["image_input"]["supported"].as_bool().or(can["vision"].as_bool());
    match sees_images.or(modalities.map(|kinds| kinds.contains(&json!("image")))) {
        Some(true) => entry["input"] = json!(["text", "image"]),
        Some(false) => entry["input"] = json!(["text"]),
        None => {}
    }
    let efforts = [&model["reasoning"]["supported_efforts"], &model["reasoning_efforts"]];
    let is_named = |word: &str| efforts.iter().any(|list| items(list).contains(&json!(word)));
    let is_taken = |level: &&Thinking| match level {
        Thinking::Off => is_named("none") || model["reasoning"]["mandatory"] == false,
        level => is_named(level.as_str()) || can["effort"][level.as_str()]["supported"] == true,
    };
    let levels: Vec<_> = Thinking::ALL.iter().filter(is_taken).collect();
    let has_levels = levels.iter().any(|level| **level != Thinking::Off);
    let flags = [&can["thinking"]["supported"], &can["reasoning"], &model["thinking"]];
    if has_levels || model["reasoning"].is_object() {
        entry["reasoning"] = true.into();
    } else if let Some(thinks) = flags.iter().find_map(|flag| flag.as_bool()) {
        entry["reasoning"] = thinks.into();
    }
    if has_levels {
        entry["thinkingLevels"] = json!(levels);
    }
    if let Some(is_adaptive) = can["thinking"]["types"]["adaptive"]["supported"].as_bool() {
        entry["thinkingMode"] = if is_adaptive { "adaptive" } else { "budget" }.into();
    }
}

fn entry(model: &Value) -> Option<Value> {
    let id = model["id"].as_str().or(model["slug"].as_str());
    let id = id.or_else(|| Some(model["name"].as_str()?.trim_start_matches("models/")))?;
    if !is_for_chat(model, id) {
        return None;
    }
    let mut entry = json!({"id": id});
    add_abilities(model, &mut entry);
    let windows = [
        &model["context_length"],
        &model["max_input_tokens"],
        &model["inputTokenLimit"],
        &model["max_model_len"],
        &model["max_context_length"],
        &model["context_window"],
    ];
    let outputs = [
        &model["top_provider"]["max_completion_tokens"],
        &model["max_tokens"],
        &model["max_completion_tokens"],
        &model["outputTokenLimit"],
    ];
    for (key, reported) in [("contextWindow", &windows[..]), ("maxTokens", &outputs[..])] {
        if let Some(tokens) =
            reported.iter().find_map(|value| count(value)).filter(|tokens| *tokens > 0)
        {
            entry[key] = tokens.into();
        }
    }
    if let Some(cap) = entry["maxTokens"].as_u64() {
        entry["maxTokens"] = cap.min(LARGEST_CAP).into();
    }
    let per_million = |name: &str| {
        text(&model["pricing"][name])
            .parse::<f64>()
            .ok()
            .filter(|price| *price >= 0.0)
            .map(|price| (price * 1e12).round() / 1e6)
    };
    if let (Some(input), Some(output)) = (per_million("prompt"), per_million("completion")) {
        entry["cost"] = json!({"input": input, "output": output});
        for (key, name) in [("cacheRead", "input_cache_read"), ("cacheWrite", "input_cache_write")]
        {
            if let Some(price) = per_million(name) {
                entry["cost"][key] = price.into();
            }
        }
    }
    Some(entry)
}
