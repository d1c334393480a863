//! The YAML block at the top of a skill, prompt template or role.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::config::document::same_key;

pub struct Document<'a> {
    fields: Map<String, Value>,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    /// `source` has LF line endings.
    pub fn parse(source: &'a str) -> Result<Self> {
        let source = source.trim_start();
        let Some((_, rest)) = source.split_once('\n').filter(|(first, _)| first.trim_end() == "---") else {
            return Ok(Self { fields: Map::new(), body: source.trim_end() });
        };
        let mut length = 0;
        let mut lines = rest.split_inclusive('\n').inspect(|line| length += line.len());
        let closing = lines.find(|line| line.trim_end() == "---").context("its front matter has no closing `---`")?;
        let yaml = &rest[..length - closing.len()];
        let fields = yaml_map(yaml).or_else(|error| yaml_map(&quote_plain_values(yaml)).map_err(|_| error));
        Ok(Self { fields: fields.context("its front matter is not valid YAML")?, body: rest[length..].trim() })
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, value)| same_key(name, key) && !value.is_null()).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let value = self.get(key)?;
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        (!text.is_empty()).then_some(text)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    /// A YAML list, or one string with commas.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let items: Vec<_> = match self.get(key)? {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            other => other.as_str()?.split(',').collect(),
        };
        Some(items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect())
    }
}

fn yaml_map(yaml: &str) -> Result<Map<String, Value>> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let parsed: Option<Map<String, Value>> = serde_saphyr::from_str_with_options(yaml, options)?;
    Ok(parsed.unwrap_or_default())
}

/// People write `description: Steps: tag, then push`, which YAML forbids. Such values become block scalars.
fn quote_plain_values(yaml: &str) -> String {
    let lines = yaml.lines().map(|line| match line.split_once(':') {
        _ if line.starts_with([' ', '\t']) => format!("  {}", line.replace('\t', "  ")),
        Some((key, value)) if !key.starts_with(['#', '-']) && !value.trim().is_empty() => {
            let is_block = value.trim_start().starts_with(['|', '>']);
            let is_valid = yaml_map(line).is_ok() && value.trim_start().starts_with(['"', '\'', '[', '{']);
            if is_block || is_valid { line.to_owned() } else { format!("{key}: >-\n  {}", value.trim()) }
        }
        _ => line.to_owned(),
    });
    lines.collect::<Vec<_>>().join("\n")
}
