//! Running one shell command to its end, whatever it does with its output, its children or the
//! terminal.

mod background;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdout};
use tokio::time::Instant;

use super::capture::{self, Capture};
use super::command_line;
use super::sandbox::{Sandbox, View, explain};
use crate::base::process::{self, Group};
use crate::base::{Abort, runtime, text};
use crate::config::secrets::Filter;
use crate::config::{Config, Environment, Paths, Scope, Secrets};
use crate::message::{Outcome, failure};
use crate::policy::Policy;

pub const SESSION_VARIABLES: [&str; 5] =
    ["QI_SESSION_ID", "QI_SESSION_FILE", "QI_PROVIDER", "QI_MODEL", "QI_REASONING_LEVEL"];

/// With these, a program that wants an editor, a pager or a password fails at once instead of
/// waiting.
const NOBODY_THERE: &[(&str, &str)] = &[
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("TERM", "dumb"),
];

/// Linux refuses an argument of 128 KiB, so a longer command goes through a file.
const ARGUMENT_LIMIT: usize = 100_000;
const UPDATE_EVERY: Duration = Duration::from_millis(100);
const UPDATE_LIMIT: usize = 8 << 10;
/// Once the shell has gone, how long and for how many bytes its pipe is still read.
const AFTER_EXIT: (Duration, usize) = (Duration::from_millis(100), 2 << 20);
/// Between asking a command to end and killing it.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Bash,
    PowerShell,
}

pub struct Shell {
    env: Arc<Environment>,
    paths: Paths,
    configured: Option<PathBuf>,
    found: std::sync::OnceLock<Option<PathBuf>>,
    output_folder: PathBuf,
    secrets: Arc<Secrets>,
    pass_env: Vec<OsString>,
    /// All that its commands have started.
    pub family: Arc<process::Family>,
    /// What the model has yet to be told, such as that a background command has failed.
    pub news: Arc<parking_lot::Mutex<Vec<String>>>,
    /// A file that bash reads before each command, in which a hook has set variables.
    pub preamble: Arc<parking_lot::Mutex<Option<PathBuf>>>,
    pub sandbox: Option<Arc<Sandbox>>,
}

pub struct Invocation<'a> {
    pub command: &'a str,
    pub dialect: Dialect,
    /// Whether it runs in the sandbox, if there is one.
    pub is_confined: bool,
    /// Where it runs, if not in the working directory.
    pub folder: Option<&'a Path>,
    pub timeout: Option<Duration>,
    pub session_env: &'a [(&'static str, String)],
    pub limit: usize,
    pub abort: &'a Abort,
    pub progress: &'a dyn Fn(&str),
}

struct Started {
    child: Child,
    group: Group,
    pipe: ChildStdout,
    _script: Option<tempfile::TempPath>,
}

enum Step {
    Read(usize),
    Exited(ExitStatus),
    Update,
    Deadline,
    Aborted,
}

impl Shell {
    pub fn new(config: &Config, secrets: Arc<Secrets>) -> Self {
        let configured = [Scope::Project, Scope::User].into_iter().find_map(|scope| {
            let path = config.layer(scope).shell_path.as_deref().filter(|path| !path.is_empty())?;
            let on_path = (!path.contains(['/', '\\'])).then(|| config.env.which(path)).flatten();
            Some(on_path.unwrap_or_else(|| config.paths.expand(path, &config.paths.dir(scope))))
        });
        Self {
            env: config.env.clone(),
            paths: config.paths.clone(),
            configured,
            found: std::sync::OnceLock::new(),
            output_folder: capture::folder(&config.paths),
            sandbox: None,
            family: Arc::default(),
            news: Arc::default(),
            preamble: Arc::default(),
            secrets,
            pass_env: config.settings.pass_env.iter().map(OsString::from).collect(),
        }
    }

    pub fn program(&self, dialect: Dialect) -> Result<PathBuf> {
        let first = |names: &[&str]| names.iter().find_map(|name| self.env.which(name));
        match (dialect, &self.configured) {
            (Dialect::PowerShell, _) => {
                first(&["pwsh", "powershell"]).context("PowerShell is not installed")
            }
            (Dialect::Bash, Some(path)) if path.is_file() => Ok(path.clone()),
            (Dialect::Bash, Some(path)) => {
                anyhow::bail!(
                    "the setting shellPath names {}, which does not exist",
                    path.display()
                )
            }
            (Dialect::Bash, None) => {
                let usual = || {
                    first(&[
                        r"C:\Program Files\Git\bin\bash.exe",
                        "bash",
                        "/bin/bash",
                        "sh",
                        "/bin/sh",
                    ])
                };
                self.found
                    .get_or_init(usual)
                    .clone()
                    .context("no shell was found; set shellPath in settings")
            }
        }
    }

    /// A command for the working directory that inherits no provider's key.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.without_keys(Command::new(program))
    }

    fn without_keys(&self, mut command: Command) -> Command {
        let names = self.env.variables().map(|(name, _)| name);
        for name in
            names.filter(|name| self.secrets.is_key_variable(name) && !self.pass_env.contains(name))
        {
            command.env_remove(name);
        }
        command.current_dir(&self.paths.cwd);
        command
    }

    /// What the shell finds wrong with the way a command is written. Nothing is run.
    pub fn syntax_error(&self, command: &str) -> Result<Option<String>> {
        // With this option a command changes how its own later lines are read.
        if self.configured.is_some()
            || command.contains("extglob")
            || command.len() > ARGUMENT_LIMIT
        {
            return Ok(None);
        }
        let mut shell = self.command(self.program(Dialect::Bash)?);
        let output =
            shell.args(["-n", "-c", command]).output().context("cannot start the shell")?;
        Ok((!output.status.success()).then(|| text::one_line(&text::decode(&output.stderr), 500)))
    }

    fn start(&self, invocation: &Invocation<'_>) -> Result<Started> {
        let folder = invocation.folder.unwrap_or(&self.paths.cwd);
        ensure!(folder.is_dir(), "the working directory {} no longer exists", folder.display());
        self.secrets.refresh();
        self.secrets.learn_below(&self.paths.cwd);
        for step in command_line::steps(invocation.command, folder, &self.paths) {
            self.secrets.learn_path(&step.folder);
            for path in step.paths(&self.paths) {
                self.secrets.learn_path(&path);
            }
        }
        let sandbox = self.sandbox.as_ref().filter(|_| invocation.is_confined);
        let launcher = sandbox.map(|sandbox| sandbox.launcher()).transpose()?.flatten();
        let view = View::of(invocation.command);
        let program = self.program(invocation.dialect)?;
        let mut command = match &launcher {
            Some(launcher) => self.without_keys(launcher.command(&program, view)),
            None => self.command(&program),
        };
        let mut line = invocation.command.to_owned();
        if let Some(file) = &*self.preamble.lock() {
            line = format!(". {}; {line}", shlex::try_quote(&file.to_string_lossy())?);
        }
        let mut script = None;
        if invocation.dialect == Dialect::PowerShell {
            command.args(["-NoProfile", "-NonInteractive", "-Command", invocation.command]);
        } else if line.len() <= ARGUMENT_LIMIT {
            command.args(["-c", &line]);
        } else {
            let confined = sandbox.filter(|_| launcher.is_some());
            let folder = confined
                .map_or_else(std::env::temp_dir, |sandbox| sandbox.temporary_folder().into());
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(line.as_bytes())?;
            command.arg(&*script.insert(file.into_temp_path()));
        }
        // Containers and cron jobs often lack this, and bash then searches the user database at
        // every start.
        if invocation.dialect == Dialect::Bash && self.env.get("SHELL").is_none() {
            command.env("SHELL", &program);
        }
        for name in SESSION_VARIABLES {
            command.env_remove(name);
        }
        command
            .envs(invocation.session_env.iter().cloned())
            .envs(NOBODY_THERE.iter().copied())
            .env("PWD", folder);
        command.current_dir(folder);
        // One pipe for both streams keeps their lines in the order in which they were written.
        let (reader, writer) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let spawned = match &launcher {
            Some(launcher) => launcher.spawn(command, view),
            None => process::spawn(command),
        };
        let (child, group) = spawned.context("cannot start the shell")?;
        self.family.add(group);
        #[cfg(unix)]
        let reader = std::os::fd::OwnedFd::from(reader);
        #[cfg(windows)]
        let reader = std::os::windows::io::OwnedHandle::from(reader);
        let _runtime = runtime::handle().enter();
        Ok(Started { child, group, pipe: ChildStdout::from_std(reader.into())?, _script: script })
    }

    /// What the sandbox seems to have refused a command that has run.
    pub fn likely_refusal(
        &self,
        invocation: &Invocation<'_>,
        outcome: &Outcome,
        policy: &Policy,
    ) -> Option<String> {
        let sandbox = self.sandbox.as_ref().filter(|_| invocation.is_confined)?;
        let refused = sandbox.launcher().ok()??.take_refused_hosts();
        if !refused.is_empty() {
            return Some(format!("{} is not among the allowed hosts", refused.join(" or ")));
        }
        let folder = invocation.folder.unwrap_or(&self.paths.cwd);
        let steps = || command_line::steps(invocation.command, folder, &self.paths);
        let named = || Vec::from_iter(steps().iter().flat_map(|step| step.paths(&self.paths)));
        explain::likely_refusal(&sandbox.confinement, policy, outcome, folder, named)
    }

    pub fn run(&self, invocation: &Invocation<'_>) -> Result<Outcome> {
        let Started { mut child, group, mut pipe, _script } = self.start(invocation)?;
        let mut capture = Capture::new(&self.output_folder, invocation.limit);
        let mut filter = Filter::new(self.secrets.clone());
        let mut buffer = Vec::with_capacity(64 << 10);
        let mut last_read = Instant::now();
        let mut unsent = Vec::new();
        let mut update_at = None;
        let mut deadline =
            invocation.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut open = true;
        let mut status = None;
        let mut stopped = None;
        let mut after_exit = 0;
        while (open || status.is_none()) && after_exit < AFTER_EXIT.1 {
            buffer.clear();
            let running = status.is_none();
            let at = |moment: Option<Instant>| {
                tokio::time::sleep_until(moment.unwrap_or_else(Instant::now))
            };
            let step = runtime::block_on(async {
                tokio::select! {
                    biased;
                    () = invocation.abort.cancelled(), if running && stopped.is_none() => Ok(Step::Aborted),
                    exit = child.wait(), if running => exit.map(Step::Exited),
                    () = at(deadline), if running && deadline.is_some() => Ok(Step::Deadline),
                    () = at(update_at), if running && update_at.is_some() => Ok(Step::Update),
                    length = pipe.read_buf(&mut buffer), if open => length.map(Step::Read),
                    () = at(deadline), if !running => Ok(Step::Deadline),
                }
            });
            match step.inspect_err(|_| group.kill())? {
                Step::Read(0) => open = false,
                Step::Read(length) => {
                    let masked = filter.push(&buffer);
                    capture.push(&masked);
                    capture::push_tail(&mut unsent, &masked, UPDATE_LIMIT);
                    last_read = Instant::now();
                    update_at.get_or_insert_with(|| Instant::now() + UPDATE_EVERY);
                    after_exit += if running { 0 } else { length };
                }
                Step::Update => {
                    if last_read.elapsed() >= UPDATE_EVERY / 2 {
                        let masked = filter.pause();
                        capture.push(&masked);
                        capture::push_tail(&mut unsent, &masked, UPDATE_LIMIT);
                        update_at = None;
                    } else {
                        update_at = Some(Instant::now() + UPDATE_EVERY);
                    }
                    report(&mut unsent, invocation.progress);
                }
                Step::Exited(exit) => {
                    (status, deadline) = (Some(exit), Some(Instant::now() + AFTER_EXIT.0))
                }
                // On a starved machine the time can be up before tokio has noticed what the pipe
                // holds.
                #[cfg(unix)]
                Step::Deadline
                    if !running
                        && rustix::io::ioctl_fionread(&pipe).is_ok_and(|unread| unread > 0) =>
                {
                    deadline = Some(Instant::now() + AFTER_EXIT.0);
                }
                Step::Deadline if !running => break,
                Step::Deadline if stopped.is_some() => {
                    group.kill();
                    deadline = None;
                }
                step @ (Step::Deadline | Step::Aborted) => {
                    stopped = Some(if matches!(step, Step::Aborted) {
                        failure::INTERRUPTED
                    } else {
                        failure::TIMEOUT
                    });
                    group.terminate();
                    deadline = Some(Instant::now() + GRACE);
                }
            }
        }
        if stopped.is_some() {
            group.kill();
        } else if open {
            // A background child still holds the pipe, and closing it would kill the child at its
            // next write.
            runtime::handle()
                .spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
        group.forget_if_empty();
        capture.push(&filter.finish());
        Ok(conclude(capture, status, stopped, invocation))
    }
}

/// Sends on all but a character that is not yet whole.
fn report(unsent: &mut Vec<u8>, progress: &dyn Fn(&str)) {
    let whole = unsent.len() - unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    if whole > 0 {
        progress(String::from_utf8_lossy(&unsent[..whole]).trim_start_matches('\u{fffd}'));
        unsent.drain(..whole);
    }
}

fn conclude(
    capture: Capture<'_>,
    status: Option<ExitStatus>,
    stopped: Option<&str>,
    invocation: &Invocation<'_>,
) -> Outcome {
    let (mut output, saved) = capture.finish();
    let code = if stopped.is_none() { status.and_then(|status| status.code()) } else { None };
    let ending = match (stopped, code) {
        (Some(failure::TIMEOUT), _) => Some(format!(
            "[Timed out after {}]",
            text::elapsed(invocation.timeout.unwrap_or_default())
        )),
        (Some(_), _) => Some("[Interrupted]".into()),
        (None, Some(0)) => None,
        (None, Some(code)) => Some(Outcome::exit_note(code)),
        (None, None) => Some(format!("[Ended by {}]", status.unwrap_or_default())),
    };
    if let Some(ending) = &ending {
        if !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        output += ending;
    }
    let details =
        saved.map(|path| json!({"full_output": path.to_string_lossy()})).unwrap_or_default();
    Outcome {
        failed: ending.is_some(),
        error: stopped.map(str::to_owned),
        exit_code: code,
        details,
        ..Outcome::ok(output)
    }
}
