//! OpenAI's Responses API, stateless: every output item is sent back, and nothing is stored at the
//! host.

use serde_json::{Value, json};

use super::body::{Json, arguments, object};
use super::draft::{Kind, Part, parse};
use super::{Adapter, Fault, ModelError, PartialReply, Request, count, items, text};
use crate::base::Text;
use crate::config::{Model, Thinking};
use crate::message::{Assistant, Block, Finish, Image, Message};

pub struct Responses;

impl Adapter for Responses {
    fn path(&self, _: &Model) -> String {
        "/responses".into()
    }

    fn items<'a>(&self, request: &Request<'a>) -> Vec<Json<'a>> {
        let items = request.messages.iter().flat_map(|message| match &**message {
            Message::User(user) => vec![object!(
                "role" => "user",
                "content" => parts(&user.text, &user.images),
            )],
            Message::Assistant(reply) => {
                output_items(reply, request.model.compat.tool_namespace.as_deref())
            }
            Message::Tool(result) => {
                let words = &result.outcome.text;
                let images = &result.outcome.images;
                let output = if images.is_empty() { words.into() } else { parts(words, images) };
                vec![object!(
                    "type" => "function_call_output",
                    "call_id" => &result.call_id,
                    "output" => output,
                )]
            }
        });
        items.collect()
    }

    fn body<'a>(&self, request: &Request<'a>, items: Vec<Json<'a>>) -> Json<'a> {
        let tools = request.tools.iter().map(|tool| {
            object!(
                "type" => "function",
                "name" => &tool.name,
                "description" => &tool.description,
                "parameters" => &tool.parameters,
                "strict" => false,
            )
        });
        let compat = &request.model.compat;
        let tools = match &compat.tool_namespace {
            Some(name) if !request.tools.is_empty() => Json::List(vec![object!(
                "type" => "namespace",
                "name" => name,
                "description" => "The coding agent's tools.",
                "tools" => Json::some(tools),
            )]),
            _ => Json::some(tools),
        };
        let cap = (!compat.max_tokens_field.is_empty()).then_some(request.max_tokens.max(16));
        let reasoning = request.thinking.map(|level| match level {
            Thinking::Off => object!("effort" => "none"),
            level => object!("effort" => level.as_str(), "summary" => "auto"),
        });
        let format = |schema| {
            object!(
                "type" => "json_schema",
                "name" => "answer",
                "schema" => schema,
                "strict" => false,
            )
        };
        object!(
            "model" => &request.model.id,
            "stream" => true,
            "store" => false,
            "tools" => tools,
            "instructions" => (!request.system.is_empty()).then_some(request.system),
            "input" => items,
            "max_output_tokens" => cap,
            "include" => request.thinking.map(|_| json!(["reasoning.encrypted_content"])),
            "reasoning" => reasoning,
            "tool_choice" => request.must_call.then_some("required"),
            "prompt_cache_key" => Some(request.cache_key)
                .filter(|key| compat.prompt_cache_key && !key.is_empty()),
            "text" => request.schema.map(|schema| object!("format" => format(schema))),
        )
    }

    fn decode(&self, data: &str, draft: &mut PartialReply<'_>) -> Result<(), ModelError> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = parse(data)?;
        let item = &event.item;
        // Some hosts number no items, and name them by id alone.
        let id = event
            .item_id
            .as_deref()
            .or(item["id"].as_str())
            .or(item["call_id"].as_str())
            .unwrap_or_default();
        let index = event.output_index.unwrap_or_else(|| crate::base::stable_hash(id.as_bytes()));
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" | "refusal.delta" => {
                draft.add(Kind::Text, index, text(&event.delta))
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                draft.add(Kind::Thinking, index, text(&event.delta))
            }
            "reasoning_summary_part.added" if event.summary_index > Some(0) => {
                draft.add(Kind::Thinking, index, "\n\n")
            }
            "function_call_arguments.delta" => draft.add(Kind::Call, index, text(&event.delta)),
            "output_item.added" if item["type"] == "function_call" => {
                read_call(item, index, false, draft)
            }
            "output_item.done" => read_item(item, index, draft),
            "completed" | "incomplete" => read_end(&event.response, draft)?,
            "failed" => return Err(ModelError::from_event(draft.model, &event.response)),
            kind if kind == "error" || event.error.is_some() => {
                return Err(ModelError::from_event(draft.model, &parse(data)?));
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: std::borrow::Cow<'a, str>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    item_id: Option<String>,
    delta: Value,
    item: Value,
    response: Value,
    error: Option<serde::de::IgnoredAny>,
}

fn parts<'a>(words: &'a Text, images: &'a [Image]) -> Json<'a> {
    let images = images.iter().map(|image| {
        object!(
            "type" => "input_image",
            "image_url" => Json::DataUrl(image),
            "detail" => "auto",
        )
    });
    Json::List(
        std::iter::once(object!("type" => "input_text", "text" => words)).chain(images).collect(),
    )
}

fn output_items<'a>(reply: &'a Assistant, namespace: Option<&'a str>) -> Vec<Json<'a>> {
    // A reasoning item needs its content and the item after it. Items are tied by id, so without it
    // the ids go too.
    let last = reply
        .blocks
        .iter()
        .rposition(|block| !matches!(block, Block::Thinking { .. }))
        .unwrap_or(0);
    let is_whole = |item: &Value| {
        !text(&item["encrypted_content"]).is_empty() || !items(&item["content"]).is_empty()
    };
    let tied = reply.blocks[..last]
        .iter()
        .all(|block| !matches!(block, Block::Thinking { opaque, .. } if !is_whole(opaque)));
    let blocks = reply.blocks.iter().take(last + 1);
    blocks
        .filter_map(|block| match block {
            Block::Thinking { opaque, .. } => tied.then(|| opaque.into()),
            // A server may demand the id of an output item, and another model's words have none.
            Block::Text { text, opaque } if !tied || opaque["id"].is_null() => Some(object!(
                "role" => "assistant",
                "content" => text,
                "phase" => &opaque["phase"],
            )),
            Block::Text { text, opaque } => Some(object!(
                "type" => "message",
                "role" => "assistant",
                "id" => &opaque["id"],
                "phase" => &opaque["phase"],
                "status" => "completed",
                "content" => vec![object!(
                    "type" => "output_text",
                    "text" => text,
                    "annotations" => Vec::new(),
                )],
            )),
            Block::ToolCall(call) => Some(object!(
                "type" => "function_call",
                "id" => tied.then(|| &call.opaque["id"]),
                "call_id" => &call.id,
                "namespace" => namespace,
                "name" => &call.name,
                "arguments" => arguments(&call.args),
                "status" => "completed",
            )),
        })
        .collect()
}

fn read_call(item: &Value, index: u64, done: bool, draft: &mut PartialReply<'_>) {
    let call = draft.part(Kind::Call, index);
    call.id = text(&item["call_id"]).into();
    call.name = text(&item["name"]).into();
    call.pending = !done;
    if text(&item["id"]).starts_with("fc_") {
        call.opaque = json!({"id": item["id"]});
    }
    if done && !text(&item["arguments"]).is_empty() {
        call.text = text(&item["arguments"]).into();
    }
}

fn read_item(item: &Value, index: u64, draft: &mut PartialReply<'_>) {
    let (kind, opaque) = match text(&item["type"]) {
        "function_call" => return read_call(item, index, true, draft),
        "message" => (Kind::Text, json!({"id": item["id"], "phase": item["phase"]})),
        "reasoning" => {
            let mut whole = item.clone();
            whole["summary"] = items(&item["summary"]).into();
            (Kind::Thinking, whole)
        }
        _ => return,
    };
    let part = draft.part(kind, index);
    part.opaque = opaque;
    if part.text.is_empty() {
        for piece in items(&item["summary"]).iter().chain(items(&item["content"])) {
            draft.add(kind, index, piece["text"].as_str().unwrap_or(text(&piece["refusal"])));
        }
    }
}

fn read_end(response: &Value, draft: &mut PartialReply<'_>) -> Result<(), ModelError> {
    let streamed = !draft.parts.is_empty();
    for (index, item) in (0..).zip(items(&response["output"])) {
        if draft.has_too_many_parts() {
            break;
        }
        let is_known = |part: &Part| {
            part.kind == Kind::Call && (part.id.is_empty() || item["call_id"] == part.id)
        };
        let is_new_call = item["type"] == "function_call" && !draft.parts.iter().any(is_known);
        // Azure gives the encrypted reasoning only here.
        let same = draft
            .parts
            .iter_mut()
            .find(|part| part.kind == Kind::Thinking && part.opaque["id"] == item["id"]);
        match (same, item.get("encrypted_content")) {
            (Some(part), Some(content))
                if part.opaque["encrypted_content"].is_null() && part.opaque.is_object() =>
            {
                part.opaque["encrypted_content"] = content.clone();
            }
            _ if !streamed => read_item(item, index, draft),
            // Numbered from the other end, since the streamed items may have been numbered
            // otherwise.
            _ if is_new_call => read_item(item, u64::MAX - index, draft),
            _ => {}
        }
    }
    let usage = &response["usage"];
    draft.usage.input = count(&usage["input_tokens"]).unwrap_or(0);
    draft.usage.output = count(&usage["output_tokens"]).unwrap_or(0);
    draft.usage.cache_read = count(&usage["input_tokens_details"]["cached_tokens"]).unwrap_or(0);
    draft.usage.cache_write =
        count(&usage["input_tokens_details"]["cache_write_tokens"]).unwrap_or(0);
    draft.finish = Some(match text(&response["incomplete_details"]["reason"]) {
        "" if response["status"] != "incomplete" => Finish::Complete,
        "content_filter" => Finish::Refused,
        "" | "max_output_tokens" | "max_tokens" => Finish::Length,
        reason => {
            let message = format!("{} left the reply incomplete: {reason}", draft.model.provider);
            return Err(ModelError::new(Fault::Fatal, message));
        }
    });
    draft.closed = true;
    Ok(())
}
