//! What went wrong with a request, classified once, where the status and the host's own words are
//! at hand.

use std::time::Duration;

use serde_json::Value;
use ureq::http::HeaderMap;

use super::{items, text};
use crate::base::text::one_line;
use crate::config::{Model, Secrets};
use crate::message::Assistant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Another try may work, after the delay if the host named one.
    Transient(Option<Duration>),
    BadKey,
    QuotaSpent,
    ContextFull,
    /// The host refused one optional part of the request, so it is worth a try without.
    RejectedThinking,
    RejectedSignature,
    RejectedSchema,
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
];

const SPENT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "exceeded_current_quota_error",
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
const BAD_KEY_CODES: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "1004"];
const SIGNATURE_WORDS: &[&str] = &[
    "invalid `signature`",
    "encrypted content",
    "without its required",
    "thought signature",
    "thought_signature",
];
const THINKING_WORDS: &[&str] = &["reasoning", "thinking", "effort"];
const SCHEMA_WORDS: &[&str] = &[
    "response_format",
    "json_schema",
    "text.format",
    "output_config.format",
    "response_json_schema",
    "mime type",
];

impl ModelError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), status: None, partial: None }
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
            || mentions(&[
                "limit: 0,",
                "limit: 0\"",
                "limit: 0\\n",
                "free allocated quota exceeded",
            ])
            || (effective == Some(402) && delay.is_none());

        let fault = match effective {
            _ if spent => Fault::QuotaSpent,
            // A request that is too large for the per-minute allowance will be too large next
            // minute too.
            Some(413) if has(THROTTLE_CODES) => Fault::Fatal,
            Some(402 | 429) => Fault::Transient(delay),
            _ if has(THROTTLE_CODES) => Fault::Transient(delay),
            _ if mentions(OVERFLOW) || has(&["1261"]) => Fault::ContextFull,
            Some(401 | 403) => Fault::BadKey,
            _ if has(BAD_KEY_CODES) || mentions(&["api_key_invalid"]) => Fault::BadKey,
            Some(408 | 409 | 500..) => Fault::Transient(delay),
            Some(400 | 422) if mentions(SIGNATURE_WORDS) => Fault::RejectedSignature,
            Some(400 | 422) if mentions(SCHEMA_WORDS) => Fault::RejectedSchema,
            Some(400 | 422) if mentions(THINKING_WORDS) => Fault::RejectedThinking,
            None if !has(&["invalid_request_error", "invalid_prompt", "not_found_error"]) => {
                Fault::Transient(delay)
            }
            _ => Fault::Fatal,
        };
        let provider = &model.provider;
        let what = status
            .map_or_else(|| "reported an error".into(), |status| format!("answered {status}"));
        let advice = match fault {
            Fault::BadKey => {
                format!(" (check the key, or replace it with `qi auth login {provider}`)")
            }
            _ => String::new(),
        };
        Self { status, ..Self::new(fault, format!("{provider} {what}: {said}{advice}")) }
    }
}

impl From<std::io::Error> for ModelError {
    fn from(error: std::io::Error) -> Self {
        Self::new(Fault::Fatal, format!("the reply cannot be read: {error}"))
    }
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
