//! Installing an agent and signing in and out, always by the vendor's own commands. qi never sees a
//! token.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::link::Link;
use super::{pool, program, refresh};
use crate::base::{Abort, process, runtime, text};
use crate::config::Config;
use crate::config::catalog::{Agent, Availability, Offer};
use crate::protocol::{Halt, Stop};
use crate::provider::{Fault, items};

/// Where a vendor's command meets the user.
pub enum Console<'a> {
    /// The command gets qi's own terminal, and qi's remarks go to the function.
    Inherited(&'a dyn Fn(String)),
    /// A front end has the terminal, so the command's lines go to the function too.
    Relayed(&'a dyn Fn(String)),
}

/// What is known without starting the agent.
#[derive(Serialize)]
pub struct Status {
    pub name: String,
    pub program: Option<PathBuf>,
    pub version: Option<String>,
    pub standing: Availability,
    pub models: usize,
    pub hints: Vec<String>,
}

pub fn status(config: &Config, agent: &Agent) -> Status {
    let program = program::find(config, agent).ok();
    let offer = Offer::load(agent, &config.paths.agent);
    let version = program.as_ref().and_then(|program| program::version(agent, program));
    let mismatch = version
        .as_ref()
        .zip(agent.tested_version.as_ref())
        .filter(|(found, tested)| found != tested);
    let mismatch = mismatch.map(|(found, tested)| {
        format!("version {found} is installed, and qi was tried with {tested}")
    });
    let hints = mismatch.into_iter().chain(program::foreign_hint(config, agent)).collect();
    Status {
        name: agent.name.clone(),
        program,
        version,
        standing: offer.standing,
        models: offer.listed(agent).len(),
        hints,
    }
}

impl Status {
    pub fn summary(&self) -> String {
        match self.standing {
            _ if self.program.is_none() => "not installed".into(),
            Availability::Unread => "installed, not asked yet".into(),
            Availability::Ready => text::count(self.models, "model"),
            Availability::Stale => format!("{}, stale", text::count(self.models, "model")),
            Availability::SignedOut => "signed out".into(),
            Availability::Unavailable => "unavailable from this network".into(),
        }
    }
}

/// Each of these four returns a sentence on how things now stand.
pub fn install(
    config: &Config,
    agent: &Agent,
    console: &Console<'_>,
    abort: &Abort,
) -> Result<String> {
    let (mut npm, package) = npm(config, agent, "install")?;
    let version = agent.tested_version.as_deref().unwrap_or("latest");
    npm.arg(format!("{package}@{version}")).args(&agent.install_args);
    console.run(npm, abort)?;
    let found = program::find(config, agent).ok();
    let found = found.with_context(|| {
        format!("npm installed {package}, but `{}` is not on PATH", agent.command)
    })?;
    Ok(format!("Installed {}. Sign in with `qi bridge login {}`.", found.display(), agent.name))
}

pub fn uninstall(
    config: &Config,
    agent: &Agent,
    console: &Console<'_>,
    abort: &Abort,
) -> Result<String> {
    let (mut npm, package) = npm(config, agent, "uninstall")?;
    npm.arg(package);
    console.run(npm, abort)?;
    let agents = config.catalog.agents().iter().filter_map(|provider| provider.agent.as_deref());
    for agent in agents.filter(|other| other.package == agent.package) {
        forget(config, agent)?;
    }
    if let Ok(left) = program::find(config, agent) {
        bail!(Halt::new(
            Stop::Error,
            format_args!("npm removed {package}, but {} is still there", left.display())
        ));
    }
    Ok(format!("Removed {package}."))
}

fn npm<'a>(config: &Config, agent: &'a Agent, verb: &str) -> Result<(Command, &'a str)> {
    let package = agent
        .package
        .as_deref()
        .with_context(|| format!("`{}` names no npm `package`", agent.name))?;
    let mut npm =
        Command::new(config.env.which("npm").context("`npm` is not on PATH; install Node.js")?);
    npm.args([verb, "--global"]);
    Ok((npm, package))
}

pub fn login(
    config: &Config,
    agent: &Agent,
    console: &Console<'_>,
    abort: &Abort,
) -> Result<String> {
    let mut command = program::command(config, agent, abort)?;
    for hint in status(config, agent).hints {
        console.show(format!("Note: {hint}."));
    }
    forget(config, agent)?;
    if agent.login.is_empty() {
        authenticate(config, agent, command, console, abort)?;
    } else {
        command.args(&agent.login);
        console.run(command, abort)?;
    }
    let offer = refresh(config, agent, abort).map_err(Halt::from)?;
    Ok(format!(
        "Signed in to {}: {}.",
        agent.title,
        text::count(offer.listed(agent).len(), "model")
    ))
}

/// Signs in by a method that the agent offers over ACP. The agent opens the browser, and qi
/// only shows the address.
fn authenticate(
    config: &Config,
    agent: &Agent,
    mut command: Command,
    console: &Console<'_>,
    abort: &Abort,
) -> Result<()> {
    let (sender, addresses) = unbounded_channel();
    let link = Link::open(config, agent, abort, move |call| {
        let values = call.params.as_object()?.values().filter_map(Value::as_str);
        for url in values.filter(|value| value.starts_with("https://")) {
            let _ = sender.send(format!("Sign in at {url}"));
        }
        None
    });
    let link = link.map_err(Halt::from)?;
    let is_wanted =
        |method: &&Value| agent.auth_method.as_ref().is_none_or(|id| method["id"] == **id);
    let method = items(&link.hello["authMethods"]).iter().find(is_wanted);
    let method = method.with_context(|| {
        format!("`{}` offers no such way to sign in; use its own command", agent.name)
    })?;
    if method["type"] == "terminal" {
        command.args(&agent.args).args(items(&method["args"]).iter().filter_map(Value::as_str));
        let variables = method["env"].as_object().into_iter().flatten();
        command.envs(variables.filter_map(|(name, value)| Some((name, value.as_str()?))));
        return console.run(command, abort);
    }
    let answer = link.peer.request("authenticate", json!({"methodId": method["id"]}));
    match console.relay(addresses, answer, abort)?.map_err(|_| Halt::from(link.death()))? {
        Ok(_) => Ok(()),
        Err(error) => {
            bail!(Halt::new(Stop::Error, format_args!("`{}` did not sign in: {error}", agent.name)))
        }
    }
}

pub fn logout(
    config: &Config,
    agent: &Agent,
    console: &Console<'_>,
    abort: &Abort,
) -> Result<String> {
    let mut command = program::command(config, agent, abort)?;
    pool::close(agent);
    let mut advice = String::new();
    if agent.logout.is_empty() {
        let link = Link::open(config, agent, abort, |_| None).map_err(Halt::from)?;
        if link.can("auth", "logout") {
            link.call("logout", json!({}), abort).map_err(Halt::from)?;
        } else {
            let home = agent
                .home_variable
                .iter()
                .map(|name| format!("{name}={} ", program::home(config, agent).display()));
            let line = home.collect::<String>() + &agent.command;
            advice = format!(". It has no command to sign out: start `{line}` and type /logout");
        }
    } else {
        command.args(&agent.logout);
        console.run(command, abort)?;
    }
    forget(config, agent)?;
    match refresh(config, agent, abort) {
        Err(error) if error.fault == Fault::BadKey => Ok(format!("Signed out of {}.", agent.title)),
        Err(error) => Err(Halt::from(error)).context("cannot confirm the logout"),
        Ok(_) => bail!(Halt::new(
            Stop::Error,
            format_args!("`{}` still opens sessions{advice}", agent.name)
        )),
    }
}

/// Drops all that belonged to the account.
fn forget(config: &Config, agent: &Agent) -> Result<()> {
    pool::close(agent);
    let cleared = Offer::update(agent, &config.paths.agent, |offer| *offer = Offer::default());
    cleared
        .with_context(|| format!("cannot write in {}", agent.folder(&config.paths.agent).display()))
}

impl Console<'_> {
    fn show(&self, line: String) {
        let (Self::Inherited(show) | Self::Relayed(show)) = self;
        show(text::printable(&line).into_owned());
    }

    /// Shows lines until `work` is done.
    fn relay<T>(
        &self,
        mut lines: UnboundedReceiver<String>,
        work: impl Future<Output = T>,
        abort: &Abort,
    ) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let step = runtime::wait(abort, async {
                tokio::select! {
                    biased;
                    Some(line) = lines.recv() => Err(line),
                    done = &mut work => Ok(done),
                }
            });
            match step.ok_or_else(Halt::aborted)? {
                Ok(done) => return Ok(done),
                Err(line) => self.show(line),
            }
        }
    }

    /// Runs a command to its end, or kills it on an abort.
    fn run(&self, mut command: Command, abort: &Abort) -> Result<()> {
        let program = command.get_program().display().to_string();
        let cannot_start = || format!("cannot start {program}");
        let (sender, lines) = unbounded_channel();
        let status = if matches!(self, Self::Inherited(_)) {
            let _runtime = runtime::handle().enter();
            let mut child = tokio::process::Command::from(command)
                .kill_on_drop(true)
                .spawn()
                .with_context(cannot_start)?;
            self.relay(lines, child.wait(), abort)??
        } else {
            let (output, writer) = std::io::pipe()?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            let (mut child, group) = process::spawn(command).with_context(cannot_start)?;
            let drained = Abort::new();
            let guard = drained.clone().drop_guard();
            std::thread::spawn(move || {
                let _guard = guard;
                let said = BufReader::new(output).split(b'\n').map_while(Result::ok);
                for line in said.filter(|line| !line.trim_ascii().is_empty()) {
                    if sender.send(text::decode(&line).into()).is_err() {
                        break;
                    }
                }
            });
            let ended = async {
                let status = child.wait().await;
                // A browser that it opened may keep the pipe.
                let _ = tokio::time::timeout(Duration::from_millis(200), drained.cancelled()).await;
                status
            };
            self.relay(lines, ended, abort).inspect_err(|_| group.kill())??
        };
        ensure!(
            status.success(),
            Halt::new(Stop::Error, format_args!("{program} failed ({status})"))
        );
        Ok(())
    }
}
