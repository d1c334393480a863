//! `write`: a whole file.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::change::{self, Change};
use super::seen::{is_outdated, sighting};
use super::{Context, Kind, Preview, Tool, Workspace, args, spec, walk};
use crate::base::{text, text_file};
use crate::message::{Args, Outcome, Sighting, ToolSpec, failure};

pub struct Write(ToolSpec);

#[derive(Deserialize)]
struct Input {
    path: String,
    content: String,
}

impl Write {
    pub fn new() -> Self {
        let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
        Self(spec(
            "write",
            "Create a file, or replace all of its content. Makes missing directories.",
            &["path", "content"],
            properties,
        ))
    }
}

fn plan(args: &Args, workspace: &Workspace) -> Result<Change> {
    let Input { path, content } = args::parse(args)?;
    ensure!(
        !path.ends_with(std::path::is_separator),
        "{path} names a directory. Give the path of a file in it"
    );
    let mut change = Change::load(&path, workspace)?;
    let Ok(old) = str::from_utf8(change.old.as_deref().unwrap_or_default()) else {
        bail!(
            "{} is unchanged: it is not UTF-8, and qi does not guess its encoding, so replacing \
             it could damage its text. Use edit on its ASCII parts, or a command such as iconv",
            change.name
        );
    };
    change.new = text_file::keep_line_endings(old, &content).into_bytes();
    change.check_masks(&workspace.secrets)?;
    Ok(change)
}

/// Refuses the write, and shows what it would have replaced. If all of that can be shown, the model
/// has now seen it.
fn refuse(change: &Change, reason: &str, context: &Context<'_>) -> Outcome {
    let diff = change.diff(&context.workspace.secrets).to_string();
    let opening = format!("{} {reason}, so it was not overwritten.", change.name);
    if diff.len() > context.limit {
        return Outcome::error(failure::TOOL, format!("{opening} Change it with edit."));
    }
    let message = format!(
        "{opening} Keep what is not yours to remove. Your write would have done this:\n{diff}"
    );
    let seen = sighting(&change.real).map(|seen| Sighting { warned: true, ..seen });
    Outcome { seen: Vec::from_iter(seen), ..Outcome::error(failure::TOOL, message) }
}

impl Tool for Write {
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
        Ok(Some(Preview::Diff(plan(args, workspace)?.diff(&workspace.secrets))))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let _alone = change::lock();
        let change = plan(args, context.workspace)?;
        let mut summary =
            format!("Wrote {} to {}.", text::count(change.new.len(), "byte"), change.name);
        if let Some(old) = change.old.as_ref().filter(|old| !old.is_empty() && **old != change.new)
        {
            match (context.last_seen)(&change.real) {
                Some(_) if is_outdated(&change.real, context) => {
                    return Ok(refuse(&change, "has changed since you saw it", context));
                }
                Some(seen) if seen.warned => {}
                _ if change.loses_secret(&context.workspace.secrets) => {
                    return Ok(refuse(
                        &change,
                        "holds a real key, which you cannot see or bring back",
                        context,
                    ));
                }
                Some(_) => {}
                None if context.written.0.lock().contains(&change.real) => {
                    return Ok(refuse(&change, "has just been changed by another agent", context));
                }
                // `find` and `grep` pass over an ignored file, and git has no copy of it.
                None if walk::is_ignored(context.workspace.root_of(&change.real), &change.real) => {
                    return Ok(refuse(
                        &change,
                        "exists already, as an ignored file that you have not read",
                        context,
                    ));
                }
                None => {
                    summary += &format!(
                        " That replaced the {} that it held.",
                        text::count(old.len(), "byte")
                    )
                }
            }
        }
        change.save(summary, context)
    }
}
