//! `edit`: replacing pieces of a file, all of them or none.

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::change::{self, Change};
use super::matching::Miss;
use super::seen;
use super::{Context, Kind, Preview, Tool, Workspace, args, matching, spec};
use crate::base::text;
use crate::config::Secrets;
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
        let one = json!({
            "old_text": {"type": "string"},
            "new_text": {"type": "string"},
            "replace_all": {"type": "boolean"},
        });
        let mut properties = json!({"path": {"type": "string"}});
        crate::config::document::merge(&mut properties, one.clone());
        properties["edits"] = json!({
            "type": "array",
            "items": {"type": "object", "properties": one, "required": ["old_text", "new_text"]},
        });
        let description = "Replace old_text with new_text in a file. old_text must match exactly \
                           one place, unless replace_all is set. For several changes give edits \
                           instead: they apply in order, all or none.";
        Self(spec("edit", description, &["path"], properties))
    }
}

fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), Miss> {
    matching::replace(content, old, new, all).or_else(|miss| {
        let text = str::from_utf8(content).ok().filter(|_| matches!(miss, Miss::NotFound));
        match text.and_then(|text| super::indentation::reindent(text, old, new)) {
            Some((old, new)) => matching::replace(content, &old, &new, false),
            None => Err(miss),
        }
    })
}

/// The change, and how many places it touches.
fn plan(args: &Args, workspace: &Workspace) -> Result<(Change, usize)> {
    let Input { path, single, mut edits } = args::parse(args)?;
    // Some models fill every field of a schema, so texts beside `edits` mean nothing if they are
    // empty or a copy.
    let is_copy = edits
        .iter()
        .any(|edit| (&edit.old_text, &edit.new_text) == (&single.old_text, &single.new_text));
    let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    if edits.is_empty() || (!is_copy && (is_given(&single.old_text) || is_given(&single.new_text)))
    {
        edits.insert(0, single);
    } else if single.replace_all {
        ensure!(
            is_copy,
            "`replace_all` beside `edits` applies to none of them; set it in each edit that needs \
             it"
        );
        for edit in edits.iter_mut().filter(|edit| edit.old_text == single.old_text) {
            edit.replace_all = true;
        }
    }
    let mut change = Change::load(&path, workspace)?;
    let name = &change.name;
    let Some(before) = &change.old else {
        return Err(workspace.explain(&change.real, &std::io::ErrorKind::NotFound.into()));
    };
    let mut content = before.clone();
    let mut places = 0;
    for (number, edit) in (1..).zip(&edits) {
        let which = if edits.len() > 1 {
            format!("edit {number} of {}: ", edits.len())
        } else {
            String::new()
        };
        let old_text =
            edit.old_text.as_deref().context("`old_text` is required, but was missing or null")?;
        let new_text = edit
            .new_text
            .as_deref()
            .context("`new_text` is required; give \"\" to delete the old text")?;
        match replace(&content, old_text, new_text, edit.replace_all) {
            Ok((changed, count)) => {
                content = changed;
                places += count;
            }
            Err(Miss::NotFound) if old_text.contains(Secrets::MASK) => {
                bail!("{name} is unchanged: {which}{}", super::mask_advice())
            }
            Err(Miss::NotFound) => {
                let shown = String::from_utf8_lossy(&content);
                let nearest = matching::nearest(&workspace.secrets.hide(&shown), old_text);
                bail!("{name} is unchanged: {which}old_text was not found.{nearest}")
            }
            Err(Miss::Refused(why)) => bail!("{name} is unchanged: {which}{why}"),
        }
    }
    ensure!(content != *before, "{name} is unchanged: the new text is the same as the old");
    change.new = content;
    change.check_masks(&workspace.secrets)?;
    Ok((change, places))
}

impl Tool for Edit {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn kind(&self) -> Kind {
        Kind::Write
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    fn preview(&self, args: &Args, workspace: &Workspace) -> Result<Option<Preview>> {
        Ok(Some(Preview::Diff(plan(args, workspace)?.0.diff(&workspace.secrets))))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let _alone = change::lock();
        let (change, places) = plan(args, context.workspace)?;
        let is_outdated = seen::is_outdated(&change.real, context);
        let summary = format!("Edited {} in {}.", text::count(places, "place"), change.name);
        let mut outcome = change.save(summary, context)?;
        // An edit shows the model nothing of what someone else has changed in the rest of the file.
        if is_outdated {
            outcome.seen.clear();
        }
        Ok(outcome)
    }
}
