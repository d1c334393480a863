//! What went wrong with a request, classified once, where the status and the host's own words are
//! at hand.

use std::time::Duration;

use serde_json::Value;
use ureq::http::HeaderMap;

use super::{items, text};
use crate::base::text::{head, one_line};
use crate::config::{Api, Model, Secrets};
use crate::message::Assistant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Another try may work, after the delay if the host named one.
    Transient(Option<Duration>),
    BadKey,
    QuotaSpent,
    ContextFull,
    /// The provider's safety system has stopped the conversation, so no other try or model may go
    /// on.
    Policy,
    /// The stream was closed properly, but did not say how the reply ended. `partial` holds it all.
    Unfinished,
    /// The host answered with something other than a model's reply.
    NotAStream,
    Fatal,
    Aborted,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub fault: Fault,
    pub message: String,
    pub status: Option<u16>,
    /// All that the host said, in lower case, in which to look for what it refused.
    pub said: String,
    /// The words and thoughts that had arrived.
    pub partial: Option<Box<Assistant>>,
}

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "request_too_large",
    "exceeds the maximum number of tokens allowed",
    "maximum prompt length is",
    "reduce the length of the messages",
    "range of input length should be",
    "exceeded model token limit",
    "prompt too long",
    "prompt exceeds max length",
    "context window exceeds limit",
    "has exceeded max_prompt_tokens",
    "exceed max message tokens",
    "exceeds the available context size",
    "exceed_context_size_error",
    "than the context length",
    "exceeds the context length",
    "longer than the model's context length",
    "exceeds the maximum allowed input length",
    "contextwindowexceedederror",
    "context window exceeded",
    "model_max_prompt_tokens_exceeded",
    "prompt token count of",
    "exceed context limit",
    "input is too long",
    "request payload size exceeds",
];

const SPENT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "exceeded_current_quota_error",
    "subscription_sharing_usage_limit_exceeded",
    "arrearage",
    "accountoverdueerror",
    "1008",
    "1113",
    "1304",
    "1308",
    "1309",
    "1310",
    "1311",
];

const THROTTLE_CODES: &[&str] =
    &["rate_limit_exceeded", "rate_limit_error", "slow_down", "1302", "1303", "1305", "1312"];
const BAD_KEY_CODES: &[&str] = &["authentication_error", "invalid_api_key", "1004"];
const POLICY_CODES: &[&str] = &[
    "misalignment_policy_violation",
    "bio_policy",
    "cyber_policy",
    "content_policy_violation",
    "content_filter",
    "image_content_policy_violation",
    "moderation_blocked",
    "data_inspection_failed",
    "datainspectionfailed",
];
const SPENT_WORDS: &[&str] = &[
    "limit: 0,",
    "limit: 0\"",
    "limit: 0\\n",
    "free allocated quota exceeded",
    "credit balance is too low",
    "specified api usage limits",
    "used all available credits",
    "spending limit",
    "insufficient balance",
];
/// Inside a stream, an error with a code in words passes only if the code has one of these in it.
const PASSING_WORDS: &[&str] = &[
    "server",
    "internal",
    "overload",
    "timeout",
    "timed_out",
    "unavailable",
    "capacity",
    "upstream",
    "connection",
    "api_error",
    "stream",
    "provider",
    "network",
    "busy",
];

impl ModelError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), status: None, said: String::new(), partial: None }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Fault::Transient(None), message)
    }

    pub fn aborted() -> Self {
        Self::new(Fault::Aborted, "the request was aborted")
    }

    /// Makes the host's words fit to show. Keys are hidden first, or shortening could leave the
    /// start of one.
    pub(super) fn censored(self, secrets: &Secrets) -> Self {
        Self { message: one_line(&secrets.hide(&self.message), 2000), ..self }
    }

    /// Classifies an HTTP error.
    pub(super) fn from_response(
        model: &Model,
        status: u16,
        headers: &HeaderMap,
        body: &str,
    ) -> Self {
        let mut json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        drop_echoes(&mut json);
        let mut error = Self::classify(model, Some(status), &json, retry_after(headers));
        match headers.get("x-should-retry").map(|value| value.as_bytes()) {
            Some(b"true") if error.fault == Fault::Fatal => {
                error.fault = Fault::Transient(retry_after(headers))
            }
            Some(b"false") if matches!(error.fault, Fault::Transient(_)) => {
                error.fault = Fault::Fatal
            }
            _ => {}
        }
        error
    }

    /// Classifies an error inside a stream whose status was 200.
    pub(super) fn from_event(model: &Model, event: &Value) -> Self {
        Self::classify(model, None, event, None)
    }

    fn classify(
        model: &Model,
        status: Option<u16>,
        body: &Value,
        header_delay: Option<Duration>,
    ) -> Self {
        let body = body.get(0).unwrap_or(body);
        let inner = [&body["error"], &body["base_resp"]]
            .into_iter()
            .find(|inner| !inner.is_null())
            .unwrap_or(body);
        let said =
            [&inner["message"], &inner["status_msg"], &body["message"], &body["detail"], inner];
        let said = said
            .iter()
            .find_map(|value| value.as_str())
            .map_or_else(|| body.to_string(), str::to_owned);
        // A gateway gives the real cause as its upstream's own words.
        let said = match inner["metadata"]["raw"].as_str() {
            Some(raw) => format!("{said}: {}", upstream_message(raw)),
            None => said,
        };
        let codes = [
            &inner["code"],
            &inner["type"],
            &inner["status_code"],
            &inner["details"]["error_code"],
        ];
        let codes = codes.map(|code| code.to_string().trim_matches('"').to_lowercase());
        let has = |known: &[&str]| codes.iter().any(|code| known.contains(&code.as_str()));
        let everything = body.to_string().to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| everything.contains(word));
        // Inside a stream, many hosts give the HTTP status that they would have sent as the code.
        let effective =
            status.or_else(|| codes[0].parse().ok().filter(|code| (400..600).contains(code)));

        let details = items(&inner["details"]);
        let delay = header_delay
            .or_else(|| details.iter().find_map(|detail| seconds(text(&detail["retryDelay"]))));
        let delay =
            delay.or_else(|| seconds(said.split_once("Please retry in ")?.1.split(' ').next()?));
        let mut quotas = details
            .iter()
            .flat_map(|detail| items(&detail["violations"]))
            .map(|v| text(&v["quotaId"]));
        let only_throttled = codes.iter().any(|code| model.compat.throttle_codes.contains(code));
        let spent = (has(SPENT_CODES) && !only_throttled)
            || codes.iter().any(|code| code.ends_with("_spend_limit_exceeded"))
            || quotas.any(|id| id.contains("PerDay") || id.contains("Daily"))
            || mentions(SPENT_WORDS)
            || (effective == Some(402) && delay.is_none());

        let is_passing =
            codes.iter().any(|code| PASSING_WORDS.iter().any(|word| code.contains(word)));
        let has_named_code = codes[0] != "null" && codes[0].contains(|c: char| c.is_alphabetic());
        let fault = match effective {
            _ if has(POLICY_CODES)
                || codes.iter().any(|code| code.ends_with("_policy_violation")) =>
            {
                Fault::Policy
            }
            _ if spent => Fault::QuotaSpent,
            // A request that is too large for the per-minute allowance will be too large next
            // minute too.
            Some(413) if has(THROTTLE_CODES) => Fault::Fatal,
            Some(402 | 429) => Fault::Transient(delay),
            // The host checks the model's calls itself, and another try may give a good one.
            _ if has(THROTTLE_CODES) || has(&["tool_use_failed"]) => Fault::Transient(delay),
            Some(413) => Fault::ContextFull,
            _ if mentions(OVERFLOW) || has(&["1261"]) => Fault::ContextFull,
            Some(401 | 403) => Fault::BadKey,
            _ if has(BAD_KEY_CODES)
                || has(&["permission_error"])
                || mentions(&["api_key_invalid", "incorrect api key"]) =>
            {
                Fault::BadKey
            }
            Some(408 | 409 | 500..) => Fault::Transient(delay),
            None if has(&["invalid_request_error", "invalid_prompt", "not_found_error"]) => {
                Fault::Fatal
            }
            None if is_passing || !has_named_code || model.api != Api::Responses => {
                Fault::Transient(delay)
            }
            _ => Fault::Fatal,
        };
        let provider = &model.provider;
        let what = status
            .map_or_else(|| "reported an error".into(), |status| format!("answered {status}"));
        let advice = match fault {
            // Such a key works, but not for this model or from this place.
            Fault::BadKey
                if effective == Some(403) && !mentions(&["key", "token", "auth", "credential"]) =>
            {
                String::new()
            }
            Fault::BadKey => {
                format!(" (check the key, or replace it with `qi auth login {provider}`)")
            }
            _ => String::new(),
        };
        let message = format!("{provider} {what}: {said}{advice}");
        let words = if inner.is_object() {
            inner.to_string().replace("\"message\":", "")
        } else {
            everything
        };
        Self {
            status,
            said: head(&format!("{said} {words}"), 8000).to_lowercase(),
            ..Self::new(fault, message)
        }
    }
}

impl From<std::io::Error> for ModelError {
    fn from(error: std::io::Error) -> Self {
        Self::new(Fault::Fatal, format!("the reply cannot be read: {error}"))
    }
}

fn upstream_message(raw: &str) -> String {
    let json: Value = raw.parse().unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    json["error"]["message"].as_str().or(json["message"].as_str()).unwrap_or(raw).to_owned()
}

/// Some hosts quote the request in their error, and a prompt's words say nothing of what went
/// wrong.
fn drop_echoes(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items.iter_mut() {
                drop_echoes(item);
            }
        }
        Value::Object(fields) => {
            let is_validation = fields.contains_key("msg");
            fields.retain(|key, value| match key.as_str() {
                "input" if is_validation => false,
                "messages" => value[0]["role"].is_null(),
                _ => true,
            });
            for item in fields.values_mut() {
                drop_echoes(item);
            }
        }
        _ => {}
    }
}

/// Reads `1.5`, `1.5s` or `1500ms`.
fn seconds(text: &str) -> Option<Duration> {
    let text = text.trim().trim_end_matches('.');
    let (number, per_second) =
        text.strip_suffix("ms").map_or((text.trim_end_matches('s'), 1), |number| (number, 1000));
    Some(Duration::try_from_secs_f64(number.parse().ok()?).ok()? / per_second)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let until = |date: &str| {
        let moment = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(moment.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    };
    let precise = header("retry-after-ms").and_then(seconds).map(|duration| duration / 1000);
    precise
        .or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
}
