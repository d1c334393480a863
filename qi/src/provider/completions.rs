//! OpenAI's Chat Completions, as spoken by most hosts.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::body::{Json, arguments, object};
use super::draft::{Kind, parse};
use super::{Adapter, Fault, ModelError, PartialReply, Request, count, items, text};
use crate::config::{Model, ReasoningReplay, Thinking, ThinkingFormat};
use crate::message::{Assistant, Block, Finish, Image, Message};

pub struct Completions;

impl Adapter for Completions {
    fn path(&self, _: &Model) -> String {
        "/chat/completions".into()
    }

    fn items<'a>(&self, request: &Request<'a>) -> Vec<Json<'a>> {
        let mut list = Vec::new();
        let mut tool_images = Vec::new();
        let mut messages = request.messages.iter().map(|message| &**message).peekable();
        while let Some(message) = messages.next() {
            list.push(match message {
                Message::User(user) if user.images.is_empty() => object!(
                    "role" => "user",
                    "content" => &user.text,
                ),
                Message::User(user) => {
                    object!(
                        "role" => "user",
                        "content" => with_images((&user.text).into(), &user.images),
                    )
                }
                Message::Assistant(reply) => assistant(reply, request.model),
                Message::Tool(result) => {
                    tool_images.extend(&result.outcome.images);
                    object!(
                        "role" => "tool",
                        "tool_call_id" => &result.call_id,
                        "content" => &result.outcome.text,
                    )
                }
            });
            // A tool message holds only text, and nothing may come between the results of one turn.
            if !tool_images.is_empty() && !matches!(messages.peek(), Some(Message::Tool(_))) {
                let content = with_images(
                    "Images from the tool results above:".into(),
                    tool_images.drain(..),
                );
                list.push(object!("role" => "user", "content" => content));
            }
        }
        list
    }

    fn body<'a>(&self, request: &Request<'a>, items: Vec<Json<'a>>) -> Json<'a> {
        let system = (!request.system.is_empty())
            .then(|| object!("role" => "system", "content" => request.system));
        let compat = &request.model.compat;
        let caches = !request.cache_key.is_empty();
        let tools = request.tools.iter().map(|tool| {
            let function = object!(
                "name" => &tool.name,
                "description" => &tool.description,
                "parameters" => &tool.parameters,
            );
            object!("type" => "function", "function" => function)
        });
        let format = |schema| {
            if compat.json_mode {
                return object!("type" => "json_object");
            }
            object!(
                "type" => "json_schema",
                "json_schema" => object!("name" => "answer", "schema" => schema),
            )
        };
        let cap = (!compat.max_tokens_field.is_empty()).then_some(request.max_tokens);
        let mut body = object!(
            "model" => &request.model.id,
            "stream" => true,
            "stream_options" => compat.stream_usage.then(|| object!("include_usage" => true)),
            "tools" => Json::some(tools),
            "messages" => Vec::from_iter(system.into_iter().chain(items)),
            compat.max_tokens_field.as_str() => cap,
            "prompt_cache_key" => (caches && compat.prompt_cache_key).then_some(request.cache_key),
            "cache_control" => (caches && compat.cache_control).then(|| object!(
                "type" => "ephemeral",
                "ttl" => compat.cache_ttl.as_deref(),
            )),
            "response_format" => request.schema.map(format),
            "tool_choice" => request.must_call.then_some("required"),
        );
        if let Some(field) = compat.session_field.as_deref().filter(|_| caches) {
            body.set(field, request.cache_key);
        }
        if let Some(level) = request.thinking {
            add_thinking(&mut body, request, level);
        }
        body
    }

    fn decode(&self, data: &str, draft: &mut PartialReply<'_>) -> Result<(), ModelError> {
        if data.trim_ascii() == "[DONE]" {
            release_held(draft);
            draft.closed = true;
            return Ok(());
        }
        let chunk: Chunk<'_> = parse(data)?;
        let failed = chunk.error.is_some()
            || chunk.base_resp["status_code"].as_u64().is_some_and(|code| code != 0);
        if failed || !chunk.x_groq["error"].is_null() {
            let event = if failed { parse(data)? } else { chunk.x_groq };
            return Err(ModelError::from_event(draft.model, &event));
        }
        read_usage(&chunk.usage, draft);
        read_usage(&chunk.x_groq["usage"], draft);
        let Some(choice) = chunk.choices.iter().flatten().next() else { return Ok(()) };
        read_usage(&choice.usage, draft);
        if let Some(delta) = choice.delta.as_ref().or(choice.message.as_deref()) {
            read_delta(delta, draft);
        }
        let finish = match choice.finish_reason.as_deref().unwrap_or_default() {
            "" => return Ok(()),
            "length" | "model_length" => Finish::Length,
            "content_filter" | "sensitive" => Finish::Refused,
            "model_context_window_exceeded" => {
                return Err(ModelError::new(
                    Fault::ContextFull,
                    "the conversation exceeds the model's window",
                ));
            }
            reason @ ("error" | "network_error" | "insufficient_system_resource" | "aborted") => {
                return Err(ModelError::transient(format!(
                    "{} ended the reply with `{reason}`",
                    draft.model.provider
                )));
            }
            _ => Finish::Complete,
        };
        release_held(draft);
        draft.finish = Some(finish);
        Ok(())
    }
}

fn add_thinking<'a>(body: &mut Json<'a>, request: &Request<'a>, level: Thinking) {
    let compat = &request.model.compat;
    let on = level != Thinking::Off;
    let effort = if on { level.as_str() } else { "none" };
    match compat.thinking_format {
        ThinkingFormat::Effort => body.set("reasoning_effort", effort),
        ThinkingFormat::OpenRouter => body.set("reasoning", object!("effort" => effort)),
        ThinkingFormat::EnableThinking => body.set("enable_thinking", on),
        ThinkingFormat::ChatTemplate => {
            body.set("chat_template_kwargs", object!("enable_thinking" => on))
        }
        format @ (ThinkingFormat::Switch | ThinkingFormat::SwitchAndEffort) => {
            body.set("thinking", object!("type" => if on { "enabled" } else { "disabled" }));
            body.set(
                "reasoning_effort",
                (on && format == ThinkingFormat::SwitchAndEffort).then_some(effort),
            );
        }
        ThinkingFormat::None => {}
    }
    if let Some(field) = compat.thinking_token_budget_field.as_deref()
        && on
    {
        body.set(field, request.thinking_budget(level));
    }
}

fn with_images<'a>(text: Json<'a>, images: impl IntoIterator<Item = &'a Image>) -> Json<'a> {
    let images = images.into_iter().map(|image| {
        object!(
            "type" => "image_url",
            "image_url" => object!("url" => Json::DataUrl(image)),
        )
    });
    Json::List(std::iter::once(object!("type" => "text", "text" => text)).chain(images).collect())
}

fn assistant<'a>(reply: &'a Assistant, model: &Model) -> Json<'a> {
    let calls = reply.calls().map(|call| {
        let function = object!("name" => &call.name, "arguments" => arguments(&call.args));
        object!(
            "id" => &call.id,
            "type" => "function",
            "function" => function,
            "extra_content" => &call.opaque,
        )
    });
    let thought = reply.blocks.iter().find_map(|block| match block {
        Block::Thinking { text, opaque } => Some((text.as_str(), opaque)),
        _ => None,
    });
    let replay = model.compat.reasoning_replay;
    let (thought, opaque) = match thought {
        Some(thought) if replay != ReasoningReplay::Never => thought,
        _ => ("", &Value::Null),
    };
    let field = text(&opaque["field"]);
    let content: Json<'_> = match field {
        "tags" => format!("<think>{thought}</think>{}", reply.text()).into(),
        "content" => {
            let mut thinking =
                json!({"type": "thinking", "thinking": [{"type": "text", "text": thought}]});
            if let Some(signature) = opaque.get("signature") {
                thinking["signature"] = signature.clone();
            }
            let words = Some(reply.text())
                .filter(|words| !words.is_empty())
                .map(|words| json!({"type": "text", "text": words}));
            Value::from_iter(std::iter::once(thinking).chain(words)).into()
        }
        _ => reply.text().into(),
    };
    let mut message =
        object!("role" => "assistant", "content" => content, "tool_calls" => Json::some(calls));
    message.set("thinking_blocks", &opaque["blocks"]);
    if !opaque["details"].is_null() {
        message.set("reasoning_details", &opaque["details"]);
    } else if replay == ReasoningReplay::Always {
        message.set("reasoning_content", thought);
    } else if field.starts_with("reasoning") {
        message.set(field, thought);
    }
    message
}

/// The common fields are typed and borrowed, because a long reply has tens of thousands of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Value,
    error: Option<IgnoredAny>,
    x_groq: Value,
    base_resp: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    delta: Option<Change>,
    /// A host that ignored `stream` sends this in place of `delta`.
    message: Option<Box<Change>>,
    #[serde(borrow)]
    finish_reason: Option<Cow<'a, str>>,
    usage: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    content: Value,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_text: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    thinking_blocks: Option<Vec<Value>>,
    tool_calls: Option<Vec<Value>>,
}

fn read_usage(usage: &Value, draft: &mut PartialReply<'_>) {
    if usage.is_null() {
        return;
    }
    let details = &usage["prompt_tokens_details"];
    let cached =
        [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
    draft.usage.input = count(&usage["prompt_tokens"]).unwrap_or(draft.usage.input);
    draft.usage.output = count(&usage["completion_tokens"]).unwrap_or(draft.usage.output);
    draft.usage.cache_read =
        cached.into_iter().filter_map(count).max().unwrap_or(draft.usage.cache_read);
    // With the user's own key at a gateway, the upstream bills them too.
    let upstream = usage["cost_details"]["upstream_inference_cost"]
        .as_f64()
        .filter(|_| usage["is_byok"] == true);
    let billed = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0));
    draft.usage.cost = billed.filter(|cost| *cost >= 0.0).or(draft.usage.cost);
    draft.usage.cache_write =
        count(&details["cache_write_tokens"]).unwrap_or(draft.usage.cache_write);
}

fn think(draft: &mut PartialReply<'_>, field: &str, piece: &str) {
    let opaque = &mut draft.part(Kind::Thinking, 0).opaque;
    if opaque["field"].is_null() {
        opaque["field"] = field.into();
    }
    draft.add(Kind::Thinking, 0, piece);
}

fn read_delta(delta: &Change, draft: &mut PartialReply<'_>) {
    let thoughts = [
        ("reasoning_content", &delta.reasoning_content),
        ("reasoning", &delta.reasoning),
        ("reasoning_text", &delta.reasoning_text),
    ];
    // Some hosts send the same thought under two names.
    if let Some((field, Some(piece))) =
        thoughts.into_iter().find(|(_, piece)| piece.as_ref().is_some_and(|p| !p.is_empty()))
    {
        think(draft, field, piece);
    }
    for detail in delta.reasoning_details.iter().flatten() {
        join_detail(&mut draft.part(Kind::Thinking, 0).opaque["details"], detail);
    }
    // LiteLLM streams Claude's thinking as text, and then its signature in one of these.
    for block in delta.thinking_blocks.iter().flatten() {
        if !text(&block["signature"]).is_empty() || block["type"] == "redacted_thinking" {
            let part = draft.part(Kind::Thinking, 0);
            let mut blocks = items(&part.opaque["blocks"]).to_vec();
            let signed: usize = blocks.iter().map(|block| text(&block["thinking"]).len()).sum();
            let mut block = block.clone();
            if block["type"] == "thinking" {
                block["thinking"] = part.text.get(signed..).unwrap_or_default().into();
            }
            blocks.push(block);
            part.opaque["blocks"] = blocks.into();
        }
    }
    match &delta.content {
        Value::String(piece) if draft.model.compat.think_tags => read_tagged(piece, draft),
        Value::String(piece) => draft.add(Kind::Text, 0, piece),
        other => {
            for part in items(other) {
                for thought in items(&part["thinking"]) {
                    think(draft, "content", text(&thought["text"]));
                }
                if let Some(signature) =
                    part.get("signature").filter(|signature| signature.is_string())
                {
                    draft.part(Kind::Thinking, 0).opaque["signature"] = signature.clone();
                }
                draft.add(Kind::Text, 0, text(&part["text"]));
            }
        }
    }
    draft.add(Kind::Text, 0, delta.refusal.as_deref().unwrap_or_default());
    for fragment in delta.tool_calls.iter().flatten() {
        if !draft.has_too_many_parts() {
            read_call(fragment, draft);
        }
    }
}

/// Adds a fragment of `reasoning_details`, joining it to the last one if it continues that.
fn join_detail(details: &mut Value, fragment: &Value) {
    if !details.is_array() {
        *details = json!([]);
    }
    let (Some(list), Some(fields)) = (details.as_array_mut(), fragment.as_object()) else { return };
    let continues = |last: &&mut Value| {
        fragment["data"].is_null()
            && last["type"] == fragment["type"]
            && last["index"] == fragment["index"]
    };
    let Some(last) = list.last_mut().filter(continues) else {
        return list.push(fragment.clone());
    };
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match (key.as_str(), &mut last[key]) {
            ("text" | "summary", Value::String(so_far)) => so_far.push_str(text(value)),
            (_, slot) => *slot = value.clone(),
        }
    }
}

fn release_held(draft: &mut PartialReply<'_>) {
    let held = std::mem::take(&mut draft.held);
    draft.add(if is_inside_tags(draft) { Kind::Thinking } else { Kind::Text }, 0, &held);
}

fn is_inside_tags(draft: &PartialReply<'_>) -> bool {
    draft.parts.iter().any(|part| part.kind == Kind::Thinking && part.pending)
}

/// Splits `<think>…</think>` off the start of the content. A tag may arrive in pieces.
fn read_tagged(piece: &str, draft: &mut PartialReply<'_>) {
    const OPEN: &str = "<think>";
    const CLOSE: &str = "</think>";
    if draft.parts.last().is_some_and(|part| part.kind == Kind::Text) {
        return draft.add(Kind::Text, 0, piece);
    }
    let joined = std::mem::take(&mut draft.held) + piece;
    let mut rest = joined.as_str();
    if draft.parts.is_empty() {
        if let Some(after) = rest.trim_start().strip_prefix(OPEN) {
            draft.part(Kind::Thinking, 0).pending = true;
            rest = after;
        } else if OPEN.starts_with(rest.trim_start()) {
            draft.held = joined;
            return;
        }
    }
    if is_inside_tags(draft) {
        let Some((thought, after)) = rest.split_once(CLOSE) else {
            let keep = (1..CLOSE.len())
                .rev()
                .find(|length| rest.ends_with(&CLOSE[..*length]))
                .unwrap_or(0);
            think(draft, "tags", &rest[..rest.len() - keep]);
            draft.held = rest[rest.len() - keep..].to_owned();
            return;
        };
        think(draft, "tags", thought);
        draft.part(Kind::Thinking, 0).pending = false;
        rest = after;
    }
    let follows_tags = draft.parts.last().is_some_and(|part| part.opaque["field"] == "tags");
    draft.add(Kind::Text, 0, if follows_tags { rest.trim_start() } else { rest });
}

fn read_call(fragment: &Value, draft: &mut PartialReply<'_>) {
    let id = text(&fragment["id"]);
    let function = &fragment["function"];
    let name = text(&function["name"]);
    let mut calls = draft.parts.iter().filter(|part| part.kind == Kind::Call);
    let fresh = draft.parts.len() as u64;
    let index = fragment["index"].as_u64().unwrap_or_else(|| match (id, name) {
        ("", "") => calls.next_back().map_or(fresh, |call| call.index),
        _ => calls.find(|call| !id.is_empty() && call.id == id).map_or(fresh, |call| call.index),
    });
    let mut call = draft.part(Kind::Call, index);
    // Some hosts number every call 0, and tell them apart by id alone.
    if !id.is_empty() && !name.is_empty() && !call.id.is_empty() && call.id != id {
        call = draft.open(Kind::Call, index);
    }
    for (slot, value) in [(&mut call.id, id), (&mut call.name, name)] {
        if slot.is_empty() {
            value.clone_into(slot);
        }
    }
    if let Some(extra) = fragment.get("extra_content") {
        call.opaque = extra.clone();
    }
    match &function["arguments"] {
        Value::Null => {}
        Value::String(piece) => draft.add(Kind::Call, index, piece),
        whole => draft.add(Kind::Call, index, &whole.to_string()),
    }
}
