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
mod indentation;
pub mod keeper;
mod ls;
mod matching;
mod read;
pub mod sandbox;
pub mod seen;
pub mod shell;
pub mod walk;
pub mod watch;
mod workspace;
mod write;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

pub use self::bash::{Bash, working_folder};
pub use self::workspace::{Intent, Workspace};
use crate::base::Abort;
use crate::base::diff::Diff;
use crate::config::Secrets;
use crate::config::document::words;
use crate::message::{Args, Outcome, Sighting, ToolSpec};
use crate::policy::{self, Effect, Place};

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

    /// What the tool does, whatever its arguments.
    fn kind(&self) -> Kind {
        Kind::Unknown
    }

    /// What one call would do, for the policy to judge.
    fn effects(&self, args: &Args, workspace: &Workspace, _abort: &Abort) -> Result<Vec<Effect>> {
        Ok(self.kind().effects(args, workspace))
    }

    /// What a person should see before allowing the call, if not its arguments.
    fn preview(&self, _args: &Args, _workspace: &Workspace) -> Result<Option<Preview>> {
        Ok(None)
    }

    /// Must return soon after `context.abort` fires.
    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome>;
}

words!(
    /// The kind of effect that a tool has. Its object is in the argument `path` or `command`.
    Kind { #[default] Unknown = "unknown", Nothing = "none", Read = "read", Write = "write", Run = "run" }
);

impl Kind {
    /// The kind of the built-in tool of this name, which a replacement has too.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn of_built_in(name: &str) -> Self {
        built_in()
            .iter()
            .find(|tool| tool.spec().name == name)
            .map_or(Self::Unknown, |tool| tool.kind())
    }

    pub fn only_looks(self) -> bool {
        matches!(self, Self::Nothing | Self::Read)
    }

    fn effects(self, args: &Args, workspace: &Workspace) -> Vec<Effect> {
        let argument = |name| args.get(name).and_then(Value::as_str);
        let path = || workspace.locate(argument("path").unwrap_or_default());
        match (self, argument("command")) {
            (Self::Nothing, _) => Vec::new(),
            (Self::Read, _) => vec![Effect::Read(path())],
            (Self::Write, _) => vec![Effect::Write(path())],
            (Self::Run, Some(command)) => vec![Effect::Run(policy::Run {
                command: command.into(),
                folder: working_folder(argument("workdir"), workspace),
                is_bash: true,
                place: Place::Extension,
            })],
            (Self::Run | Self::Unknown, _) => vec![Effect::Unknown],
        }
    }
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
        Arc::new(Bash::new(shell::Dialect::Bash)),
    ];
    if cfg!(windows) {
        tools.push(Arc::new(Bash::new(shell::Dialect::PowerShell)));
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
