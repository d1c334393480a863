//! JSON Schemas in the forms that hosts take. qi checks values against the originals itself.

use serde_json::{Map, Value, json};

use super::items;
use crate::config::Api;
use crate::message::ToolSpec;

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// How deep references are written out, since a schema may refer to itself.
const REFERENCE_LIMIT: usize = 3;

/// A changed copy of a tool, or `None` if it can go as it is.
pub fn fit_tool(tool: &ToolSpec, api: Api, is_plain: bool) -> Option<ToolSpec> {
    if tool.source.is_none() && !is_plain {
        return None;
    }
    let mut parameters =
        if is_plain { plain(&tool.parameters) } else { flat_root(&tool.parameters) };
    // Anthropic reads a schema by the draft that it names. Others refuse the key.
    if api != Api::Anthropic
        && let Some(root) = parameters.as_object_mut()
    {
        root.shift_remove("$schema");
    }
    if api == Api::Google {
        for_each_schema(&mut parameters, &|schema| {
            if let Some(value) = schema.shift_remove("const") {
                schema.insert("enum".into(), json!([value]));
            }
        });
    }
    (parameters != tool.parameters).then(|| ToolSpec { parameters, ..tool.clone() })
}

fn resolve<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let target =
        schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    target.unwrap_or(schema)
}

/// Several hosts refuse every request in which a tool's schema is a union, so its branches become
/// one object.
fn flat_root(schema: &Value) -> Value {
    let mut flat = schema.clone();
    for combinator in COMBINATORS {
        let Some(branches) = flat.as_object_mut().and_then(|root| root.shift_remove(combinator))
        else {
            continue;
        };
        let branches: Vec<_> =
            items(&branches).iter().map(|branch| resolve(branch, schema)).collect();
        let mut properties = flat["properties"].as_object().cloned().unwrap_or_default();
        for (name, property) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                let mut forms = known
                    .get("anyOf")
                    .map_or_else(|| vec![known.clone()], |forms| items(forms).to_vec());
                forms.push(property.clone());
                *known = json!({"anyOf": forms});
            }
        }
        let mut required = items(&flat["required"]).to_vec();
        for name in branches.iter().flat_map(|branch| items(&branch["required"])) {
            let is_needed = combinator == "allOf"
                || branches.iter().all(|branch| items(&branch["required"]).contains(name));
            if is_needed && !required.contains(name) {
                required.push(name.clone());
            }
        }
        flat["type"] = "object".into();
        flat["properties"] = properties.into();
        flat["required"] = required.into();
    }
    flat
}

/// The schema with only the keywords that every host knows.
pub fn plain(schema: &Value) -> Value {
    plain_part(&flat_root(schema), schema, 0)
}

fn plain_part(schema: &Value, root: &Value, references: usize) -> Value {
    let references = references + usize::from(schema.get("$ref").is_some());
    if references > REFERENCE_LIMIT {
        return json!({"type": "object"});
    }
    let schema = resolve(schema, root);
    let mut branches = COMBINATORS.iter().flat_map(|combinator| items(&schema[combinator]));
    let mut simple = match branches.find(|branch| branch["type"] != "null") {
        Some(branch) => plain_part(branch, root, references),
        None => json!({}),
    };
    for (key, value) in schema.as_object().into_iter().flatten() {
        let (key, value) = match (key.as_str(), value) {
            ("type", Value::Array(kinds)) => {
                ("type", json!(kinds.iter().find(|kind| *kind != "null")))
            }
            ("const", _) => ("enum", json!([value])),
            ("items", _) => ("items", plain_part(value, root, references)),
            ("properties", Value::Object(properties)) => {
                let each = properties
                    .iter()
                    .map(|(name, property)| (name.clone(), plain_part(property, root, references)));
                ("properties", each.collect())
            }
            (key @ ("type" | "description" | "enum" | "required"), _) => (key, value.clone()),
            _ => continue,
        };
        simple[key] = value;
    }
    if simple["type"] == "array" && simple.get("items").is_none() {
        simple["items"] = json!({});
    }
    simple
}

/// An output schema as Anthropic wants it: with closed objects, and no bounds.
pub fn closed(schema: &Value) -> Value {
    const BOUNDS: &[&str] = &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "uniqueItems",
        "minProperties",
        "maxProperties",
    ];
    let mut closed = schema.clone();
    for_each_schema(&mut closed, &|schema| {
        schema.retain(|key, _| !BOUNDS.contains(&key.as_str()));
        if let Some(branches) = schema.shift_remove("oneOf") {
            schema.insert("anyOf".into(), branches);
        }
        // Closing an object that lists no properties would leave the model only `{}`.
        if schema.contains_key("properties") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
    });
    closed
}

fn for_each_schema(schema: &mut Value, change: &dyn Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(several) => {
            for schema in several {
                for_each_schema(schema, change);
            }
        }
        Value::Object(keywords) => {
            change(keywords);
            for (key, value) in keywords {
                match (key.as_str(), value) {
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        for schema in named.values_mut() {
                            for_each_schema(schema, change);
                        }
                    }
                    ("items" | "prefixItems" | "anyOf" | "oneOf" | "allOf", inner) => {
                        for_each_schema(inner, change)
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// The schema of a call to any of these tools, written as text.
pub fn of_call(tools: &[&ToolSpec]) -> Value {
    let calls = tools.iter().map(|tool| {
        json!({
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": plain(&tool.parameters)},
            "required": ["name", "arguments"],
            "additionalProperties": false,
        })
    });
    json!({"anyOf": calls.collect::<Vec<_>>()})
}
