//! Asking a local server for the window that it really serves, which is often far less than the
//! model's. Ollama cuts a longer conversation without a word.

use std::time::Duration;

use serde_json::Value;
use ureq::http::HeaderMap;

use super::http::Http;
use super::{Headers, Request, count, items, text};
use crate::base::{Abort, runtime};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Server {
    LlamaCpp,
    Ollama,
    LmStudio,
}

impl Server {
    /// Knows a server by its reply or its usual port, so that no other host is asked anything.
    pub fn recognise(request: &Request<'_>, headers: &HeaderMap) -> Option<Self> {
        let address = &request.access.base_url;
        if headers.get("server").is_some_and(|name| name == "llama.cpp") {
            Some(Self::LlamaCpp)
        } else if request.model.provider == "ollama" || address.contains(":11434/") {
            Some(Self::Ollama)
        } else {
            (request.model.provider == "lmstudio" || address.contains(":1234/"))
                .then_some(Self::LmStudio)
        }
    }

    /// The model must be loaded, as it is after its first reply.
    pub fn window(
        self,
        http: &Http,
        request: &Request<'_>,
        headers: &Headers,
        abort: &Abort,
    ) -> Option<u64> {
        let path = match self {
            Self::LlamaCpp => "props",
            Self::Ollama => "api/ps",
            Self::LmStudio => "api/v0/models",
        };
        let timed = abort.child_token();
        let timer = timed.clone();
        runtime::handle().spawn(async move {
            timer.run_until_cancelled(tokio::time::sleep(PATIENCE)).await;
            timer.cancel();
        });
        let url = format!("{}/{path}", request.access.base_url.trim_end_matches("/v1"));
        let answer: Value =
            http.send(&url, headers, None, &timed).ok()?.text().ok()?.parse().ok()?;
        let id = request.model.id.trim_end_matches(":latest");
        let named = |list: &str, key: &str| {
            items(&answer[list])
                .iter()
                .find(|model| text(&model[key]).trim_end_matches(":latest") == id)
        };
        let window = match self {
            Self::LlamaCpp => &answer["default_generation_settings"]["n_ctx"],
            Self::Ollama => &named("models", "name")?["context_length"],
            Self::LmStudio => &named("data", "id")?["loaded_context_length"],
        };
        count(window).filter(|tokens| *tokens > 0)
    }
}
