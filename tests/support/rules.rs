//! What real hosts refuse. A request that breaks a rule gets a 400 and fails its test.

use serde_json::Value;

use super::Request;

pub fn check(request: &Request) -> Result<(), String> {
    if request.path.ends_with("/chat/completions") { completions(&request.json) } else { Ok(()) }
}

fn completions(body: &Value) -> Result<(), String> {
    let mut open: Vec<&Value> = Vec::new();
    for message in body["messages"].as_array().ok_or("no messages")? {
        if message["role"] == "tool" {
            let at = open.iter().position(|id| **id == message["tool_call_id"]).ok_or("a result has no call")?;
            open.remove(at);
            continue;
        }
        if !open.is_empty() {
            break;
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let arguments = call["function"]["arguments"].as_str().and_then(|text| text.parse::<Value>().ok());
            arguments.filter(Value::is_object).ok_or("a call's arguments are not a JSON object")?;
            open.push(&call["id"]);
        }
    }
    if open.is_empty() { Ok(()) } else { Err(format!("calls without a result: {open:?}")) }
}
