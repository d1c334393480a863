//! Checking a call's arguments against the tool's schema, forgiving slips whose meaning is plain.
//!
//! This covers types, `required`, `enum` and bounds. A general validator could refuse but not
//! repair.

use anyhow::{Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::text;
use crate::config::document::same_key;
use crate::message::Args;

/// Names that models bring with them from other agents.
const ALIASES: &[(&str, &str)] = &[
    ("file_path", "path"),
    ("file", "path"),
    ("filename", "path"),
    ("old_string", "old_text"),
    ("new_string", "new_text"),
    ("contents", "content"),
    ("cmd", "command"),
    ("cwd", "workdir"),
    ("working_dir", "workdir"),
    ("working_directory", "workdir"),
    ("directory", "workdir"),
    ("dir", "workdir"),
    ("directory", "path"),
    ("dir", "path"),
    ("run_in_background", "background"),
    ("is_background", "background"),
    ("-i", "ignore_case"),
    ("case_insensitive", "ignore_case"),
    ("-C", "context"),
    ("include", "glob"),
    ("head_limit", "max_count"),
    ("max_results", "max_count"),
    ("limit", "max_count"),
    ("fixed_strings", "literal"),
    ("query", "pattern"),
    ("glob", "pattern"),
];

/// With these a model only explains itself, so nothing is lost by passing over them.
const REMARKS: &[&str] = &["description", "explanation", "justification", "reason", "thought"];

pub fn check(args: &mut Args, schema: &Value) -> Result<()> {
    check_object(args, schema, "")
}

/// Refuses the arguments that the schema does not list, apart from `unlisted`. Call it after
/// [`check`].
pub fn refuse_unknown(args: &Args, schema: &Value, unlisted: &[&str]) -> Result<()> {
    let Some(known) = schema["properties"].as_object() else { return Ok(()) };
    for (name, value) in args {
        if let Some(property) = known.get(name) {
            for item in value.as_array().into_iter().flatten().filter_map(Value::as_object) {
                refuse_unknown(item, &property["items"], &[])?;
            }
        } else if !value.is_null()
            && !REMARKS.contains(&name.as_str())
            && !unlisted.contains(&name.as_str())
        {
            let names: Vec<_> = known.keys().map(String::as_str).collect();
            bail!(
                "it has no argument `{}`. Its arguments are: {}",
                text::one_line(name, 60),
                names.join(", ")
            );
        }
    }
    Ok(())
}

/// The arguments as a tool's own type. They may have been changed by an extension since the check.
pub fn parse<T: DeserializeOwned>(args: &Args) -> Result<T> {
    Ok(T::deserialize(args)?)
}

fn check_object(object: &mut Args, schema: &Value, path: &str) -> Result<()> {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let means_this = |key: &&String| {
            let aliased = ALIASES.iter().any(|(alias, real)| real == name && same_key(alias, key));
            schema["properties"].get(*key).is_none() && (same_key(key, name) || aliased)
        };
        for key in object.keys().filter(means_this).cloned().collect::<Vec<_>>() {
            let value = object.shift_remove(&key).unwrap_or_default();
            let is_given = |value: &Value| !value.is_null() && *value != "";
            match object.get(name) {
                Some(first) if is_given(first) => {
                    ensure!(
                        *first == value || !is_given(&value),
                        "`{path}{key}` contradicts `{path}{name}`"
                    );
                }
                _ => object.extend([(name.clone(), value)]),
            }
        }
        match object.get_mut(name) {
            Some(Value::Null) if excludes(property, "null") => {
                object.shift_remove(name);
            }
            // Some models fill every field of a schema, with "" where they have nothing to say.
            Some(Value::String(text)) if text.is_empty() && excludes(property, "string") => {
                object.shift_remove(name);
            }
            Some(value) => check_value(value, property, &format!("{path}{name}"))?,
            None => {}
        }
    }
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        ensure!(object.contains_key(name), "`{path}{name}` is required, but was missing or null");
    }
    Ok(())
}

fn types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(several) => several.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.as_str()),
    }
}

fn excludes(schema: &Value, kind: &str) -> bool {
    let kinds = types(schema);
    !kinds.is_empty() && !kinds.contains(&kind)
}

fn is(value: &Value, kind: &str) -> bool {
    match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    }
}

fn repair(value: &Value, kind: &str) -> Option<Value> {
    let repaired = match (value, kind) {
        (Value::Number(_) | Value::Bool(_), "string") => value.to_string().into(),
        (Value::Number(number), "integer") => {
            (number.as_f64().filter(|float| float.fract() == 0.0)? as i64).into()
        }
        (Value::String(word), "boolean") => word.trim().to_lowercase().parse().ok()?,
        (Value::String(json), _) => json.parse().ok()?,
        (Value::Object(_), "array") => vec![value.clone()].into(),
        _ => return None,
    };
    is(&repaired, kind).then_some(repaired)
}

fn check_value(value: &mut Value, schema: &Value, path: &str) -> Result<()> {
    let kinds = types(schema);
    if !kinds.is_empty() && !kinds.iter().any(|kind| is(value, kind)) {
        match kinds.iter().find_map(|kind| repair(value, kind)) {
            Some(repaired) => *value = repaired,
            None => bail!(
                "`{path}` must be of type {}, but was {}",
                kinds.join(" or "),
                text::one_line(&value.to_string(), 60)
            ),
        }
    }
    if let Some(allowed) = schema["enum"].as_array() {
        ensure!(allowed.contains(value), "`{path}` must be one of {}", schema["enum"]);
    }
    match value {
        Value::Number(number) => {
            let number = number.as_f64();
            let least = schema["minimum"].as_f64();
            let most = schema["maximum"].as_f64();
            ensure!(
                least.is_none() || number >= least,
                "`{path}` must be at least {}",
                schema["minimum"]
            );
            ensure!(
                most.is_none() || number <= most,
                "`{path}` must be at most {}",
                schema["maximum"]
            );
            Ok(())
        }
        Value::Object(object) => check_object(object, schema, &format!("{path}.")),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                check_value(item, &schema["items"], &format!("{path}[{index}]"))?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
