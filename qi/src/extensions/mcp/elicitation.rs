//! A server's questions to the user, asked while one of its tools runs.

use serde_json::{Map, Value, json};

use crate::base::text;

/// A typed answer as the field's type, or `None` if it is not one.
fn read(typed: &str, field: &Value) -> Option<Value> {
    let value = match (field["type"].as_str(), &*typed.to_lowercase()) {
        (Some("boolean"), "y" | "yes" | "true") => true.into(),
        (Some("boolean"), "n" | "no" | "false") => false.into(),
        (Some("boolean"), _) => return None,
        (Some("integer"), _) => typed.parse::<i64>().ok()?.into(),
        (Some("number"), _) => Value::Number(typed.parse().ok()?),
        (Some("array"), _) => typed.split(',').map(str::trim).collect(),
        _ => typed.into(),
    };
    field["enum"].as_array().is_none_or(|choices| choices.contains(&value)).then_some(value)
}

/// `ask` gives `None` when nobody is there or they cancel. With `takes_defaults`, it is not needed
/// for a form that the defaults complete.
pub fn answer(
    server: &str,
    request: &Value,
    takes_defaults: bool,
    ask: &dyn Fn(&str) -> Option<String>,
) -> Value {
    let schema = &request["requestedSchema"];
    let fields = || schema["properties"].as_object().into_iter().flatten();
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name))
    };
    let mut content: Map<_, _> = fields()
        .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())))
        .collect();
    let is_complete = fields().all(|(name, _)| content.contains_key(name) || !is_required(name));
    let mut fill = || {
        let message = text::one_line(request["message"].as_str().unwrap_or_default(), 500);
        let consent = ask(&format!("The MCP server {server} asks: {message} Go on? (yes or no)"))?;
        (read(consent.trim(), &json!({"type": "boolean"}))? == true).then_some(())?;
        for (name, field) in fields() {
            let about = field["description"].as_str().or(field["title"].as_str()).unwrap_or(name);
            let hints = ["type", "enum", "oneOf", "default"]
                .iter()
                .filter_map(|key| Some(format!("{key} {}", field.get(key)?)));
            let question =
                text::one_line(&format!("{about} ({})", hints.collect::<Vec<_>>().join(", ")), 500);
            loop {
                match ask(&question)?.trim() {
                    "" if content.contains_key(name) || !is_required(name) => break,
                    typed
                        if !typed.is_empty()
                            && let Some(value) = read(typed, field) =>
                    {
                        content.insert(name.clone(), value);
                        break;
                    }
                    _ => {}
                }
            }
        }
        Some(())
    };
    match schema.is_object() && ((takes_defaults && is_complete) || fill().is_some()) {
        true => json!({"action": "accept", "content": content}),
        false => json!({"action": "decline"}),
    }
}
