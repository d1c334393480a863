//! The YAML block at the top of a skill, prompt template or role.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::config::document::same_key;

pub struct Document<'a> {
    fields: Map<String, Value>,
    yaml: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    /// `source` has LF line endings.
    pub fn parse(source: &'a str) -> Result<Self> {
        let source = source.trim_start();
        let Some((_, rest)) =
            source.split_once('\n').filter(|(first, _)| first.trim_end() == "---")
        else {
            return Ok(Self { fields: Map::new(), yaml: "", body: source.trim_end() });
        };
        let mut length = 0;
        let mut lines = rest.split_inclusive('\n').inspect(|line| length += line.len());
        let closing = lines
            .find(|line| line.trim_end() == "---")
            .context("its front matter has no closing `---`")?;
        let yaml = &rest[..length - closing.len()];
        let fields = yaml_map(yaml).or_else(|error| field_by_field(yaml).ok_or(error));
        let mut fields = fields.context("its front matter is not valid YAML")?;
        // A description is prose even where YAML sees a map in `Steps: tag`, or a comment in
        // `Post to #ops`.
        for (key, words) in
            split_fields(yaml).filter_map(as_words).filter(|(key, _)| same_key(key, "description"))
        {
            let has_hash =
                words.split(' ').skip(1).any(|word| word.len() > 1 && word.starts_with('#'));
            let is_plain = !words.starts_with(['"', '\'']);
            if is_plain
                && (has_hash
                    || fields.get(key).is_some_and(|value| value.is_object() || value.is_array()))
            {
                fields.insert(key.to_owned(), words.into());
            }
        }
        Ok(Self { fields, yaml, body: rest[length..].trim() })
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields
            .iter()
            .find(|(name, value)| same_key(name, key) && !value.is_null())
            .map(|(_, value)| value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// Whether `key` begins an indented line, which makes it a part of the field above.
    pub fn is_indented(&self, key: &str) -> bool {
        let indented = self.yaml.lines().filter(|line| line.starts_with(char::is_whitespace));
        indented.filter_map(|line| line.split_once(':')).any(|(name, _)| same_key(name.trim(), key))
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

    /// A YAML list of strings, or one string with commas.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let items: Vec<_> = match self.get(key)? {
            Value::Array(items) => items
                .iter()
                .filter(|item| !item.is_null())
                .map(Value::as_str)
                .collect::<Option<_>>()?,
            other => other.as_str()?.split(',').collect(),
        };
        Some(
            items
                .iter()
                .map(|item| item.trim().to_owned())
                .filter(|item| !item.is_empty())
                .collect(),
        )
    }
}

fn yaml_map(yaml: &str) -> Result<Map<String, Value>> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let parsed: Option<Map<String, Value>> = serde_saphyr::from_str_with_options(yaml, options)?;
    Ok(parsed.unwrap_or_default())
}

/// Each top-level key with the lines that belong to it.
fn split_fields(yaml: &str) -> impl Iterator<Item = &str> {
    let mut rest = yaml;
    std::iter::from_fn(move || {
        let mut starts = rest.match_indices('\n').map(|(at, _)| at + 1);
        let next = starts.find(|at| !rest[*at..].starts_with([' ', '\t', '\n', '-', ']', '}']));
        let field;
        (field, rest) = rest.split_at(next.unwrap_or(rest.len()));
        (!field.is_empty()).then_some(field)
    })
}

/// A field's key, and its value as it was typed, on one line.
fn as_words(field: &str) -> Option<(&str, String)> {
    let (key, value) = field.split_once(':').filter(|(key, _)| !key.trim().contains('\n'))?;
    let mut words = value.split_whitespace().peekable();
    words.next_if(|first| ["|", ">"].contains(&first.trim_end_matches(['-', '+'])));
    Some((key.trim(), words.collect::<Vec<_>>().join(" ")))
}

/// People write `description: Steps: tag, then push`, which YAML forbids. Such a value is taken as
/// it was typed.
fn field_by_field(yaml: &str) -> Option<Map<String, Value>> {
    let mut fields = Map::new();
    for field in split_fields(yaml) {
        let typed =
            || as_words(field).map(|(key, words)| Map::from_iter([(key.to_owned(), words.into())]));
        fields.extend(yaml_map(field).ok().or_else(typed)?);
    }
    Some(fields)
}
