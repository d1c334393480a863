//! A [`Reply`] in the protocol that a request used.

use serde_json::{Value, json};

use super::{Reply, Request, World};

const OUTPUT_TOKENS: u64 = 10;

impl World {
    /// Every value of `api` in models.json.
    pub const APIS: [&str; 4] =
        ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

    /// Like [`World::new`], with `mock/m` a model that thinks, reached over this protocol.
    pub fn speaking(api: &str) -> Self {
        assert!(Self::APIS.contains(&api), "there is no API {api}");
        let world = Self::new();
        world.mock(json!({"api": api, "models": [{"id": "m", "reasoning": true}]}));
        world
    }
}

impl Request {
    /// The protocol that the path belongs to; `None` if it asks for no reply from a model.
    pub fn api(&self) -> Option<&'static str> {
        let path = self.path.split('?').next().unwrap();
        let endings = ["/chat/completions", "/responses", "/messages", ":streamGenerateContent"];
        endings.iter().position(|ending| path.ends_with(ending)).map(|at| World::APIS[at])
    }
}

/// What the host of `api` signs `content` with. Another host's signature, or other content, does
/// not fit.
pub fn signature(api: &str, content: &str) -> String {
    format!("{}-{:08x}", &api[..6], qi::internal::stable_hash(content.as_bytes()) as u32)
}

/// The stream up to the end of the content, and the rest of it. `serial` makes ids unique.
pub fn encode(request: &Request, reply: &Reply, serial: usize) -> (String, String) {
    match request.api() {
        Some("openai-responses") => responses(reply, serial),
        Some("anthropic-messages") => anthropic(reply, serial),
        Some("google-generative-ai") => google(reply),
        _ => completions(reply, serial),
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn prompt_tokens(reply: &Reply) -> u64 {
    reply.prompt_tokens.unwrap_or(100)
}

fn finish(reply: &Reply) -> &str {
    reply.finish.as_deref().unwrap_or(if reply.calls.is_empty() { "stop" } else { "tool_calls" })
}

/// An event that is named after its `type`.
fn named(event: Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
}

fn completions(reply: &Reply, serial: usize) -> (String, String) {
    let delta =
        |delta: Value| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    let mut head = delta(json!({"role": "assistant"}));
    head.extend(reply.thinking.iter().map(|piece| delta(json!({"reasoning_content": piece}))));
    head.extend(reply.text.iter().map(|piece| delta(json!({"content": piece}))));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let [first, second] = halves(arguments);
        let id = format!("call_{serial}_{index}");
        let function = json!({"name": name, "arguments": first});
        head += &delta(
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}),
        );
        head +=
            &delta(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}));
    }
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish(reply)}]});
    let (read, written) = reply.cached_tokens;
    let usage = json!({"choices": [], "usage": {
        "prompt_tokens": prompt_tokens(reply), "completion_tokens": OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }});
    (head, format!("data: {end}\n\ndata: {usage}\n\ndata: [DONE]\n\n"))
}

fn responses(reply: &Reply, serial: usize) -> (String, String) {
    // An item's id ends in that of the reasoning it is tied to, so that the rules need no memory.
    let reasoning = format!("rs_{serial}");
    let tie = if reply.thinking.is_empty() { String::new() } else { format!("_{reasoning}") };
    let mut items: Vec<(Value, &str, Vec<&str>)> = Vec::new();
    if !reply.thinking.is_empty() {
        let item = json!({
            "type": "reasoning", "id": reasoning, "summary": [{"type": "summary_text", "text": reply.thinking.concat()}],
            "encrypted_content": signature("openai-responses", &reasoning),
        });
        items.push((
            item,
            "reasoning_summary_text",
            reply.thinking.iter().map(String::as_str).collect(),
        ));
    }
    if !reply.text.is_empty() {
        let item = json!({
            "type": "message", "id": format!("msg_{serial}{tie}"), "role": "assistant", "status": "completed",
            "phase": if reply.calls.is_empty() { "final_answer" } else { "commentary" },
            "content": [{"type": "output_text", "text": reply.text.concat(), "annotations": []}],
        });
        items.push((item, "output_text", reply.text.iter().map(String::as_str).collect()));
    }
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let item = json!({
            "type": "function_call", "id": format!("fc_{serial}_{index}{tie}"), "call_id": format!("call_{serial}_{index}"),
            "name": name, "arguments": arguments, "status": "completed",
        });
        items.push((item, "function_call_arguments", halves(arguments).into()));
    }
    let mut head = named(
        json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}),
    );
    for (index, (item, kind, pieces)) in items.iter().enumerate() {
        let mut begun = item.clone();
        let unknown_yet = ["summary", "encrypted_content", "content", "arguments", "status"];
        begun.as_object_mut().unwrap().retain(|key, _| !unknown_yet.contains(&key.as_str()));
        head += &named(
            json!({"type": "response.output_item.added", "output_index": index, "item": begun}),
        );
        let kind = format!("response.{kind}.delta");
        let delta = |piece| {
            named(
                json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": piece}),
            )
        };
        head.extend(pieces.iter().map(delta));
        head += &named(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    let (status, details) = match finish(reply) {
        "stop" | "tool_calls" => ("completed", Value::Null),
        "length" => ("incomplete", json!({"reason": "max_output_tokens"})),
        other => ("incomplete", json!({"reason": other})),
    };
    let (read, written) = reply.cached_tokens;
    let response = json!({
        "status": status, "incomplete_details": details, "error": null,
        "output": Vec::from_iter(items.into_iter().map(|(item, ..)| item)),
        "usage": {
            "input_tokens": prompt_tokens(reply), "output_tokens": OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        },
    });
    (head, named(json!({"type": format!("response.{status}"), "response": response})))
}

fn anthropic(reply: &Reply, serial: usize) -> (String, String) {
    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if !reply.thinking.is_empty() {
        let thoughts =
            reply.thinking.iter().map(|piece| json!({"type": "thinking_delta", "thinking": piece}));
        let signature = signature("anthropic-messages", &reply.thinking.concat());
        let deltas =
            thoughts.chain([json!({"type": "signature_delta", "signature": signature})]).collect();
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
    }
    if !reply.text.is_empty() {
        let deltas =
            reply.text.iter().map(|piece| json!({"type": "text_delta", "text": piece})).collect();
        blocks.push((json!({"type": "text", "text": ""}), deltas));
    }
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let block = json!({"type": "tool_use", "id": format!("toolu_{serial}_{index}"), "name": name, "input": {}});
        let deltas = halves(arguments)
            .map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
        blocks.push((block, deltas.into()));
    }
    let (read, written) = reply.cached_tokens;
    let usage = json!({
        "input_tokens": prompt_tokens(reply) - read - written, "output_tokens": 1,
        "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
    });
    let mut head = named(
        json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}),
    );
    head += &named(json!({"type": "ping"}));
    for (index, (block, deltas)) in blocks.iter().enumerate() {
        head +=
            &named(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta =
            |delta| named(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        head.extend(deltas.iter().map(delta));
        head += &named(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match finish(reply) {
        "stop" => "end_turn",
        "tool_calls" => "tool_use",
        "length" => "max_tokens",
        "content_filter" => "refusal",
        other => other,
    };
    let end = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}});
    (head, named(end) + &named(json!({"type": "message_stop"})))
}

fn google(reply: &Reply) -> (String, String) {
    let sign = |content: &str| signature("google-generative-ai", content);
    let event = |candidate: Value, usage: Value| {
        format!("data: {}\r\n\r\n", json!({"candidates": [candidate], "usageMetadata": usage}))
    };
    let part = |part: Value| {
        event(
            json!({"content": {"role": "model", "parts": [part]}}),
            json!({"promptTokenCount": prompt_tokens(reply)}),
        )
    };
    let mut head: String =
        reply.thinking.iter().map(|piece| part(json!({"text": piece, "thought": true}))).collect();
    head.extend(reply.text.iter().map(|piece| part(json!({"text": piece}))));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        // Calls come whole and parsed, with no id, and only the first is signed.
        let mut call = json!({"functionCall": {"name": name, "args": arguments.parse().unwrap_or(json!(arguments))}});
        if index == 0 {
            call["thoughtSignature"] = sign("call").into();
        }
        head += &part(call);
    }
    let mut last = json!({"text": ""});
    if reply.calls.is_empty() && !reply.thinking.is_empty() {
        last["thoughtSignature"] = sign("text").into();
    }
    let reason = match finish(reply) {
        "stop" | "tool_calls" => "STOP",
        "length" => "MAX_TOKENS",
        "content_filter" => "SAFETY",
        other => other,
    };
    let usage = json!({
        "promptTokenCount": prompt_tokens(reply), "cachedContentTokenCount": reply.cached_tokens.0,
        "candidatesTokenCount": OUTPUT_TOKENS - 4, "thoughtsTokenCount": 4,
    });
    (
        head,
        event(
            json!({"content": {"role": "model", "parts": [last]}, "finishReason": reason}),
            usage,
        ),
    )
}
