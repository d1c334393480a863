//! `ls`: the entries of one folder.

use anyhow::Result;
use serde_json::json;

use super::{Context, Intent, Kind, Tool, fill, spec};
use crate::message::{Args, Outcome, ToolSpec};

const ENTRY_LIMIT: usize = 1000;

pub struct Ls(ToolSpec);

impl Ls {
    pub fn new() -> Self {
        let description =
            "List a directory (default: the working directory). Subdirectories end in /.";
        Self(ToolSpec {
            parallel: true,
            ..spec("ls", description, &[], json!({"path": {"type": "string"}}))
        })
    }
}

impl Tool for Ls {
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
        let workspace = context.workspace;
        let real = workspace.resolve(
            args.get("path").and_then(|path| path.as_str()).unwrap_or("."),
            Intent::Read,
        )?;
        if real.is_file() {
            return Ok(Outcome::ok(
                workspace.name(&real) + " is a file. Use read to see its text.",
            ));
        }
        let mut names = Vec::new();
        for entry in real.read_dir().map_err(|error| workspace.explain(&real, &error))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let kind = entry.file_type()?;
            names.push(match kind.is_symlink().then(|| entry.path().read_link()) {
                Some(Ok(target)) => format!("{name} -> {}", target.display()),
                _ if kind.is_dir() => name + "/",
                _ => name,
            });
        }
        if names.is_empty() {
            return Ok(Outcome::ok("(The directory is empty.)"));
        }
        names.sort_unstable();
        let total = names.len();
        let (mut text, shown) = fill(names.into_iter().take(ENTRY_LIMIT), context.limit);
        if shown < total {
            text += &format!(
                "[{shown} of {total} entries shown. Use find with a pattern for the rest.]"
            );
        }
        Ok(Outcome::ok(text))
    }
}
