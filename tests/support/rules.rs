//! What real hosts refuse. A request that breaks a rule gets a 400 and fails its test.

use std::collections::HashSet;

use serde_json::Value;

use super::Request;
use super::wire::signature;

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($complaint:tt)+) => {
        match $condition {
            true => {}
            false => return Err(format!($($complaint)+)),
        }
    };
}

pub fn check(request: &Request) -> Verdict {
    let Some(api) = request.api() else { return Ok(()) };
    let fields = request.json.as_object().ok_or("the body is not a JSON object")?;
    require!(!fields.values().any(Value::is_null), "a field is null");
    match api {
        "openai-completions" => completions(&request.json),
        "openai-responses" => responses(&request.json),
        "anthropic-messages" => anthropic(request),
        _ => google(request),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_word(word: &str) -> bool {
    (1..=64).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn tool_names<'a>(names: impl Iterator<Item = &'a Value>) -> Verdict {
    let mut seen = HashSet::new();
    for name in names {
        require!(
            is_word(text(name)) && seen.insert(text(name)),
            "the tool name {name} is illegal or repeated"
        );
    }
    Ok(())
}

fn arguments(json: &Value) -> Verdict {
    require!(
        text(json).parse().is_ok_and(|args: Value| args.is_object()),
        "a call's arguments are not a JSON object"
    );
    Ok(())
}

/// The calls of a conversation, each of which needs one result before anything else is said.
#[derive(Default)]
struct Calls<'a> {
    open: Vec<&'a str>,
}

impl<'a> Calls<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, longest_id: usize) -> Verdict {
        require!(
            (1..=longest_id).contains(&text(id).len()),
            "the call id {id} is empty or too long"
        );
        require!(!self.open.contains(&text(id)), "the call id {id} is repeated");
        require!(is_word(text(name)), "the called name {name} is illegal");
        self.open.push(text(id));
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Verdict {
        let at = self.open.iter().position(|open| id == open).ok_or("a result has no call")?;
        self.open.remove(at);
        Ok(())
    }

    fn settled(&self) -> Verdict {
        require!(self.open.is_empty(), "calls without a result: {:?}", self.open);
        Ok(())
    }
}

fn completions(body: &Value) -> Verdict {
    require!(!list(&body["messages"]).is_empty(), "no messages");
    require!(body["tools"].is_null() || !list(&body["tools"]).is_empty(), "`tools` is empty");
    tool_names(list(&body["tools"]).iter().map(|tool| &tool["function"]["name"]))?;
    let mut calls = Calls::default();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            require!(!text(&message["content"]).is_empty(), "a result is empty, or is not text");
            calls.result(&message["tool_call_id"])?;
            continue;
        }
        calls.settled()?;
        require!(
            message["content"] != "" || !list(&message["tool_calls"]).is_empty(),
            "a message is empty"
        );
        for call in list(&message["tool_calls"]) {
            arguments(&call["function"]["arguments"])?;
            calls.call(&call["id"], &call["function"]["name"], 40)?;
        }
    }
    calls.settled()
}

fn responses(body: &Value) -> Verdict {
    let input = list(&body["input"]);
    require!(!input.is_empty(), "no input");
    require!(
        body["max_output_tokens"].as_u64().is_none_or(|cap| cap >= 16),
        "max_output_tokens is below 16"
    );
    require!(text(&body["prompt_cache_key"]).len() <= 64, "prompt_cache_key is too long");
    tool_names(list(&body["tools"]).iter().map(|tool| &tool["name"]))?;
    let mut calls = Calls::default();
    for (at, item) in input.iter().enumerate() {
        let id = text(&item["id"]);
        if let Some(tie) = id.find("_rs_").map(|start| &id[start + 1..]) {
            require!(
                input[..at].iter().any(|earlier| earlier["id"] == tie),
                "{id} lacks its reasoning item"
            );
        }
        match text(&item["type"]) {
            "reasoning" => {
                require!(item["summary"].is_array(), "{id} has no summary");
                require!(
                    item["encrypted_content"] == signature("openai-responses", id),
                    "{id} cannot be decrypted"
                );
                let followed = input.get(at + 1).is_some_and(|next| !next["id"].is_null());
                require!(followed, "{id} lacks its following item");
            }
            "function_call" => {
                require!(
                    item.get("id").is_none() || id.starts_with("fc_"),
                    "the item id {id} does not start with fc_"
                );
                arguments(&item["arguments"])?;
                calls.call(&item["call_id"], &item["name"], 64)?;
            }
            "function_call_output" => calls.result(&item["call_id"])?,
            _ if item["role"] == "assistant" => {
                require!(
                    list(&item["content"]).iter().all(|part| part["type"] == "output_text"),
                    "not output_text"
                );
            }
            _ => calls.settled()?,
        }
    }
    calls.settled()
}

fn anthropic(request: &Request) -> Verdict {
    let body = &request.json;
    let messages = list(&request.json["messages"]);
    require!(request.headers.contains_key("anthropic-version"), "no anthropic-version");
    let cap = body["max_tokens"].as_u64().ok_or("no max_tokens")?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    require!(
        budget.is_none_or(|budget| (1024..cap).contains(&budget)),
        "budget_tokens is out of range"
    );
    let binds = request
        .headers
        .get("anthropic-beta")
        .is_some_and(|beta| beta.contains("thinking-binding-controls"));
    let may_bind = binds && body["thinking"]["type"] != "disabled";
    require!(
        body["thinking"]["block_binding"].is_null() || may_bind,
        "block_binding is not allowed here"
    );
    let ends = [messages.first(), messages.last()];
    require!(
        ends.iter().all(|end| end.is_some_and(|end| end["role"] == "user")),
        "the user must begin and end"
    );
    tool_names(list(&body["tools"]).iter().map(|tool| &tool["name"]))?;
    let blocks =
        messages.iter().map(|message| &message["content"]).chain([&body["tools"], &body["system"]]);
    let breakpoints =
        blocks.flat_map(list).filter(|block| !block["cache_control"].is_null()).count();
    require!(breakpoints <= 4, "more than 4 cache breakpoints");

    let mut calls = Calls::default();
    let mut ids = HashSet::new();
    for message in messages {
        let blocks = list(&message["content"]);
        require!(!blocks.is_empty(), "a message is empty");
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        for result in &blocks[..results] {
            let only_text = list(&result["content"]).iter().all(|block| block["type"] == "text");
            require!(result["is_error"] != true || only_text, "a failed result holds an image");
            calls.result(&result["tool_use_id"])?;
        }
        calls.settled()?;
        for block in &blocks[results..] {
            match text(&block["type"]) {
                "text" => {
                    require!(!text(&block["text"]).trim().is_empty(), "a text block is empty")
                }
                "thinking" => {
                    let expected = signature("anthropic-messages", text(&block["thinking"]));
                    require!(
                        block["signature"] == expected,
                        "a thinking block's signature does not fit"
                    );
                }
                "tool_use" => {
                    let id = text(&block["id"]);
                    require!(
                        is_word(id) && ids.insert(id),
                        "the call id {id} is illegal or repeated"
                    );
                    require!(block["input"].is_object(), "a call's input is not an object");
                    calls.call(&block["id"], &block["name"], 64)?;
                }
                "tool_result" => return Err("a result comes after other content".into()),
                _ => {}
            }
        }
    }
    Ok(())
}

fn google(request: &Request) -> Verdict {
    let body = &request.json;
    let turns = list(&request.json["contents"]);
    let recent = !request.path.contains("gemini-2");
    let is_name = |name: &Value| {
        text(name).starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
    };
    let names = list(&body["tools"][0]["functionDeclarations"]).iter().map(|tool| &tool["name"]);
    require!(names.clone().all(is_name), "a tool name starts with neither a letter nor _");
    tool_names(names)?;
    let thinking = &body["generationConfig"]["thinkingConfig"];
    require!(recent || thinking["thinkingLevel"].is_null(), "this model takes no thinkingLevel");
    let ends = [turns.first(), turns.last()];
    require!(
        ends.iter().all(|end| end.is_some_and(|end| end["role"] == "user")),
        "the user must begin and end"
    );

    let mut open = Vec::new();
    for turn in turns {
        let parts = list(&turn["parts"]);
        require!(
            !parts.is_empty() && ["user", "model"].contains(&text(&turn["role"])),
            "a turn is empty or has no role"
        );
        let of_kind = |kind| parts.iter().filter_map(move |part| part.get(kind));
        let identity = |function: &Value| (function["name"].clone(), function["id"].clone());
        let answered: Vec<_> = of_kind("functionResponse").map(identity).collect();
        require!(answered == open, "the results {answered:?} do not match the calls {open:?}");
        require!(
            answered.is_empty() || answered.len() == parts.len(),
            "a turn of results holds something else"
        );
        require!(
            of_kind("functionResponse").all(|result| result["response"].is_object()),
            "a result is no object"
        );
        require!(
            of_kind("functionCall").all(|call| is_name(&call["name"])),
            "a called name is illegal"
        );
        open = of_kind("functionCall").map(identity).collect();
        require!(recent || open.iter().all(|(_, id)| id.is_null()), "this model takes no call ids");
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        require!(
            !recent || first_call.is_none_or(|call| call["thoughtSignature"].is_string()),
            "a call is unsigned"
        );
        for part in parts {
            let own = signature(
                "google-generative-ai",
                if part.get("text").is_some() { "text" } else { "call" },
            );
            match part["thoughtSignature"].as_str() {
                Some(given) => require!(
                    [&own, "skip_thought_signature_validator"].contains(&given),
                    "bad signature"
                ),
                None => require!(part["text"] != "", "a text part is empty"),
            }
        }
    }
    Ok(())
}
