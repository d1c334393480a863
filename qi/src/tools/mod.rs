//! The built-in tools, and what any tool is given to work with.

pub mod args;
mod bash;
mod capture;
pub mod checkpoint;
mod clarify;
mod edit;
mod find;
mod grep;
pub mod image;
mod ls;
mod matching;
mod read;
pub mod sandbox;
pub mod shell;
pub mod walk;
mod workspace;
mod write;

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

pub use self::workspace::{Intent, Workspace};
pub use self::write::diff;
use crate::base::Abort;
use crate::message::{Args, Outcome, ToolSpec};

/// The most that one result holds, in bytes, for a model with a large window.
pub const OUTPUT_LIMIT: usize = 50_000;

/// The name of every built-in tool, on any system.
pub const BUILT_IN: &[&str] = &["read", "ls", "find", "grep", "write", "edit", "bash", "powershell", "clarify"];

/// A tool is asked to [`prepare`](Self::prepare) a call's arguments, which are then checked against its schema and
/// passed to the gates; only then does it [`run`](Self::run). An error from either becomes a result for the model
/// to read, and the run goes on.
pub trait Tool: std::any::Any + Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn prepare(&self, _args: &mut Args) -> Result<()> {
        Ok(())
    }

    /// What a person should see before allowing the call; `None` for a call that changes nothing.
    fn preview(&self, _args: &Args, _workspace: &Workspace) -> Result<Option<String>> {
        Ok(None)
    }

    /// Must return soon after `context.abort` fires.
    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome>;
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
    let parameters =
        Value::from_iter([("type", "object".into()), ("properties", properties), ("required", required.into())]);
    ToolSpec { name: name.into(), description: description.into(), parameters, ..ToolSpec::default() }
}

/// Joins lines until `limit` bytes are used. Returns the text and how many lines it holds.
fn fill(lines: impl IntoIterator<Item = String>, limit: usize) -> (String, usize) {
    let (mut text, mut count) = (String::new(), 0);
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
