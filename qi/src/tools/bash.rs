//! `bash` and `powershell`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::sandbox::explain;
use super::seen::sighting;
use super::shell::{Dialect, Invocation};
use super::{Context, Kind, Preview, Tool, Workspace, args, command_line, spec};
use crate::base::{Abort, files};
use crate::message::{Args, Outcome, Sighting, ToolSpec};
use crate::policy::{self, Effect, Place};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// A larger timeout is a number of milliseconds, as other agents take them.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub struct Bash {
    spec: ToolSpec,
    dialect: Dialect,
    /// Whether a person is there who can let a command out of the sandbox.
    can_leave_sandbox: bool,
}

#[derive(Deserialize)]
struct Input {
    command: String,
    workdir: Option<String>,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
    #[serde(default)]
    outside_sandbox: bool,
}

impl Bash {
    pub fn new(dialect: Dialect) -> Self {
        let name = if dialect == Dialect::Bash { "bash" } else { "powershell" };
        let description = format!(
            "Run a {name} command in the working directory and return its output. Each call is a \
             new shell with no terminal or input. $QI_MODEL names the model."
        );
        let properties = json!({
            "command": {"type": "string"},
            "workdir": {"type": "string"},
            "timeout": {"type": "number", "description": "Seconds; default 600"},
            "background": {
                "type": "boolean",
                "description": "Return at once, with a log file; for servers",
            },
        });
        Self {
            spec: spec(name, &description, &["command"], properties),
            dialect,
            can_leave_sandbox: false,
        }
    }

    /// The same tool, with the argument by which the model asks to run a command unconfined.
    pub fn with_way_out(mut self) -> Self {
        self.spec.parameters["properties"]["outside_sandbox"] = json!({
            "type": "boolean",
            "description": "Ask the user to run it unconfined, once the sandbox has refused it",
        });
        Self { can_leave_sandbox: true, ..self }
    }
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn kind(&self) -> Kind {
        Kind::Run
    }

    fn effects(&self, args: &Args, workspace: &Workspace, _: &Abort) -> Result<Vec<Effect>> {
        let input: Input = args::parse(args)?;
        Ok(vec![Effect::Run(policy::Run {
            command: input.command,
            folder: working_folder(input.workdir.as_deref(), workspace),
            is_bash: self.dialect == Dialect::Bash,
            place: if input.outside_sandbox { Place::Outside } else { Place::Sandbox },
        })])
    }

    /// A session that was begun with a person may go on without one, and the policy then says no.
    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["outside_sandbox"])
    }

    fn prepare(&self, args: &mut Args) -> Result<()> {
        if let Some(milliseconds) = args.get("timeout_ms").and_then(|value| value.as_f64())
            && args.get("timeout").is_none_or(|timeout| timeout.is_null())
        {
            args.shift_remove("timeout_ms");
            args.insert("timeout".into(), (milliseconds / 1000.0).into());
        }
        Ok(())
    }

    fn preview(&self, args: &Args, _: &Workspace) -> Result<Option<Preview>> {
        let input: Input = args::parse(args)?;
        Ok(Some(Preview::Text(match input.workdir.filter(|folder| !folder.is_empty()) {
            Some(folder) => format!("cd {}\n{}", shlex::try_quote(&folder)?, input.command),
            None => input.command,
        })))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let Input { command, workdir, timeout, background, outside_sandbox } = args::parse(args)?;
        ensure!(!command.trim().is_empty(), "`command` is empty");
        // Some models fill every field of a schema, with 0 where they have nothing to say.
        let timeout = timeout.filter(|seconds| *seconds != 0.0).map(checked_timeout).transpose()?;
        let folder = working_folder(workdir.as_deref(), context.workspace);
        if let Some(workdir) = workdir.filter(|workdir| !workdir.is_empty()) {
            ensure!(
                folder.is_dir(),
                "the command did not run: `workdir` is {workdir}, which is not a directory"
            );
        }
        let invocation = Invocation {
            command: &command,
            dialect: self.dialect,
            is_confined: !outside_sandbox,
            folder: Some(&folder),
            timeout: if background { timeout } else { timeout.or(Some(DEFAULT_TIMEOUT)) },
            session_env: context.session_env,
            limit: context.limit,
            abort: context.abort,
            progress: context.progress,
        };
        let mut outcome = if background {
            context.shell.run_in_background(&invocation)?
        } else {
            context.shell.run(&invocation)?
        };
        if !background {
            outcome.seen = files_shown(&command, &folder, &outcome.text, context.workspace);
        }
        if let Some(refusal) =
            context.shell.likely_refusal(&invocation, &outcome, &context.workspace.policy)
        {
            outcome.add_note(&explain::note(&refusal, self.can_leave_sandbox));
        }
        Ok(outcome)
    }
}

/// Where a call's command runs.
pub fn working_folder(workdir: Option<&str>, workspace: &Workspace) -> PathBuf {
    workspace.paths.expand(workdir.unwrap_or_default(), workspace.cwd())
}

fn checked_timeout(seconds: f64) -> Result<Duration> {
    let timeout =
        Duration::try_from_secs_f64(seconds).ok().filter(|timeout| *timeout <= LONGEST_TIMEOUT);
    timeout.with_context(|| {
        format!(
            "the command did not run: `timeout` is in seconds, up to {}",
            LONGEST_TIMEOUT.as_secs()
        )
    })
}

/// The files that a command such as `cat` has printed whole.
fn files_shown(command: &str, folder: &Path, output: &str, workspace: &Workspace) -> Vec<Sighting> {
    let is_shown = |path: &PathBuf| {
        let Ok(content) = files::read_bytes(path, output.len() as u64 + 1024) else { return false };
        !content.is_empty()
            && output.contains(&*workspace.secrets.hide(&String::from_utf8_lossy(&content)))
    };
    let steps = command_line::steps(command, folder, &workspace.paths);
    let shown = steps.iter().flat_map(|step| step.paths(&workspace.paths)).filter(is_shown);
    shown.filter_map(|path| sighting(&files::real_path(&path).ok()?)).collect()
}
