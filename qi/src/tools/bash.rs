//! `bash` and `powershell`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::seen::sighting;
use super::shell::{Dialect, Invocation};
use super::{Context, Preview, Tool, Workspace, args, command_line, spec};
use crate::base::files;
use crate::message::{Args, Outcome, Sighting, ToolSpec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// A larger timeout is a number of milliseconds, as other agents take them.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub struct Bash {
    spec: ToolSpec,
    dialect: Dialect,
}

#[derive(Deserialize)]
struct Input {
    command: String,
    workdir: Option<String>,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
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
        Self { spec: spec(name, &description, &["command"], properties), dialect }
    }
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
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
        let Input { command, workdir, timeout, background } = args::parse(args)?;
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
            folder: Some(&folder),
            timeout: if background { timeout } else { timeout.or(Some(DEFAULT_TIMEOUT)) },
            session_env: context.session_env,
            limit: context.limit,
            abort: context.abort,
            progress: context.progress,
        };
        if background {
            return context.shell.run_in_background(&invocation);
        }
        let mut outcome = context.shell.run(&invocation)?;
        outcome.seen = files_shown(&command, &folder, &outcome.text, context.workspace);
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
