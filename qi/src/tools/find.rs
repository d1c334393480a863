//! `find`: files by name.

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::walk::{Pattern, walk};
use super::{Context, Intent, Kind, Tool, args, fill, spec};
use crate::message::{Args, Outcome, ToolSpec};

const PATH_LIMIT: usize = 1000;

pub struct Find(ToolSpec);

#[derive(Deserialize)]
struct Input {
    pattern: String,
    path: Option<String>,
}

impl Find {
    pub fn new() -> Self {
        let properties = json!({
            "pattern": {"type": "string"},
            "path": {"type": "string", "description": "Where to search"},
        });
        let description = "Find files by part of the name, or by a glob with * and **. \
                           Honours .gitignore.";
        Self(ToolSpec { parallel: true, ..spec("find", description, &["pattern"], properties) })
    }
}

impl Tool for Find {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn kind(&self) -> Kind {
        Kind::Read
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let Input { pattern, path } = args::parse(args)?;
        let workspace = context.workspace;
        let root = workspace.resolve(path.as_deref().unwrap_or("."), Intent::Read)?;
        root.metadata().map_err(|error| workspace.explain(&root, &error))?;
        let is_word = pattern.chars().all(|c| c.is_alphanumeric() || "_ ".contains(c));
        let pattern =
            match (pattern.contains(['*', '?', '[', '{']), pattern.trim_start_matches("./")) {
                (true, glob) => Pattern::new(glob, false)?,
                (false, "" | ".") => Pattern::new("*", false)?,
                (false, part) if part.contains('/') => {
                    Pattern::new(&format!("**/*{}*", part.trim_start_matches('/')), true)?
                }
                (false, part) => Pattern::new(&format!("*{part}*"), true)?,
            };
        let found = Mutex::new((Vec::new(), 0));
        let is_forbidden = workspace.policy.search_filter(&root);
        walk(&root, context.abort, || {
            |entry: ignore::DirEntry| {
                let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
                if (entry.depth() > 0 || !is_dir)
                    && pattern.matches(&entry, [&root, workspace.cwd()])
                    && !is_forbidden(entry.path())
                {
                    let name = workspace.name(entry.path()) + if is_dir { "/" } else { "" };
                    let (names, total) = &mut *found.lock();
                    *total += 1;
                    names.push(name);
                    if names.len() == 4 * PATH_LIMIT {
                        names.select_nth_unstable(PATH_LIMIT);
                        names.truncate(PATH_LIMIT);
                    }
                }
            }
        });
        let (mut names, total) = found.into_inner();
        names.sort_unstable();
        let (mut text, shown) = fill(names.into_iter().take(PATH_LIMIT), context.limit);
        match total {
            _ if context.abort.is_cancelled() => return Ok(Outcome::interrupted()),
            0 if is_word => {
                text += "No file has that in its name. To search inside files, use grep."
            }
            0 => text += "No files match.",
            _ if shown < total => {
                text +=
                    &format!("[{shown} of {total} paths shown. Narrow the pattern or the path.]")
            }
            _ => {}
        }
        Ok(Outcome::ok(text))
    }
}
