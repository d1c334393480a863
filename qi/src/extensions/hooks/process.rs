//! Running one hook's command. It runs outside the sandbox, as the user's own code.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::payload::Payload;
use crate::backend::engine::{Job, Setup};
use crate::base::{files, process, runtime, text};
use crate::config::hooks::Hook;
use crate::config::permissions::Source;
use crate::tools::shell::Dialect;

/// How much of each stream is kept.
const OUTPUT_LIMIT: u64 = 16 << 20;
/// How long the pipes are still read once the hook has ended, since its children may hold them.
const AFTER_EXIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Ending {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The file in which a SessionStart hook may set variables for later commands.
pub fn env_file(job: &Job, setup: &Setup) -> Result<PathBuf> {
    let folder = setup.config.paths.agent.join("output");
    files::create_private_dir(&folder)?;
    let name = format!("{:016x}.env", crate::base::stable_hash(job.engine.session_id().as_bytes()));
    let file = folder.join(name);
    files::private().create(true).append(true).open(&file)?;
    Ok(file)
}

/// An error means that the hook gave no answer: it could not start, timed out or was killed.
pub fn run(
    job: &Job,
    setup: &Setup,
    source: &Source,
    hook: &Hook,
    payload: &Payload,
    env_file: Option<&Path>,
) -> Result<Ending> {
    let mut command = command(setup, source, hook)?;
    if let Some(file) = env_file {
        command.env("CLAUDE_ENV_FILE", file).env("QI_ENV_FILE", file);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, group) = process::spawn(command).context("it cannot start")?;
    let limit = hook.timeout();
    let input = format!("{}\n", payload.json);
    let finished = async move {
        let finished = tokio::time::timeout(limit, converse(child, input)).await;
        if finished.is_err() {
            group.kill();
        }
        group.forget_if_empty();
        finished.ok().with_context(|| format!("it timed out after {}", text::elapsed(limit)))?
    };
    if hook.is_async() {
        runtime::handle().spawn(finished);
        return Ok(Ending::default());
    }
    let Some(ending) = runtime::wait(&job.abort, finished) else {
        group.kill();
        bail!("it was interrupted");
    };
    let ending = ending?;
    // These are a shell's codes for a program that is missing or not executable.
    if matches!(ending.code, 126 | 127) {
        bail!("it cannot start: {}", text::one_line(&ending.stderr, 300));
    }
    Ok(ending)
}

fn command(setup: &Setup, source: &Source, hook: &Hook) -> Result<Command> {
    let paths = &setup.config.paths;
    let handler = &hook.handler;
    let project = if source.root.starts_with(paths.top()) && paths.cwd.starts_with(&source.root) {
        &source.root
    } else {
        &paths.project
    };
    let mut command = match &handler.args {
        Some(args) => {
            let fill = |word: &String| {
                let project = project.to_string_lossy();
                word.replace("${CLAUDE_PROJECT_DIR}", &project)
                    .replace("${QI_PROJECT_DIR}", &project)
            };
            let mut command = setup.shell.command(fill(&handler.command));
            command.args(args.iter().map(fill));
            command
        }
        None if handler.shell.as_deref() == Some("powershell") => {
            let mut command = setup.shell.command(setup.shell.program(Dialect::PowerShell)?);
            command.args(["-NoProfile", "-NonInteractive", "-Command", &handler.command]);
            command
        }
        None => {
            // Many hooks are written for a system whose `sh` is bash.
            let mut command = setup.shell.command(setup.shell.program(Dialect::Bash)?);
            command.args(["-c", &handler.command]);
            command
        }
    };
    command.env("CLAUDE_PROJECT_DIR", project).env("QI_PROJECT_DIR", project);
    Ok(command)
}

async fn converse(mut child: Child, input: String) -> Result<Ending> {
    let mut stdin = child.stdin.take().context("it has no input")?;
    let (stdout, stderr) =
        child.stdout.take().zip(child.stderr.take()).context("it has no output")?;
    // A hook need not read its input.
    tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
    let mut out = Vec::new();
    let mut err = Vec::new();
    {
        let reading = async { tokio::join!(collect(stdout, &mut out), collect(stderr, &mut err)) };
        let ended = async {
            let _ = child.wait().await;
            tokio::time::sleep(AFTER_EXIT).await;
        };
        tokio::select! {
            biased;
            _ = reading => {}
            () = ended => {}
        }
    }
    let status = child.wait().await?;
    let code = status.code().with_context(|| format!("it was ended by {status}"))?;
    Ok(Ending {
        code,
        stdout: text::decode(&out).into_owned(),
        stderr: text::decode(&err).into_owned(),
    })
}

async fn collect(mut pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) {
    let _ = (&mut pipe).take(OUTPUT_LIMIT).read_to_end(bytes).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}
