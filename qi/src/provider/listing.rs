//! Asking a host which models it has.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::client::{join, signed};
use super::http::Http;
use super::{Access, ModelError, adapter, anthropic, count, items, text};
use crate::base::Abort;
use crate::config::credentials::is_secret_header;
use crate::config::{Api, Model, Secrets};

const PAGE_LIMIT: usize = 50;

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
        let escaped: String = cursor
            .bytes()
            .map(|b| {
                if b.is_ascii_alphanumeric() || b"-_.".contains(&b) {
                    char::from(b).to_string()
                } else {
                    format!("%{b:02X}")
                }
            })
            .collect();
        let next = format!("{}&{cursor_name}={escaped}", join(&access.base_url, path));
        if cursor.is_empty() || cursor_name.is_empty() || next == url {
            break;
        }
        url = next;
    }
    Ok(models)
}

fn entry(model: &Value) -> Option<Value> {
    if model
        .get("supportedGenerationMethods")
        .is_some_and(|methods| !items(methods).contains(&json!("generateContent")))
    {
        return None;
    }
    let mut entry = json!({
        "id": model["id"].as_str().or_else(|| Some(model["name"].as_str()?.trim_start_matches("models/")))?,
    });
    let windows = [
        &model["context_length"],
        &model["max_input_tokens"],
        &model["inputTokenLimit"],
        &model["max_model_len"],
    ];
    let outputs = [
        &model["top_provider"]["max_completion_tokens"],
        &model["max_tokens"],
        &model["outputTokenLimit"],
    ];
    for (key, reported) in [("contextWindow", &windows[..]), ("maxTokens", &outputs[..])] {
        if let Some(tokens) =
            reported.iter().find_map(|value| count(value)).filter(|tokens| *tokens > 0)
        {
            entry[key] = tokens.into();
        }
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
