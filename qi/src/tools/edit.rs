//! `edit`: replacing pieces of a file, all of them or none.

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::write::Change;
use super::{Context, Intent, Tool, Workspace, args, matching, spec};
use crate::base::{files, text};
use crate::message::{Args, Outcome, ToolSpec};

pub struct Edit(ToolSpec);

#[derive(Deserialize)]
struct Input {
    path: String,
    #[serde(flatten)]
    single: Replacement,
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
struct Replacement {
    old_text: Option<String>,
    new_text: Option<String>,
    #[serde(default)]
    replace_all: bool,
}

impl Edit {
    pub fn new() -> Self {
        let one =
            json!({"old_text": {"type": "string"}, "new_text": {"type": "string"}, "replace_all": {"type": "boolean"}});
        let mut properties = json!({"path": {"type": "string"}});
        crate::config::document::merge(&mut properties, one.clone());
        properties["edits"] = json!({"type": "array", "items": {"type": "object", "properties": one, "required": ["old_text", "new_text"]}});
        let description = "Replace old_text with new_text in a file. old_text must match exactly one place, unless \
                           replace_all is set. For several changes give edits instead: they apply in order, all or none.";
        Self(spec("edit", description, &["path"], properties))
    }
}

/// The change, and how many places it touches.
fn plan(args: &Args, workspace: &Workspace) -> Result<(Change, usize)> {
    let Input { path, single, mut edits } = args::parse(args)?;
    // Some models fill every field of a schema, so texts beside `edits` mean nothing if they are empty or a copy.
    let is_copy = edits.iter().any(|edit| (&edit.old_text, &edit.new_text) == (&single.old_text, &single.new_text));
    let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    if edits.is_empty() || (!is_copy && (is_given(&single.old_text) || is_given(&single.new_text))) {
        edits.insert(0, single);
    }
    let real = workspace.resolve(&path, Intent::Write)?;
    let name = workspace.name(&real);
    let old = files::read_bytes(&real, matching::FILE_LIMIT).map_err(|error| workspace.explain(&real, &error))?;
    let wide = encoding_rs::Encoding::for_bom(&old).map(|(encoding, _)| encoding).filter(|e| *e != encoding_rs::UTF_8);
    let mut content = match wide.map(|encoding| encoding.decode_without_bom_handling(&old)) {
        Some((_, true)) => bail!("{name} is damaged UTF-16, and editing it would lose bytes"),
        Some((decoded, false)) => decoded.into_owned().into_bytes(),
        None => old.clone(),
    };
    let (before, mut places) = (content.clone(), 0);
    for (number, edit) in (1..).zip(&edits) {
        let which = if edits.len() > 1 { format!("edit {number} of {}: ", edits.len()) } else { String::new() };
        let old_text = edit.old_text.as_deref().context("`old_text` is required, but was missing or null")?;
        let new_text = edit.new_text.as_deref().context("`new_text` is required; give \"\" to delete the old text")?;
        match matching::replace(&content, old_text, new_text, edit.replace_all) {
            Ok((changed, count)) => (content, places) = (changed, places + count),
            Err(why) => bail!("{name} is unchanged: {which}{why}"),
        }
    }
    ensure!(content != before, "{name} is unchanged: the new text is the same as the old");
    if let Some(encoding) = wide {
        let bytes = if encoding == encoding_rs::UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        content = String::from_utf8(content)?.encode_utf16().flat_map(bytes).collect();
    }
    Ok((Change { real, name, old, new: content }, places))
}

impl Tool for Edit {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn preview(&self, args: &Args, workspace: &Workspace) -> Result<Option<String>> {
        Ok(Some(plan(args, workspace)?.0.diff()))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let (change, places) = plan(args, context.workspace)?;
        change.save(format!("Edited {} in {}.", text::count(places, "place"), change.name))
    }
}
