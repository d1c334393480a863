//! The built-in tools, and what any tool is given to work with.

pub mod args;
mod bash;
mod capture;
mod change;
pub mod checkpoint;
mod clarify;
pub mod command_line;
mod edit;
mod find;
mod grep;
pub mod image;
mod ls;
mod matching;
mod read;
pub mod sandbox;
pub mod seen;
pub mod shell;
pub mod walk;
mod workspace;
mod write;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

pub use self::bash::working_folder;
pub use self::workspace::{Intent, Workspace};
use crate::base::Abort;
use crate::base::diff::Diff;
use crate::config::Secrets;
use crate::message::{Args, Outcome, Sighting, ToolSpec};

/// The most that one result holds, in bytes, for a model with a large window.
pub const OUTPUT_LIMIT: usize = 50_000;

/// The name of every built-in tool, on any system.
pub const BUILT_IN: &[&str] =
    &["read", "ls", "find", "grep", "write", "edit", "bash", "powershell", "clarify"];

/// A tool is asked to [`prepare`](Self::prepare) a call's arguments, which are then checked against
/// its schema and passed to the gates; only then does it [`run`](Self::run). An error from either
/// becomes a result for the model to read, and the run goes on.
pub trait Tool: std::any::Any + Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn prepare(&self, _args: &mut Args) -> Result<()> {
        Ok(())
    }

    /// The arguments that it understands beyond those of its schema, so that any other is refused.
    /// `None` leaves the others to the tool.
    fn unlisted_arguments(&self) -> Option<&[&str]> {
        self.spec().source.is_none().then_some(&[])
    }

    /// Whether the arguments may hold the mask that stands for a secret, as the tool cannot write
    /// it over one.
    fn accepts_masks(&self) -> bool {
        false
    }

    /// What a person allows by saying "always" to this call.
    fn subject(&self, _args: &Args) -> String {
        self.spec().name.clone()
    }

    /// What a person should see before allowing the call; `None` for a call that changes nothing.
    fn preview(&self, _args: &Args, _workspace: &Workspace) -> Result<Option<Preview>> {
        Ok(None)
    }

    /// Must return soon after `context.abort` fires.
    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome>;
}

/// What a call is about to do.
pub enum Preview {
    Text(String),
    Diff(Diff),
}

impl dyn Tool {
    pub fn downcast<T: Tool>(&self) -> Option<&T> {
        (self as &dyn std::any::Any).downcast_ref()
    }
}

pub struct Context<'a> {
    pub workspace: &'a Workspace,
    pub shell: &'a shell::Shell,
    pub abort: &'a Abort,
    pub call_id: &'a str,
    /// The run that made the call, for a tool that starts runs of its own.
    pub run: &'a (dyn std::any::Any + Send + Sync),
    /// The `QI_*` variables that describe the session.
    pub session_env: &'a [(&'static str, String)],
    /// The most that the result should hold, in bytes.
    pub limit: usize,
    /// How a file was when this run's model last saw it.
    pub last_seen: &'a (dyn Fn(&Path) -> Option<Sighting> + Sync),
    pub written: &'a seen::Written,
    /// Reports output that is new since the last call.
    pub progress: &'a (dyn Fn(&str) + Sync),
    /// Asks the user; `None` when nobody is there or they decline.
    pub ask: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

pub fn built_in() -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(read::Read::new()),
        Arc::new(ls::Ls::new()),
        Arc::new(find::Find::new()),
        Arc::new(grep::Grep::new()),
        Arc::new(write::Write::new()),
        Arc::new(edit::Edit::new()),
        Arc::new(bash::Bash::new(shell::Dialect::Bash)),
    ];
    if cfg!(windows) {
        tools.push(Arc::new(bash::Bash::new(shell::Dialect::PowerShell)));
    }
    tools.push(Arc::new(clarify::Clarify::new()));
    tools
}

pub fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = Value::from_iter([
        ("type", "object".into()),
        ("properties", properties),
        ("required", required.into()),
    ]);
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters,
        ..ToolSpec::default()
    }
}

/// What the model is told when it tries to use the mask as if it were the secret.
pub fn mask_advice() -> String {
    format!(
        "`{}` only stands for a real key, which you cannot see or copy. Change the text around it \
         with edit, append to the file, or let a command take the value from its file or variable",
        Secrets::MASK
    )
}

/// Joins lines until `limit` bytes are used. Returns the text and how many lines it holds.
fn fill(lines: impl IntoIterator<Item = String>, limit: usize) -> (String, usize) {
    let mut text = String::new();
    let mut count = 0;
    for line in lines {
        if count > 0 && text.len() + line.len() > limit {
            break;
        }
        text.push_str(&line);
        text.push('\n');
        count += 1;
    }
    (text, count)
}
