//! `--output-schema`: the shape that an answer must have.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use crate::base::{files, text};
use crate::config::{Config, document};

/// Keywords whose value is a schema, or a list of schemas.
const NESTING: &[&str] = &[
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// Keywords whose value maps names to schemas.
const TABLES: &[&str] =
    &["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const CONSTRAINTS: &[&str] = &[
    "type",
    "enum",
    "const",
    "required",
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "format",
    "pattern",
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
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "dependencies",
];
/// Keywords that constrain nothing, with those that OpenAPI and the vendors add.
const ANNOTATIONS: &[&str] = &[
    "title",
    "description",
    "default",
    "examples",
    "example",
    "deprecated",
    "readOnly",
    "writeOnly",
    "id",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "nullable",
    "discriminator",
    "propertyOrdering",
    "markdownDescription",
    "enumDescriptions",
    "enumNames",
    "errorMessage",
];
/// The keys under which the vendors' APIs hold a schema.
const WRAPPERS: &[&str] =
    &["schema", "json_schema", "parameters", "input_schema", "inputSchema", "function"];

pub struct OutputSchema {
    pub json: Value,
    validator: jsonschema::Validator,
}

impl OutputSchema {
    pub fn load(config: &Config) -> Result<Option<Self>> {
        let Some(name) = config.settings.output_schema.as_deref().filter(|name| !name.is_empty())
        else {
            return Ok(None);
        };
        let path = config.paths.expand(name, &config.paths.cwd);
        // A pipe, as in `<(echo …)`, is welcome here.
        let bytes = std::fs::File::open(&path)
            .and_then(|file| files::read_limited(file, files::INPUT_LIMIT));
        let json = document::parse_bytes(
            &bytes.with_context(|| format!("cannot read the output schema {name}"))?,
            &path,
        )?;
        check_root(&json).with_context(|| format!("{name} is not a usable JSON Schema"))?;
        let validator =
            jsonschema::validator_for(&with_implied_type(json.clone())).map_err(|error| {
                anyhow!("{name} is not a usable JSON Schema (no `$ref` is fetched): {error}")
            })?;
        Ok(Some(Self { json, validator }))
    }

    pub fn instruction(&self) -> String {
        format!(
            "A program reads your final answer. It must be only JSON that is valid against this \
             schema:\n{}",
            self.json
        )
    }

    /// The JSON in an answer, exactly as written, or what is wrong with it.
    pub fn extract<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(answer).is_ok();
        let json = if is_json { answer } else { inside_fence(answer).unwrap_or(answer) }.trim();
        let value: Value = json.parse().map_err(|error| format!("it is not JSON: {error}"))?;
        let problems = self.validator.iter_errors(&value).take(10);
        let problems: Vec<_> = problems
            .map(|error| {
                format!(
                    "at \"{}\": {}",
                    error.instance_path(),
                    text::shorten(&error.to_string(), 300)
                )
            })
            .collect();
        if problems.is_empty() { Ok(json) } else { Err(problems.join("\n")) }
    }
}

/// `properties` and `items` hold only for their own type of value, so without a `type` any string
/// would pass.
fn with_implied_type(mut schema: Value) -> Value {
    let has = |keyword| schema.get(keyword).is_some();
    let implied = match (has("properties") || has("required"), has("items")) {
        (true, false) => "object",
        (false, true) => "array",
        _ => return schema,
    };
    if !has("type") {
        schema["type"] = implied.into();
    }
    schema
}

fn inside_fence(answer: &str) -> Option<&str> {
    let (inside, _) = answer.split_once("```")?.1.rsplit_once("```")?;
    Some(
        inside
            .trim_start_matches('`')
            .trim_start_matches(|c: char| c.is_ascii_alphabetic())
            .trim_end_matches('`'),
    )
}

fn constraining() -> impl Iterator<Item = &'static str> {
    [NESTING, TABLES, CONSTRAINTS].into_iter().flatten().copied()
}

fn constrains(schema: &Map<String, Value>) -> bool {
    constraining().any(|keyword| {
        schema.contains_key(keyword) && keyword != "$defs" && keyword != "definitions"
    })
}

/// A validator passes over keywords that it does not know, so a schema with a slip in it accepts
/// anything.
fn check_root(root: &Value) -> Result<()> {
    let Some(fields) = root.as_object() else { return Ok(()) };
    if let Some(key) = WRAPPERS.iter().find(|key| root[key].is_object()) {
        bail!(
            "it wraps a schema under `{key}`, and would accept any answer. Give that schema alone"
        );
    }
    check_keywords(root, "")?;
    ensure!(
        constrains(fields) || fields.keys().all(|key| key == "$schema"),
        "it constrains nothing, and looks like an example of an answer. To accept any JSON, give \
         {{}}"
    );
    Ok(())
}

fn check_keywords(schema: &Value, place: &str) -> Result<()> {
    if let Value::Array(schemas) = schema {
        for (at, schema) in schemas.iter().enumerate() {
            check_keywords(schema, &format!("{place}/{at}"))?;
        }
    }
    let Some(fields) = schema.as_object() else { return Ok(()) };
    for (key, value) in fields {
        let place = format!("{place}/{key}");
        let key = key.as_str();
        if NESTING.contains(&key) {
            check_keywords(value, &place)?;
        } else if TABLES.contains(&key) {
            for (name, schema) in value.as_object().into_iter().flatten() {
                check_keywords(schema, &format!("{place}/{name}"))?;
            }
        } else if !CONSTRAINTS.contains(&key)
            && !ANNOTATIONS.contains(&key)
            && !key.starts_with("x-")
        {
            let hint = text::did_you_mean(key, constraining());
            let is_harmless = key.starts_with('$')
                || (constrains(fields) && hint.is_empty() && !value.is_object());
            ensure!(
                is_harmless,
                "`{key}` at {place} is no keyword of JSON Schema, so it would constrain \
                 nothing.{hint}"
            );
        }
    }
    Ok(())
}
