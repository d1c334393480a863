//! `bash` and `powershell`.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::shell::{Dialect, Job};
use super::{Context, Tool, Workspace, args, spec};
use crate::message::{Args, Outcome, ToolSpec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Bash {
    spec: ToolSpec,
    dialect: Dialect,
}

#[derive(Deserialize)]
struct Input {
    command: String,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
}

impl Bash {
    pub fn new(dialect: Dialect) -> Self {
        let name = if dialect == Dialect::Bash { "bash" } else { "powershell" };
        let description = format!(
            "Run a {name} command in the working directory and return its output. Each call is a new shell with no \
             terminal or input. $QI_MODEL names the model."
        );
        let properties = json!({
            "command": {"type": "string"},
            "timeout": {"type": "number", "description": "Seconds; default 600"},
            "background": {"type": "boolean", "description": "Return at once, with a log file; for servers"},
        });
        Self { spec: spec(name, &description, &["command"], properties), dialect }
    }
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn preview(&self, args: &Args, _: &Workspace) -> Result<Option<String>> {
        Ok(Some(args::parse::<Input>(args)?.command))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let Input { command, timeout, background } = args::parse(args)?;
        ensure!(!command.trim().is_empty(), "`command` is empty");
        let timeout = timeout.filter(|seconds| *seconds > 0.0);
        let job = Job {
            command: &command,
            dialect: self.dialect,
            timeout: timeout.map_or(Some(DEFAULT_TIMEOUT), |seconds| Duration::try_from_secs_f64(seconds).ok()),
            session_env: context.session_env,
            limit: context.limit,
            abort: context.abort,
            progress: context.progress,
        };
        if !background {
            return context.shell.run(&job);
        }
        let (handle, log) = context.shell.run_in_background(&job)?;
        let stop = if cfg!(windows) { format!("taskkill /F /T /PID {handle}") } else { format!("kill -- -{handle}") };
        let text =
            format!("Started in the background with handle {handle}.\nLog: {}\nTo stop it, run: {stop}", log.display());
        Ok(Outcome { details: json!({"handle": handle, "log": log.to_string_lossy()}), ..Outcome::ok(text) })
    }
}
