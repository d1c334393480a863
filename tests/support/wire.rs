//! A [`Reply`] in the protocol that a request used.

use serde_json::{Value, json};

use super::{Reply, Request};

/// The stream up to the end of the content, and the rest of it. `serial` makes ids unique.
pub fn encode(_request: &Request, reply: &Reply, serial: usize) -> (String, String) {
    completions(reply, serial)
}

fn completions(reply: &Reply, serial: usize) -> (String, String) {
    let delta = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    let mut head = delta(json!({"role": "assistant"}));
    head.extend(reply.thinking.iter().map(|piece| delta(json!({"reasoning_content": piece}))));
    head.extend(reply.text.iter().map(|piece| delta(json!({"content": piece}))));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let (first, second) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
        let id = format!("call_{serial}_{index}");
        head += &delta(
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": first}}]}),
        );
        head += &delta(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}));
    }
    let finish = reply.finish.as_deref().unwrap_or(if reply.calls.is_empty() { "stop" } else { "tool_calls" });
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]});
    let usage =
        json!({"choices": [], "usage": {"prompt_tokens": reply.prompt_tokens.unwrap_or(100), "completion_tokens": 10}});
    (head, format!("data: {end}\n\ndata: {usage}\n\ndata: [DONE]\n\n"))
}
