//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::body::{Json, object, push_turn};
use super::draft::{Kind, parse};
use super::{Adapter, Fault, Headers, ModelError, PartialReply, Request, count, schemas, text};
use crate::config::{Model, Thinking, ThinkingMode};
use crate::message::{Block, Finish, Image, Message};

/// Compatible hosts were built for this version, and it still serves the newest models.
pub const VERSION: (&str, &str) = ("anthropic-version", "2023-06-01");
const SMALLEST_BUDGET: u64 = 1024;

pub struct Anthropic;

/// How a request asks for thinking.
enum Plan {
    Unsaid,
    Off,
    Budget(u64),
    Adaptive(Thinking),
}

fn plan(request: &Request<'_>) -> Plan {
    match (request.thinking, request.model.thinking_mode) {
        (None, _) => Plan::Unsaid,
        (Some(Thinking::Off), _) => Plan::Off,
        (Some(level), Some(ThinkingMode::Adaptive | ThinkingMode::Level)) => {
            Plan::Adaptive(level.max(Thinking::Low))
        }
        _ if request.max_tokens < 2 * SMALLEST_BUDGET => Plan::Off,
        (Some(level), _) => Plan::Budget(request.thinking_budget(level).max(SMALLEST_BUDGET)),
    }
}

impl Adapter for Anthropic {
    fn path(&self, model: &Model) -> String {
        if model.compat.vertex {
            format!("/models/{}:streamRawPredict", model.id)
        } else {
            "/v1/messages".into()
        }
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("x-api-key", key.into())
    }

    fn headers(&self, request: &Request<'_>) -> Headers {
        let beta = match plan(request) {
            Plan::Budget(_) => Some("interleaved-thinking-2025-05-14"),
            Plan::Adaptive(_) if request.model.compat.thinking_binding => {
                Some("thinking-binding-controls-2026-08-01")
            }
            _ => None,
        };
        let headers = [Some(VERSION), beta.map(|beta| ("anthropic-beta", beta))];
        headers.into_iter().flatten().map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn items<'a>(&self, request: &Request<'a>) -> Vec<Json<'a>> {
        let mut turns = turns(request);
        // A breakpoint looks back only 20 blocks, so the end of the previous request gets one too.
        let latest = turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
        for (_, blocks) in latest {
            add_breakpoint(blocks, request);
        }
        turns
            .into_iter()
            .map(|(role, blocks)| object!("role" => role, "content" => blocks))
            .collect()
    }

    fn body<'a>(&self, request: &Request<'a>, items: Vec<Json<'a>>) -> Json<'a> {
        let compat = &request.model.compat;
        let tools = request.tools.iter();
        let mut tools: Vec<_> = tools
            .map(|tool| {
                object!(
                                   "name" => &tool.name,
                                   "description" => &tool.description,
                                   "input_schema" => &tool.parameters,
                "eager_input_streaming" => compat.eager_tool_input.then_some(true),
                               )
            })
            .collect();
        let mut system =
            Vec::from_iter((!request.system.is_empty()).then(|| words(request.system)));
        add_breakpoint(&mut tools, request);
        add_breakpoint(&mut system, request);
        let binding =
            compat.thinking_binding.then(|| object!("prefix_mismatch_behavior" => "drop_block"));
        let (thinking, effort) = match plan(request) {
            Plan::Unsaid => (Json::Absent, None),
            Plan::Off => (object!("type" => &compat.thinking_off), None),
            Plan::Budget(tokens) => (object!("type" => "enabled", "budget_tokens" => tokens), None),
            Plan::Adaptive(level) => (
                object!(
                    "type" => "adaptive",
                    "display" => "summarized",
                    "block_binding" => binding,
                ),
                Some(level.as_str()),
            ),
        };
        let format = request
            .schema
            .map(|schema| object!("type" => "json_schema", "schema" => schemas::closed(schema)));
        let output = (effort.is_some() || format.is_some())
            .then(|| object!("effort" => effort, "format" => format));
        object!(
            "model" => (!compat.vertex).then_some(&request.model.id),
            "anthropic_version" => compat.vertex.then_some("vertex-2023-10-16"),
            "stream" => true,
            "tools" => Json::some(tools),
            "system" => Json::some(system),
            "messages" => Json::some(items),
            "max_tokens" => request.max_tokens,
            "thinking" => thinking,
            "output_config" => output,
            "tool_choice" => request.must_call.then(|| object!("type" => "any")),
        )
    }

    fn decode(&self, data: &str, draft: &mut PartialReply<'_>) -> Result<(), ModelError> {
        if data == "[DONE]" {
            return Ok(());
        }
        let Event { kind, index, delta, content_block, message, usage, error } = parse(data)?;
        let index = index.as_u64().unwrap_or(0);
        match &*kind {
            "content_block_delta" => {
                draft.add(Kind::Text, index, text(&delta["text"]));
                draft.add(Kind::Thinking, index, text(&delta["thinking"]));
                // Tools that the host runs itself stream their input too.
                if draft.parts.iter().any(|part| part.kind == Kind::Call && part.index == index) {
                    draft.add(Kind::Call, index, text(&delta["partial_json"]));
                }
                if let Some(piece) = delta["signature"].as_str() {
                    match &mut draft.part(Kind::Thinking, index).opaque["signature"] {
                        Value::String(so_far) => so_far.push_str(piece),
                        none => *none = piece.into(),
                    }
                }
            }
            "content_block_start" => read_block(&content_block, index, draft),
            "message_start" => read_usage(&message["usage"], draft),
            "message_delta" => {
                read_usage(&usage, draft);
                let details = &delta["stop_details"];
                if delta["stop_reason"] == "refusal" && details.is_object() {
                    let words =
                        ["category", "explanation"].iter().filter_map(|key| details[key].as_str());
                    let message = format!(
                        "{} refused: {}",
                        draft.model.provider,
                        Vec::from_iter(words).join(": ")
                    );
                    return Err(ModelError::new(Fault::Policy, message));
                }
                if let Some(reason) = delta["stop_reason"].as_str() {
                    draft.held = reason.into();
                }
            }
            "message_stop" => {
                draft.finish = finish(&draft.held, draft.parts.is_empty())?;
                draft.closed = true;
            }
            _ if kind == "error" || error.is_some() => {
                return Err(ModelError::from_event(draft.model, &parse(data)?));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The fields are untyped, since an event of a kind that is not known yet may use their names for
/// anything.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: std::borrow::Cow<'a, str>,
    index: Value,
    delta: Value,
    content_block: Value,
    message: Value,
    usage: Value,
    error: Option<serde::de::IgnoredAny>,
}

fn finish(reason: &str, empty: bool) -> Result<Option<Finish>, ModelError> {
    Ok(match reason {
        "" => None,
        "model_context_window_exceeded" if empty => {
            return Err(ModelError::new(
                Fault::ContextFull,
                "the conversation exceeds the model's window",
            ));
        }
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
        "refusal" => Some(Finish::Refused),
        "schema_enforcement_failed" | "pause_turn" => {
            return Err(ModelError::transient(format!("the reply ended with `{reason}`")));
        }
        _ => Some(Finish::Complete),
    })
}

/// Asks the host to cache the request up to the end of these blocks.
fn add_breakpoint(blocks: &mut [Json<'_>], request: &Request<'_>) {
    if let Some(block) = blocks.last_mut()
        && !request.cache_key.is_empty()
    {
        block.set(
            "cache_control",
            object!("type" => "ephemeral", "ttl" => request.model.compat.cache_ttl.clone()),
        );
    }
}

fn words<'a>(text: impl Into<Json<'a>>) -> Json<'a> {
    object!("type" => "text", "text" => text.into())
}

fn picture(image: &Image) -> Json<'_> {
    object!(
        "type" => "image",
        "source" => object!("type" => "base64", "media_type" => &image.mime, "data" => &image.data),
    )
}

fn turns<'a>(request: &Request<'a>) -> Vec<(&'static str, Vec<Json<'a>>)> {
    let mut turns = Vec::new();
    // A failed result may hold no image, so those wait until the turn's results are out.
    let mut late_images = Vec::new();
    for message in request.messages {
        if !matches!(**message, Message::Tool(_)) {
            push_turn(&mut turns, "user", std::mem::take(&mut late_images));
        }
        match &**message {
            Message::User(user) => {
                let text = (!user.text.is_blank()).then(|| words(&user.text));
                push_turn(
                    &mut turns,
                    "user",
                    user.images.iter().map(picture).chain(text).collect(),
                );
            }
            Message::Assistant(reply) => {
                push_turn(&mut turns, "assistant", reply.blocks.iter().filter_map(block).collect());
            }
            Message::Tool(result) => {
                let outcome = &result.outcome;
                let mut images: Vec<_> = outcome.images.iter().map(picture).collect();
                if outcome.failed {
                    late_images.append(&mut images);
                }
                let content = match images.is_empty() {
                    true => Json::from(&outcome.text),
                    false => Json::some(std::iter::once(words(&outcome.text)).chain(images)),
                };
                let failed = outcome.failed.then_some(true);
                let block = object!(
                    "type" => "tool_result",
                    "tool_use_id" => &result.call_id,
                    "content" => content,
                    "is_error" => failed,
                );
                push_turn(&mut turns, "user", vec![block]);
            }
        }
    }
    push_turn(&mut turns, "user", late_images);
    turns
}

fn block(block: &Block) -> Option<Json<'_>> {
    match block {
        Block::Text { text, .. } => Some(words(text)),
        Block::ToolCall(call) => Some(object!(
            "type" => "tool_use",
            "id" => &call.id,
            "name" => &call.name,
            "input" => &call.args,
        )),
        Block::Thinking { opaque, .. } if opaque["redacted"].is_string() => {
            Some(object!("type" => "redacted_thinking", "data" => &opaque["redacted"]))
        }
        Block::Thinking { text: thought, opaque } => {
            (!text(&opaque["signature"]).is_empty()).then(|| {
                object!(
                    "type" => "thinking",
                    "thinking" => thought,
                    "signature" => &opaque["signature"],
                )
            })
        }
    }
}

fn read_block(block: &Value, index: u64, draft: &mut PartialReply<'_>) {
    match text(&block["type"]) {
        "text" => draft.add(Kind::Text, index, text(&block["text"])),
        "thinking" => {
            draft.part(Kind::Thinking, index).opaque =
                json!({"signature": text(&block["signature"])});
            draft.add(Kind::Thinking, index, text(&block["thinking"]));
        }
        "redacted_thinking" => {
            draft.part(Kind::Thinking, index).opaque = json!({"redacted": block["data"]})
        }
        "tool_use" => {
            let call = draft.open(Kind::Call, index);
            call.id = text(&block["id"]).into();
            call.name = text(&block["name"]).into();
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                call.text = block["input"].to_string();
            }
        }
        _ => {}
    }
}

/// Counts are cumulative, an absent one keeps its value, and `input_tokens` leaves out the cache.
fn read_usage(reported: &Value, draft: &mut PartialReply<'_>) {
    let usage = &mut draft.usage;
    let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
    let fresh = count(&reported["input_tokens"]).filter(|tokens| *tokens > 0).unwrap_or(fresh);
    usage.cache_read = count(&reported["cache_read_input_tokens"]).unwrap_or(usage.cache_read);
    usage.cache_write =
        count(&reported["cache_creation_input_tokens"]).unwrap_or(usage.cache_write);
    usage.output = count(&reported["output_tokens"]).unwrap_or(usage.output);
    usage.input = fresh.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
}
