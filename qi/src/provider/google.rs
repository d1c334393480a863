//! Google's Gemini API.

use serde_json::{Value, json};

use super::body::{Json, object, push_turn};
use super::draft::{Kind, parse};
use super::{Adapter, Fault, ModelError, PartialReply, Request, count, items, text};
use crate::config::{Model, Thinking, ThinkingMode};
use crate::message::{Assistant, Block, Finish, Image, Message};

/// What Gemini accepts in place of a signature, on a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Google;

/// Gemini 3 and later take thinking levels, call ids, and images inside results.
fn is_recent(model: &Model) -> bool {
    model
        .thinking_mode
        .map_or_else(|| !model.id.contains("gemini-2"), |mode| mode != ThinkingMode::Budget)
}

impl Adapter for Google {
    fn path(&self, model: &Model) -> String {
        format!("/models/{}:streamGenerateContent?alt=sse", model.id.trim_start_matches("models/"))
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("x-goog-api-key", key.into())
    }

    fn items<'a>(&self, request: &Request<'a>) -> Vec<Json<'a>> {
        turns(request)
            .into_iter()
            .map(|(role, parts)| object!("role" => role, "parts" => parts))
            .collect()
    }

    fn body<'a>(&self, request: &Request<'a>, items: Vec<Json<'a>>) -> Json<'a> {
        let declarations = request.tools.iter();
        let declarations = declarations.map(|tool| {
            object!(
                "name" => &tool.name,
                "description" => &tool.description,
                "parametersJsonSchema" => &tool.parameters,
            )
        });
        let tools = (!request.tools.is_empty())
            .then(|| vec![object!("functionDeclarations" => Json::some(declarations))]);
        let thinking = request.thinking.map(|level| {
            let mut config = object!("includeThoughts" => level != Thinking::Off);
            match is_recent(request.model) {
                true => config.set(
                    "thinkingLevel",
                    level.clamp(Thinking::Minimal, Thinking::XHigh).as_str().to_uppercase(),
                ),
                false => config.set("thinkingBudget", request.thinking_budget(level)),
            }
            config
        });
        let system = (!request.system.is_empty())
            .then(|| object!("parts" => vec![object!("text" => request.system)]));
        object!(
            "tools" => tools,
            "systemInstruction" => system,
            "contents" => Json::some(items),
            "generationConfig" => object!(
                "maxOutputTokens" => request.max_tokens,
                "thinkingConfig" => thinking,
                "responseMimeType" => request.schema.map(|_| "application/json"),
                "responseJsonSchema" => request.schema,
            ),
        )
    }

    fn decode(&self, data: &str, draft: &mut PartialReply<'_>) -> Result<(), ModelError> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Event = parse(data)?;
        if event.error.is_some() {
            return Err(ModelError::from_event(draft.model, &parse(data)?));
        }
        if let Some(usage) = &event.usage_metadata {
            let tokens = |name: &str| count(&usage[name]).unwrap_or(0);
            draft.usage.input = tokens("promptTokenCount");
            draft.usage.cache_read = tokens("cachedContentTokenCount");
            draft.usage.output =
                tokens("candidatesTokenCount").saturating_add(tokens("thoughtsTokenCount"));
        }
        if !event.prompt_feedback["blockReason"].is_null() {
            draft.finish = Some(Finish::Refused);
        }
        let Some(candidate) = items(&event.candidates).first() else { return Ok(()) };
        for part in items(&candidate["content"]["parts"]) {
            read_part(part, draft);
        }
        draft.finish = match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => draft.finish,
            "STOP" => Some(Finish::Complete),
            "MAX_TOKENS" | "CONTINUATION" => Some(Finish::Length),
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
            | "IMAGE_SAFETY" => Some(Finish::Refused),
            reason => {
                let is_policy =
                    ["PROHIBITED", "PUP_", "RECITATION"].iter().any(|word| reason.contains(word));
                let fault = match reason {
                    _ if is_policy => Fault::Policy,
                    "MISSING_THOUGHT_SIGNATURE" => Fault::Fatal,
                    _ => Fault::Transient(None),
                };
                let message = format!(
                    "{} ended the reply with {reason}. {}",
                    draft.model.provider,
                    text(&candidate["finishMessage"])
                );
                return Err(ModelError {
                    said: reason.to_lowercase(),
                    ..ModelError::new(fault, message.trim_end_matches([' ', '.']))
                });
            }
        };
        Ok(())
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    candidates: Value,
    usage_metadata: Option<Value>,
    prompt_feedback: Value,
    error: Option<serde::de::IgnoredAny>,
}

fn picture(image: &Image) -> Json<'_> {
    object!("inlineData" => object!("mimeType" => &image.mime, "data" => &image.data))
}

fn turns<'a>(request: &Request<'a>) -> Vec<(&'static str, Vec<Json<'a>>)> {
    let recent = is_recent(request.model);
    let mut turns = Vec::new();
    let mut late_images = Vec::new();
    let mut messages = request.messages.iter().map(|message| &**message).peekable();
    let mut after_results = false;
    while let Some(message) = messages.next() {
        match message {
            Message::User(user) => {
                let text = (!user.text.is_blank()).then(|| object!("text" => &user.text));
                let parts = text.into_iter().chain(user.images.iter().map(picture)).collect();
                // A turn of results holds nothing else.
                if after_results {
                    turns.push(("user", parts))
                } else {
                    push_turn(&mut turns, "user", parts)
                }
            }
            Message::Assistant(reply) => push_turn(&mut turns, "model", parts(reply, recent)),
            Message::Tool(result) => {
                let outcome = &result.outcome;
                let mut images: Vec<_> = outcome.images.iter().map(picture).collect();
                if !recent {
                    late_images.append(&mut images);
                }
                let response = object!(
                    "name" => &result.tool,
                    "id" => recent.then_some(&result.call_id),
                    "response" => object!(
                        if outcome.failed { "error" } else { "output" } => &outcome.text,
                    ),
                    "parts" => Json::some(images),
                );
                push_turn(&mut turns, "user", vec![object!("functionResponse" => response)]);
                if !late_images.is_empty() && !matches!(messages.peek(), Some(Message::Tool(_))) {
                    turns.push(("user", std::mem::take(&mut late_images)));
                }
            }
        }
        after_results = matches!(message, Message::Tool(_));
    }
    turns
}

fn parts(reply: &Assistant, recent: bool) -> Vec<Json<'_>> {
    let mut first_call = true;
    let parts = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text, opaque } => Some(object!(
            "text" => text,
            "thoughtSignature" => &opaque["signature"],
        )),
        Block::Thinking { text, opaque } => (!opaque.is_null()).then(|| {
            object!(
                "text" => text,
                "thought" => true,
                "thoughtSignature" => &opaque["signature"],
            )
        }),
        Block::ToolCall(call) => {
            let stand_in = (std::mem::take(&mut first_call) && recent).then_some(UNSIGNED);
            let function = object!(
                "name" => &call.name,
                "args" => &call.args,
                "id" => recent.then_some(&call.id),
            );
            Some(object!(
                "functionCall" => function,
                "thoughtSignature" => call.opaque["signature"].as_str().or(stand_in),
            ))
        }
    });
    parts.collect()
}

fn read_part(part: &Value, draft: &mut PartialReply<'_>) {
    let signature =
        part["thoughtSignature"].as_str().map(|signature| json!({"signature": signature}));
    let fresh = draft.parts.len() as u64;
    if let Some(function) = part.get("functionCall") {
        let call = draft.open(Kind::Call, fresh);
        call.id = text(&function["id"]).into();
        call.name = text(&function["name"]).into();
        call.text = function["args"].to_string();
        call.opaque = signature.unwrap_or_default();
        return;
    }
    let kind = if part["thought"] == true { Kind::Thinking } else { Kind::Text };
    // A signature closes the run of text that it came with.
    let open = draft.parts.last().filter(|last| last.kind == kind && last.opaque.is_null());
    let index = open.map_or(fresh, |last| last.index);
    draft.add(kind, index, text(&part["text"]));
    if let Some(signature) = signature {
        draft.part(kind, index).opaque = signature;
    }
}
